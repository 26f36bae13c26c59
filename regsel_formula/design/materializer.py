"""Building a formulaic ModelSpec, and the materializer that formulaic calls to encode rows with it.

formulaic's parser and stock materializers run formula text as Python. So it is handed objects, never text:
each power of a variable is a factor that is only looked up, and we evaluate it from our own tree.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic import FactorValues, ModelMatrix, ModelSpec, SimpleFormula
from formulaic.materializers import NAAction, PandasMaterializer
from formulaic.materializers.base import EncodedTermStructure
from formulaic.materializers.types import EvaluatedFactor, ScopedFactor, ScopedTerm
from formulaic.parser import types
from formulaic.transforms.contrasts import ContrastsRegistry, ContrastsState
from formulaic.utils.variables import Variable as FormulaicVariable
from interface_meta import override

from regsel_formula.design.batch import batches_of, locating
from regsel_formula.design.caching import cached
from regsel_formula.design.encoder import Encoder
from regsel_formula.design.layout import Codings, Layout, column_names, curve_widths
from regsel_formula.design.new_rows import checked_gaps, scan_inputs
from regsel_formula.errors import DataError, ModelError
from regsel_formula.language.limits import MOST_COLUMNS
from regsel_formula.language.terms import Powers, Term, raised
from regsel_formula.language.transforms import State
from regsel_formula.language.variables import Variable
from regsel_formula.linalg.memory import require_memory
from regsel_formula.tables import open_table
from regsel_formula.tables.model import Table

type Levels = Mapping[str, tuple[str, ...]]
_MOST_CONTRASTS = 200
_KIND = types.Factor.Kind


class _Terms(NamedTuple):
    """All that decides how formulaic codes a formula. `columns` gives the table's columns behind each variable.

    `curves` has the width of each spline, and `contrasts` the name of each that is not treatment.
    """

    powers: tuple[Powers, ...]
    intercept: bool
    factors: frozenset[str]
    columns: tuple[tuple[str, tuple[str, ...]], ...]
    curves: tuple[tuple[str, int], ...]
    contrasts: tuple[tuple[str, str], ...]


def build_layout(
    terms: Sequence[Term],
    intercept: bool,
    variables: Mapping[str, Variable],
    levels: Levels,
    state: State,
    codings: Codings | None = None,
) -> Layout:
    """The layout of the ModelSpec of these terms. formulaic chooses their codings, unless they are given.

    `state` has the knots of any splines.
    """
    # However it is coded, a term has at least so many columns.
    least = [prod(len(levels[v]) - 1 for v, _ in term.powers if v in levels) for term in terms]
    _check_width(least, [[v for v, _ in term.powers] for term in terms] if levels else [])
    columns = tuple((name, tuple(variable.columns)) for name, variable in variables.items())
    curves = tuple((name, max(len(state[name]["knots"]) - 2, 0)) for name, v in variables.items() if v.spline)
    contrasts = tuple((name, v.contrast) for name, v in variables.items() if v.contrast and name in levels)
    for name in (name for name, _ in contrasts if len(levels[name]) > _MOST_CONTRASTS):
        raise DataError(
            f"{name} has {len(levels[name]):,} levels, and contrast= takes at most {_MOST_CONTRASTS}. "
            "Remove it, or merge levels with min=."
        )
    key = _Terms(
        tuple(term.powers for term in terms), intercept, frozenset(levels), columns, curves, contrasts
    )
    if codings is None:
        return _cached_layout(key, tuple(levels.items()))
    spec = _coded_spec(key)
    rows = zip(spec.structure[intercept:], codings, strict=True)
    recoded = [row._replace(scoped_terms=[_scoped(row, dict(each)) for each in own]) for row, own in rows]
    return Layout(
        _with_levels(spec.update(structure=[*spec.structure[:intercept], *recoded]), levels, dict(contrasts))
    )


# Folds, resamples and groups mostly have the same terms and levels.
@cached(32, lambda key, levels: sum(len(own) for _, own in levels))
def _cached_layout(key: _Terms, levels: tuple[tuple[str, tuple[str, ...]], ...]) -> Layout:
    return Layout(_with_levels(_coded_spec(key), dict(levels), dict(key.contrasts)))


@lru_cache(maxsize=16)  # and where their levels differ, the coding does not
def _coded_spec(key: _Terms) -> ModelSpec:
    columns, factors = dict(key.columns), {}
    for name, power in (part for powers in key.powers for part in powers if part not in factors):
        kind = _KIND.CATEGORICAL if name in key.factors else _KIND.NUMERICAL
        metadata = {"power": (name, power), "columns": columns[name], "width": dict(key.curves).get(name)}
        factors[name, power] = types.Factor(
            raised(name, power), eval_method="lookup", kind=kind, metadata=metadata
        )
    ones = "1"
    while ones in columns:  # formulaic knows a factor by its text, and a column can be named 1
        ones += " "
    intercept = [types.Term([types.Factor(ones, eval_method="literal")])] * key.intercept
    terms = [*intercept, *(types.Term(factors[part] for part in powers) for powers in key.powers)]
    formula = SimpleFormula(terms, _ordering="none")
    spec = ModelSpec(formula, materializer=BlockMaterializer, output="pandas", na_action="ignore")
    return spec.update(structure=list(BlockMaterializer({}).code(spec)))


def _scoped(row: EncodedTermStructure, reduced: Mapping[str, bool]) -> ScopedTerm:
    factors = (f for f in row.term.factors if f.kind is _KIND.NUMERICAL or f.expr in reduced)
    return ScopedTerm(ScopedFactor(_evaluated(f), reduced.get(f.expr, False)) for f in factors)


def _with_levels(spec: ModelSpec, levels: Levels, kinds: Mapping[str, str]) -> ModelSpec:
    """With these levels under these kinds of contrast, or else treatment; and the column names that follow."""
    curves, named = (
        curve_widths(spec),
        {name: getattr(ContrastsRegistry, kinds.get(name, "treatment")) for name in levels},
    )
    contrasts = {name: ContrastsState(named[name](), texts) for name, texts in levels.items()}
    state = {
        name: (_KIND.CATEGORICAL, {"categories": c.levels, "contrasts": c}) for name, c in contrasts.items()
    }
    spec = spec.update(encoder_state=state)
    parts = [
        [[(f.factor.expr, f.reduced) for f in scoped.factors] for scoped in row.scoped_terms]
        for row in spec.structure
    ]
    widths = [
        sum(
            prod(len(levels[v]) - cut if v in levels else curves.get(v, 1) for v, cut in p) for p in term if p
        )
        for term in parts
    ]
    _check_width(widths, [[factor.expr for factor in row.term.factors] for row in spec.structure])
    names = ([name for product in term for name in column_names(spec, product, curves)] for term in parts)
    return spec.update(
        structure=[row._replace(columns=own) for row, own in zip(spec.structure, names, strict=True)]
    )


def _check_width(widths: Sequence[int], terms: Sequence[Sequence[str]]) -> None:
    """The columns of one variable that is in no other term are free, as a fit can absorb them."""
    if (width := sum(widths)) <= MOST_COLUMNS:
        return
    uses = Counter(name for term in terms for name in term)
    apart = (own for own, term in zip(widths, terms, strict=False) if len(term) == 1 == uses[term[0]])
    if width - max([1, *apart]) > MOST_COLUMNS - 1:
        raise DataError(
            f"With these levels the terms make at least {width:,} columns, and the limit is {MOST_COLUMNS:,}, "
            "beside one factor that is in no other term. "
            "Cross fewer variables, or group the rare levels of the largest factors."
        )


class _Carried(NamedTuple):
    """What a user's ModelSpec carries for its materializer. To unpickle it is to register that, too."""

    encoder: Encoder


def public_spec(encoder: Encoder) -> ModelSpec:
    """A copy that encodes raw rows, and that formulaic or the user may change in place."""
    spec = encoder.spec
    own = deepcopy(
        {name: getattr(spec, name) for name in ("formula", "structure", "transform_state", "encoder_state")}
    )
    return spec.update(**own, materializer_params={"carried": _Carried(encoder)})


def design_matrix(encoder: Encoder, table: Table, unseen: str = "error") -> pd.DataFrame:
    """The columns that the coefficients multiply. A row with a missing input or an unseen level is all NaN."""
    encoder = replace(encoder, working_centers=encoder.centers, offsets=())
    layout, scan, parts = encoder.layout, scan_inputs(table, [encoder]), list[pd.DataFrame]()
    with locating(scan):
        for batch in (
            encoder.new_batch(batch, unseen) for chunk in scan.chunks() for batch in batches_of(chunk)
        ):
            is_blank, values = (
                checked_gaps(encoder, batch, unseen),
                encoder.values(batch.evaluator(encoder.state)),
            )
            rows = len(batch) + sum(map(len, parts))
            subject = f"A design matrix of {rows:,} rows and {len(layout.names):,} columns"
            require_memory((rows + len(batch)) * layout.width, subject, "Ask for fewer rows at a time.")
            block = np.empty((len(batch), layout.width), order="F")
            layout.fill(block, values, encoder.centers, encoder.state)
            block[is_blank | layout.lacks_level(values)] = np.nan
            parts.append(pd.DataFrame(block[:, layout.first :], batch.index, layout.names, copy=False))
    return pd.concat(parts) if len(parts) > 1 else parts[0]


def _evaluated(factor: types.Factor) -> EvaluatedFactor:
    """A factor with its kind but no values, which is all that its coding depends on."""
    values = FactorValues((), kind=factor.kind, spans_intercept=factor.kind is _KIND.CATEGORICAL)
    columns = {
        FormulaicVariable(name, roles=("value",), source="data") for name in factor.metadata["columns"]
    }
    return EvaluatedFactor(factor, values, columns)


class BlockMaterializer(PandasMaterializer):  # type: ignore[misc]
    """The materializer of our ModelSpecs. It reads any table that `rs.fit` does, and writes columns in place."""

    REGISTER_NAME = "regsel"
    REGISTER_INPUTS = ()  # with no precedence either, other formulas in the process keep formulaic's own
    REGISTER_PRECEDENCE = 0
    REGISTER_OUTPUTS = ("pandas", "numpy")

    def code(self, spec: ModelSpec) -> Iterator[EncodedTermStructure]:
        """formulaic's choice of the dummies that give each term full rank. The columns have no names yet."""
        for factor in spec.factors:
            self._evaluate_factor(factor, spec, set())
        for term, scoped_terms in self._get_scoped_terms(spec.formula):
            yield EncodedTermStructure(term, list(scoped_terms), [])

    @override
    def _init(self) -> None:
        """The data stays as it is, for our own readers."""

    @override
    def _evaluate_factor(self, factor: types.Factor, spec: ModelSpec, drop_rows: set[int]) -> Any:
        if factor.metadata:
            self.factor_cache[factor.expr] = _evaluated(factor)
        return super()._evaluate_factor(factor, spec, drop_rows)

    @override
    def _build_model_matrix(self, spec: ModelSpec, drop_rows: Sequence[int]) -> ModelMatrix:
        if [row.term for row in spec.structure or ()] != spec.terms:
            raise ModelError(
                "This ModelSpec no longer has the terms that were fitted. Fit the new formula with rs.fit."
            )
        encoder = replace(self.params["carried"].encoder, layout=Layout(spec), state=spec.transform_state)
        matrix = design_matrix(encoder, open_table(self.data))
        matrix = matrix.iloc[np.delete(np.arange(len(matrix)), list(drop_rows))] if drop_rows else matrix
        if spec.na_action is NAAction.RAISE and matrix.isna().any(axis=None):
            raise DataError('Some rows have a missing value. Leave them out, or give na_action="drop".')
        matrix = matrix.dropna() if spec.na_action is NAAction.DROP else matrix
        return ModelMatrix(matrix if spec.output == "pandas" else matrix.to_numpy(), spec=spec)
