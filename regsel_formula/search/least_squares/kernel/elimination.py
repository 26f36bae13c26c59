"""Symmetric elimination on a stack of levels, each O(p): a level's rows are derived only when asked for.

The search keeps two such stacks. On the upper side the matrix is (X'X)^-1 and the vector holds the
coefficients, so eliminating a column drops it from the model. On the lower side they are X'X and X'y,
and eliminating a column adds it.
"""

from typing import NamedTuple

import numpy as np

from regsel_formula.jit.compiling import compiled, inlined
from regsel_formula.jit.lanes import LANE, aligned, filled, larger, load, store, unless_below
from regsel_formula.linalg.arrays import Floats, Ints
from regsel_formula.search.least_squares.relaxation import NEGLIGIBLE, ROUNDING_RIDGE, System

_CACHE_CELLS = 2**21
# A diagonal entry below this has been cancelled to nothing, or past it.
SPENT = 1e-50


class Side(NamedTuple):
    """Level L is level L - 1 less the outer product of ratio[L] and pivot[L].

    Attributes:
        is_halved: Whether a derived row is right only from the lane of its own column on.
        rows: A cache of derived rows, a power of two of them, and then the rows of level 0.
        tags: For each cached row, the stamp that its level had when the row was derived.
        stamps: For each level, a number that no other level has had.
        sse: For each level, a lower bound on the SSE of its model.
    """

    is_halved: bool
    rows: Floats
    tags: Ints
    stamps: Ints
    pivot: Floats
    ratio: Floats
    diagonal: Floats
    vector: Floats
    sse: Floats


def new_side(system: System, n_levels: int, is_halved: bool) -> Side:
    width = len(system.vector)
    n_cached = 1 << max(min(n_levels * width, _CACHE_CELLS // max(width, 1)), width).bit_length()
    rows, sse = aligned(n_cached + width, width), np.full(n_levels, system.sse)
    pivot, ratio, diagonal, vector = aligned(4, n_levels, width)
    side = Side(
        is_halved, rows, np.full(n_cached, -1), np.arange(n_levels), pivot, ratio, diagonal, vector, sse
    )
    rows[n_cached:, :width] = system.matrix
    side.diagonal[0] = 1
    side.diagonal[0, :width] = system.matrix.diagonal()
    side.vector[0, :width] = system.vector
    return side


@inlined
def _first_kept(side: Side, column: int) -> int:
    return column // LANE * LANE * side.is_halved


@inlined
def find_row(side: Side, level: int, column: int) -> int:
    """The place in `side.rows` of this level's row. It holds until another row is asked for."""
    rows, n_cached = side.rows, len(side.tags)
    width, known = len(rows) - n_cached, level
    while known and side.tags[(known * width + column) & (n_cached - 1)] != side.stamps[known]:
        known -= 1
    slot = (known * width + column) & (n_cached - 1) if known else n_cached + column
    while known < level:
        known += 1
        source, slot = slot, (known * width + column) & (n_cached - 1)
        ratio = side.ratio[known, column]
        for t in range(_first_kept(side, column), width, LANE):
            store(rows, slot, t, load(rows, source, t) - load(side.pivot, known, t) * ratio)
        side.tags[slot] = side.stamps[known]
    return slot


@inlined
def eliminate(side: Side, level: int, column: int) -> float:
    """Fill the next level but for its `sse`, and return how far that moves."""
    slot, above = find_row(side, level, column), level + 1
    inverse, entry = 1 / side.diagonal[level, column], side.vector[level, column]
    for t in range(0, side.rows.shape[1], LANE):
        if t >= _first_kept(side, column):
            pivot = load(side.rows, slot, t)
        else:
            pivot = load(side.rows, len(side.tags) + column, t)
            for below in range(1, above):
                pivot = pivot - load(side.pivot, below, t) * side.ratio[below, column]
        ratio = pivot * inverse
        store(side.pivot, above, t, pivot)
        store(side.ratio, above, t, ratio)
        store(side.diagonal, above, t, larger(load(side.diagonal, level, t) - pivot * ratio, SPENT * SPENT))
        store(side.vector, above, t, load(side.vector, level, t) - ratio * entry)
    side.stamps[above] += len(side.stamps)
    return float(entry * entry * inverse)


class Aliasing(NamedTuple):
    """The ways in which the upper model's coefficients can change while its fit does not.

    Attributes:
        null: [n, :n] holds those null vectors, once n of them are left.
        reach: [n, column] is the column's largest entry in them. If not zero, dropping it costs nothing.
        left: For each level of the upper side, how many are left.
    """

    null: Floats
    reach: Floats
    left: Ints


def new_aliasing(null: Floats, n_levels: int) -> Aliasing:
    count, width = null.shape
    aliasing = Aliasing(aligned(count + 1, count, width), aligned(count + 1, width), np.full(n_levels, count))
    aliasing.null[count, :, :width] = null
    aliasing.reach[count, :width] = np.abs(null).max(axis=0, initial=0)
    return aliasing


@inlined
def drop_column(upper: Side, aliasing: Aliasing, level: int, column: int) -> int:
    """The level of the upper model without this column."""
    cost, left = eliminate(upper, level, column), aliasing.left[level]
    if aliasing.reach[left, column]:
        _hand_over(upper, aliasing, level, column)
        upper.sse[level + 2], aliasing.left[level + 2] = upper.sse[level], left - 1
        return level + 2
    upper.sse[level + 1], aliasing.left[level + 1] = upper.sse[level] + cost, left
    return level + 1


@compiled
def _hand_over(upper: Side, aliasing: Aliasing, level: int, column: int) -> None:
    """After a column is eliminated, let the columns aliased with it restore the fit. Uses up a null vector."""
    left, dropped, restored = aliasing.left[level], level + 1, level + 2
    null, reach, used = aliasing.null, aliasing.reach, 0
    while abs(null[left, used, column]) < reach[left, column]:
        used += 1
    variance, coefficient = upper.diagonal[level, column], upper.vector[level, column]
    inverse, before, after = 1 / null[left, used, column], null[left], null[left - 1]
    for t in range(0, reach.shape[1], LANE):
        share = load(before, used, t) * inverse
        gap = load(upper.ratio, dropped, t) - share
        growth = (gap * gap + share * share * ROUNDING_RIDGE) * variance
        store(upper.pivot, restored, t, gap * -variance)
        store(upper.ratio, restored, t, gap)
        store(upper.diagonal, restored, t, load(upper.diagonal, dropped, t) + growth)
        store(upper.vector, restored, t, load(upper.vector, level, t) - share * coefficient)
        greatest = filled(0.0)
        for other in range(left - 1):
            source = other + (other >= used)
            entry = unless_below(load(before, source, t) - share * before[source, column], NEGLIGIBLE)
            store(after, other, t, entry)
            greatest = larger(greatest, larger(entry, 0.0 - entry))
        store(reach, left - 1, t, greatest)
    upper.stamps[restored] += len(upper.stamps)
