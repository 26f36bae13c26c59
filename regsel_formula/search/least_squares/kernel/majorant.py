"""A tight majorant for the perspective bound: a diagonal C for which C - A is positive semidefinite.

To find the one with the least weighted sum is a semidefinite program. Its dual gives each column a unit vector u, and
seeks the greatest sum of B[a, b] u[a] . u[b], where B is A scaled by the roots of the weights. Each vector in turn is
set along the sum of B[a, b] u[b] over the others, and at the optimum that sum's length is what C adds to B's diagonal.
Vectors of one packet and a few sweeps come close. A Cholesky factorization then proves a slightly larger C.
"""

import numpy as np

from regsel_formula.jit.compiling import inlined
from regsel_formula.jit.simd import PACKET, broadcast, load, store, total
from regsel_formula.linalg.arrays import Floats
from regsel_formula.search.least_squares.kernel.elimination import find_row
from regsel_formula.search.least_squares.kernel.worker import Worker
from regsel_formula.search.least_squares.relaxation import ROUNDING_RIDGE

# Rows of scratch: the root of each column's weight; and the factor by which that is then changed.
SCALE, _RESCALE = 5, 6
_SWEEPS = 4
# The share by which C is first enlarged. It doubles until C is proved.
_FIRST_EXCESS = 0.03


@inlined
def set_majorant(worker: Worker, depth: int, count: int) -> None:
    """That of the first so many columns in `scratch.ints`."""
    backward, scratch, step = worker.backward, worker.scratch, worker.branch.nodes[depth].step
    work, matrix, columns, vectors = scratch.floats, scratch.matrix, scratch.ints, worker.relaxed.vectors
    for a in range(count):
        slot = find_row(backward, step, columns[a])
        store(matrix, a, (count - 1) // PACKET * PACKET, 0.0)
        for b in range(count):
            matrix[a, b] = backward.rows[slot, columns[b]] * work[SCALE, a] * work[SCALE, b]
        matrix[a, a] = 0
        store(scratch.vectors, a, 0, load(vectors, columns[a], 0))
    for _ in range(_SWEEPS):
        for a in range(count):
            work[_RESCALE, a] = _turn_vector(matrix, a, count, scratch.vectors)
    for a in range(count):
        store(vectors, columns[a], 0, load(scratch.vectors, a, 0))
        matrix[a, a] = backward.diagonal[step, columns[a]] * work[SCALE, a] ** 2
        work[_RESCALE, a] = 1 / np.sqrt(matrix[a, a] + work[_RESCALE, a])
    # On this scale C is about the identity, and no eigenvalue exceeds the trace, which is at most `count`.
    for a in range(count):
        for b in range(count):
            matrix[a, b] *= work[_RESCALE, a] * work[_RESCALE, b]
    excess = _FIRST_EXCESS
    while excess < count and not _exceeds_eigenvalues(1 + excess, matrix, count, scratch.cholesky):
        excess *= 2
    for a in range(count):
        scale = work[SCALE, a] * work[_RESCALE, a]
        worker.relaxed.majorants[depth, columns[a]] = (1 + excess) / (scale * scale) + ROUNDING_RIDGE
    worker.counters[0].effort += 4 * count * count


@inlined
def _turn_vector(matrix: Floats, a: int, count: int, vectors: Floats) -> float:
    """Set one vector along the others' weighted sum, and return that sum's length. Four parts are added at once."""
    first = second = third = fourth = broadcast(0.0)
    for b in range(0, count, 4):
        first = first + load(vectors, b, 0) * matrix[a, b]
        second = second + load(vectors, b + 1, 0) * matrix[a, b + 1]
        third = third + load(vectors, b + 2, 0) * matrix[a, b + 2]
        fourth = fourth + load(vectors, b + 3, 0) * matrix[a, b + 3]
    whole = (first + second) + (third + fourth)
    length = float(np.sqrt(total(whole * whole)))
    if length > 1e-100:
        store(vectors, a, 0, whole * (1 / length))
    return length


@inlined
def _exceeds_eigenvalues(height: float, matrix: Floats, count: int, cholesky: Floats) -> bool:
    """Whether height I - matrix has a Cholesky factor."""
    for a in range(count):
        start, pivot = a // PACKET * PACKET, height * (1 - 1e-9) - matrix[a, a]
        for t in range(start, count, PACKET):
            store(cholesky, a, t, 0.0 - load(matrix, a, t))
        for earlier in range(a):
            entry = cholesky[earlier, a]
            pivot -= entry * entry
            for t in range(start, count, PACKET):
                store(cholesky, a, t, load(cholesky, a, t) - load(cholesky, earlier, t) * entry)
        if not pivot > 0:
            return False
        for t in range(start, count, PACKET):
            store(cholesky, a, t, load(cholesky, a, t) * (1 / np.sqrt(pivot)))
    return True
