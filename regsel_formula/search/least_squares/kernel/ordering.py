"""The cost of each free term, which is the rise in SSE on dropping it, and so the order of a node's children."""

from regsel_formula.jit.compiling import compiled, inlined
from regsel_formula.jit.simd import PACKET, count_bits, load, store
from regsel_formula.search.least_squares.kernel.elimination import find_row
from regsel_formula.search.least_squares.kernel.worker import Worker, has_backward_system

# Rows of scratch. By free term: its sort key, its cost, and its key without its dependants. Then costs by column.
_KEY, _COST, _OWN_KEY, _BY_COLUMN = range(4)
# The last bits of a key, enough to number the terms of any exact search. `float_bits` is row _KEY, as integers.
_TERM_BITS = 2**13 - 1
_TINY = 1e-200
# Among many weak terms that can stand in for it, a strong one is cheap to drop. Its cost in the relaxed model shows
# its worth better, and makes up this share of its key.
_RELAXED_SHARE = 0.8


@inlined
def sort_free_terms(worker: Worker, depth: int) -> None:
    """Fill the node's `free`, `cost` and `added_dim` from the unsorted `scratch.terms`, greatest key first."""
    terms, backward, branch, scratch = worker.terms, worker.backward, worker.branch, worker.scratch
    node, work, unsorted = branch.nodes[depth], scratch.floats, scratch.terms
    count, step, has_backward = node.n_free, node.step, has_backward_system(worker)
    nullity, floor = worker.null.nullity[step], worker.thresholds.floor
    if has_backward:
        for t in range(0, backward.vector.shape[1], PACKET):
            entry = load(backward.vector, step, t)
            store(work, _BY_COLUMN, t, entry * entry / load(backward.diagonal, step, t))
    has_needs = False
    for i in range(count):
        term = unsorted[i]
        start, stop = terms.start[term], terms.start[term + 1]
        if not has_backward:
            cost = 0.0
        elif stop != start + 1:
            cost = _cost_of_columns(worker, step, start, stop)
        else:
            cost = work[_BY_COLUMN, start]
        # Terms that an exact fit does not use get equal keys, and so keep the order in which they win ties.
        work[_COST, i] = work[_KEY, i] = work[_OWN_KEY, i] = cost if cost > floor else _TINY
        if node.relaxed_depth >= 0 and cost > floor:
            key = (1 - _RELAXED_SHARE) * cost
            for column in range(start, stop):
                key += _RELAXED_SHARE * worker.relaxed.costs[node.relaxed_depth, column]
            work[_KEY, i] = work[_OWN_KEY, i] = key
        # No cost exceeds 1, so these come first: an aliased column, whose worth shows only once its aliases
        # are gone; and, with only the forward system, a term that the scan of pairs cannot take.
        is_aliased = nullity > 0 and stop == start + 1 and worker.null.largest[nullity, start] > 0
        if is_aliased or not (has_backward or terms.is_simple[term]):
            work[_COST, i], work[_KEY, i], work[_OWN_KEY, i] = 0.0, 1.0, 1.0
        has_needs |= terms.is_needed[term]
    if has_needs:
        _include_dependants(worker, count)

    # The term's number replaces its key's last bits, so that keys differ and the earlier term has the greater.
    for i in range(count):
        scratch.float_bits[i] = (scratch.float_bits[i] | _TERM_BITS) - unsorted[i]
    # A term's place is the number of greater keys: more comparisons than a sort makes, but no branches.
    store(work, _KEY, count, 0.0)
    for i in range(count):
        key, place = work[_KEY, i], 0
        for t in range(0, count, PACKET):
            place += count_bits(load(work, _KEY, t) > key)
        branch.free[depth, place], branch.cost[depth, place] = unsorted[i], work[_COST, i]
    if not terms.are_all_simple:
        for i in range(count):
            branch.added_dim[depth, i + 1] = branch.added_dim[depth, i] + terms.dim[branch.free[depth, i]]


@inlined
def _include_dependants(worker: Worker, count: int) -> None:
    """A term is dropped with those that need it, so it costs at least as much as any of them.

    Its key is made to exceed theirs, so that no child fixes one of them without it.
    """
    terms, work, unsorted = worker.terms, worker.scratch.floats, worker.scratch.terms
    for i in range(count):
        term = unsorted[i]
        if terms.is_needed[term]:
            key, cost, n_dependants = work[_OWN_KEY, i], work[_COST, i], 0
            for other in range(count):
                depends = terms.needed_by[term, unsorted[other]]
                key += work[_OWN_KEY, other] * depends
                cost = max(cost, work[_COST, other] * depends)
                n_dependants += depends
            work[_KEY, i], work[_COST, i] = key * (1 + 1e-9 * n_dependants), cost


@compiled
def _cost_of_columns(worker: Worker, step: int, start: int, stop: int) -> float:
    """The cost of dropping those of a term's columns that are not aliased, by elimination within their block."""
    backward, largest, nullity = worker.backward, worker.null.largest, worker.null.nullity[step]
    # Row i of the block gets one over its pivot on the diagonal, and its entry of the vector at the end.
    block, width, cost = worker.scratch.block, stop - start, 0.0
    for i in range(width):
        if largest[nullity, start + i]:
            continue
        slot, entry = find_row(backward, step, start + i), backward.vector[step, start + i]
        for t in range(i + 1, width):
            block[i, t] = backward.rows[slot, start + t]
        pivot = backward.diagonal[step, start + i]
        for earlier in range(i):
            if not largest[nullity, start + earlier]:
                multiplier = block[earlier, i] * block[earlier, earlier]
                pivot -= multiplier * block[earlier, i]
                entry -= multiplier * block[earlier, width]
                for t in range(i + 1, width):
                    block[i, t] -= multiplier * block[earlier, t]
        block[i, i], block[i, width] = 1 / pivot if pivot > 0 else 0.0, entry
        cost += entry * entry * block[i, i]
    return cost
