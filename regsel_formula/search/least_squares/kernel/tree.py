"""The walk over the tree, depth first."""

from regsel_formula.jit.compiling import compiled, entry_point, inlined
from regsel_formula.jit.lanes import take_ticket
from regsel_formula.linalg.arrays import Ints
from regsel_formula.search.least_squares.kernel.bars import set_bars
from regsel_formula.search.least_squares.kernel.elimination import drop_column
from regsel_formula.search.least_squares.kernel.joint import close_children
from regsel_formula.search.least_squares.kernel.leaves import (
    check_model,
    finish_from_below,
    fix_first,
    want_term,
)
from regsel_formula.search.least_squares.kernel.leverage import bound_scores
from regsel_formula.search.least_squares.kernel.ordering import sort_free_terms
from regsel_formula.search.least_squares.kernel.reference import by_reference
from regsel_formula.search.least_squares.kernel.state import DROPPED, FIXED, FREE, PAUSE, SHARE, Path, Tasks
from regsel_formula.search.least_squares.kernel.worker import Worker, has_upper_side, is_predictive

# A thread works at least this long before it stops to share.
_WORTH_SHARING = 300_000
# With fewer terms than this left to drop, the upper side's own bounds are tight enough.
_FEW_TO_DROP = 6
# The joint bound's account, in children closed.
_JOINT_PRICE, _CREDIT_PER_NODE, _MOST_CREDIT = 2.0, 0.003, 200.0
# Of a null vector: with such an entry, the other columns span this one well within the rank tolerance.
_CLEARLY_INVOLVED = 1e-3


@entry_point("the exact search")
def explore(worker: Worker, tasks: Tasks, ticket: Ints, budget: int) -> None:
    """Work on the tasks that `ticket` deals out, with this much effort for each, until a signal.

    What remains of a task that was begun is put in `worker.left`, as smaller tasks.
    """
    _explore(by_reference(worker), tasks, ticket, budget)


@compiled
def _explore(worker: Worker, tasks: Tasks, ticket: Ints, budget: int) -> None:
    tally = worker.tally[0]
    tally.nodes = tally.effort = tally.n_found = tally.n_left = 0
    tally.is_cut_short = False
    set_bars(worker.bars)
    while not _must_return(worker) and tally.n_left + 2 * len(worker.path.nodes) <= len(worker.left):
        task = take_ticket(ticket)
        if task >= len(tasks):
            worker.signal[0] = max(worker.signal[0], SHARE)
            return
        _read_task(worker, tasks[task])
        depth, is_leaving, enough = 0, False, tally.effort + budget
        while depth >= 0:
            if not is_leaving:
                _open_node(worker, depth)
            if is_leaving or tally.is_cut_short:
                _write_task(worker, depth)
                depth -= 1
            is_leaving |= tally.effort > enough or _must_return(worker)
            while depth >= 0 and not _next_child(worker, depth):
                depth -= 1
            depth += depth >= 0


@inlined
def _must_return(worker: Worker) -> bool:
    tally, signal = worker.tally[0], worker.signal[0]
    is_wanted = signal >= PAUSE or (signal == SHARE and tally.effort > _WORTH_SHARING)
    return bool(is_wanted or tally.is_cut_short or 2 * tally.n_found > len(worker.finds.sse))


@inlined
def _open_node(worker: Worker, depth: int) -> None:
    """Settle the sizes that need no branching, and find which children each of the others needs."""
    terms, path, bar, tally = worker.terms, worker.path, worker.bars.bar, worker.tally[0]
    node = path.nodes[depth]
    tally.nodes += 1
    tally.effort += 100 + 5 * node.n_free
    sort_free_terms(terms, worker.upper, worker.aliasing, path, worker.scratch, depth, worker.bars.floor)
    sse = worker.upper.sse[node.level]
    own_score = _raise_costs_by_leverage(worker, depth) if is_predictive(worker) else sse
    whole, room = node.size + path.before[depth, node.n_free], terms.max_size - node.n_fixed
    youngest = min(_last_lean_child(worker, depth), room)
    plain_from = 0 if terms.are_all_plain else node.n_free
    while plain_from and terms.is_plain[path.free[depth, plain_from - 1]]:
        plain_from -= 1

    smallest, largest, fits = len(bar), -1, 0
    for size in range(node.smallest, node.largest + 1):
        is_alive = path.last[depth, size] >= 0 and sse < bar[size]
        path.first[depth, size], path.last[depth, size] = 0, -1
        if not is_alive or size > min(whole, node.size + room * terms.heaviest):
            continue
        if worker.bars.rival[size] >= 0 and _is_too_late(worker, depth, size):
            continue
        if size == whole and own_score < bar[size]:
            check_model(worker, fix_first(worker, depth, node.n_free), -1, -1)
        while fits < youngest and node.size + path.before[depth, fits + 1] <= size:
            fits += 1
        first, last = 0, fits if node.n_free and size <= whole - terms.lightest else -1
        while first <= last and sse + path.cost[depth, first] >= bar[size]:
            first += 1
        if first <= last:
            last = _settle_last_children(worker, depth, size, max(first, plain_from), last)
        if first <= last:
            path.first[depth, size], path.last[depth, size] = first, last
            smallest, largest = min(smallest, size), size

    if tally.is_cut_short:  # it will be opened again, with every size
        for size in range(node.smallest, node.largest + 1):
            path.last[depth, size] = 0
    else:
        node.smallest, node.largest = smallest, largest
        _bracket_children(path, depth)
        _try_joint_bound(worker, depth)


@inlined
def _settle_last_children(worker: Worker, depth: int, size: int, earliest: int, last: int) -> int:
    """The last children leave so little to choose that it is quicker to try it all. Returns the new last."""
    terms, path, node = worker.terms, worker.path, worker.path.nodes[depth]
    wanted, is_full = size - node.size, node.n_fixed + last == terms.max_size
    if is_full and path.before[depth, last] < wanted:
        return last - 1
    is_single = is_full or (terms.lightest > 0 and path.before[depth, last] == wanted)
    split = last if is_single else last + 1
    if is_predictive(worker):  # SSE would let too many through, and a child serves all sizes at once
        if not (is_full or worker.bars.by_rank):
            return last
    elif is_full or node.n_free - last >= _FEW_TO_DROP or not has_upper_side(worker):
        while split > earliest and wanted - path.before[depth, split - 1] <= 2:
            split -= 1
    else:
        return last
    return split - 1 if split <= last and finish_from_below(worker, depth, split, size) else last


@inlined
def _try_joint_bound(worker: Worker, depth: int) -> None:
    """It costs several nodes' work, and helps little on very collinear columns. So it must earn its keep."""
    node, tally = worker.path.nodes[depth], worker.tally[0]
    tally.credit = min(tally.credit + _CREDIT_PER_NODE, _MOST_CREDIT)
    if tally.credit > 0 and node.child >= 0 and node.n_free > _FEW_TO_DROP and has_upper_side(worker):
        before = node.child - node.eldest
        close_children(
            worker.terms, worker.upper, worker.aliasing, worker.joint, worker.path, worker.bars.bar, depth
        )
        _bracket_children(worker.path, depth)
        tally.credit += before - max(node.child - node.eldest, -1) - _JOINT_PRICE
        tally.effort += 100 * node.n_free


@inlined
def _bracket_children(path: Path, depth: int) -> None:
    node = path.nodes[depth]
    node.child, node.eldest = -1, node.n_free
    for size in range(node.smallest, node.largest + 1):
        if path.first[depth, size] <= path.last[depth, size]:
            node.child = max(node.child, path.last[depth, size])
            node.eldest = min(node.eldest, path.first[depth, size])


@inlined
def _next_child(worker: Worker, depth: int) -> bool:
    """Set up the next child that is still alive, one deeper, for `_open_node`. False if there is none."""
    terms, path, bar = worker.terms, worker.path, worker.bars.bar
    node = path.nodes[depth]
    while node.child >= node.eldest:
        i, child = node.child, path.nodes[depth + 1]
        node.child -= 1
        bound = worker.upper.sse[node.level] + path.cost[depth, i]
        smallest, largest = len(bar), -1
        for size in range(node.smallest, node.largest + 1):
            is_alive = (path.first[depth, size] <= i) & (i <= path.last[depth, size]) & (bound < bar[size])
            path.last[depth + 1, size] = is_alive - 1
            smallest, largest = min(smallest, size if is_alive else smallest), size if is_alive else largest
        if largest < 0:
            continue
        term, level, n_free = path.free[depth, i], node.level, 0
        for later in range(i, node.n_free):
            other = path.free[depth, later]
            if later == i or (terms.is_needed[term] and terms.needed_by[term, other]):
                level = _drop_term(worker, level, other)
            else:
                worker.scratch.terms[n_free] = other
                n_free += 1
        child.n_fixed, child.n_free, child.size = (
            fix_first(worker, depth, i),
            n_free,
            node.size + path.before[depth, i],
        )
        child.level, child.smallest, child.largest = level, smallest, largest
        child.ceiling, child.ceiling_terms = node.ceiling, node.ceiling_terms
        if child.n_fixed + n_free >= terms.min_size:
            return True
    return False


@inlined
def _drop_term(worker: Worker, level: int, term: int) -> int:
    if has_upper_side(worker):
        for column in range(worker.terms.start[term], worker.terms.start[term + 1]):
            level = drop_column(worker.upper, worker.aliasing, level, column)
    return level


@compiled
def _read_task(worker: Worker, task: Tasks) -> None:
    path, node, n_terms = worker.path, worker.path.nodes[0], len(worker.terms.weight)
    node.n_fixed = node.n_free = node.size = node.level = worker.tally[0].n_added = 0
    for term in range(n_terms):
        if task[term] == FIXED:
            path.fixed[node.n_fixed] = term
            node.n_fixed += 1
            node.size += worker.terms.weight[term]
        elif task[term] == FREE:
            worker.scratch.terms[node.n_free] = term
            node.n_free += 1
        else:
            node.level = _drop_term(worker, node.level, term)
    node.smallest, node.largest, node.ceiling = node.size, len(worker.bars.bar) - 1, -1
    for size in range(node.smallest, node.largest + 1):
        path.last[0, size] = task[n_terms + size] - 1


@compiled
def _write_task(worker: Worker, depth: int) -> None:
    node, task, n_terms = (
        worker.path.nodes[depth],
        worker.left[worker.tally[0].n_left],
        len(worker.terms.weight),
    )
    worker.tally[0].n_left += 1
    _write_standing(worker, depth, task)
    for size in range(len(worker.bars.bar)):
        task[n_terms + size] = node.smallest <= size <= node.largest and worker.path.last[depth, size] >= 0


@inlined
def _write_standing(worker: Worker, depth: int, standing: Tasks) -> None:
    """For the deepest node, whose free terms are still in the scratch."""
    for term in range(len(worker.terms.weight)):
        standing[term] = DROPPED
    for i in range(worker.path.nodes[depth].n_fixed):
        standing[worker.path.fixed[i]] = FIXED
    for i in range(worker.path.nodes[depth].n_free):
        standing[worker.scratch.terms[i]] = FREE


@inlined
def _last_lean_child(worker: Worker, depth: int) -> int:
    """The later children fix a term together with all that it is aliased with, which makes it idle."""
    terms, free, node = worker.terms, worker.path.free, worker.path.nodes[depth]
    null, left, youngest = worker.aliasing.null, worker.aliasing.left[node.level], node.n_free - 1
    for i in range(node.n_free if left else 0):
        if i < youngest and terms.must_add[free[depth, i]] and terms.is_plain[free[depth, i]]:
            for vector in range(left):
                if abs(null[left, vector, terms.start[free[depth, i]]]) > _CLEARLY_INVOLVED:
                    last = node.n_free - 1
                    while not _involves(worker, left, vector, free[depth, last]):
                        last -= 1
                    youngest = min(youngest, last)
    return int(youngest)


@inlined
def _involves(worker: Worker, left: int, vector: int, term: int) -> bool:
    for column in range(worker.terms.start[term], worker.terms.start[term + 1]):
        if worker.aliasing.null[left, vector, column]:
            return True
    return False


@compiled
def _is_too_late(worker: Worker, depth: int, size: int) -> bool:
    """Whether even the node's earliest terms would lose a tie with the rival for this size."""
    standing, weight = worker.scratch.standing, worker.terms.weight
    _write_standing(worker, depth, standing)
    wanted = size - worker.path.nodes[depth].size
    for term in range(len(weight)):
        is_chosen = standing[term] == FREE and weight[term] <= wanted
        wanted -= weight[term] * is_chosen
        is_held = is_chosen or standing[term] == FIXED
        if is_held != worker.bars.rivals[worker.bars.rival[size], term]:
            return not is_held
    return True


@compiled
def _raise_costs_by_leverage(worker: Worker, depth: int) -> float:
    """Make the children's costs bound PRESS or CV, not only SSE. Returns the bound for the largest model."""
    start, path, leverage = worker.terms.start, worker.path, worker.leverage
    node, count, enough = path.nodes[depth], leverage.intercept, 0.0
    for i in range(node.n_fixed):
        count = want_term(worker, count, path.fixed[i])
    n_fixed = count
    for i in range(node.n_free):
        count = want_term(worker, count, path.free[depth, i])
    for size in range(node.smallest, node.largest + 1):
        enough = max(enough, worker.bars.bar[size])
    bound_scores(leverage, count, n_fixed, enough)
    worker.tally[0].effort += count * (count * 10 + leverage.basis.shape[1])
    whole = leverage.bounds[count]
    for i in range(node.n_free - 1, -1, -1):
        count -= start[path.free[depth, i] + 1] - start[path.free[depth, i]]
        path.cost[depth, i] = max(path.cost[depth, i], leverage.bounds[count] - worker.upper.sse[node.level])
    return float(whole)
