"""The arrays that one thread works on. Compiled code allocates nothing, so all are made here beforehand."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from regsel_formula.jit.compiling import inlined
from regsel_formula.jit.simd import PACKET, aligned, padded
from regsel_formula.linalg.arrays import Bools, Floats, Ints
from regsel_formula.models.least_squares.gram_schmidt import GramSchmidt, new_gram_schmidt
from regsel_formula.search.least_squares.kernel.elimination import (
    Elimination,
    NullVectors,
    new_elimination,
    new_null_vectors,
)
from regsel_formula.search.least_squares.kernel.leverage import (
    HeldOutGroups,
    LeverageBound,
    new_leverage_bound,
)
from regsel_formula.search.least_squares.kernel.thresholds import Thresholds
from regsel_formula.search.least_squares.relaxation import Relaxation
from regsel_formula.search.least_squares.term_columns import TermColumns

# A task is a node written in one row: the status of each term, then whether each dimension is open.
type Tasks = NDArray[np.int8]
DROPPED, FREE, FIXED = 0, 1, 2
# One task can leave two unfinished for each term. With this many more, a thread can begin several in a round.
_SPARE_TASKS = 2048
# The signals to the threads: go on; return soon, as one is out of work; return after this node; return now.
GO, SHARE, PAUSE, ABORT = 0, 1, 2, 3

type Records = Any  # an array of _NODE or _COUNTERS, whose fields compiled code reads as attributes
_NODE = np.dtype(
    [
        ("n_fixed", np.intp),
        ("n_free", np.intp),
        ("fixed_dim", np.intp),  # the dimension of the fixed terms
        ("step", np.intp),  # at which the backward system holds the fixed and the free terms
        ("lowest_dim", np.intp),  # the open dimensions lie between these two
        ("highest_dim", np.intp),
        ("next_child", np.intp),  # children are visited downward, so that good models come early
        ("final_child", np.intp),
        ("relaxed_depth", np.intp),  # of the nearest node, up from this one, with rows in `Relaxed`; or -1
    ]
)
_COUNTERS = np.dtype(
    [
        ("n_nodes", np.intp),
        ("effort", np.intp),  # the work of this round, roughly in nanoseconds
        ("n_added", np.intp),  # how many of the fixed terms the forward system holds
        ("n_found", np.intp),
        ("n_unfinished", np.intp),
        ("is_cut_short", np.bool_),  # whether the present node could not be finished
        ("perspective_balance", np.float64),  # the children that this bound has pruned, less what it cost
    ],
    align=True,
)


class Branch(NamedTuple):
    """The nodes from a task's root down to the present one. The 2-D arrays have a row for each depth.

    Attributes:
        fixed: The present node's fixed terms, in the order in which they were fixed.
        forward_step: [i] is the step at which the forward system holds the first i of those.
        free: The free terms, in the order of the children.
        cost: For each child, the least by which its models' errors exceed the SSE of the node's largest model.
        added_dim: For each child, the dimension of the terms that it fixes.
        first, last: By dimension, the range of children that are not pruned. Until a node is opened, `last`
            says only whether the dimension is open: 0 if so, and -1 if not.
    """

    nodes: Records
    fixed: Ints
    forward_step: Ints
    free: NDArray[np.uint16]
    cost: Floats
    added_dim: Ints
    first: NDArray[np.int16]
    last: NDArray[np.int16]


class FoundModels(NamedTuple):
    """The models below the thresholds that a thread has found in this round, one in each row."""

    members: Bools
    sse: Floats
    rank: Ints


class Relaxed(NamedTuple):
    """What the perspective bound found at a node, by depth and column. The node's descendants start from it.

    Attributes:
        majorants, x: As in `perspective.py`.
        costs: Of dropping each column from the relaxed model, which has largely lost the weak ones.
        vectors: By column alone, as `majorant.py` left them at whichever node came last.
    """

    majorants: Floats
    x: Floats
    costs: Floats
    vectors: Floats


class Scratch(NamedTuple):
    """Room for the work on one node. Only `terms` carries anything from one stage to the next.

    Attributes:
        terms: The free terms of the deepest node, unsorted.
        floats, ints: Rows as long as the terms or the columns. `float_bits` is floats[0], seen as integers.
        block: For one term's part of a matrix.
        matrix, cholesky: For a matrix of all the columns, and its factor.
        vectors: A packet for each row of that matrix.
        status: For one task.
    """

    terms: Ints
    floats: Floats
    float_bits: NDArray[np.int64]
    ints: Ints
    block: Floats
    matrix: Floats
    cholesky: Floats
    vectors: Floats
    status: Tasks


class Worker(NamedTuple):
    """All that one thread needs. `terms`, `thresholds` and `signal` are shared with the other threads.

    Attributes:
        qr: For the accurate fit of a model that passes the bounds.
        best_losses: The `top` least linear losses that this thread has seen, overall or for each rank.
        unfinished: The tasks that this thread hands back.
    """

    terms: TermColumns
    thresholds: Thresholds
    signal: Ints
    backward: Elimination
    null: NullVectors
    forward: Elimination
    leverage: LeverageBound
    qr: GramSchmidt
    branch: Branch
    relaxed: Relaxed
    scratch: Scratch
    found: FoundModels
    best_losses: Floats
    unfinished: Tasks
    counters: Records


def new_worker(
    terms: TermColumns,
    relaxation: Relaxation,
    groups: HeldOutGroups,
    thresholds: Thresholds,
    signal: Ints,
    top: int,
) -> Worker:
    n_terms, n_dims, widest = len(terms.dim), len(thresholds.sse), int(terms.widths.max(initial=0))
    depths, most_columns = n_terms + 1, int(np.sort(terms.widths)[::-1][: terms.max_size].sum())
    backward_width = len(relaxation.backward.vector)
    backward_steps = backward_width + len(relaxation.null) + 1
    branch = Branch(
        nodes=np.zeros(depths, _NODE),
        fixed=np.zeros(depths, np.intp),
        forward_step=np.zeros(depths, np.intp),
        free=np.zeros((depths, n_terms), np.uint16),
        cost=np.zeros((depths, n_terms)),
        added_dim=np.tile(np.arange(depths) * terms.are_all_simple, (depths, 1)),
        first=np.zeros((depths, n_dims), np.int16),
        last=np.zeros((depths, n_dims), np.int16),
    )
    floats = aligned(7, max(n_terms, len(terms.owner)) + PACKET)
    scratch = Scratch(
        terms=np.zeros(n_terms, np.intp),
        floats=floats,
        float_bits=floats[0].view(np.int64),
        ints=np.zeros(floats.shape[1], np.intp),
        block=np.zeros((widest, widest + 1)),
        matrix=aligned(backward_width, backward_width),
        cholesky=aligned(backward_width, backward_width),
        vectors=aligned(padded(backward_width), PACKET),
        status=np.zeros(n_terms, np.int8),
    )
    majorants, x, costs = aligned(3, depths, backward_width)
    relaxed = Relaxed(majorants, x, costs, aligned(backward_width, PACKET))
    relaxed.vectors[:] = (
        np.sin(np.arange(relaxed.vectors.size) ** 2).reshape(-1, PACKET) / 2
    )  # any scattered start
    counters = np.zeros(1, _COUNTERS)
    counters["perspective_balance"] = np.inf
    return Worker(
        terms,
        thresholds,
        signal,
        new_elimination(relaxation.backward, backward_steps, is_halved=False),
        new_null_vectors(relaxation.null, backward_steps),
        new_elimination(relaxation.forward, most_columns + 1, is_halved=True),
        new_leverage_bound(groups),
        new_gram_schmidt(terms.matrix, most_columns),
        branch,
        relaxed,
        scratch,
        new_found_models(256 + 8 * n_dims * thresholds.by_rank, n_terms),
        np.full((len(thresholds.cutoff) if thresholds.by_rank else 1, top), np.inf),
        np.zeros((2 * depths + _SPARE_TASKS, n_terms + n_dims), np.int8),
        counters,
    )


def new_found_models(capacity: int, n_terms: int) -> FoundModels:
    return FoundModels(np.zeros((capacity, n_terms), bool), np.zeros(capacity), np.zeros(capacity, np.intp))


@inlined
def has_backward_system(worker: Worker) -> bool:
    return len(worker.scratch.matrix) > 0


@inlined
def has_leverage_bound(worker: Worker) -> bool:
    return len(worker.leverage.groups.basis) > 0
