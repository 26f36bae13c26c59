"""by: the whole formula once for each level, and a table that compares the groups."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from regsel_formula.design.design import learn_design
from regsel_formula.design.encoder import Encoder
from regsel_formula.design.evaluate import Evaluator, recode
from regsel_formula.design.formula import ResolvedFormula
from regsel_formula.design.grouping import FilteredScan, group_scans
from regsel_formula.design.model_frame import ModelFrame
from regsel_formula.design.summaries import FactorSummary
from regsel_formula.directives.analysis import Analysis, Columns, GroupedAnalysis, ResultTable
from regsel_formula.directives.conclusion import criteria_of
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
from regsel_formula.inference.groups import common_coefficients
from regsel_formula.language.options import Option, Signature, required
from regsel_formula.language.variables import Variable, read_row_value
from regsel_formula.linalg.threads import threads_for
from regsel_formula.models.fitter import Fit
from regsel_formula.progress import progress
from regsel_formula.quoting import backticked
from regsel_formula.search.lockstep import Job, together
from regsel_formula.tables.model import Chunk, Labels, Level, Scan, level_text, plain_level


class _Group(NamedTuple):
    """A group's analysis, and its row of the comparison."""

    analysis: Analysis
    criteria: Mapping[str, float]
    coefficients: Mapping[str, tuple[float, float]]


def run_by(
    source: str,
    scan: Scan,
    formula: ResolvedFormula,
    by: Variable,
    run: Callable[[ModelFrame, int], Job[tuple[Analysis, Fit]]],
) -> GroupedAnalysis:
    def labels(chunk: Chunk) -> Labels:
        columns = {name: chunk.columns[name][:] for name in by.columns if name in chunk.columns}
        return Evaluator(columns, len(chunk.index), {}).labels(by)

    def summarize(chunk: Chunk) -> tuple[FactorSummary, int]:
        column = labels(chunk)
        return FactorSummary.of(column[column.codes >= 0]), int((column.codes < 0).sum())

    levels, unplaced = scan.reduce(summarize, lambda a, b: (a[0].merge(b[0]), a[1] + b[1]), "groups")
    if not levels.counts:
        raise DataError(
            f"{by.name} has no value in any row, so there are no groups. Group by another column."
        )
    placed = FilteredScan(scan, lambda chunk: np.flatnonzero(labels(chunk).codes >= 0)) if unplaced else scan
    whole = learn_design(ModelFrame.of(placed, formula))
    common = whole.encoder
    formula = formula.with_coding(common.coding)
    positions = {level_text(level): position for position, level in enumerate(levels.levels)}
    groups, excluded = {}, None
    skipped: dict[Level, RegselError] = {}

    def analyze(rows: Scan) -> Job[_Group]:
        analysis, fit = yield from run(ModelFrame.of(rows, formula), len(positions))
        if not analysis.estimate.df_resid:
            few = counted(analysis.estimate.n, "row")
            raise ModelError(f"With {few}, no residual degrees of freedom are left. Use fewer terms.")
        return _Group(
            analysis, criteria_of(fit, fit.estimate.family.compared), common_coefficients(fit, common)
        )

    scans = group_scans(scan, lambda chunk: recode(labels(chunk), positions), len(positions))
    outcomes = together(map(analyze, scans))
    with (
        progress("groups", len(levels.levels), "groups") as bar,
        threads_for(whole.schema.n, common.layout.width),
    ):
        for level, outcome in zip(map(plain_level, levels.levels), outcomes, strict=True):
            if isinstance(outcome, AllLeftOut):
                excluded = outcome
            elif isinstance(outcome, FormulaError | ModelError | TooFewRows):
                skipped[level] = outcome
            elif isinstance(outcome, RegselError):
                raise outcome
            else:
                groups[level] = outcome
            bar.advance()
    if not groups:
        cause = next(iter(skipped.values()), excluded or RegselError())
        raise type(cause)(f"No group of {by.name} could be fitted. In the first: {cause}")
    reasons = {level: error.cause for level, error in skipped.items()}
    columns = _summary_columns(by.name, groups)
    half_widths, coefs = {}, [group.coefficients for group in groups.values()]
    for name in dict.fromkeys(name for coef in coefs for name in coef):
        heading, pairs = (
            backticked(name) if name in columns else name,
            (c.get(name, (np.nan, np.nan)) for c in coefs),
        )
        columns[heading], half_widths[heading] = map(list, zip(*pairs, strict=True))
    comparison = _comparison(by.name, columns, reasons, unplaced, common)
    analyses = {level: group.analysis for level, group in groups.items()}
    return GroupedAnalysis(source, by, analyses, reasons, comparison, half_widths)


def _summary_columns(by: str, groups: Mapping[Level, _Group]) -> dict[str, Any]:
    names = list(next(iter(groups.values())).criteria)
    columns: dict[str, Any] = {backticked(by) if by in [*names, "MSPR"] else by: list(groups)}
    columns |= {name: [group.criteria[name] for group in groups.values()] for name in names}
    if all(validations := [group.analysis.tables_of("validation") for group in groups.values()]):
        columns["MSPR"] = [tables[0].facts["mspr"] for tables in validations]
    return columns


def _comparison(
    by: str, columns: Columns, skipped: Mapping[Level, str], unplaced: int, common: Encoder
) -> ResultTable:
    warnings = []
    if skipped:
        first = next(iter(skipped))
        count = counted(len(skipped), "group")
        warnings.append(f"{count} of {by} could not be fitted ({listed(skipped)}). {first}: {skipped[first]}")
    notes = [f"{counted(unplaced, 'row')} with no value of {by} are in no group."] if unplaced else []
    if common.state:
        centers = listed(f"{name} = {center:.6g}" for name, center in common.centers.items())
        shared = (
            f"the centers of all the rows ({centers})"
            if centers
            else "the scales, knots, power and levels of all the rows"
        )
        notes.append(
            f"These coefficients have {shared}. Each group's own model, which gives the criteria, has its own."
        )
    return ResultTable("comparison", f"Groups of {by}", columns, notes, warnings, {"shown": 50})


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
