"""Gaussian elimination of a symmetric system, the sweep of leaps and bounds, at a cost of O(p) a step.

The search keeps two. In the *backward* system the matrix is (X'X)^-1 and the vector holds the coefficients,
so eliminating a column drops it from the model. In the *forward* system they are X'X and X'y, and
eliminating a column adds it. Either way SSE moves by vector[j]^2 / matrix[j, j]. So a step updates only the
vector and the diagonal, and other rows of the matrix are derived when they are asked for.
"""

from typing import NamedTuple

import numpy as np

from regsel_formula.jit.compiling import compiled, inlined
from regsel_formula.jit.simd import PACKET, aligned, broadcast, load, maximum, store, zero_if_below
from regsel_formula.linalg.arrays import Floats, Ints
from regsel_formula.search.least_squares.relaxation import NEGLIGIBLE, ROUNDING_RIDGE, LinearSystem

_CACHE_CELLS = 2**21
# A diagonal entry below this has been cancelled to nothing, or past it: its column is aliased.
ZERO_PIVOT = 1e-50


class Elimination(NamedTuple):
    """A system after each step of elimination. To undo steps is just to go back to an earlier one.

    The matrix at step s is that at step s - 1, less the outer product of multipliers[s] and pivot_row[s].

    Attributes:
        is_halved: Whether rows are derived only from the packet of their diagonal entry onward.
        rows: A cache of derived rows, a power of two of them, and then the rows of step 0.
        versions: For each step, a number that is new whenever the step is redone, and that no other has had.
        cached_versions: For each cached row, the version of the step from which it was derived.
        sse: For each step, a lower bound on the SSE of its model.
    """

    is_halved: bool
    rows: Floats
    versions: Ints
    cached_versions: Ints
    pivot_row: Floats
    multipliers: Floats
    diagonal: Floats
    vector: Floats
    sse: Floats


def new_elimination(system: LinearSystem, n_steps: int, is_halved: bool) -> Elimination:
    width = len(system.vector)
    n_cached = 1 << max(min(n_steps * width, _CACHE_CELLS // max(width, 1)), width).bit_length()
    rows, sse = aligned(n_cached + width, width), np.full(n_steps, system.sse)
    pivot_row, multipliers, diagonal, vector = aligned(4, n_steps, width)
    rows[n_cached:, :width], vector[0, :width] = system.matrix, system.vector
    diagonal[0, :width], diagonal[0, width:] = system.matrix.diagonal(), 1
    versions, cached_versions = np.arange(n_steps), np.full(n_cached, -1)
    return Elimination(
        is_halved, rows, versions, cached_versions, pivot_row, multipliers, diagonal, vector, sse
    )


@inlined
def _first_derived(system: Elimination, column: int) -> int:
    return column // PACKET * PACKET * system.is_halved


@inlined
def find_row(system: Elimination, step: int, column: int) -> int:
    """The place in `system.rows` of a column's row at this step. It holds until another row is asked for."""
    rows, cached, n_cached = system.rows, system.cached_versions, len(system.cached_versions)
    width, known = len(rows) - n_cached, step
    while known and cached[(known * width + column) & (n_cached - 1)] != system.versions[known]:
        known -= 1
    slot = (known * width + column) & (n_cached - 1) if known else n_cached + column
    while known < step:
        known += 1
        source, slot = slot, (known * width + column) & (n_cached - 1)
        multiplier = system.multipliers[known, column]
        for t in range(_first_derived(system, column), width, PACKET):
            store(rows, slot, t, load(rows, source, t) - load(system.pivot_row, known, t) * multiplier)
        cached[slot] = system.versions[known]
    return slot


@inlined
def eliminate(system: Elimination, step: int, column: int) -> float:
    """Fill in the next step but for its `sse`, and return how far that moves."""
    slot, after = find_row(system, step, column), step + 1
    inverse, entry = 1 / system.diagonal[step, column], system.vector[step, column]
    for t in range(0, system.rows.shape[1], PACKET):
        if t >= _first_derived(system, column):
            row = load(system.rows, slot, t)
        else:  # the cache lacks this half of the row, so derive it from step 0
            row = load(system.rows, len(system.cached_versions) + column, t)
            for earlier in range(1, after):
                row = row - load(system.pivot_row, earlier, t) * system.multipliers[earlier, column]
        multipliers = row * inverse
        diagonal = maximum(load(system.diagonal, step, t) - row * multipliers, ZERO_PIVOT * ZERO_PIVOT)
        store(system.pivot_row, after, t, row)
        store(system.multipliers, after, t, multipliers)
        store(system.diagonal, after, t, diagonal)
        store(system.vector, after, t, load(system.vector, step, t) - multipliers * entry)
    system.versions[after] += len(system.versions)
    return float(entry * entry * inverse)


class NullVectors(NamedTuple):
    """The ways in which the backward system's coefficients can change while its fit does not.

    Attributes:
        nullity: For each step of the backward system, how many null vectors its model has.
        vectors: [n, :n] holds them at nullity n.
        largest: [n, column] is the column's largest entry in those. If that is not zero, the column is
            aliased, and dropping it costs nothing.
    """

    nullity: Ints
    vectors: Floats
    largest: Floats


def new_null_vectors(null: Floats, n_steps: int) -> NullVectors:
    nullity, width = null.shape
    vectors, largest = aligned(nullity + 1, nullity, width), aligned(nullity + 1, width)
    vectors[nullity, :, :width], largest[nullity, :width] = null, np.abs(null).max(axis=0, initial=0)
    return NullVectors(np.full(n_steps, nullity), vectors, largest)


@inlined
def drop_column(backward: Elimination, null: NullVectors, step: int, column: int) -> int:
    """Drop a column from this step's model. Returns the step that holds the result."""
    cost, nullity = eliminate(backward, step, column), null.nullity[step]
    if null.largest[nullity, column]:
        _restore_fit(backward, null, step, column)
        backward.sse[step + 2], null.nullity[step + 2] = backward.sse[step], nullity - 1
        return step + 2
    backward.sse[step + 1], null.nullity[step + 1] = backward.sse[step] + cost, nullity
    return step + 1


@compiled
def _restore_fit(backward: Elimination, null: NullVectors, step: int, column: int) -> None:
    """Once an aliased column is eliminated, take a second step in which its aliases make up for it.

    The coefficients move along the null vector with the largest entry for the column, until the column's
    own is zero. That vector is then eliminated from the other null vectors.
    """
    nullity, dropped, restored, used = null.nullity[step], step + 1, step + 2, 0
    before, after = null.vectors[nullity], null.vectors[nullity - 1]
    while abs(before[used, column]) < null.largest[nullity, column]:
        used += 1
    variance, coefficient = backward.diagonal[step, column], backward.vector[step, column]
    inverse = 1 / before[used, column]
    for t in range(0, null.largest.shape[1], PACKET):
        direction = load(before, used, t) * inverse
        gap = load(backward.multipliers, dropped, t) - direction
        growth = (gap * gap + direction * direction * ROUNDING_RIDGE) * variance
        store(backward.pivot_row, restored, t, gap * -variance)
        store(backward.multipliers, restored, t, gap)
        store(backward.diagonal, restored, t, load(backward.diagonal, dropped, t) + growth)
        store(backward.vector, restored, t, load(backward.vector, step, t) - direction * coefficient)
        largest = broadcast(0.0)
        for other in range(nullity - 1):
            source = other + (other >= used)
            entry = zero_if_below(load(before, source, t) - direction * before[source, column], NEGLIGIBLE)
            store(after, other, t, entry)
            largest = maximum(largest, maximum(entry, 0.0 - entry))
        store(null.largest, nullity - 1, t, largest)
    backward.versions[restored] += len(backward.versions)
