"""means, slopes and differences: what a model with interactions says, in the data's own units."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from numbers import Real
from typing import Any

import numpy as np

from regsel_formula.design.blueprint import Blueprint
from regsel_formula.design.grid import Axes, column_summaries, factor_values, grid_rows, slope_rows
from regsel_formula.design.model import Model
from regsel_formula.design.survey import Levels, Numbers, Summary
from regsel_formula.directives.analysis import Finding
from regsel_formula.directives.study import Action, Study
from regsel_formula.errors import ModelError, listed, suggest
from regsel_formula.language.options import Directive, Option, each, required
from regsel_formula.language.syntax import Node, backticked, spell
from regsel_formula.language.variables import truth_word
from regsel_formula.linalg.arrays import Floats, positions
from regsel_formula.tables.model import Level, level_text, plain_level

# Values for some columns, or for the one numeric column in question.
At = Mapping[str, Any] | Sequence[Any] | None
_OWN_LABELS = ("estimate", "se", "t", "p_value", "lower", "upper", "combination")


def means(model: Model, columns: Sequence[str], at: At = None) -> Finding:
    axes = _axes(model, columns, at)
    return _finding(
        "means",
        f"Means by {', '.join(axes)}" if axes else "Mean",
        model,
        axes,
        axes,
        lambda b: grid_rows(b, axes),
    )


def slopes(model: Model, column: str, by: Sequence[str] = (), at: At = None) -> Finding:
    if not isinstance(_summary(model, column), Numbers):
        raise ModelError(f"{column} is categorical, so it has no slope. Use differences({column}).")
    is_own = at is not None and not isinstance(at, Mapping) and not _numeric(model, by)
    axes = _axes(model, by, {column: at} if is_own else at)
    title = f"Slopes of {column}" + (f" by {', '.join(axes)}" if axes else "")
    return _finding("slopes", title, model, axes, [column, *axes], lambda b: slope_rows(b, axes, column))


def differences(model: Model, column: str, by: Sequence[str] = (), at: At = None) -> Finding:
    if column in by:
        raise ModelError(f"{column} cannot be compared within its own levels. Remove it from by=.")
    if not (factor_values(_summary(model, column)) or (isinstance(at, Mapping) and column in at)):
        raise ModelError(f"{column} is numeric, so it has no levels to compare. Use slopes({column}).")
    axes = dict(_axes(model, [column, *by], at))
    blueprint = model.blueprint
    coded = (blueprint.layout.levels.get(v.name) for v in blueprint.variables.values() if v.column == column)
    first = next((levels[0] for levels in coded if levels), None)
    reference, *others = axes[column] = sorted(axes[column], key=lambda level: level_text(level) != first)
    if not others:
        raise ModelError(
            f"{column} has only one level here, so there is nothing to compare. Give it two or more."
        )

    def subtracted(blueprint: Blueprint) -> Floats:
        rows = grid_rows(blueprint, axes)
        by_level = rows.reshape(len(axes[column]), -1, rows.shape[1])
        return np.reshape(by_level[1:] - by_level[0], (-1, rows.shape[1]))

    title = f"Differences from {column} = {level_text(reference)}" + (
        f" by {', '.join(list(axes)[1:])}" if len(axes) > 1 else ""
    )
    return _finding("differences", title, model, axes | {column: others}, axes, subtracted)


def _finding(
    kind: str,
    title: str,
    model: Model,
    shown: Axes,
    asked: Iterable[str],
    rows_for: Callable[[Blueprint], Floats],
) -> Finding:
    blueprint, fit = model.blueprint, model.fit
    rows = rows_for(blueprint)
    x = rows[:, blueprint.layout.first : -1]
    known = np.isfinite(rows).all(axis=1)
    x[~known] = 0
    known &= fit.estimable(x)
    estimate = np.where(known, x @ fit.coef + rows[:, -1], np.nan)
    if blueprint.anchors != blueprint.centers:
        rows = rows_for(replace(blueprint, anchors=blueprint.centers))
    names = [*blueprint.layout.names, "offset"]
    sums = [
        _as_sum(row[blueprint.layout.first :], names) if ok else "not estimable"
        for row, ok in zip(rows, known, strict=True)
    ]
    points = list(product(*shown.values()))
    table = {
        backticked(c) if c in _OWN_LABELS else c: [plain_level(p[i]) for p in points]
        for i, c in enumerate(shown)
    }
    table |= model.inference(estimate, x @ fit.inverse) | {"combination": sums}  # type: ignore[arg-type]
    return Finding(kind, f"{title}, of {blueprint.response.name}", table, list(_notes(model, shown, asked)))


def _notes(model: Model, axes: Axes, asked: Iterable[str]) -> Iterator[str]:
    summaries = column_summaries(model.blueprint)
    used = {
        c: summaries[c] for variable in model.blueprint.inputs for c in variable.columns if c in summaries
    }
    if absent := [column for column in asked if column not in used]:
        yield f"The model does not use {listed(absent)}."
    for column, values in axes.items():
        s = summaries[column]
        if isinstance(s, Numbers) and (min(values) < s.low or max(values) > s.high):  # type: ignore[operator]
            yield f"Some values of {column} lie outside the data, {s.low:.5g} to {s.high:.5g}. at= chooses others."
    others = {column: summary for column, summary in used.items() if column not in axes}
    if averaged := [column for column, summary in others.items() if factor_values(summary)]:
        yield f"Averaged with equal weights over {listed(averaged)}."
    if held := [
        f"{c} = {s.mean:.5g}" for c, s in others.items() if isinstance(s, Numbers) and c not in averaged
    ]:
        yield f"At the mean{'s' * (len(held) > 1)} {listed(held)}."


def _as_sum(multipliers: Floats, names: Sequence[str]) -> str:
    parts = []
    for position in positions(multipliers):
        size, name = f"{abs(multipliers[position]):.4g}", names[position]
        text = f"{size} (offset)" if position == len(names) - 1 else name if size == "1" else f"{size}*{name}"
        parts.append(f"{'-' if multipliers[position] < 0 else '+'} {text}")
    return " ".join(parts).removeprefix("+ ") or "0"


def _summary(model: Model, column: str) -> Summary:
    summaries = column_summaries(model.blueprint)
    if not isinstance(column, str) or column not in summaries:
        raise ModelError(
            f'The terms do not use a column "{column}". {suggest(str(column), summaries, "columns")}'
        )
    return summaries[column]


def _numeric(model: Model, columns: Sequence[str]) -> list[str]:
    return [column for column in columns if not factor_values(_summary(model, column))]


def _axes(model: Model, columns: Sequence[str], at: At) -> Axes:
    if at is not None and not isinstance(at, Mapping):
        owners = _numeric(model, columns) or columns[-1:]
        if len(owners) != 1:
            raise ModelError(
                "It is not clear which column at= is for. "
                'Name it: at=[BMI=[20, 30]] in a formula, or at={"BMI": [20, 30]} in Python.'
            )
        at = {owners[0]: at}
    at = at or {}
    return {column: _values(column, _summary(model, column), at.get(column)) for column in [*columns, *at]}


def _values(column: str, summary: Summary, given: Any) -> Sequence[Level]:
    if given is None:
        if isinstance(summary, Numbers) and not factor_values(summary):
            return [summary.mean + k * summary.deviation for k in (-1, 0, 1)]
        return factor_values(summary) or ()
    values = list(given) if np.ndim(given) else [given]
    if not values:
        raise ModelError(f"at= gives no value for {column}. Give at least one.")
    if isinstance(summary, Levels):
        levels = {level_text(level): level for level in summary.ordered}
        for text in map(level_text, values):
            if text not in levels:
                raise ModelError(f'{column} has no level "{text}". {suggest(text, levels, "levels")}')
        return [levels[level_text(value)] for value in values]
    if not all(isinstance(value, Real) and np.isfinite(float(value)) for value in values):
        raise ModelError(f"{column} is numeric, so at= needs finite numbers for it, not {listed(values)}.")
    return [float(value) for value in values]


def _read_column(node: Node) -> Node:
    inner = node.parts[0] if node.kind == "call" and node.word == "C" and node.parts else node
    if inner.kind != "name":
        raise node.error(
            f"{spell(node)} is not a column.", "Name the column itself: results are in its own units."
        )
    return inner


@dataclass(frozen=True, slots=True)
class _AtOption:
    values: At
    columns: tuple[Node, ...] = ()


def _read_at(node: Node) -> _AtOption:
    items = each(node)
    if items and all(item.kind == "keyword" for item in items):
        columns = tuple(_read_column(item.parts[0]) for item in items)
        if len({column.word for column in columns}) < len(columns):
            raise node.error("at= names a column twice.", "Give all its values in one list.")
        values = [[_read_value(value) for value in each(item.parts[1])] for item in items]
        return _AtOption(dict(zip((column.word for column in columns), values, strict=True)), columns)
    return _AtOption([_read_value(item) for item in items])


def _read_value(node: Node) -> Level:
    value = node.word if node.kind == "text" else truth_word(node) if node.number is None else node.number
    if value is None:
        raise node.error(
            "A value is a number, or text in quotes.", 'Write at=[20, 30] or at=[BMI=[20, 30], site="west"].'
        )
    return value


def _columns(directive: Directive) -> list[Node]:
    own = directive.items or [directive["column"]]
    return [*own, *(directive["by"] or ()), *(directive["at"].columns if "at" in directive else ())]


def _describe(study: Study, directive: Directive) -> list[Finding]:
    model = study.residuals.model if study.robust else study.model
    by, at = [node.word for node in directive["by"] or ()], directive["at"] and directive["at"].values
    if directive.name == "means":
        return [means(model, [node.word for node in directive.items] + by, at)]
    return [(slopes if directive.name == "slopes" else differences)(model, directive["column"].word, by, at)]


_WITHIN = (
    Option(
        "by",
        lambda node: tuple(map(_read_column, each(node))),
        "One column or a list: a row for each of their values.",
    ),
    Option(
        "at",
        _read_at,
        "Values for the numeric column, at=[20, 30], or for several: at=[BMI=[20, 30], age=50].",
    ),
)
MEANS = Action(
    name="means",
    example="means(sex, group)",
    help="The fitted mean of each cell.",
    options=_WITHIN,
    items=_read_column,
    predictors=_columns,
    describe=_describe,
)
SLOPES = Action(
    name="slopes",
    example="slopes(BMI, by=group)",
    help="How fast the response changes with a numeric column, powers and interactions included.",
    options=(Option("column", _read_column, "The numeric column."), *_WITHIN),
    positional=1,
    check=required("column"),
    predictors=_columns,
    describe=_describe,
)
DIFFERENCES = replace(
    SLOPES,
    name="differences",
    example="differences(group, by=BMI, at=[20, 25, 30])",
    help="Each level's fitted mean minus the reference level's.",
    options=(Option("column", _read_column, "The factor."), *_WITHIN),
)
