"""Single models: found from below when few terms remain to be chosen, then checked on the triangle."""

import numpy as np

from regsel_formula.jit.compiling import compiled, inlined
from regsel_formula.jit.lanes import LANE, load, store
from regsel_formula.linalg.arrays import Bools
from regsel_formula.models.least_squares.chain import Chain, dot, fit_wanted
from regsel_formula.search.least_squares.kernel.bars import bar_for, lower_bars
from regsel_formula.search.least_squares.kernel.elimination import SPENT, eliminate, find_row
from regsel_formula.search.least_squares.kernel.leverage import bound_scores
from regsel_formula.search.least_squares.kernel.state import ABORT, Terms
from regsel_formula.search.least_squares.kernel.worker import Worker, has_upper_side, is_predictive

_OPEN = 4  # a row of scratch: for each column, zero if it may still be chosen, else infinite


@inlined
def fix_first(worker: Worker, depth: int, count: int) -> int:
    """Put the node's first free terms after its fixed ones. Returns how many terms that makes."""
    path, tally, n_fixed = worker.path, worker.tally[0], worker.path.nodes[depth].n_fixed
    for i in range(count):
        if path.fixed[n_fixed + i] != path.free[depth, i]:
            path.fixed[n_fixed + i] = path.free[depth, i]
            tally.n_added = min(tally.n_added, n_fixed + i)
    return int(n_fixed + count)


@inlined
def finish_from_below(worker: Worker, depth: int, n_first: int, size: int) -> bool:
    """Check every model of this size that holds the node's first free terms, and at most two plain others.

    Returns False, having done nothing, where aliasing blinds the lower side and branching will do better.
    """
    terms, lower, path, bar = worker.terms, worker.lower, worker.path, worker.bars.bar
    node, work, columns = path.nodes[depth], worker.scratch.floats, worker.scratch.columns
    n_fixed = fix_first(worker, depth, n_first)
    n_more, level = size - node.size - path.before[depth, n_first], _add_fixed(worker, n_fixed)
    sse, width = lower.sse[level], lower.rows.shape[1]
    if sse == -np.inf and (n_more or has_upper_side(worker)):
        return False
    if n_more == 0:
        if sse < bar[size]:
            check_model(worker, n_fixed, -1, -1)
        return True

    for t in range(0, width, LANE):
        store(work, _OPEN, t, np.inf)
    for i in range(n_first, node.n_free):
        work[_OPEN, terms.start[path.free[depth, i]]] = 0
    count, is_aliased = 0, False
    for column in range(width):
        columns[count] = column
        count += work[_OPEN, column] == 0
    for t in range(0, width, LANE):
        is_aliased |= (SPENT - load(lower.diagonal, level, t) > load(work, _OPEN, t)) != 0
    if is_aliased and has_upper_side(worker):
        return False

    for i in range(count - n_more + 1):
        column = columns[i]
        pivot, entry = lower.diagonal[level, column], lower.vector[level, column]
        inverse = 1 / pivot
        wanted = sse - entry * entry * inverse - bar[size]  # the gain that a second term must bring
        is_doubtful = not (wanted > 0 and pivot > SPENT)
        if n_more == 1 and is_doubtful:
            check_model(worker, n_fixed, terms.owner[column], -1)
        elif n_more == 2:
            slot, slope = find_row(lower, level, column), entry * inverse
            hits, later = 0, -2 << column % LANE
            for t in range(column // LANE * LANE, width, LANE):
                across = load(lower.rows, slot, t)
                rest = load(lower.vector, level, t) - across * slope
                square = load(lower.diagonal, level, t) - across * across * inverse
                hits |= later & (rest * rest - square * wanted > load(work, _OPEN, t))
                later = -1
            if hits or is_doubtful:
                _check_pairs(worker, n_fixed, i, count, level, slot, size)
    worker.tally[0].effort += count * (width // 16 + 4)
    return True


@inlined
def _add_fixed(worker: Worker, n_fixed: int) -> int:
    """The lower side's level for the first fixed terms. Its SSE is minus infinity past an aliased column."""
    terms, lower, path, tally = worker.terms, worker.lower, worker.path, worker.tally[0]
    while tally.n_added < n_fixed:
        term, level = path.fixed[tally.n_added], path.added[tally.n_added]
        for column in range(terms.start[term], terms.start[term + 1]):
            is_sound = lower.sse[level] > -np.inf and lower.diagonal[level, column] > SPENT
            lower.sse[level + 1] = lower.sse[level] - eliminate(lower, level, column) if is_sound else -np.inf
            level += 1
        tally.n_added += 1
        path.added[tally.n_added] = level
    return int(path.added[n_fixed])


@compiled
def _check_pairs(worker: Worker, n_fixed: int, i: int, count: int, level: int, slot: int, size: int) -> None:
    """Check open column i with each later one, unless the lower side is sure that the pair fails."""
    lower, columns, owner = worker.lower, worker.scratch.columns, worker.terms.owner
    pivot, entry = lower.diagonal[level, columns[i]], lower.vector[level, columns[i]]
    for later in range(i + 1, count):
        across = lower.rows[slot, columns[later]]
        rest = lower.vector[level, columns[later]] - across * entry / pivot
        square = lower.diagonal[level, columns[later]] - across * across / pivot
        sse = lower.sse[level] - entry * entry / pivot - rest * rest / square
        if not (pivot > SPENT and square > 0 and sse >= worker.bars.bar[size]):
            check_model(worker, n_fixed, owner[columns[i]], owner[columns[later]])


@compiled
def check_model(worker: Worker, n_fixed: int, extra: int, another: int) -> None:
    """Fit the first fixed terms and up to two more, and keep the model if it is admissible and good enough."""
    terms, chain, finds, tally = worker.terms, worker.chain, worker.finds, worker.tally[0]
    n_terms = n_fixed + (extra >= 0) + (another >= 0)
    tally.is_cut_short |= tally.n_found == len(finds.sse) or worker.signal[0] == ABORT
    if tally.is_cut_short or not terms.min_size <= n_terms <= terms.max_size:
        return
    members = finds.members[tally.n_found]
    for term in range(len(members)):
        members[term] = term in (extra, another)
    for i in range(n_fixed):
        members[worker.path.fixed[i]] = True
    count, has_empty_term = 0, False
    for term in range(len(members)):
        if members[term]:
            has_empty_term |= terms.start[term] == terms.start[term + 1]
            for column in range(terms.start[term], terms.start[term + 1]):
                chain.wanted[count] = column
                count += 1
        elif (extra >= 0 and terms.needed_by[term, extra]) or (
            another >= 0 and terms.needed_by[term, another]
        ):
            return
    fit_wanted(chain, count)
    tally.effort += 10 * count * count
    sse, rank = dot(chain.residual, count, chain.residual, count, 0, chain.n_fitted), chain.rank[count]
    bar = bar_for(worker.bars, rank, n_terms) if rank <= terms.max_rank else -1.0
    if sse > bar or (rank < count and _has_idle_term(terms, chain, members)):
        return
    if is_predictive(worker):
        n_columns = worker.leverage.intercept
        for i in range(n_terms):
            term = worker.path.fixed[i] if i < n_fixed else extra if i == n_fixed else another
            n_columns = want_term(worker, n_columns, term)
        bound_scores(worker.leverage, n_columns, n_columns, bar)
        if worker.leverage.bounds[n_columns] > bar:
            return
    finds.sse[tally.n_found], finds.rank[tally.n_found] = sse, rank
    tally.n_found += 1
    if rank == count and not has_empty_term:  # so no term is idle
        lower_bars(worker.bars, finds.keys, sse, rank, n_terms)


@inlined
def _has_idle_term(terms: Terms, chain: Chain, members: Bools) -> bool:
    """Whether a term adds no rank to the earlier ones and might as well leave. The shortlist finds the rest."""
    count = 0
    for term in range(len(members)):
        if members[term]:
            before, count = count, count + terms.start[term + 1] - terms.start[term]
            if terms.must_add[term] and chain.rank[count] == chain.rank[before]:
                return True
    return False


@inlined
def want_term(worker: Worker, n_columns: int, term: int) -> int:
    """Add a term to the columns whose leverage is wanted, and return how many they now are."""
    leverage, start = worker.leverage, worker.terms.start
    for column in range(start[term], start[term + 1]):
        leverage.chain.wanted[n_columns] = leverage.intercept + column
        n_columns += 1
    return n_columns
