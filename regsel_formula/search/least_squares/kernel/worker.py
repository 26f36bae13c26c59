"""All that one thread needs, in one tuple."""

from typing import NamedTuple

import numpy as np

from regsel_formula.jit.compiling import inlined
from regsel_formula.jit.lanes import LANE, aligned
from regsel_formula.linalg.arrays import Floats, Ints
from regsel_formula.models.least_squares.chain import Chain, new_chain
from regsel_formula.search.least_squares.kernel.bars import Bars
from regsel_formula.search.least_squares.kernel.elimination import Aliasing, Side, new_aliasing, new_side
from regsel_formula.search.least_squares.kernel.joint import Joint, new_joint
from regsel_formula.search.least_squares.kernel.leverage import Groups, Leverage, new_leverage
from regsel_formula.search.least_squares.kernel.state import (
    NODE,
    TALLY,
    Finds,
    Path,
    Records,
    Scratch,
    Tasks,
    Terms,
)
from regsel_formula.search.least_squares.relaxation import Relaxation
from regsel_formula.search.least_squares.term_columns import TermColumns

# One task can leave two for each term. With this many more, a thread can dive into several in a round.
_SPARE_TASKS = 2048


class Worker(NamedTuple):
    """`terms`, `bars` and `signal` are shared with the other threads.

    Attributes:
        signal: What the threads are asked to do.
        left: The tasks that this thread hands back.
    """

    terms: Terms
    bars: Bars
    signal: Ints
    upper: Side
    aliasing: Aliasing
    lower: Side
    joint: Joint
    leverage: Leverage
    chain: Chain
    path: Path
    scratch: Scratch
    finds: Finds
    left: Tasks
    tally: Records


def new_worker(
    layout: TermColumns,
    relaxation: Relaxation,
    groups: Groups,
    terms: Terms,
    bars: Bars,
    signal: Ints,
    top: int,
) -> Worker:
    n_terms, n_sizes, widths = len(terms.weight), len(bars.bar), layout.widths
    depths, widest = n_terms + 1, int(widths.max(initial=0))
    longest = int(np.sort(widths)[::-1][: terms.max_size].sum())
    upper_width = len(relaxation.upper.vector)
    upper_levels = upper_width + len(relaxation.null) + 1
    steps = np.arange(depths) * terms.are_all_plain
    path = Path(
        np.zeros(depths, NODE),
        np.zeros(depths, np.intp),
        np.zeros(depths, np.intp),
        np.zeros((depths, n_terms), np.uint16),
        np.zeros((depths, n_terms)),
        np.tile(steps, (depths, 1)),
        np.zeros((depths, n_sizes), np.int16),
        np.zeros((depths, n_sizes), np.int16),
    )
    floats = aligned(5, max(n_terms, len(layout.spans)) + LANE)
    block, standing = np.zeros((widest, widest + 1)), np.zeros(n_terms, np.int8)
    unsorted, columns = np.zeros((2, floats.shape[1]), np.intp)
    keys = np.full((len(bars.limit) if bars.by_rank else 1, top), np.inf)
    tally = np.zeros(1, TALLY)
    tally["credit"] = np.inf
    return Worker(
        terms,
        bars,
        signal,
        new_side(relaxation.upper, upper_levels, is_halved=False),
        new_aliasing(relaxation.null, upper_levels),
        new_side(relaxation.lower, longest + 1, is_halved=True),
        new_joint(n_terms, upper_width),
        new_leverage(groups),
        new_chain(layout.matrix, longest),
        path,
        Scratch(floats, floats[0].view(np.int64), block, unsorted, columns, standing),
        new_finds(256 + 8 * n_sizes * bars.by_rank, n_terms, keys),
        np.zeros((2 * depths + _SPARE_TASKS, n_terms + n_sizes), np.int8),
        tally,
    )


@inlined
def has_upper_side(worker: Worker) -> bool:
    return len(worker.joint.matrix) > 0


@inlined
def is_predictive(worker: Worker) -> bool:
    return len(worker.leverage.basis) > 0


def new_finds(capacity: int, n_terms: int, keys: Floats) -> Finds:
    return Finds(np.zeros((capacity, n_terms), bool), np.zeros(capacity), np.zeros(capacity, np.intp), keys)
