"""by: the whole formula once for each level, and a table that compares the groups."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from regsel_formula.design.evaluate import Evaluator, recode
from regsel_formula.design.partition import split_by
from regsel_formula.design.summaries import FactorSummary
from regsel_formula.directives.analysis import Analysis, GroupedAnalysis, ResultTable
from regsel_formula.errors import (
    AllLeftOut,
    DataError,
    FormulaError,
    ModelError,
    RegselError,
    TooFewRows,
    counted,
    listed,
)
from regsel_formula.language.options import Option, Signature, required
from regsel_formula.language.variables import Variable, read_row_value
from regsel_formula.linalg.arrays import Ints
from regsel_formula.progress import progress
from regsel_formula.quoting import backticked
from regsel_formula.tables.model import Chunk, Labels, Level, Scan, level_text, plain_level

T = TypeVar("T")
_COMPARED = ("n", "p", "MSE", "R2", "adjR2")


@dataclass
class _GroupScan(Scan):
    """The rows of one group: those of `scan` that `select` gives, by position."""

    scan: Scan
    select: Callable[[Chunk], Any]

    def __post_init__(self) -> None:
        self.in_memory = self.scan.in_memory

    def chunks(self) -> Iterator[Chunk]:
        return (_take(chunk, self.select) for chunk in self.scan.chunks())

    def reduce(self, summarize: Callable[[Chunk], T], merge: Callable[[T, T], T], label: str) -> T:
        select = self.select
        return self.scan.reduce(lambda chunk: summarize(_take(chunk, select)), merge, label)

    def where_is(self, label: Any) -> str:
        return self.scan.where_is(label)


def _take(chunk: Chunk, select: Callable[[Chunk], Any]) -> Chunk:
    rows = select(chunk)
    return Chunk(
        chunk.number, chunk.index[rows], {name: column[rows] for name, column in chunk.columns.items()}
    )


def run_by(source: str, scan: Scan, by: Variable, run: Callable[[Scan], Analysis]) -> GroupedAnalysis:
    def labels(chunk: Chunk) -> Labels:
        columns = {name: chunk.columns[name][:] for name in by.columns if name in chunk.columns}
        return Evaluator(columns, len(chunk.index), {}).labels(by)

    def summarize(chunk: Chunk) -> tuple[FactorSummary, int]:
        column = labels(chunk)
        return FactorSummary.of(column[column.codes >= 0]), int((column.codes < 0).sum())

    levels, unplaced = scan.reduce(summarize, lambda a, b: (a[0].merge(b[0]), a[1] + b[1]), "groups")
    if not levels.present:
        raise DataError(
            f"{by.name} has no value in any row, so there are no groups. Group by another column."
        )
    groups, excluded = {}, None
    skipped: dict[Level, RegselError] = {}
    with progress("groups", len(levels.levels), "groups") as bar:
        for level, select in zip(
            map(plain_level, levels.levels), _selectors(scan, levels, labels), strict=True
        ):
            try:
                analysis = run(_GroupScan(scan, select))
                if not analysis.estimate.df_resid:
                    rows = counted(analysis.estimate.n, "row")
                    raise ModelError(
                        f"With {rows}, no residual degrees of freedom are left. Use fewer terms."
                    )
                groups[level] = analysis
            except AllLeftOut as error:
                excluded = error
            except (FormulaError, ModelError, TooFewRows) as error:
                skipped[level] = error
            bar.advance()
    if not groups:
        cause = next(iter(skipped.values()), excluded or RegselError())
        raise type(cause)(f"No group of {by.name} could be fitted. In the first: {cause}")
    reasons = {level: error.cause for level, error in skipped.items()}
    return GroupedAnalysis(source, by, groups, reasons, _comparison(by.name, groups, reasons, unplaced))


def _selectors(
    scan: Scan, levels: FactorSummary, labels: Callable[[Chunk], Labels]
) -> list[Callable[[Chunk], Any]]:
    positions = {level_text(level): position for position, level in enumerate(levels.levels)}

    def rows_of(group: int, chunk: Chunk) -> Ints:
        return np.flatnonzero(recode(labels(chunk), positions) == group)

    if not scan.in_memory:
        return [partial(rows_of, group) for group in positions.values()]
    groups = split_by(recode(labels(next(scan.chunks())), positions))
    return [partial(lambda rows, chunk: rows, rows) for rows in groups.values()]


def _comparison(
    by: str, groups: Mapping[Level, Analysis], skipped: Mapping[Level, str], unplaced: int
) -> ResultTable:
    analyses = list(groups.values())
    coefs = [dict(zip(a.estimate.layout.names, a.estimate.coef.tolist(), strict=True)) for a in analyses]
    table: dict[str, Any] = {backticked(by) if by in _COMPARED else by: list(groups)}
    table |= {name: [analysis.criteria[name] for analysis in analyses] for name in _COMPARED}
    if all(validations := [analysis.tables_of("validation") for analysis in analyses]):
        table["MSPR"] = [found[0].facts["mspr"] for found in validations]
    for name in {name: None for coef in coefs for name in coef}:
        table[backticked(name) if name in table else name] = [coef.get(name, np.nan) for coef in coefs]
    warnings = []
    if skipped:
        first = next(iter(skipped))
        count = counted(len(skipped), "group")
        warnings.append(f"{count} of {by} could not be fitted ({listed(skipped)}). {first}: {skipped[first]}")
    notes = [f"{counted(unplaced, 'row')} with no value of {by} are in no group."] if unplaced else []
    if any(analysis.estimate.encoder.centers for analysis in analyses):
        notes.append(
            "Each group has its own centers, so only its highest terms, or its raw_coef, compare directly."
        )
    return ResultTable("comparison", f"Groups of {by}", table, notes, warnings, {"shown": 50})


BY = Signature(
    name="by",
    example="by(site)",
    help="Run the whole formula once for each level. The result maps each level to its own result.",
    options=(Option("column", read_row_value, "The column that names the groups."),),
    positional=1,
    check=required("column"),
    repeatable=False,
    sets_aside=True,
)
