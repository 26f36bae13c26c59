"""The same surface in other columns: moved centers, multiplied-out powers, sum-to-zero dummies."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import combinations, product
from math import comb, prod

import numpy as np

from regsel_formula.design.layout import Cell, Layout, Run
from regsel_formula.language.terms import Powers
from regsel_formula.linalg.arrays import Floats

Centers = Mapping[str, float]
# A combination of a layout's columns.
Mixture = dict[int, float]


def recenter(matrix: Floats, layout: Layout, old: Centers, new: Centers) -> Floats:
    """Rows with the layout's columns, centered at `old`, as they would be if centered at `new`.

    The layout must hold every lower term of the variables whose centers differ.
    """
    gaps = _gaps(old, new)
    if not gaps:
        return matrix
    span, moved = _Span(layout), np.array(matrix, order="F")
    for run, column, cell, numeric, factor in _lower_parts(layout, gaps):
        mixture = span.mixture(numeric, cell)
        assert mixture is not None, run
        for source, weight in mixture.items():
            moved[:, column] += (factor * weight) * matrix[:, source]
    return moved


def multiply_out(coef: Floats, layout: Layout, centers: Centers) -> dict[str, float]:
    """Coefficients of uncentered columns. Lower terms that the layout lacks appear at the end."""
    span, first = _Span(layout), layout.first
    raw = dict(zip(layout.names, coef.tolist(), strict=True))
    lacking: dict[tuple[frozenset[tuple[str, int]], frozenset[tuple[str, int]]], str] = {}
    for run, column, cell, numeric, factor in _lower_parts(layout, _gaps({}, centers)):
        if np.isnan(coef[column - first]):
            continue
        if (mixture := span.mixture(numeric, cell)) is None:
            name = lacking.setdefault((frozenset(numeric), frozenset(cell)), layout.name(run, numeric, cell))
            shares = {name: 1.0}
        else:
            shares = {layout.names[source - first]: weight for source, weight in mixture.items()}
        for name, weight in shares.items():
            raw[name] = float(np.nan_to_num(raw.get(name, 0)) + coef[column - first] * factor * weight)
    return raw


def sum_to_zero(matrix: Floats, layout: Layout) -> Floats:
    """Rows with the layout's columns, with each treatment dummy less the reference level's."""
    span, recoded = _Span(layout), np.array(matrix, order="F")
    for run in layout.runs:
        reduced = [name for name, levels in run.dummies if levels.start]
        for column, cell in enumerate(run.cells(), run.start):
            for swapped in (s for count in range(len(reduced)) for s in combinations(reduced, count + 1)):
                other = tuple((name, 0 if name in swapped else level) for name, level in cell)
                mixture = span.mixture(run.numeric, other) or {}
                recoded[:, column] += (-1) ** len(swapped) * (
                    matrix[:, list(mixture)] @ list(mixture.values())
                )
    return recoded


def _gaps(old: Centers, new: Centers) -> dict[str, float]:
    gaps = {name: old.get(name, 0) - new.get(name, 0) for name in {**old, **new}}
    return {name: gap for name, gap in gaps.items() if gap}


def _lower_parts(layout: Layout, gaps: Centers) -> Iterator[tuple[Run, int, Cell, Powers, float]]:
    """The binomial expansion of each column in (x + gap), less the column itself."""
    for run in layout.runs:
        if not any(name in gaps for name, _ in run.numeric):
            continue
        choices = [range(power + 1) if name in gaps else [power] for name, power in run.numeric]
        for lower in list(product(*choices))[:-1]:
            pairs = list(zip(run.numeric, lower, strict=True))
            numeric = tuple((name, k) for (name, _), k in pairs if k)
            factor = prod(
                comb(power, k) * gaps[name] ** (power - k) for (name, power), k in pairs if k < power
            )
            for column, cell in enumerate(run.cells(), run.start):
                yield run, column, cell, numeric, factor


class _Span:
    """Writes a product of powers and dummies in a layout's columns, however they are coded."""

    def __init__(self, layout: Layout) -> None:
        self._levels = layout.levels
        self._known: dict[tuple[Powers, Cell], Mixture | None] = {}
        # A factor that keeps all its levels also stands in for its own absence: they add up to one.
        self._homes: dict[tuple[frozenset[tuple[str, int]], frozenset[str]], Run] = {}
        for run in [Run(-1, (), (), 0)] * layout.intercept + list(layout.runs):
            whole = [name for name, levels in run.dummies if not levels.start]
            for absent in (s for count in range(len(whole) + 1) for s in combinations(whole, count)):
                self._homes[frozenset(run.numeric), frozenset(dict(run.dummies)).difference(absent)] = run

    def mixture(self, numeric: Powers, cell: Cell) -> Mixture | None:
        """None if the layout does not span it."""
        if (numeric, cell) not in self._known:
            self._known[numeric, cell] = self._mixture(numeric, dict(cell))
        return self._known[numeric, cell]

    def _mixture(self, numeric: Powers, cell: dict[str, int]) -> Mixture | None:
        run = self._homes.get((frozenset(numeric), frozenset(cell)))
        if run is None:
            return None
        omitted = next(
            (name for name, levels in run.dummies if cell.get(name, levels.start) < levels.start), None
        )
        if omitted is None:
            columns, stride = [run.start], 1
            for name, levels in run.dummies:
                wanted = [cell[name]] if name in cell else levels
                columns = [column + (level - levels.start) * stride for column in columns for level in wanted]
                stride *= len(levels)
            return dict.fromkeys(columns, 1.0)
        # The reference level is one less all the others.
        rest = tuple(item for item in cell.items() if item[0] != omitted)
        total: Mixture = defaultdict(float)
        for sign, part in [
            (1, rest),
            *((-1, (*rest, (omitted, k))) for k in range(1, len(self._levels[omitted]))),
        ]:
            if (mixture := self.mixture(numeric, part)) is None:
                return None
            for column, weight in mixture.items():
                total[column] += sign * weight
        return total
