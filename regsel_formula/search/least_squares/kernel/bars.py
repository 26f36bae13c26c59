"""The bars: for each size, the SSE that a model must beat. They are all the kernel knows of a criterion."""

from typing import NamedTuple

import numpy as np

from regsel_formula.jit.compiling import compiled, inlined
from regsel_formula.linalg.arrays import Bools, Floats, Ints
from regsel_formula.search.least_squares.relaxation import Margin
from regsel_formula.search.ties import TIE


class Bars(NamedTuple):
    """Shared by the threads, without a lock: any value that one of them writes is a valid bar.

    Every criterion orders models as a key does that is linear in SSE. Ranks do not count the intercept.

    Attributes:
        bar: By size. Negative where no model can qualify.
        limit: By rank, the key to reach.
        slope, offset: The key, by rank and number of terms. The last column is the least of its row.
        ranks: By size, the least and the greatest rank that a model may have.
        rival: By size, the row in `rivals` of an exact fit that only earlier terms can beat, or -1.
        by_rank: Whether a model competes only with those of its own rank.
    """

    bar: Floats
    limit: Floats
    slope: Floats
    offset: Floats
    ranks: Ints
    rival: Ints
    rivals: Bools
    by_rank: bool
    floor: float
    margin: Margin


@inlined
def widen(margin: Margin, sse: float) -> float:
    drifted = sse + margin.drift * max(sse - margin.least, 0.0)
    root = np.sqrt(drifted) * (1 + margin.stretch) + margin.blur
    return float(root * root + margin.slack)


@compiled
def bar_for(bars: Bars, rank: int, n_terms: int) -> float:
    limit = bars.limit[rank]
    if limit == np.inf:
        return np.inf
    sse = (limit - bars.offset[rank, n_terms]) / bars.slope[rank, n_terms] * (1 + 2 * TIE)
    return widen(bars.margin, sse) if sse >= bars.floor else -1.0


@compiled
def set_bars(bars: Bars) -> None:
    for size in range(len(bars.bar)):
        bar = -1.0
        for rank in range(bars.ranks[size, 0], bars.ranks[size, 1] + 1):
            bar = max(bar, bar_for(bars, rank, bars.slope.shape[1] - 1))
        bars.bar[size] = bar


@compiled
def lower_bars(bars: Bars, keys: Floats, sse: float, rank: int, n_terms: int) -> None:
    """Count a model among a thread's best `keys`. The last of those is a limit for every thread."""
    group, place = rank * bars.by_rank, keys.shape[1] - 1
    sse = max(widen(bars.margin, sse), bars.floor)
    key = bars.slope[rank, n_terms] * sse + bars.offset[rank, n_terms]
    if place < 0 or not key < keys[group, place]:
        return
    for known in range(place):
        if keys[group, known] == key:  # perhaps the same model again
            return
    while place and keys[group, place - 1] > key:
        keys[group, place] = keys[group, place - 1]
        place -= 1
    keys[group, place] = key
    for other in range(len(bars.limit)):
        if other == rank or not bars.by_rank:
            bars.limit[other] = min(bars.limit[other], keys[group, -1])
    set_bars(bars)
