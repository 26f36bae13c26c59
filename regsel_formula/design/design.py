"""The design: a model frame together with the encoder that is learned from it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import log10
from operator import add
from typing import Any

import numpy as np

from regsel_formula.design.batch import Batch
from regsel_formula.design.boxcox import POWERS, PowerProfile
from regsel_formula.design.clusters import ClusterSums, Keys, cluster_labels
from regsel_formula.design.encoder import Encoder
from regsel_formula.design.formula import ResolvedFormula
from regsel_formula.design.knots import learn_knots
from regsel_formula.design.layout import Codings, Layout
from regsel_formula.design.levels import merging_key, reference_first
from regsel_formula.design.materializer import Levels, build_layout
from regsel_formula.design.model_frame import ModelFrame
from regsel_formula.design.roles import undecided
from regsel_formula.design.schema import Schema, learn_schema, too_near_a_constant
from regsel_formula.design.summaries import FactorSummary, NumericSummary
from regsel_formula.errors import DataError, listed
from regsel_formula.language.limits import MOST_COLUMNS
from regsel_formula.language.syntax import spell
from regsel_formula.language.terms import Term
from regsel_formula.language.transforms import with_centers
from regsel_formula.language.variables import Variable, estimates_power
from regsel_formula.linalg.memory import require_memory
from regsel_formula.linalg.threads import threads_for
from regsel_formula.quoting import quote_name
from regsel_formula.tables.model import Labels, Level, level_text

FEWER_COLUMNS = "Group the rare levels of the largest factors, or use fewer terms."
MATRICES = 8
# Of a large factor's levels by the other columns: 20 were measured, with clusters.
_ABSORBED_MATRICES = 24
_IDENTIFIER = re.compile(r"(?i:(?:^|[_. ])id|^row[_.]?names)$|[a-z](?:ID|Id)$")


@dataclass(frozen=True, eq=False)
class Design:
    """Some rows, and how all the formula's terms are encoded on them. A fitter of any family starts here."""

    frame: ModelFrame
    schema: Schema
    encoder: Encoder

    def recoded(self, terms: Sequence[Term], levels: Levels, codings: Codings | None = None) -> Design:
        """The design of these terms and levels, coded as their own formula would be unless `codings` says otherwise."""
        encoder = self.encoder
        layout = build_layout(
            terms, encoder.layout.intercept, encoder.variables, levels, encoder.state, codings
        )
        return replace(self, encoder=self.encoder.with_layout(layout))

    @property
    def power_profile(self) -> PowerProfile | None:
        """Where the left side is boxcox(y)."""
        if not estimates_power(node := self.encoder.response.node):
            return None
        y = self.schema.arguments[spell(node)]
        assert isinstance(y, NumericSummary)
        return PowerProfile(self.frame, self.encoder, y)

    @cached_property
    def clusters(self) -> Keys:
        """Those of these rows, sorted."""
        assert self.encoder.cluster
        sums: ClusterSums = self.frame.reduce(partial(_clusters, self.encoder.cluster), add, "clusters")
        return np.sort(sums.total[0])

    def self_contained(self) -> Design:
        """The design for a search, in which each term spans the same space whichever others leave.

        In `0 + a + b`, b has no dummy for its reference level only because a's dummies add up to one. Here such
        a term has all its dummies.
        """
        layout = self.encoder.layout
        if not layout.borrowers:
            return self
        codings = layout.codings
        for term in layout.borrowers:
            codings[term] = [
                [(name, False) for name, _ in layout.terms[term].powers if name in layout.levels]
            ]
        return self.recoded(layout.terms, layout.levels, codings)


def learn_design(frame: ModelFrame, is_part: bool = False, known: Schema | None = None) -> Design:
    """Levels, centers and all other state come from these rows alone. `known` is as for `learn_schema`.

    A fold, a resample or a group `is_part`: it makes do without a reference level that it has lost.
    """
    formula, schema = frame.formula, learn_schema(frame, is_part, known)
    if formula.coding.classes is None:
        levels_of_y = _classes(formula.response, schema.classes) if schema.classes else ()
        formula = formula.with_coding(formula.coding.learned(formula.response, levels_of_y))
        frame = replace(frame, formula=formula)
    if not is_part:
        _refuse_identifiers(formula, schema)
    summaries, expansion = schema.summaries, formula.expansion
    numeric = {name: s for name in formula.variables if isinstance(s := summaries.get(name), NumericSummary)}
    levels = {
        name: reference_first(variable, summary, is_part)
        for name, variable in formula.variables.items()
        if isinstance(summary := summaries.get(name), FactorSummary)
    }
    knots = learn_knots(frame, schema, is_part) if any(v.spline for v in formula.variables.values()) else {}
    straight = {name for name, own in knots.items() if not own["knots"]}
    terms = [
        term
        for term, tentative in expansion.terms.items()
        if _is_wanted(term, tentative, formula, numeric)
        and not (tentative and any(v in straight for v, _ in term.powers))
    ]
    layout = build_layout(terms, expansion.intercept, formula.variables, levels, knots)
    if schema.state and not is_part:
        _refuse_hidden_levels(
            [*(formula.variables[name] for name in layout.variables), *expansion.offsets], schema
        )
    centers = _centers(formula, layout, numeric)
    in_products = {name for term in terms if len(term) > 1 for name, _ in term.powers} | layout.powered.keys()
    for_accuracy = {
        name: s.mean for name, s in numeric.items() if name in in_products and name in layout.shiftable
    }
    encoder = Encoder(
        layout=layout,
        state=with_centers({**schema.state, **knots}, centers),
        working_centers=centers | for_accuracy,
        response=formula.response,
        coding=formula.coding,
        level_rules=formula.level_rules,
        offsets=expansion.offsets,
        weight=formula.weight,
        cluster=formula.cluster,
        variables=formula.variables,
        summaries=summaries,
        orders=schema.orders,
        cross_tables=schema.cross_tables,
    )
    design = Design(frame, schema, encoder)
    return _with_power(design, profile) if (profile := design.power_profile) else design


def _with_power(design: Design, profile: PowerProfile) -> Design:
    check_memory(design)
    with threads_for(design.schema.n, design.encoder.layout.width + len(POWERS)):
        power, encoder = profile.best()[0], design.encoder
    if max(profile.y.low**power, profile.y.high**power) < 1e-9:
        subject = f"At its best power, {power:.3g}, {encoder.response.name}"
        raise too_near_a_constant(subject, encoder.response.node.parts[0], profile.y.mean)
    return replace(
        design, encoder=replace(encoder, state={**encoder.state, encoder.response.name: {"power": power}})
    )


def check_memory(design: Design, matrices: int | None = None) -> None:
    """Refuse at once what would be killed later: work that holds so many matrices of the columns by themselves.

    Without that count, the work is a plain fit, which may absorb a large factor.
    """
    layout, n = design.encoder.layout, design.schema.n
    large = design.encoder.apart
    is_absorbed = large and matrices is None
    height = large.rest.layout.width if large and is_absorbed else min(layout.width, n)
    matrices = matrices or (_ABSORBED_MATRICES if is_absorbed else MATRICES)
    if (cells := matrices * layout.width * height) < 2**20:
        return
    count, term = max(zip(map(len, layout.term_columns), range(len(layout.terms)), strict=True))
    columns = f"These terms make {layout.width:,} columns, {count:,} of them for {layout.terms[term].name}."
    if not large or is_absorbed:
        require_memory(cells, f"{columns} Fitting them", FEWER_COLUMNS)
        return
    cause = f"{columns} A generalized model, a lasso or an average writes them all out"
    cure = f"Use least squares, with given terms or select(), or group the rare levels with C({large.name}, min=10)."
    if layout.width > MOST_COLUMNS + 1:
        raise DataError(f"{cause}, and takes at most {MOST_COLUMNS:,}. {cure}")
    require_memory(cells, f"{cause}, which", cure)


def check_markers(frame: ModelFrame) -> None:
    """A marker only says which rows are held out. A number in `holdout` is one only if it has two values."""
    for name in frame.formula.markers:
        if len(frame.reduce_all(partial(_some_numbers, name.word), lambda a, b: a | b, "reading")) > 2:
            raise undecided(name)


def _clusters(cluster: Variable, batch: Batch) -> ClusterSums:
    return ClusterSums.of(*cluster_labels(cluster, batch), np.empty((len(batch), 0)))


def _some_numbers(column: str, batch: Batch) -> set[Any]:
    values = batch.columns[column]
    if isinstance(values, Labels):
        present = (values.levels[code] for code in np.unique(values.codes[values.codes >= 0]))
        return {level for level in present if not isinstance(level, str)}
    return set(np.unique(values[~np.isnan(values)])[:3].tolist()) if isinstance(values, np.ndarray) else set()


def _centers(
    formula: ResolvedFormula, layout: Layout, numeric: Mapping[str, NumericSummary]
) -> dict[str, float]:
    automatic = [name for name, lacking in layout.powered.items() if lacking is None]
    centers = {name: numeric[name].mean for name in (numeric if formula.centers_all else automatic)}
    for name, (node, value) in formula.centers.items():
        if name not in numeric:
            raise node.error(f"{name} is categorical or a spline, so it has no center.", "Remove it here.")
        if value and log10(abs(value)) * max(dict(term.powers).get(name, 0) for term in layout.terms) > 100:
            cause = f"Powers of {name} about this center are too large for a float."
            raise node.error(cause, "Choose one nearer the data.")
        centers[name] = numeric[name].mean if value is None else value
        if value == 0:
            del centers[name]
    return centers


def _is_wanted(
    term: Term, tentative: bool, formula: ResolvedFormula, numeric: Mapping[str, NumericSummary]
) -> bool:
    """poly and quad give no power to a factor, nor one that a number has too few values for."""
    for name, power in term.powers:
        if power > 1 and tentative and (name not in numeric or power >= numeric[name].n_values):
            return False
        if power > 1 and name not in numeric:
            variable = formula.variables[name]
            raise variable.node.error(
                f"{name} is categorical, so it has no powers.", f"Write {variable.text}."
            )
    return True


def _classes(response: Variable, summary: FactorSummary) -> tuple[Level, ...]:
    """Sorted without regard to case, so that "Yes" comes after "no"."""
    if not summary.declared and all(isinstance(level, str) for level in summary.counts):
        summary = replace(
            summary, declared=tuple(sorted(summary.levels, key=lambda level: str(level).casefold()))
        )
    by_text = {level_text(level): level for level in summary.levels}
    return tuple(by_text[text] for text in reference_first(response, summary, is_part=False))


def _refuse_hidden_levels(variables: Sequence[Variable], schema: Schema) -> None:
    """Means set a column to "other", which must not stand for values that another term tells apart."""
    for variable in variables:
        name = variable.name
        if not (variable.column and (merging := schema.state.get(merging_key(name)))):
            continue
        rare = set(schema.arguments[merging_key(name)].counts) - set(merging["kept"])
        for other in variables:
            texts = {node.word for node in other.node.walk() if node.kind == "text"}
            if other is not variable and variable.column in other.columns and (not texts or texts & rare):
                raise DataError(
                    f"The rare levels of {name} are merged, but {other.name} tells them apart. "
                    f"Spare this factor, with C({quote_name(variable.column)}, min=1), or remove that."
                )


def _refuse_identifiers(formula: ResolvedFormula, schema: Schema) -> None:
    """`.` must not make a predictor of a column that only tells rows apart."""
    suspects = {}
    for name, variable in formula.variables.items():
        if variable.column not in formula.expansion.from_dot:
            continue
        summary, n = schema.arguments.get(merging_key(name), schema.summaries[name]), schema.n
        if isinstance(summary, FactorSummary):
            if len(summary.counts) > max(3, 0.9 * n):
                suspects[variable.text] = f"{len(summary.counts):,} different values in {n:,} rows"
        elif summary.n_values > 2 and summary.low % 1 == summary.high % 1 == 0 and _IDENTIFIER.search(name):
            suspects[variable.text] = "whole numbers, and that name"
    if suspects:
        raise DataError(
            f'"." brings in what looks like an identifier: {listed(f"{s} ({why})" for s, why in suspects.items())}. '
            f"Write . - {' - '.join(suspects)} to leave that out, or name a predictor among the terms."
        )
