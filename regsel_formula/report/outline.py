"""An analysis as a sequence of sections of plain strings, which the text and the HTML then lay out."""

import math
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from regsel_formula.directives.analysis import Analysis, Columns, GroupedAnalysis, ResultTable
from regsel_formula.errors import counted, listed
from regsel_formula.language.syntax import printable, spell
from regsel_formula.models.estimate import Estimate
from regsel_formula.models.shrinkage.estimate import ShrunkenEstimate
from regsel_formula.tables.model import level_text

_MOST_GROUPS_IN_FULL, _MOST_TERMS_IN_TITLE = 12, 20
_LONGEST_SUM = 120  # characters of a hypothesis or a combination
_DECIMALS = {
    "percent": 2,
    "t": 2,
    "z": 2,
    "chi2": 2,
    "loglik": 2,
    "QAIC": 2,
    "QBIC": 2,
    "F": 2,
    "R2": 4,
    "adjR2": 4,
    "Cp": 2,
    "delta": 2,
    "relax": 2,
    "AIC": 2,
    "AICc": 2,
    "BIC": 2,
    "EBIC": 2,
    "EBICc": 2,
}


@dataclass(frozen=True, slots=True)
class PrintedColumn:
    """A column, ready to print."""

    heading: str
    cells: list[str]
    is_numeric: bool


@dataclass(frozen=True, slots=True)
class Section:
    """One part of a summary: a title, labelled lines, a table and remarks, any of which may be absent.

    Attributes:
        facts: The labelled lines.
        kind: That of its ResultTable, or "heading", "model", "ratios", "criteria" or "warnings".
    """

    kind: str
    title: str = ""
    facts: Sequence[tuple[str, str]] = ()
    table: Sequence[PrintedColumn] = ()
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()


def outline(analysis: Analysis) -> Iterator[Section]:
    estimate = analysis.estimate
    yield Section("heading", facts=list(_heading(analysis)), notes=analysis.design_notes)
    yield from table_sections(table for table in analysis.tables if table.early)
    percents = estimate.percents
    in_percent = (
        []
        if percents is None or not estimate.layout.terms
        else [
            f"Percent is the change in {_logged(estimate)} for one unit more of a column, "
            "or where that is a logarithm, for 1% more. Curves and contrasts have none."
        ]
    )
    columns, selective = list(estimate.coef_table.items()), analysis.selective and analysis.selective()
    if selective and selective.facts["method"] != "none":
        columns.insert(
            list(estimate.coef_table).index("p_value") + 1, ("p_search", selective.columns["p_value"])
        )
    table = {"": estimate.layout.names, **dict(columns)} | ({} if percents is None else {"percent": percents})
    coefficients, left_out = (
        _of_model(estimate, table),
        len(estimate.with_zeros.layout.terms) - len(analysis.terms),
    )
    zeros = [f"Left out, with coefficients of 0: {counted(left_out, 'other term')}."] * (left_out > 0)
    yield Section(
        "model",
        _title(analysis),
        table=coefficients,
        notes=[*(selective.notes if selective else ()), *zeros, *in_percent],
    )
    if estimate.family.ratio and estimate.layout.terms:
        baseline = "" if estimate.layout.intercept else " (to 1, as there is no intercept)"
        ratios = _of_model(
            estimate, {"": estimate.layout.names[estimate.layout.intercept :], **estimate.ratios}
        )
        limits = ", with 95% limits" * (estimate.covariance.gives != "nothing")
        yield Section(
            "ratios", f"{estimate.family.ratio.capitalize()} ratios{baseline}{limits}", table=ratios
        )
    known = {
        name: value
        for name, value in analysis.criteria.items()
        if not (math.isnan(value) and (estimate.family.is_quasi or estimate.covariance.gives != "tests"))
    }
    criteria = show({name: [value] for name, value in known.items()})
    yield Section("criteria", table=criteria, notes=analysis.notes, warnings=analysis.warnings)
    yield from table_sections(table for table in analysis.tables if not table.early)


def _title(analysis: Analysis) -> str:
    if not isinstance(estimate := analysis.estimate, ShrunkenEstimate):
        return f"{'Chosen model' if analysis.has_chosen else 'Model'}: {analysis.formula}"
    # Its formula has all the candidates, which may be thousands.
    formula = analysis.formula
    if len(estimate.among.terms) > _MOST_TERMS_IN_TITLE:
        formula = f"{estimate.encoder.response_text} ~ ... | {estimate.directive}"
    return f"{'Shrunken' if estimate.kind == 'lasso' else 'Averaged'} model: {formula}"


def _of_model(estimate: Estimate, table: Columns) -> list[PrintedColumn]:
    """Without the columns that a shrunken estimate cannot fill."""
    columns = show(table)
    return columns if estimate.covariance.gives == "tests" else [own for own in columns if any(own.cells)]


def grouped_outline(grouped: GroupedAnalysis) -> Iterator[Section]:
    yield Section("heading", facts=[("Formula", grouped.source.strip())])
    yield table_section(grouped.comparison)
    if len(grouped.groups) > _MOST_GROUPS_IN_FULL:
        yield Section(
            "heading",
            notes=["With so many groups only the comparison is shown. For one group's summary, use where()."],
        )
        return
    for level, analysis in grouped.groups.items():
        heading, *rest = outline(analysis)
        yield Section("group", f"{grouped.by.name} = {level}", heading.facts[1:], notes=heading.notes)
        yield from rest


def table_sections(tables: Iterable[ResultTable]) -> Iterator[Section]:
    return (table_section(table) for table in tables if table.facts.get("printed", True))


def table_section(table: ResultTable) -> Section:
    stored = len(next(iter(table.columns.values()), ()))
    shown, total = min(table.facts.get("shown", stored), stored), table.facts.get("rows", stored)
    columns = {name: values[:shown] for name, values in table.columns.items()}
    if table.kind == "subsets":
        marks, terms = ["*" * (row == table.facts["winner"]) for row in range(shown)], columns.pop("terms")
        columns = {"": marks, **columns, "terms": terms}
    rest = f"The first {shown:,} of {total:,} rows."
    if shown < total and "share" in columns and not table.columns["share"][shown]:
        rest = f"The other {counted(total - shown, next(iter(columns)).removesuffix('s'))} never came in."
    notes = [rest, *table.notes] if shown < total else table.notes
    return Section(table.kind, table.title, (), show(columns) if shown else (), notes, table.warnings)


def _heading(analysis: Analysis) -> Iterator[tuple[str, str]]:
    counts, candidates = analysis.counts, analysis.candidates
    yield "Formula", analysis.source.strip()
    used = f"{analysis.estimate.n:,} used"
    yield "Rows", f"{used} of {counts.read:,}; {'; '.join(counts.losses)}" if counts.losses else used
    if not analysis.estimate.family.is_normal:
        yield "Family", _family(analysis.estimate)
    yield (
        "Candidates",
        counted(len(candidates), "term") + (f": {listed(candidates, 20)}" if candidates else ""),
    )
    if centers := analysis.estimate.encoder.centers:
        yield "Centers", listed([f"{name} = {center:.6g}" for name, center in centers.items()], 20)


def _logged(estimate: Estimate) -> str:
    call = estimate.encoder.response.node
    return spell(call.parts[0]) + " + 1" * (call.word == "log1p")


def _family(estimate: Estimate) -> str:
    family, response, coding = estimate.family, estimate.encoder.response.name, estimate.encoder.coding
    text = f"{family.name}, {family.link.name} link" + ", with Firth's correction" * family.firth
    if coding.classes:
        other, event = map(level_text, coding.classes)
        return f'{text}; the event is {response} = "{event}", against "{other}"'
    return f"{text}; {response} out of {coding.trials.name}" if coding.trials else text


def show(table: Columns) -> list[PrintedColumn]:
    return [
        _column(name, values.tolist() if isinstance(values, np.ndarray) else values)
        for name, values in table.items()
    ]


def _column(name: str, values: Sequence[Any]) -> PrintedColumn:
    if any(isinstance(value, (str, tuple, bool)) for value in values):
        return PrintedColumn(printable(name), [printable(_words(name, value)) for value in values], False)
    if all(isinstance(value, int) for value in values):
        return PrintedColumn(printable(name), [str(value) for value in values], True)
    style = _style(name, [abs(value) for value in values if value and math.isfinite(value)])
    return PrintedColumn(printable(name), [_number(name, value, style) for value in values], True)


def _words(name: str, value: Any) -> str:
    if isinstance(value, tuple):
        return " + ".join(value) or "1"
    if name in ("chosen", "kept") and isinstance(value, bool):
        return "yes" * value
    if name in ("hypothesis", "combination"):
        return textwrap.shorten(value, _LONGEST_SUM, placeholder=" ...", break_on_hyphens=False)
    return str(value)


def _style(name: str, sizes: list[float]) -> str:
    """One number of decimals for the column: enough for five digits of the largest and three of the smallest."""
    if name in ("share", "weight", "inclusion"):
        return ".1%"
    if not sizes or (name in _DECIMALS and max(sizes) < 1e9):
        return f"z.{_DECIMALS.get(name, 0)}f"
    largest, smallest = (math.floor(math.log10(size)) for size in (max(sizes), min(sizes)))
    decimals = max(4 - largest, 2 - smallest, 0)
    return f"z.{decimals}f" if decimals <= 7 and largest + decimals <= 10 else ".5g"


def _number(name: str, value: float, style: str) -> str:
    if math.isnan(value):
        return "NaN" if name in ("estimate", "ratio", "value", "Cp", "held_out", "training") else ""
    if name in ("p_value", "p_adjusted", "p_search"):
        return f"{value:.4f}" if value >= 1e-4 else f"{value:.1e}" if value > 1e-300 else "<1e-300"
    return format(value, style)
