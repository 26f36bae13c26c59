"""Rows of the design at chosen values of some columns, with the other columns typical.

As in R's emmeans, other numeric columns sit at their means, and other factors are averaged with equal weights.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import frexp, prod
from typing import Any

import numpy as np

from regsel_formula.design.encoder import Encoder
from regsel_formula.design.evaluate import Evaluator, in_order
from regsel_formula.design.summaries import NumericSummary, Summary
from regsel_formula.errors import ModelError
from regsel_formula.language.variables import Variable
from regsel_formula.linalg.arrays import Floats, concatenate
from regsel_formula.tables.model import Labels, Level

# The values that each column takes; the grid is their product, the last varying fastest.
Axes = Mapping[str, Sequence[Level]]

_MOST_CELLS = 5 * 10**7


def slope_rows(encoder: Encoder, axes: Axes, column: str) -> Floats:
    """The derivatives of `grid_rows` in a numeric column, by a complex step, which loses no digits."""
    summary = encoder.column_summaries[column]
    assert isinstance(summary, NumericSummary)
    size = 2.0 ** frexp(abs(summary.mean) + summary.sd)[1]
    fine, finer = (
        grid_rows(encoder, axes, (column, 1j * size * step)).imag / (size * step)
        for step in (2.0**-90, 2.0**-100)
    )
    # Outside a function's domain, or at its edge, the answer grows as the step shrinks: there is no slope.
    return np.where(np.abs(finer) <= 2 * np.abs(fine), finer, np.nan)


def grid_rows(encoder: Encoder, axes: Axes, nudge: tuple[str, complex] | None = None) -> Floats:
    """Rows [1 X offset], one for each point of the grid. `nudge` is added to one column.

    Only the factors that a term holds matter to its average, so the whole product of factors is never built.
    """
    layout, summaries = encoder.layout, encoder.column_summaries
    size = prod(map(len, axes.values()))
    _check_size(size * layout.width)

    def used(variables: Sequence[Variable]) -> list[str]:
        return sorted({column for v in variables for column in v.columns if column in summaries})

    def typical(columns: Sequence[str]) -> Axes:
        others = {column: summaries[column] for column in columns if column not in axes}
        return {c: s.levels or [s.mean] for c, s in others.items()}  # type: ignore[union-attr]

    groups = defaultdict(list)
    for number, term in enumerate(layout.terms):
        others = typical(used([encoder.variables[name] for name, _ in term.powers]))
        groups[tuple(column for column, values in others.items() if len(values) > 1)].append(number)

    rows = np.ones((size, layout.width + 1), dtype=complex if nudge else float)
    with np.errstate(all="ignore"):
        for terms in groups.values():
            part = replace(encoder, layout=layout.only(terms), offsets=())
            own = {column: values for column, values in axes.items() if column in used(part.inputs)}
            evaluator = _evaluator(encoder, {**own, **typical(used(part.inputs))}, summaries, nudge)
            _check_size(evaluator.size * part.layout.width)
            values, block = (
                part.values(evaluator),
                np.empty((evaluator.size, part.layout.width), rows.dtype, "F"),
            )
            part.layout.fill(block, values, encoder.working_centers)
            for name in part.layout.variables:
                block[values[name] < 0 if name in layout.levels else []] = np.nan
            columns = concatenate(layout.term_columns[term] for term in terms)
            shape = [len(own[column]) if column in own else 1 for column in axes]
            cells = block[:, 1:].reshape(*shape, evaluator.size // prod(shape), len(columns))
            rows.reshape(*map(len, axes.values()), -1)[..., columns] = cells.mean(axis=-2)
        evaluator = _evaluator(encoder, {**axes, **typical(used(encoder.offsets))}, summaries, nudge)
        rows[:, -1] = (encoder.offset(evaluator) + np.zeros(evaluator.size)).reshape(size, -1).mean(axis=1)
    return rows


def _evaluator(
    encoder: Encoder, axes: Axes, summaries: Mapping[str, Summary], nudge: tuple[str, complex] | None
) -> Evaluator:
    size = prod(map(len, axes.values()))
    _check_size(size)
    columns: dict[str, Any] = {}
    run = size
    for column, values in axes.items():
        run //= len(values)
        codes = np.arange(size) // run % len(values)
        if isinstance(summaries[column], NumericSummary):
            columns[column] = np.array(values, dtype=float)[codes] + (
                nudge[1] if nudge and column == nudge[0] else 0
            )
        else:
            columns[column] = Labels(codes, tuple(values))
        if column in encoder.orders:
            columns[column] = in_order(columns[column], encoder.orders[column])
    return Evaluator(columns, size, encoder.state)


def _check_size(cells: int) -> None:
    if cells > _MOST_CELLS:
        raise ModelError(
            "That grid of values is too large. Ask for fewer variables, or give a few values with at=."
        )
