"""Marginal means, slopes and differences: what a model with interactions says, in the data's own units."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from regsel_formula.design.encoder import Encoder
from regsel_formula.design.summaries import FactorSummary, NumericSummary, Summary
from regsel_formula.errors import ModelError, listed, suggest
from regsel_formula.inference.grid import Axes, grid_rows, slope_rows
from regsel_formula.linalg.arrays import Floats, positions
from regsel_formula.models.estimate import Estimate
from regsel_formula.quoting import backticked
from regsel_formula.tables.model import Level, level_text, plain_level

# Values for some columns, or for the one numeric column in question.
At = Mapping[str, Any] | Sequence[Any] | None
_OWN_LABELS = ("estimate", "se", "t", "p_value", "lower", "upper", "combination")


class Effects(NamedTuple):
    """A table of means, slopes or differences."""

    title: str
    columns: dict[str, Any]
    notes: list[str]


def means(estimate: Estimate, columns: Sequence[str], at: At = None) -> Effects:
    axes = _axes(estimate, columns, at)
    return _table(
        f"Means by {', '.join(axes)}" if axes else "Mean",
        estimate,
        axes,
        axes,
        lambda b: grid_rows(b, axes),
    )


def slopes(estimate: Estimate, column: str, by: Sequence[str] = (), at: At = None) -> Effects:
    if not isinstance(_summary(estimate, column), NumericSummary):
        raise ModelError(f"{column} is categorical, so it has no slope. Use differences({column}).")
    is_own = at is not None and not isinstance(at, Mapping) and not _numeric(estimate, by)
    axes = _axes(estimate, by, {column: at} if is_own else at)
    title = f"Slopes of {column}" + (f" by {', '.join(axes)}" if axes else "")
    return _table(title, estimate, axes, [column, *axes], lambda b: slope_rows(b, axes, column))


def differences(estimate: Estimate, column: str, by: Sequence[str] = (), at: At = None) -> Effects:
    if column in by:
        raise ModelError(f"{column} cannot be compared within its own levels. Remove it from by=.")
    if not (_summary(estimate, column).levels or (isinstance(at, Mapping) and column in at)):
        raise ModelError(f"{column} is numeric, so it has no levels to compare. Use slopes({column}).")
    axes = dict(_axes(estimate, [column, *by], at))
    encoder = estimate.encoder
    coded = (encoder.layout.levels.get(v.name) for v in encoder.variables.values() if v.column == column)
    first = next((levels[0] for levels in coded if levels), None)
    reference, *others = axes[column] = sorted(axes[column], key=lambda level: level_text(level) != first)
    if not others:
        raise ModelError(
            f"{column} has only one level here, so there is nothing to compare. Give it two or more."
        )

    def subtracted(encoder: Encoder) -> Floats:
        rows = grid_rows(encoder, axes)
        by_level = rows.reshape(len(axes[column]), -1, rows.shape[1])
        return np.reshape(by_level[1:] - by_level[0], (-1, rows.shape[1]))

    title = f"Differences from {column} = {level_text(reference)}" + (
        f" by {', '.join(list(axes)[1:])}" if len(axes) > 1 else ""
    )
    return _table(title, estimate, axes | {column: others}, axes, subtracted)


def _table(
    title: str,
    estimate: Estimate,
    shown: Axes,
    asked: Iterable[str],
    rows_for: Callable[[Encoder], Floats],
) -> Effects:
    encoder, solution = estimate.encoder, estimate.solution
    rows = rows_for(encoder)
    x = rows[:, encoder.layout.first : -1]
    known = np.isfinite(rows).all(axis=1)
    x[~known] = 0
    known &= solution.null_space.estimable(x)
    values = np.where(known, x @ solution.coef + rows[:, -1], np.nan)
    if encoder.working_centers != encoder.centers:
        rows = rows_for(replace(encoder, working_centers=encoder.centers))
    names = [*encoder.layout.names, "offset"]
    sums = [
        _as_sum(row[encoder.layout.first :], names) if ok else "not estimable"
        for row, ok in zip(rows, known, strict=True)
    ]
    points = list(product(*shown.values()))
    table = {
        backticked(c) if c in _OWN_LABELS else c: [plain_level(p[i]) for p in points]
        for i, c in enumerate(shown)
    }
    table |= estimate.covariance.table(values, x @ solution.inverse) | {"combination": sums}  # type: ignore[arg-type]
    return Effects(f"{title}, of {encoder.response.name}", table, list(_notes(estimate, shown, asked)))


def _notes(estimate: Estimate, axes: Axes, asked: Iterable[str]) -> Iterator[str]:
    summaries = estimate.encoder.column_summaries
    used = {
        c: summaries[c] for variable in estimate.encoder.inputs for c in variable.columns if c in summaries
    }
    if absent := [column for column in asked if column not in used]:
        yield f"The model does not use {listed(absent)}."
    for column, values in axes.items():
        s = summaries[column]
        if isinstance(s, NumericSummary) and (min(values) < s.low or max(values) > s.high):  # type: ignore[operator]
            yield f"Some values of {column} lie outside the data, {s.low:.5g} to {s.high:.5g}. at= chooses others."
    others = {column: summary for column, summary in used.items() if column not in axes}
    if averaged := [column for column, summary in others.items() if summary.levels]:
        yield f"Averaged with equal weights over {listed(averaged)}."
    if held := [
        f"{c} = {s.mean:.5g}"
        for c, s in others.items()
        if isinstance(s, NumericSummary) and c not in averaged
    ]:
        yield f"At the mean{'s' * (len(held) > 1)} {listed(held)}."


def _as_sum(multipliers: Floats, names: Sequence[str]) -> str:
    parts = []
    for position in positions(multipliers):
        size, name = f"{abs(multipliers[position]):.4g}", names[position]
        text = f"{size} (offset)" if position == len(names) - 1 else name if size == "1" else f"{size}*{name}"
        parts.append(f"{'-' if multipliers[position] < 0 else '+'} {text}")
    return " ".join(parts).removeprefix("+ ") or "0"


def _summary(estimate: Estimate, column: str) -> Summary:
    summaries = estimate.encoder.column_summaries
    if not isinstance(column, str) or column not in summaries:
        raise ModelError(
            f'The terms do not use a column "{column}". {suggest(str(column), summaries, "columns")}'
        )
    return summaries[column]


def _numeric(estimate: Estimate, columns: Sequence[str]) -> list[str]:
    return [column for column in columns if not _summary(estimate, column).levels]


def _axes(estimate: Estimate, columns: Sequence[str], at: At) -> Axes:
    if at is not None and not isinstance(at, Mapping):
        owners = _numeric(estimate, columns) or columns[-1:]
        if len(owners) != 1:
            raise ModelError(
                "It is not clear which column at= is for. "
                'Name it: at=[BMI=[20, 30]] in a formula, or at={"BMI": [20, 30]} in Python.'
            )
        at = {owners[0]: at}
    at = at or {}
    return {column: _values(column, _summary(estimate, column), at.get(column)) for column in [*columns, *at]}


def _values(column: str, summary: Summary, given: Any) -> Sequence[Level]:
    if given is None:
        if isinstance(summary, NumericSummary) and not summary.levels:
            return [summary.mean + k * summary.sd for k in (-1, 0, 1)]
        return summary.levels or ()
    values = list(given) if np.ndim(given) else [given]
    if not values:
        raise ModelError(f"at= gives no value for {column}. Give at least one.")
    if isinstance(summary, FactorSummary):
        levels = {level_text(level): level for level in summary.levels}
        for text in map(level_text, values):
            if text not in levels:
                raise ModelError(f'{column} has no level "{text}". {suggest(text, levels, "levels")}')
        return [levels[level_text(value)] for value in values]
    if not all(isinstance(value, Real) and np.isfinite(float(value)) for value in values):
        raise ModelError(f"{column} is numeric, so at= needs finite numbers for it, not {listed(values)}.")
    return [float(value) for value in values]
