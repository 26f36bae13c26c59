"""A bound on the cost of dropping many terms at once.

Dropping the columns D costs v' H^-1 v over D, with H and v those of the upper side. Take a diagonal
ceiling C for which M = C - H is positive semidefinite. Then for any vector x

    cost(D) >= sum over j in D of (v + M x)_j^2 / C_j  -  x' M x.

That is a sum of one charge for each dropped term, so the cheapest way to reach a size is found by sorting.
Any x gives a valid bound. The best makes it the perspective relaxation, and a few sweeps come close.
"""

from typing import NamedTuple

import numpy as np

from regsel_formula.jit.compiling import compiled, inlined
from regsel_formula.jit.lanes import LANE, aligned, load, store
from regsel_formula.linalg.arrays import Floats, Ints
from regsel_formula.models.least_squares.chain import dot
from regsel_formula.search.least_squares.kernel.elimination import Aliasing, Side, find_row
from regsel_formula.search.least_squares.kernel.state import Path, Terms
from regsel_formula.search.least_squares.relaxation import ROUNDING_RIDGE

_X, _REST, _CHARGE, _RATE, _SCALE, _GUESS, _IMAGE = range(7)
_SWEEPS = 3
# A ceiling serves until this share of its terms is left, and an x for prices within this factor of its own.
_CEILING_LIFE, _PRICE_RANGE = 0.9, 1.3
_MOST_EASE = 30.0


class Joint(NamedTuple):
    """Room to work out the bound.

    Attributes:
        ceilings: By depth and column; zero for a column that is left out. One holds for a whole subtree.
        work: Rows by column for x, v - H x and scratch, and by free term for the charges and their rates.
        places: The free terms in order of rate.
    """

    ceilings: Floats
    matrix: Floats
    factor: Floats
    work: Floats
    places: Ints


def new_joint(n_terms: int, n_columns: int) -> Joint:
    longest = max(n_terms, n_columns)
    matrix, factor = aligned(2, n_columns, n_columns)
    return Joint(
        aligned(n_terms + 1, n_columns), matrix, factor, aligned(7, longest), np.zeros(longest, np.intp)
    )


@compiled
def close_children(
    terms: Terms, upper: Side, aliasing: Aliasing, joint: Joint, path: Path, bar: Floats, depth: int
) -> None:
    """Narrow the node's `first` and `last` to the children that this bound leaves open."""
    node = path.nodes[depth]
    is_stale = node.ceiling < 0 or node.n_free < _CEILING_LIFE * node.ceiling_terms
    for t in range(0, upper.vector.shape[1], LANE):
        store(joint.work, _X, t, 0.0)
        store(joint.work, _REST, t, load(upper.vector, node.level, t))
    aimed_at = offset = 0.0
    for size in range(node.largest, node.smallest - 1, -1):
        price = _price(bar, size) if path.first[depth, size] <= path.last[depth, size] else 0.0
        if not 0 < price < np.inf:
            continue
        if not aimed_at / _PRICE_RANGE < price < aimed_at * _PRICE_RANGE:
            while is_stale:  # a ceiling is shaped by x, and x needs a ceiling: a first one serves to start
                if node.ceiling >= 0:
                    _set_charges(terms, upper, joint, path, depth, price)
                    is_stale = False
                _set_ceiling(terms, upper, aliasing, joint, path, depth, price)
                node.ceiling, node.ceiling_terms = depth, node.n_free
            aimed_at, offset = price, _set_charges(terms, upper, joint, path, depth, price)
        _close_for_size(terms, joint, path, depth, size, bar[size] - upper.sse[node.level] + offset)


@inlined
def _price(bar: Floats, size: int) -> float:
    """What one unit of size is worth about here. The bound is made tightest where terms cost that much."""
    low, high = max(size - 2, 0), min(size + 2, len(bar) - 1)
    while not 0 < bar[low] < np.inf and low < size:
        low += 1
    while not 0 < bar[high] < np.inf and high > size:
        high -= 1
    return float(max(bar[low] - bar[high], 1e-9 * bar[size]) / max(high - low, 1))


@compiled
def _set_charges(terms: Terms, upper: Side, joint: Joint, path: Path, depth: int, price: float) -> float:
    """Improve x, charge each free term, and sort them by charge per weight. Returns x' M x."""
    node, work = path.nodes[depth], joint.work
    level, ceiling, offset = node.level, joint.ceilings[node.ceiling], 0.0
    for _ in range(_SWEEPS):
        for i in range(node.n_free):
            _improve_term(terms, upper, work, ceiling, level, path.free[depth, i], price)
    for i in range(node.n_free - 1, -1, -1):
        term, charge = path.free[depth, i], 0.0
        for j in range(terms.start[term], terms.start[term + 1]):
            if ceiling[j]:
                shifted = work[_REST, j] + ceiling[j] * work[_X, j]
                charge += shifted * shifted / ceiling[j]
                offset += work[_X, j] * (shifted - upper.vector[level, j])
        work[_CHARGE, i] = charge
        rate, place = charge / max(terms.weight[term], 1e-100), node.n_free - 1 - i
        while place and work[_RATE, place - 1] > rate:
            work[_RATE, place], joint.places[place] = work[_RATE, place - 1], joint.places[place - 1]
            place -= 1
        work[_RATE, place], joint.places[place] = rate, i
    return float(offset + 1e-6 * (abs(offset) + price * node.n_free))  # for rounding


@inlined
def _improve_term(
    terms: Terms, upper: Side, work: Floats, ceiling: Floats, level: int, term: int, price: float
) -> None:
    """Move a term's part of x: to its multipliers if it is cheap to drop, to zero if dear, or between."""
    as_dropped = as_kept = 0.0
    for j in range(terms.start[term], terms.start[term + 1]):
        if ceiling[j]:
            pull = work[_REST, j] + upper.diagonal[level, j] * work[_X, j]
            work[_GUESS, j] = pull / upper.diagonal[level, j]
            as_dropped += ceiling[j] * work[_GUESS, j] * work[_GUESS, j]
            as_kept += pull * pull / ceiling[j]
    worth = price * terms.weight[term]
    if as_dropped <= worth or as_kept >= worth:
        share = 1.0 if as_dropped <= worth else 0.0
    else:
        share = (np.sqrt(worth) - np.sqrt(as_kept)) / (np.sqrt(as_dropped) - np.sqrt(as_kept))
    for j in range(terms.start[term], terms.start[term + 1]):
        step = share * work[_GUESS, j] - work[_X, j]
        if ceiling[j] and step:
            slot, rest = find_row(upper, level, j), work[_REST, j] - upper.diagonal[level, j] * step
            for t in range(0, upper.rows.shape[1], LANE):
                store(work, _REST, t, load(work, _REST, t) - load(upper.rows, slot, t) * step)
            work[_REST, j] = rest
            work[_X, j] += step


@inlined
def _close_for_size(terms: Terms, joint: Joint, path: Path, depth: int, size: int, slack: float) -> None:
    """Drop the cheapest terms down to this size, then add what each child pays for choosing otherwise."""
    node, work = path.nodes[depth], joint.work
    excess, rate = node.size + path.before[depth, node.n_free] - size, 0.0
    for place in range(node.n_free):
        if excess <= 0:
            break
        weight, rate = terms.weight[path.free[depth, joint.places[place]]], work[_RATE, place]
        slack -= rate * min(weight, excess)
        excess -= weight
    first, last = node.n_free, -1
    for i in range(path.last[depth, size] + 1):
        if slack <= 0:
            break
        surplus = work[_CHARGE, i] - rate * terms.weight[path.free[depth, i]]
        if surplus < slack and i >= path.first[depth, size]:
            first, last = min(first, i), i
        slack += min(surplus, 0.0)
    path.first[depth, size], path.last[depth, size] = first, last


@inlined
def _set_ceiling(
    terms: Terms, upper: Side, aliasing: Aliasing, joint: Joint, path: Path, depth: int, price: float
) -> None:
    """A multiple of H's diagonal, kept lowest for the terms that cost about the price.

    The bound loses nothing by a high ceiling over a term that is clearly worth keeping or dropping.
    """
    node, work, matrix, columns = path.nodes[depth], joint.work, joint.matrix, joint.places
    level, count = node.level, 0
    for i in range(node.n_free):
        term, cost = path.free[depth, i], 1e-300
        for j in range(terms.start[term], terms.start[term + 1]):
            cost += (work[_REST, j] + upper.diagonal[level, j] * work[_X, j]) ** 2 / upper.diagonal[level, j]
        dearness = cost / (price * max(terms.weight[term], 1))
        ease = min(np.sqrt(max(dearness, 1 / dearness)), _MOST_EASE)
        for j in range(terms.start[term], terms.start[term + 1]):
            joint.ceilings[depth, j] = 0
            if not aliasing.reach[aliasing.left[level], j]:
                columns[count], work[_SCALE, count] = j, 1 / np.sqrt(upper.diagonal[level, j] * ease)
                count += 1
    for a in range(count):
        slot = find_row(upper, level, columns[a])
        store(matrix, a, (count - 1) // LANE * LANE, 0.0)
        for b in range(count):
            matrix[a, b] = upper.rows[slot, columns[b]] * work[_SCALE, a] * work[_SCALE, b]
        matrix[a, a] = upper.diagonal[level, columns[a]] * work[_SCALE, a] ** 2
    height = 1.04 * _largest_eigenvalue(matrix, count, work)
    while height < count + 1 and not _is_below(matrix, count, height, joint.factor):
        height *= 1.08
    for a in range(count):
        joint.ceilings[depth, columns[a]] = height / work[_SCALE, a] ** 2 + ROUNDING_RIDGE


@inlined
def _largest_eigenvalue(matrix: Floats, count: int, work: Floats) -> float:
    """A guess by power iteration, shifted so as to converge sooner."""
    length = 1.0
    for a in range(count):
        work[_GUESS, a] = np.sin(a * a + 1.0)
    for _ in range(12):
        square = 1e-300
        for a in range(count):
            work[_IMAGE, a] = dot(matrix, a, work, _GUESS, 0, count) - 0.4 * work[_GUESS, a]
            square += work[_IMAGE, a] * work[_IMAGE, a]
        length = np.sqrt(square)
        for a in range(count):
            work[_GUESS, a] = work[_IMAGE, a] / length
    return max(length + 0.4, 1.0)


@inlined
def _is_below(matrix: Floats, count: int, height: float, factor: Floats) -> bool:
    """Whether height I - matrix has a Cholesky factor."""
    for a in range(count):
        start, pivot = a // LANE * LANE, height * (1 - 1e-9) - matrix[a, a]
        for t in range(start, count, LANE):
            store(factor, a, t, 0.0 - load(matrix, a, t))
        for earlier in range(a):
            entry = factor[earlier, a]
            pivot -= entry * entry
            for t in range(start, count, LANE):
                store(factor, a, t, load(factor, a, t) - load(factor, earlier, t) * entry)
        if not pivot > 0:
            return False
        for t in range(start, count, LANE):
            store(factor, a, t, load(factor, a, t) * (1 / np.sqrt(pivot)))
    return True
