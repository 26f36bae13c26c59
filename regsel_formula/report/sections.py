"""The parts of a summary, as plain strings, which the text and the HTML then lay out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from regsel_formula.directives.analysis import Columns, ResultTable
from regsel_formula.errors import counted
from regsel_formula.report.cells import PrintedColumn, show

# Of a longer table of effects or coefficients, only the first rows are printed.
_MOST_ROWS, _FIRST_ROWS = 100, 30
_NEVER_CUT = ("steps", "anova", "tests")
# These follow from the others, and would leave no room for the terms.
_DERIVED_CRITERIA = {"SSE", "MSE", "R2", "AICc", "loglik"}


@dataclass(frozen=True, slots=True)
class Section:
    """One part of a summary: a title, labelled lines, a table and remarks, any of which may be absent.

    Attributes:
        facts: The labelled lines.
        kind: That of its ResultTable, or "heading", "model", "raw", "ratios" or "criteria".
    """

    kind: str
    title: str = ""
    facts: Sequence[tuple[str, str]] = ()
    table: Sequence[PrintedColumn] = ()
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()


def table_sections(tables: Iterable[ResultTable]) -> Iterator[Section]:
    return (table_section(table) for table in tables if table.facts.get("printed", True))


def table_section(table: ResultTable) -> Section:
    whole = _worth_printing(table)
    stored = len(next(iter(whole.values()), ()))
    usual = stored if stored <= _MOST_ROWS or table.kind in _NEVER_CUT else _FIRST_ROWS
    shown, total = min(table.facts.get("shown", usual), stored), table.facts.get("rows", stored)
    columns = {name: values[:shown] for name, values in whole.items()}
    rest = f"The first {shown:,} of {total:,} rows."
    if shown < total and "share" in columns and not whole["share"][shown]:
        rest = f"The other {counted(total - shown, next(iter(columns)).removesuffix('s'))} never came in."
    notes = [rest, *table.notes] if shown < total else table.notes
    return Section(table.kind, table.title, (), show(columns) if shown else (), notes, table.warnings)


def _worth_printing(table: ResultTable) -> Columns:
    columns, facts = dict(table.columns), table.facts
    if table.kind == "subsets":
        terms, hidden = columns.pop("terms"), _DERIVED_CRITERIA - {facts["criterion"]}
        marks = ["*" * (row == facts["winner"]) for row in range(len(terms))]
        return (
            {"": marks}
            | {name: own for name, own in columns.items() if name not in hidden}
            | {"terms": terms}
        )
    if table.kind == "validation" and facts["mspr"] == facts["mspr_full"]:  # this model is the full one
        rows = [row for row, label in enumerate(next(iter(columns.values()))) if "full model" not in label]
        return {name: [own[row] for row in rows] for name, own in columns.items()}
    if table.kind in ("means", "slopes", "differences"):  # a shrunken model has no tests, or not even errors
        return {
            name: own
            for name, own in columns.items()
            if name == "estimate" or any(value == value for value in own)
        }
    return columns
