"""The tree's leaves: a scan of all the models that are at most two terms away, and the check of one model."""

import numpy as np

from regsel_formula.jit.compiling import compiled, inlined
from regsel_formula.jit.simd import PACKET, dot, fill_row, load
from regsel_formula.models.least_squares.gram_schmidt import fit_requested
from regsel_formula.search.least_squares.kernel.elimination import ZERO_PIVOT, eliminate, find_row
from regsel_formula.search.least_squares.kernel.leverage import bound_prediction_error, request_term
from regsel_formula.search.least_squares.kernel.thresholds import lower_thresholds, threshold_for
from regsel_formula.search.least_squares.kernel.worker import (
    ABORT,
    Worker,
    has_backward_system,
    has_leverage_bound,
)

# A row of scratch: for each column, zero if the scan may add it, and otherwise infinite.
_MASK = 3


@inlined
def fix_first(worker: Worker, depth: int, count: int) -> int:
    """Put the node's first free terms after its fixed ones. Returns how many terms that makes."""
    branch, counters, n_fixed = worker.branch, worker.counters[0], worker.branch.nodes[depth].n_fixed
    for i in range(count):
        if branch.fixed[n_fixed + i] != branch.free[depth, i]:
            branch.fixed[n_fixed + i] = branch.free[depth, i]
            counters.n_added = min(counters.n_added, n_fixed + i)
    return int(n_fixed + count)


@inlined
def scan_forward(worker: Worker, depth: int, n_first: int, dim: int) -> bool:
    """Try every model of this dimension that has the node's first free terms, and at most two simple others.

    Returns False, having done nothing, where aliasing spoils the forward system and branching will do better.
    """
    terms, forward, branch, thresholds = worker.terms, worker.forward, worker.branch, worker.thresholds.sse
    node, work, columns = branch.nodes[depth], worker.scratch.floats, worker.scratch.ints
    n_fixed = fix_first(worker, depth, n_first)
    n_more, step = dim - node.fixed_dim - branch.added_dim[depth, n_first], _add_fixed(worker, n_fixed)
    sse, width = forward.sse[step], forward.rows.shape[1]
    if sse == -np.inf and (n_more or has_backward_system(worker)):
        return False
    if n_more == 0:
        if sse < thresholds[dim]:
            check_model(worker, n_fixed, -1, -1)
        return True

    fill_row(work, _MASK, np.inf)
    for i in range(n_first, node.n_free):
        work[_MASK, terms.start[branch.free[depth, i]]] = 0
    count, is_aliased = 0, False
    for column in range(width):
        columns[count] = column
        count += work[_MASK, column] == 0
    for t in range(0, width, PACKET):
        is_aliased |= (ZERO_PIVOT - load(forward.diagonal, step, t) > load(work, _MASK, t)) != 0
    if is_aliased and has_backward_system(worker):
        return False

    for i in range(count - n_more + 1):
        column = columns[i]
        pivot, entry = forward.diagonal[step, column], forward.vector[step, column]
        inverse = 1 / pivot
        shortfall = sse - entry * entry * inverse - thresholds[dim]  # what a second column must explain
        may_suffice = not (shortfall > 0 and pivot > ZERO_PIVOT)
        if n_more == 1 and may_suffice:
            check_model(worker, n_fixed, terms.owner[column], -1)
        elif n_more == 2:
            # With the first column taken out, a second explains xy^2 / xx. Test all the later ones at once.
            slot, slope = find_row(forward, step, column), entry * inverse
            hits, later_bits = 0, -2 << column % PACKET
            for t in range(column // PACKET * PACKET, width, PACKET):
                cross = load(forward.rows, slot, t)
                xy = load(forward.vector, step, t) - cross * slope
                xx = load(forward.diagonal, step, t) - cross * cross * inverse
                hits |= later_bits & (xy * xy - xx * shortfall > load(work, _MASK, t))
                later_bits = -1
            if hits or may_suffice:
                _check_pairs(worker, n_fixed, i, count, step, slot, dim)
    worker.counters[0].effort += count * (width // 16 + 4)
    return True


@inlined
def _add_fixed(worker: Worker, n_fixed: int) -> int:
    """The forward system's step for the first fixed terms. Its SSE is minus infinity past an aliased column."""
    terms, forward, branch, counters = worker.terms, worker.forward, worker.branch, worker.counters[0]
    while counters.n_added < n_fixed:
        term, step = branch.fixed[counters.n_added], branch.forward_step[counters.n_added]
        for column in range(terms.start[term], terms.start[term + 1]):
            has_pivot = forward.sse[step] > -np.inf and forward.diagonal[step, column] > ZERO_PIVOT
            explained = eliminate(forward, step, column) if has_pivot else np.inf
            forward.sse[step + 1] = forward.sse[step] - explained
            step += 1
        counters.n_added += 1
        branch.forward_step[counters.n_added] = step
    return int(branch.forward_step[n_fixed])


@compiled
def _check_pairs(worker: Worker, n_fixed: int, i: int, count: int, step: int, slot: int, dim: int) -> None:
    """Check the scan's column i with each later one, unless the forward system is sure that the pair fails."""
    forward, columns, owner = worker.forward, worker.scratch.ints, worker.terms.owner
    pivot, entry = forward.diagonal[step, columns[i]], forward.vector[step, columns[i]]
    for later in range(i + 1, count):
        cross = forward.rows[slot, columns[later]]
        xy = forward.vector[step, columns[later]] - cross * entry / pivot
        xx = forward.diagonal[step, columns[later]] - cross * cross / pivot
        sse = forward.sse[step] - entry * entry / pivot - xy * xy / xx
        if not (pivot > ZERO_PIVOT and xx > 0 and sse >= worker.thresholds.sse[dim]):
            check_model(worker, n_fixed, owner[columns[i]], owner[columns[later]])


@compiled
def check_model(worker: Worker, n_fixed: int, extra: int, another: int) -> None:
    """Fit the first fixed terms and two more (-1 for none). Keep the model if it is admissible and good enough."""
    terms, qr, found, counters = worker.terms, worker.qr, worker.found, worker.counters[0]
    n_terms = n_fixed + (extra >= 0) + (another >= 0)
    counters.is_cut_short |= counters.n_found == len(found.sse) or worker.signal[0] == ABORT
    if counters.is_cut_short or not terms.min_size <= n_terms <= terms.max_size:
        return
    members = found.members[counters.n_found]
    for term in range(len(members)):
        members[term] = term in (extra, another)
    for i in range(n_fixed):
        members[worker.branch.fixed[i]] = True
    count, has_empty_term = 0, False
    for term in range(len(members)):
        if members[term]:
            has_empty_term |= terms.start[term] == terms.start[term + 1]
            for column in range(terms.start[term], terms.start[term + 1]):
                qr.requested[count] = column
                count += 1
        elif (extra >= 0 and terms.needed_by[term, extra]) or (
            another >= 0 and terms.needed_by[term, another]
        ):
            return  # it breaks the hierarchy
    fit_requested(qr, count)
    counters.effort += 10 * count * count
    sse, rank = dot(qr.residual, count, qr.residual, count, 0, qr.n_fitted), qr.rank[count]
    threshold = threshold_for(worker.thresholds, rank, n_terms) if rank <= terms.max_rank else -1.0
    if sse > threshold:
        return
    if has_leverage_bound(worker):
        n_columns = worker.leverage.groups.intercept
        for i in range(n_terms):  # in the order of fixing, so that the fit shares most with the one before
            term = worker.branch.fixed[i] if i < n_fixed else extra if i == n_fixed else another
            n_columns = request_term(worker.leverage, terms, n_columns, term)
        bound_prediction_error(worker.leverage, n_columns, n_columns, threshold)
        if worker.leverage.bounds[n_columns] > threshold:
            return
    found.sse[counters.n_found], found.rank[counters.n_found] = sse, rank
    counters.n_found += 1
    if rank == count and not has_empty_term:  # else a term may be redundant, which the shortlist decides
        lower_thresholds(worker.thresholds, worker.best_losses, sse, rank, n_terms)
