"""What each free term costs to drop, and so the order of a node's children."""

from regsel_formula.jit.compiling import compiled, inlined
from regsel_formula.jit.lanes import LANE, count_bits, load, store
from regsel_formula.linalg.arrays import Floats
from regsel_formula.search.least_squares.kernel.elimination import Aliasing, Side, find_row
from regsel_formula.search.least_squares.kernel.state import Path, Scratch, Terms

_KEY, _COST, _OWN, _BY_COLUMN = range(4)
_TERM_BITS = 2**13 - 1
_TINY = 1e-200


@inlined
def sort_free_terms(
    terms: Terms, upper: Side, aliasing: Aliasing, path: Path, scratch: Scratch, depth: int, floor: float
) -> None:
    """Fill the node's `free`, `cost` and `before` from the unsorted `scratch.terms`."""
    node, work, unsorted = path.nodes[depth], scratch.floats, scratch.terms
    count, level = node.n_free, node.level
    left, has_upper = aliasing.left[level], len(upper.rows) > len(upper.tags)
    if has_upper:
        for t in range(0, upper.vector.shape[1], LANE):
            entry = load(upper.vector, level, t)
            store(work, _BY_COLUMN, t, entry * entry / load(upper.diagonal, level, t))
    has_needs = False
    for i in range(count):
        term = unsorted[i]
        start, stop = terms.start[term], terms.start[term + 1]
        if not has_upper:
            cost = 0.0
        elif stop != start + 1:
            cost = _block_cost(upper, aliasing.reach, left, level, start, stop, scratch.block)
        else:
            cost = work[_BY_COLUMN, start]
        # Terms that an exact fit does not use keep their own order, which is that of the tie rule.
        work[_COST, i] = work[_KEY, i] = work[_OWN, i] = cost if cost > floor else _TINY
        # Decided first: a column whose aliases hide its cost, or else a term that the lower side cannot scan.
        is_hidden = left > 0 and stop == start + 1 and aliasing.reach[left, start] > 0
        if is_hidden or not (has_upper or terms.is_plain[term]):
            work[_COST, i], work[_KEY, i], work[_OWN, i] = 0.0, 1.0, 1.0
        has_needs |= terms.is_needed[term]
    if has_needs:
        _charge_for_dependants(terms, scratch, count)

    # A term's place is the number of greater keys: more comparisons than a sort makes, but no branches.
    for i in range(count):
        scratch.key_bits[i] = (scratch.key_bits[i] | _TERM_BITS) - unsorted[i]
    store(work, _KEY, count, 0.0)
    for i in range(count):
        key, place = work[_KEY, i], 0
        for t in range(0, count, LANE):
            place += count_bits(load(work, _KEY, t) > key)
        path.free[depth, place], path.cost[depth, place] = unsorted[i], work[_COST, i]
    if not terms.are_all_plain:
        for i in range(count):
            path.before[depth, i + 1] = path.before[depth, i] + terms.weight[path.free[depth, i]]


@inlined
def _charge_for_dependants(terms: Terms, scratch: Scratch, count: int) -> None:
    """A term takes those that need it along. Its key exceeds theirs, so they are never fixed without it."""
    work, unsorted = scratch.floats, scratch.terms
    for i in range(count):
        term = unsorted[i]
        if terms.is_needed[term]:
            key, cost, n_dependants = work[_OWN, i], work[_COST, i], 0
            for other in range(count):
                depends = terms.needed_by[term, unsorted[other]]
                key += work[_OWN, other] * depends
                cost = max(cost, work[_COST, other] * depends)
                n_dependants += depends
            work[_KEY, i], work[_COST, i] = key * (1 + 1e-9 * n_dependants), cost


@compiled
def _block_cost(
    upper: Side, reach: Floats, left: int, level: int, start: int, stop: int, block: Floats
) -> float:
    """The cost of dropping those of a term's columns that no other can stand in for."""
    width, cost = stop - start, 0.0
    for i in range(width):
        if reach[left, start + i]:
            continue
        slot, entry = find_row(upper, level, start + i), upper.vector[level, start + i]
        for t in range(i + 1, width):
            block[i, t] = upper.rows[slot, start + t]
        pivot = upper.diagonal[level, start + i]
        for earlier in range(i):
            if not reach[left, start + earlier]:
                ratio = block[earlier, i] * block[earlier, earlier]
                pivot -= ratio * block[earlier, i]
                entry -= ratio * block[earlier, width]
                for t in range(i + 1, width):
                    block[i, t] -= ratio * block[earlier, t]
        block[i, i], block[i, width] = 1 / pivot if pivot > 0 else 0.0, entry
        cost += entry * entry * block[i, i]
    return cost
