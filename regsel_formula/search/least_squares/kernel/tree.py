"""The depth-first walk over the tree of subsets.

A node has fixed terms and free terms, and stands for every model that has all of the first and any of the
second. Its free terms are sorted, the costliest to drop first. Child i fixes the first i of them and drops
the next, with the terms that need that one. So the children share out all the node's models but the
largest, and the early children, which have the most models, have the highest bounds.

As in leaps and bounds, one walk serves models of every dimension. A dimension is *open* at a node while
no bound has reached its threshold, and a child with no open dimension is pruned.
"""

from regsel_formula.jit.compiling import EntryPoint, by_reference, compiled, inlined
from regsel_formula.jit.simd import fetch_and_increment
from regsel_formula.linalg.arrays import Ints
from regsel_formula.search.least_squares.kernel.elimination import drop_column
from regsel_formula.search.least_squares.kernel.leaves import check_model, fix_first, scan_forward
from regsel_formula.search.least_squares.kernel.leverage import bound_prediction_error, request_term
from regsel_formula.search.least_squares.kernel.ordering import sort_free_terms
from regsel_formula.search.least_squares.kernel.perspective import prune_by_perspective
from regsel_formula.search.least_squares.kernel.thresholds import refresh_thresholds
from regsel_formula.search.least_squares.kernel.worker import (
    DROPPED,
    FIXED,
    FREE,
    PAUSE,
    SHARE,
    Branch,
    Tasks,
    Worker,
    has_backward_system,
    has_leverage_bound,
)

# A thread spends at least this effort before it stops to share its work.
_WORTH_SHARING = 300_000
# With fewer terms than this left to drop, their single costs are tight enough bounds.
_FEW_TO_DROP = 6
# Counted in pruned children: what one use of the perspective bound costs, what it is granted at each node so
# that it is tried again now and then, and the most that it can save up.
_PERSPECTIVE_COST, _GRANT_PER_NODE, _MOST_BALANCE = 2.0, 0.003, 200.0
# If a column has such an entry in a null vector, the other columns span it well within the rank tolerance.
_CLEARLY_ALIASED = 1e-3


@EntryPoint
def explore(worker: Worker, tasks: Tasks, next_task: Ints, effort: int) -> None:
    """Take tasks in turn with the other threads, and spend up to this effort on each, until a signal comes.

    What remains of a task that was begun is put in `worker.unfinished`, as smaller tasks.
    """
    _explore(by_reference(worker), tasks, next_task, effort)


@compiled
def _explore(worker: Worker, tasks: Tasks, next_task: Ints, effort: int) -> None:
    counters, room = worker.counters[0], len(worker.unfinished) - 2 * len(worker.branch.nodes)
    counters.n_nodes = counters.effort = counters.n_found = counters.n_unfinished = 0
    counters.is_cut_short = False
    refresh_thresholds(worker.thresholds)
    while not _must_return(worker) and counters.n_unfinished <= room:
        task = fetch_and_increment(next_task)
        if task >= len(tasks):
            worker.signal[0] = max(worker.signal[0], SHARE)
            return
        _read_task(worker, tasks[task])
        depth, is_leaving, most_effort = 0, False, counters.effort + effort
        while depth >= 0:
            if not is_leaving:
                _open_node(worker, depth)
            if is_leaving or counters.is_cut_short:  # on the way out, each remaining child becomes a task
                _write_task(worker, depth)
                depth -= 1
            is_leaving |= counters.effort > most_effort or _must_return(worker)
            while depth >= 0 and not _set_up_next_child(worker, depth):
                depth -= 1
            depth += depth >= 0


@inlined
def _must_return(worker: Worker) -> bool:
    counters, signal = worker.counters[0], worker.signal[0]
    is_asked = signal >= PAUSE or (signal == SHARE and counters.effort > _WORTH_SHARING)
    return bool(is_asked or counters.is_cut_short or 2 * counters.n_found > len(worker.found.sse))


@inlined
def _open_node(worker: Worker, depth: int) -> None:
    """For each open dimension, check the models that need no branching, and find the children that remain."""
    terms, branch, thresholds = worker.terms, worker.branch, worker.thresholds.sse
    node, counters = branch.nodes[depth], worker.counters[0]
    counters.n_nodes += 1
    counters.effort += 100 + 5 * node.n_free
    sort_free_terms(worker, depth)
    # The SSE, a bound on the error, and the dimension of the node's largest model.
    sse = worker.backward.sse[node.step]
    error = _raise_costs_by_leverage(worker, depth) if has_leverage_bound(worker) else sse
    whole_dim = node.fixed_dim + branch.added_dim[depth, node.n_free]
    spare_terms = terms.max_size - node.n_fixed
    last_admissible = min(_last_child_without_redundancy(worker, depth), spare_terms)
    simple_from = 0 if terms.are_all_simple else node.n_free  # the free terms from here on are all simple
    while simple_from and terms.is_simple[branch.free[depth, simple_from - 1]]:
        simple_from -= 1

    lowest, highest, last_within_dim = len(thresholds), -1, 0
    for dim in range(node.lowest_dim, node.highest_dim + 1):
        is_open = branch.last[depth, dim] >= 0 and sse < thresholds[dim]
        branch.first[depth, dim], branch.last[depth, dim] = 0, -1
        if not is_open or dim > min(whole_dim, node.fixed_dim + spare_terms * terms.most_dim):
            continue
        if worker.thresholds.tied_rank[dim] >= 0 and _loses_tie(worker, depth, dim):
            continue
        if dim == whole_dim and error < thresholds[dim]:
            check_model(worker, fix_first(worker, depth, node.n_free), -1, -1)
        # Late children fix too much for this dimension, and early ones drop a term that costs too much.
        wanted = dim - node.fixed_dim
        while last_within_dim < last_admissible and branch.added_dim[depth, last_within_dim + 1] <= wanted:
            last_within_dim += 1
        first, last = 0, last_within_dim if node.n_free and dim <= whole_dim - terms.least_dim else -1
        while first <= last and sse + branch.cost[depth, first] >= thresholds[dim]:
            first += 1
        if first <= last:
            last = _scan_last_children(worker, depth, dim, max(first, simple_from), last)
        if first <= last:
            branch.first[depth, dim], branch.last[depth, dim] = first, last
            lowest, highest = min(lowest, dim), dim

    if counters.is_cut_short:  # the node goes back as a task, with every dimension open
        for dim in range(node.lowest_dim, node.highest_dim + 1):
            branch.last[depth, dim] = 0
    else:
        node.lowest_dim, node.highest_dim = lowest, highest
        _set_children_to_visit(branch, depth)
        _try_perspective_bound(worker, depth)


@inlined
def _scan_last_children(worker: Worker, depth: int, dim: int, earliest: int, last: int) -> int:
    """Try outright the models of the last children, which leave at most two terms to choose.

    Those are the children from `split` on, which is moved no lower than `earliest`. Returns the new last child.
    """
    terms, added_dim, node = worker.terms, worker.branch.added_dim, worker.branch.nodes[depth]
    wanted, has_max_size = dim - node.fixed_dim, node.n_fixed + last == terms.max_size
    if has_max_size and added_dim[depth, last] < wanted:  # no more terms may join, and it is too small
        return last - 1
    has_one_model = has_max_size or (terms.least_dim > 0 and added_dim[depth, last] == wanted)
    split = last if has_one_model else last + 1
    if has_leverage_bound(worker):  # a scan sees only SSE, which would let too many models through
        if not (has_max_size or worker.thresholds.by_rank):
            return last
    elif has_max_size or node.n_free - last >= _FEW_TO_DROP or not has_backward_system(worker):
        # Trying the few terms to add is quicker than dropping the many others one by one.
        while split > earliest and wanted - added_dim[depth, split - 1] <= 2:
            split -= 1
    else:  # so few terms are left to drop that the tree is the quicker way
        return last
    return split - 1 if split <= last and scan_forward(worker, depth, split, dim) else last


@inlined
def _try_perspective_bound(worker: Worker, depth: int) -> None:
    """Use that bound while it prunes enough to pay for itself. On very collinear columns it does not."""
    node, counters = worker.branch.nodes[depth], worker.counters[0]
    counters.perspective_balance = min(counters.perspective_balance + _GRANT_PER_NODE, _MOST_BALANCE)
    may_help = node.next_child >= 0 and node.n_free > _FEW_TO_DROP and has_backward_system(worker)
    if counters.perspective_balance > 0 and may_help:
        before = node.next_child - node.final_child
        prune_by_perspective(worker, depth)
        _set_children_to_visit(worker.branch, depth)
        n_pruned = before - max(node.next_child - node.final_child, -1)
        counters.perspective_balance += n_pruned - _PERSPECTIVE_COST
        counters.effort += 100 * node.n_free


@inlined
def _set_children_to_visit(branch: Branch, depth: int) -> None:
    node = branch.nodes[depth]
    node.next_child, node.final_child = -1, node.n_free
    for dim in range(node.lowest_dim, node.highest_dim + 1):
        if branch.first[depth, dim] <= branch.last[depth, dim]:
            node.next_child = max(node.next_child, branch.last[depth, dim])
            node.final_child = min(node.final_child, branch.first[depth, dim])


@inlined
def _set_up_next_child(worker: Worker, depth: int) -> bool:
    """Put the next child that still has an open dimension at the next depth. False if there is none."""
    terms, branch, thresholds = worker.terms, worker.branch, worker.thresholds.sse
    node = branch.nodes[depth]
    while node.next_child >= node.final_child:
        i, child = node.next_child, branch.nodes[depth + 1]
        node.next_child -= 1
        bound = worker.backward.sse[node.step] + branch.cost[depth, i]
        lowest, highest = len(thresholds), -1
        for dim in range(node.lowest_dim, node.highest_dim + 1):
            is_in_range = (branch.first[depth, dim] <= i) & (i <= branch.last[depth, dim])
            is_open = is_in_range & (bound < thresholds[dim])
            branch.last[depth + 1, dim] = is_open - 1
            lowest, highest = min(lowest, dim if is_open else lowest), dim if is_open else highest
        if highest < 0:
            continue
        term, step, n_free = branch.free[depth, i], node.step, 0
        for later in range(i, node.n_free):
            other = branch.free[depth, later]
            if later == i or (terms.is_needed[term] and terms.needed_by[term, other]):
                step = _drop_term(worker, step, other)
            else:
                worker.scratch.terms[n_free] = other
                n_free += 1
        child.n_fixed, child.n_free, child.step = fix_first(worker, depth, i), n_free, step
        child.fixed_dim = node.fixed_dim + branch.added_dim[depth, i]
        child.lowest_dim, child.highest_dim = lowest, highest
        child.relaxed_depth = node.relaxed_depth
        if child.n_fixed + n_free >= terms.min_size:
            return True
    return False


@inlined
def _drop_term(worker: Worker, step: int, term: int) -> int:
    if has_backward_system(worker):
        for column in range(worker.terms.start[term], worker.terms.start[term + 1]):
            step = drop_column(worker.backward, worker.null, step, column)
    return step


@compiled
def _read_task(worker: Worker, task: Tasks) -> None:
    """Make a task the node at depth 0."""
    branch, node, n_terms = worker.branch, worker.branch.nodes[0], len(worker.terms.dim)
    node.n_fixed = node.n_free = node.fixed_dim = node.step = worker.counters[0].n_added = 0
    for term in range(n_terms):
        if task[term] == FIXED:
            branch.fixed[node.n_fixed] = term
            node.n_fixed += 1
            node.fixed_dim += worker.terms.dim[term]
        elif task[term] == FREE:
            worker.scratch.terms[node.n_free] = term
            node.n_free += 1
        else:
            node.step = _drop_term(worker, node.step, term)
    node.lowest_dim, node.highest_dim = node.fixed_dim, len(worker.thresholds.sse) - 1
    node.relaxed_depth = -1
    for dim in range(node.lowest_dim, node.highest_dim + 1):
        branch.last[0, dim] = task[n_terms + dim] - 1


@compiled
def _write_task(worker: Worker, depth: int) -> None:
    """Hand back the deepest node as a task."""
    node, counters, n_terms = worker.branch.nodes[depth], worker.counters[0], len(worker.terms.dim)
    task = worker.unfinished[counters.n_unfinished]
    counters.n_unfinished += 1
    _write_status(worker, depth, task)
    for dim in range(len(worker.thresholds.sse)):
        is_in_range = node.lowest_dim <= dim <= node.highest_dim
        task[n_terms + dim] = is_in_range and worker.branch.last[depth, dim] >= 0


@inlined
def _write_status(worker: Worker, depth: int, status: Tasks) -> None:
    """Write each term's status at the deepest node, whose free terms are still in the scratch."""
    for term in range(len(worker.terms.dim)):
        status[term] = DROPPED
    for i in range(worker.branch.nodes[depth].n_fixed):
        status[worker.branch.fixed[i]] = FIXED
    for i in range(worker.branch.nodes[depth].n_free):
        status[worker.scratch.terms[i]] = FREE


@inlined
def _last_child_without_redundancy(worker: Worker, depth: int) -> int:
    """The children after this one fix a term with all that it is aliased with, which makes it redundant."""
    terms, free, node = worker.terms, worker.branch.free, worker.branch.nodes[depth]
    nullity, last_child = worker.null.nullity[node.step], node.n_free - 1
    for i in range(node.n_free if nullity else 0):
        if i < last_child and terms.must_add_rank[free[depth, i]] and terms.is_simple[free[depth, i]]:
            for vector in range(nullity):
                if abs(worker.null.vectors[nullity, vector, terms.start[free[depth, i]]]) > _CLEARLY_ALIASED:
                    last_alias = node.n_free - 1
                    while not _is_in_null_vector(worker, nullity, vector, free[depth, last_alias]):
                        last_alias -= 1
                    last_child = min(last_child, last_alias)
    return int(last_child)


@inlined
def _is_in_null_vector(worker: Worker, nullity: int, vector: int, term: int) -> bool:
    for column in range(worker.terms.start[term], worker.terms.start[term + 1]):
        if worker.null.vectors[nullity, vector, column]:
            return True
    return False


@compiled
def _loses_tie(worker: Worker, depth: int, dim: int) -> bool:
    """The rule for ties: whether even the node's model with the earliest terms would lose to the incumbent."""
    status, term_dim, thresholds = worker.scratch.status, worker.terms.dim, worker.thresholds
    _write_status(worker, depth, status)
    wanted = dim - worker.branch.nodes[depth].fixed_dim
    for term in range(len(term_dim)):
        is_chosen = status[term] == FREE and term_dim[term] <= wanted
        wanted -= term_dim[term] * is_chosen
        is_member = is_chosen or status[term] == FIXED
        if is_member != thresholds.incumbents[thresholds.tied_rank[dim], term]:
            return not is_member
    return True


@compiled
def _raise_costs_by_leverage(worker: Worker, depth: int) -> float:
    """Make the children's costs bound PRESS or CV, not only SSE. Returns the bound for the largest model."""
    terms, branch, leverage, node = worker.terms, worker.branch, worker.leverage, worker.branch.nodes[depth]
    count, enough, sse = leverage.groups.intercept, 0.0, worker.backward.sse[node.step]
    for i in range(node.n_fixed):
        count = request_term(leverage, terms, count, branch.fixed[i])
    n_fixed = count
    for i in range(node.n_free):
        count = request_term(leverage, terms, count, branch.free[depth, i])
    for dim in range(node.lowest_dim, node.highest_dim + 1):
        enough = max(enough, worker.thresholds.sse[dim])
    bound_prediction_error(leverage, count, n_fixed, enough)
    worker.counters[0].effort += count * (count * 10 + leverage.groups.basis.shape[1])
    of_largest = leverage.bounds[count]
    for i in range(node.n_free - 1, -1, -1):
        count -= terms.start[branch.free[depth, i] + 1] - terms.start[branch.free[depth, i]]
        branch.cost[depth, i] = max(branch.cost[depth, i], leverage.bounds[count] - sse)
    return float(of_largest)
