"""The perspective bound: a lower bound on the cost of dropping many terms at once.

Dropping the columns D raises SSE by v' A^-1 v over D, where A and v are the backward system's matrix and
vector. Take a *majorant* of A: a diagonal C for which M = C - A is positive semidefinite. For any vector x,

    cost(D) >= sum over j in D of (v + M x)_j^2 / C_j  -  x' M x.

Each dropped term makes a *contribution* of its own to that sum, so the cheapest way down to a dimension is
found by sorting. Any x gives a valid bound. The best is the dual solution of the perspective relaxation of
subset selection with a penalty per dimension, and a few passes of coordinate ascent come close to it.
"""

import numpy as np

from regsel_formula.jit.compiling import compiled, inlined
from regsel_formula.jit.simd import PACKET, load, store
from regsel_formula.linalg.arrays import Floats
from regsel_formula.search.least_squares.kernel.elimination import find_row
from regsel_formula.search.least_squares.kernel.majorant import SCALE, set_majorant
from regsel_formula.search.least_squares.kernel.worker import Worker

# Rows of scratch: x and v - A x by column; the contributions by free term; the same per dimension, sorted;
# and one for an intermediate vector.
_X, _V_LESS_AX, _CONTRIBUTION, _PER_DIM, _TRIAL = range(5)
_PASSES = 2
# One x serves all the penalties within this factor of its own.
_PENALTY_RANGE = 1.3
_MOST_LOOSENESS = 100.0


@compiled
def prune_by_perspective(worker: Worker, depth: int) -> None:
    """Narrow the node's `first` and `last` to the children that this bound leaves."""
    branch, backward, thresholds = worker.branch, worker.backward, worker.thresholds.sse
    node, penalty_of_x, x_m_x = branch.nodes[depth], 0.0, 0.0
    _inherit_x(worker, depth)
    for dim in range(node.highest_dim, node.lowest_dim - 1, -1):
        penalty = _penalty(thresholds, dim) if branch.first[depth, dim] <= branch.last[depth, dim] else 0.0
        if not 0 < penalty < np.inf:
            continue
        if not penalty_of_x:
            if node.relaxed_depth < 0:  # a good majorant needs a good x, and x needs a majorant
                _renew_majorant(worker, depth, penalty)
            if not _is_worth_own_majorant(worker, depth, penalty):
                return
            _renew_majorant(worker, depth, penalty)
        if not penalty_of_x / _PENALTY_RANGE < penalty < penalty_of_x * _PENALTY_RANGE:
            penalty_of_x, x_m_x = penalty, _set_contributions(worker, depth, penalty)
        _prune_children(worker, depth, dim, thresholds[dim] - backward.sse[node.step] + x_m_x)
    if penalty_of_x:
        _bequeath(worker, depth)


@inlined
def _is_worth_own_majorant(worker: Worker, depth: int, penalty: float) -> bool:
    """An ancestor's majorant holds here too, and mostly prunes every child. Its x also shows how to tighten it."""
    branch, node, is_open = worker.branch, worker.branch.nodes[depth], False
    slack = _set_contributions(worker, depth, penalty) - worker.backward.sse[node.step]
    for dim in range(node.lowest_dim, node.highest_dim + 1):
        if branch.first[depth, dim] <= branch.last[depth, dim]:
            _prune_children(worker, depth, dim, worker.thresholds.sse[dim] + slack)
            is_open |= branch.first[depth, dim] <= branch.last[depth, dim]
    return is_open


@inlined
def _inherit_x(worker: Worker, depth: int) -> None:
    """Start from the x of the nearest ancestor that has one, in the columns that are still free."""
    terms, node, work = worker.terms, worker.branch.nodes[depth], worker.scratch.floats
    for t in range(0, worker.backward.vector.shape[1], PACKET):
        store(work, _X, t, 0.0)
        store(work, _V_LESS_AX, t, load(worker.backward.vector, node.step, t))
    for i in range(node.n_free if node.relaxed_depth >= 0 else 0):
        term = worker.branch.free[depth, i]
        for j in range(terms.start[term], terms.start[term + 1]):
            _move_x(worker, node.step, j, worker.relaxed.x[node.relaxed_depth, j])


@inlined
def _bequeath(worker: Worker, depth: int) -> None:
    """Leave x to the node's descendants, with the costs by which they order their terms."""
    work, diagonal, step = worker.scratch.floats, worker.backward.diagonal, worker.branch.nodes[depth].step
    for t in range(0, diagonal.shape[1], PACKET):
        coefficient = load(work, _V_LESS_AX, t)
        store(worker.relaxed.x, depth, t, load(work, _X, t))
        store(worker.relaxed.costs, depth, t, coefficient * coefficient / load(diagonal, step, t))


@inlined
def _move_x(worker: Worker, step: int, column: int, change: float) -> None:
    backward, work = worker.backward, worker.scratch.floats
    if change:
        slot = find_row(backward, step, column)
        own = work[_V_LESS_AX, column] - backward.diagonal[step, column] * change
        for t in range(0, backward.rows.shape[1], PACKET):
            store(work, _V_LESS_AX, t, load(work, _V_LESS_AX, t) - load(backward.rows, slot, t) * change)
        work[_V_LESS_AX, column] = own  # only `diagonal` has the ridge that dropping aliased columns adds
        work[_X, column] += change


@inlined
def _penalty(thresholds: Floats, dim: int) -> float:
    """How fast the thresholds fall near this dimension: the SSE that one more dimension must explain."""
    low, high = max(dim - 2, 0), min(dim + 2, len(thresholds) - 1)
    while not 0 < thresholds[low] < np.inf and low < dim:
        low += 1
    while not 0 < thresholds[high] < np.inf and high > dim:
        high -= 1
    return float(max(thresholds[low] - thresholds[high], 1e-9 * thresholds[dim]) / max(high - low, 1))


@compiled
def _set_contributions(worker: Worker, depth: int, penalty: float) -> float:
    """Improve x, and find the free terms' contributions. Returns x' M x, with a margin for rounding.

    `scratch.ints` gets the terms' places in rising order of contribution per dimension.
    """
    terms, free, node = worker.terms, worker.branch.free, worker.branch.nodes[depth]
    work, order = worker.scratch.floats, worker.scratch.ints
    majorant, x_m_x = worker.relaxed.majorants[node.relaxed_depth], 0.0
    for _ in range(_PASSES):
        for i in range(node.n_free):
            _improve_x(worker, majorant, node.step, free[depth, i], penalty)
    for i in range(node.n_free - 1, -1, -1):
        term, contribution = free[depth, i], 0.0
        for j in range(terms.start[term], terms.start[term + 1]):
            if majorant[j]:
                v_plus_mx = work[_V_LESS_AX, j] + majorant[j] * work[_X, j]
                contribution += v_plus_mx * v_plus_mx / majorant[j]
                x_m_x += work[_X, j] * (v_plus_mx - worker.backward.vector[node.step, j])
        work[_CONTRIBUTION, i] = contribution
        per_dim, place = contribution / max(terms.dim[term], 1e-100), node.n_free - 1 - i
        while place and work[_PER_DIM, place - 1] > per_dim:
            work[_PER_DIM, place], order[place] = work[_PER_DIM, place - 1], order[place - 1]
            place -= 1
        work[_PER_DIM, place], order[place] = per_dim, i
    return float(x_m_x + 1e-6 * (abs(x_m_x) + penalty * node.n_free))


@inlined
def _improve_x(worker: Worker, majorant: Floats, step: int, term: int, penalty: float) -> None:
    """One step of coordinate ascent, on a term's part of x.

    For a term that is worth less than its penalty, that part is the Lagrange multipliers of dropping it.
    For one that is worth more, it is zero. In doubt, it lies between.
    """
    terms, backward, work = worker.terms, worker.backward, worker.scratch.floats
    if_dropped = if_kept = 0.0  # the term's contribution at those two ends
    for j in range(terms.start[term], terms.start[term + 1]):
        if majorant[j]:
            partial = work[_V_LESS_AX, j] + backward.diagonal[step, j] * work[_X, j]
            work[_TRIAL, j] = partial / backward.diagonal[step, j]
            if_dropped += majorant[j] * work[_TRIAL, j] * work[_TRIAL, j]
            if_kept += partial * partial / majorant[j]
    term_penalty = penalty * terms.dim[term]
    if if_dropped <= term_penalty or if_kept >= term_penalty:
        share = 1.0 if if_dropped <= term_penalty else 0.0
    else:
        share = (np.sqrt(term_penalty) - np.sqrt(if_kept)) / (np.sqrt(if_dropped) - np.sqrt(if_kept))
    for j in range(terms.start[term], terms.start[term + 1]):
        if majorant[j]:
            _move_x(worker, step, j, share * work[_TRIAL, j] - work[_X, j])


@inlined
def _prune_children(worker: Worker, depth: int, dim: int, slack: float) -> None:
    """Prune the children in which the contributions of the dropped terms must add up to `slack` or more."""
    terms, branch, node, work = worker.terms, worker.branch, worker.branch.nodes[depth], worker.scratch.floats
    # The least sum, as in a fractional knapsack: drop the terms that contribute least per dimension.
    excess, marginal = node.fixed_dim + branch.added_dim[depth, node.n_free] - dim, 0.0
    for place in range(node.n_free):
        if excess <= 0:
            break
        term_dim, marginal = terms.dim[branch.free[depth, worker.scratch.ints[place]]], work[_PER_DIM, place]
        slack -= marginal * min(term_dim, excess)
        excess -= term_dim
    # A child adds to that sum by dropping a term above the marginal rate, and by fixing those below it.
    first, last = node.n_free, -1
    for i in range(branch.last[depth, dim] + 1):
        if slack <= 0:
            break
        surplus = work[_CONTRIBUTION, i] - marginal * terms.dim[branch.free[depth, i]]
        if surplus < slack and i >= branch.first[depth, dim]:
            first, last = min(first, i), i
        slack += min(surplus, 0.0)
    branch.first[depth, dim], branch.last[depth, dim] = first, last


@compiled
def _renew_majorant(worker: Worker, depth: int, penalty: float) -> None:
    """Give the node a majorant of its own. It is zero for aliased columns, which cost nothing.

    The bound loses little if C is loose for a term that is clearly worth keeping or dropping. That leaves
    room to make it tight for the terms that cost about their penalty.
    """
    terms, backward, node, work = (
        worker.terms,
        worker.backward,
        worker.branch.nodes[depth],
        worker.scratch.floats,
    )
    majorants, columns, step, count = worker.relaxed.majorants, worker.scratch.ints, node.step, 0
    for i in range(node.n_free):
        term, cost = worker.branch.free[depth, i], 1e-300
        for j in range(terms.start[term], terms.start[term + 1]):
            partial = work[_V_LESS_AX, j] + backward.diagonal[step, j] * work[_X, j]
            cost += partial * partial / backward.diagonal[step, j]
        ratio = cost / (penalty * max(terms.dim[term], 1))
        looseness = min(max(ratio, 1 / ratio), _MOST_LOOSENESS)
        for j in range(terms.start[term], terms.start[term + 1]):
            # It is a share of C that matters, so each column is measured against its last C.
            unit = max(
                majorants[node.relaxed_depth, j] if node.relaxed_depth >= 0 else 0.0,
                backward.diagonal[step, j],
            )
            majorants[depth, j] = 0
            if not worker.null.largest[worker.null.nullity[step], j]:
                columns[count], work[SCALE, count] = j, 1 / np.sqrt(unit * looseness)
                count += 1
    set_majorant(worker, depth, count)
    node.relaxed_depth = depth
