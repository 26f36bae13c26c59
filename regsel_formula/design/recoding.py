"""The same surface in other columns: moved centers, multiplied-out powers, sum-to-zero dummies."""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from itertools import combinations, product
from math import comb, prod
from typing import Any

import numpy as np

from regsel_formula.design.caching import cached
from regsel_formula.design.layout import Cell, Layout, Product, column_names
from regsel_formula.language.terms import Powers, raised
from regsel_formula.linalg.arrays import Floats

type Centers = Mapping[str, float]
# A combination of a layout's columns.
type Combination = dict[int, float]


def recenter(matrix: Floats, layout: Layout, old: Centers, new: Centers) -> Floats:
    """Rows with the layout's columns, centered at `old`, as they would be if centered at `new`.

    The layout must hold every lower term of the variables whose centers differ.
    """
    shifts = _shifts(old, new)
    if not shifts:
        return matrix
    moved = np.array(matrix, order="F")
    for column, source, weight, exponents in _expansion(layout, frozenset(shifts)):
        moved[:, column] += (weight * prod([shifts[name] ** k for name, k in exponents])) * matrix[:, source]
    return moved


@cached(16, lambda layout, names: layout.width)  # every fold and group moves the same variables
def _expansion(layout: Layout, names: frozenset[str]) -> list[tuple[int, int, float, Powers]]:
    """Shifting these variables adds to a column another one, times a weight and some powers of the shifts."""
    span, steps = _Span(layout), []
    for part, column, cell, numeric, ways, exponents in _lower_parts(layout, names):
        combination = span.combination(numeric, cell)
        assert combination is not None, part
        steps += [(column, source, ways * weight, exponents) for source, weight in combination.items()]
    return steps


def multiply_out(coef: Floats, layout: Layout, centers: Centers) -> dict[str, Any]:
    """Coefficients of uncentered columns, or a row of them for each. Lower terms that the layout lacks come last."""
    span, first = _Span(layout), layout.first
    raw = dict(zip(layout.names, coef, strict=True))
    lacking: dict[tuple[frozenset[tuple[str, int]], frozenset[tuple[str, int]]], str] = {}
    for part, column, cell, numeric, ways, exponents in _lower_parts(layout, centers):
        if np.isnan(coef[column - first]).any():
            continue
        factor = ways * prod((-centers[name]) ** k for name, k in exponents)
        if (combination := span.combination(numeric, cell)) is None:
            name = lacking.setdefault(
                (frozenset(numeric), frozenset(cell)), _name(layout, part, numeric, column)
            )
            shares = {name: 1.0}
        else:
            shares = {layout.names[source - first]: weight for source, weight in combination.items()}
        for name, weight in shares.items():
            raw[name] = np.nan_to_num(raw.get(name, 0)) + coef[column - first] * factor * weight
    return raw


def _name(layout: Layout, part: Product, numeric: Powers, column: int) -> str:
    """Of this column, had it these powers."""
    own = {name: (raised(name, power), False) for name, power in numeric}
    own |= {name: (name, bool(levels.start)) for name, levels in part.dummies}
    in_order = [own[name] for name, _ in layout.terms[part.term].powers if name in own]
    return column_names(layout.spec, in_order, layout.curves)[column - part.start]


def sum_to_zero(matrix: Floats, layout: Layout, spared: int | None = None) -> Floats:
    """Rows with the layout's columns, with each dummy less the reference level's, whatever its contrasts.

    The term `spared` stays as it is.
    """
    span, recoded = _Span(layout), np.array(matrix, order="F")
    for part in layout.products:
        if part.term == spared or not (reduced := [name for name, levels in part.dummies if levels.start]):
            continue
        for column, cell in enumerate(part.cells(), part.start):
            recoded[:, column] = 0
            for swapped in (s for count in range(len(reduced) + 1) for s in combinations(reduced, count)):
                other = tuple((name, 0 if name in swapped else level) for name, level in cell)
                combination = span.combination(part.numeric, other) or {}
                recoded[:, column] += (-1) ** len(swapped) * (
                    matrix[:, list(combination)] @ list(combination.values())
                )
    return recoded


def _shifts(old: Centers, new: Centers) -> dict[str, float]:
    shifts = {name: old.get(name, 0) - new.get(name, 0) for name in {**old, **new}}
    return {name: shift for name, shift in shifts.items() if shift}


def _lower_parts(
    layout: Layout, names: Container[str]
) -> Iterator[tuple[Product, int, Cell, Powers, int, Powers]]:
    """The binomial expansion of each column in (x + shift), less the column itself.

    Each summand has its powers of the variables, its binomial coefficient, and its powers of the shifts.
    """
    for part in (part for part in layout.products if any(name in names for name, _ in part.numeric)):
        choices = [range(power + 1) if name in names else [power] for name, power in part.numeric]
        for lower in list(product(*choices))[:-1]:
            pairs = list(zip(part.numeric, lower, strict=True))
            numeric = tuple((name, k) for (name, _), k in pairs if k)
            exponents = tuple((name, power - k) for (name, power), k in pairs if k < power)
            ways = prod(comb(power, k) for (_, power), k in pairs)
            contrasted = {name for name, levels in part.dummies if levels.start and name in layout.contrasts}
            for column, cell in enumerate(part.cells(), part.start):
                yield (
                    part,
                    column,
                    tuple((v, -j if v in contrasted else j) for v, j in cell),
                    numeric,
                    ways,
                    exponents,
                )


class _Span:
    """The span of a layout's columns: it writes any product of powers and dummies as a combination of them.

    In a cell, the "level" -j of a factor stands for its jth contrast.
    """

    def __init__(self, layout: Layout) -> None:
        self._levels, self._contrasts = layout.levels, layout.contrasts
        self._known: dict[tuple[Powers, Cell], Combination | None] = {}
        # A factor that keeps all its levels also stands in for its own absence: they add up to one.
        self._products: dict[tuple[frozenset[tuple[str, int]], frozenset[str]], Product] = {}
        for part in [Product(-1, (), (), 0)] * layout.intercept + list(layout.products):
            whole = [name for name, levels in part.dummies if not levels.start and name in layout.levels]
            for absent in (s for count in range(len(whole) + 1) for s in combinations(whole, count)):
                self._products[frozenset(part.numeric), frozenset(dict(part.dummies)).difference(absent)] = (
                    part
                )

    def combination(self, numeric: Powers, cell: Cell) -> Combination | None:
        """None if the layout does not span it."""
        if (numeric, cell) not in self._known:
            self._known[numeric, cell] = self._combination(numeric, dict(cell))
        return self._known[numeric, cell]

    def _combination(self, numeric: Powers, cell: dict[str, int]) -> Combination | None:
        part = self._products.get((frozenset(numeric), frozenset(cell)))
        if part is None:
            return None
        found = (
            (name, self._instead(name, cell[name], levels)) for name, levels in part.dummies if name in cell
        )
        lacking, summands = next(((name, own) for name, own in found if own), ("", []))
        if not summands:
            columns, stride = [part.start], 1
            for name, levels in part.dummies:
                wanted = [abs(cell[name])] if name in cell else levels
                columns = [column + (level - levels.start) * stride for column in columns for level in wanted]
                stride *= len(levels)
            return dict.fromkeys(columns, 1.0)
        rest = tuple(item for item in cell.items() if item[0] != lacking)
        total: Combination = defaultdict(float)
        for factor, level in summands:
            if (
                combination := self.combination(numeric, rest if level is None else (*rest, (lacking, level)))
            ) is None:
                return None
            for column, weight in combination.items():
                total[column] += factor * weight
        return total

    def _instead(self, name: str, level: int, levels: range) -> list[tuple[float, int | None]]:
        """A dummy or contrast that is not among `levels`, as a sum of those that are, and of the constant, None."""
        matrix = self._contrasts.get(name)
        if matrix is None:  # the reference level is one less all the others
            return [(1, None), *((-1, other) for other in levels)] if level < levels.start else []
        if not levels.start:
            return list(zip(matrix[:, -level - 1], levels, strict=True)) if level < 0 else []
        if level < 0:
            return []
        weights = np.linalg.solve(
            np.column_stack([np.ones(len(matrix)), matrix]), np.arange(len(matrix)) == level
        )
        return list(zip(weights, [None, *(-j for j in levels)], strict=True))
