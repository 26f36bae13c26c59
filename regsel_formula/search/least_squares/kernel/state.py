"""What the kernel works on. All of it is allocated beforehand.

A node has fixed terms and free terms, and stands for every model that holds all of the first and any of
the second. Its free terms are sorted, the dearest to drop first. Child i fixes the first i of them and
drops the next, with the terms that need that one.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from regsel_formula.linalg.arrays import Bools, Floats, Ints

# A task is a node in one row: the standing of each term, then whether each size is alive.
Tasks = NDArray[np.int8]
DROPPED, FREE, FIXED = 0, 1, 2
# What the threads are asked to do: to go on, to share their work with an idle one, to return, to give up.
GO, SHARE, PAUSE, ABORT = 0, 1, 2, 3

Records = Any  # an array of NODE or TALLY, whose fields compiled code reads as attributes
NODE = np.dtype(
    [
        ("n_fixed", np.intp),
        ("n_free", np.intp),
        ("size", np.intp),  # of the fixed terms
        ("level", np.intp),  # of the upper side
        ("smallest", np.intp),  # the sizes that are alive lie between these two
        ("largest", np.intp),
        ("child", np.intp),  # the next to visit; they count down, so that good models come early
        ("eldest", np.intp),  # the last to visit
        ("ceiling", np.intp),  # the depth whose ceiling holds here, or -1
        ("ceiling_terms", np.intp),  # how many terms were free there
    ]
)
TALLY = np.dtype(
    [
        ("nodes", np.intp),
        ("effort", np.intp),  # roughly, nanoseconds
        ("n_added", np.intp),  # how many of the fixed terms the lower side holds
        ("n_found", np.intp),
        ("n_left", np.intp),
        ("is_cut_short", np.bool_),  # the present node could not be finished
        ("credit", np.float64),  # of the joint bound
    ],
    align=True,
)


class Terms(NamedTuple):
    """As in TermColumns and Problem. The rank does not count the intercept.

    Attributes:
        owner: Each column's term.
        lightest, heaviest: Of the weights of the terms that may be free.
        is_plain: Whether a term is one column of weight one.
    """

    start: Ints
    owner: Ints
    weight: Ints
    needed_by: Bools
    is_needed: Bools
    must_add: Bools
    is_plain: Bools
    are_all_plain: bool
    lightest: int
    heaviest: int
    min_size: int
    max_size: int
    max_rank: int


class Path(NamedTuple):
    """The nodes from a task down to the present one. Most arrays have a row for each depth.

    Attributes:
        fixed: The present node's fixed terms, in the order in which they were fixed.
        added: [i] is the lower side's level once it holds i of those.
        free: In the order of the children.
        cost: For each child, the least by which its SSE exceeds the node's.
        before: For each child, the weight of the terms that it fixes.
        first, last: By size, the children that may hold a model under the bar. None if last < first.
    """

    nodes: Records
    fixed: Ints
    added: Ints
    free: NDArray[np.uint16]
    cost: Floats
    before: Ints
    first: NDArray[np.int16]
    last: NDArray[np.int16]


class Finds(NamedTuple):
    """The models that a thread has found under the bars, and its best keys."""

    members: Bools
    sse: Floats
    rank: Ints
    keys: Floats


class Scratch(NamedTuple):
    """Room for the work on one node.

    Attributes:
        floats: Rows as long as the terms or the columns.
        key_bits: Its first row, as integers.
        block: For one term's part of a matrix.
        terms: The free terms of the deepest node, unsorted.
    """

    floats: Floats
    key_bits: NDArray[np.int64]
    block: Floats
    terms: Ints
    columns: Ints
    standing: Tasks
