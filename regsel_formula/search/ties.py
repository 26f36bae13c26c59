"""The rule for ties, which every search follows.

Two models tie if a rounding of their errors could reverse their order. The tie goes to the one with fewer
coefficients, and then to the one with the earlier terms.
"""

from typing import Any

import numpy as np

from regsel_formula.linalg.arrays import Bools, Floats, Ints

# Errors this close, relative to their size, are equal.
TIE = 1e-10
_ROUNDING = np.array([[1], [1 - TIE]])


def with_rounding(errors: Floats) -> Floats:
    """(2, models): each error, and the least that ties with it."""
    return np.asarray(_ROUNDING * errors)


def best_first(losses: Floats, rank: Ints, members: Bools, by_rank: bool = False) -> Ints:
    """The models in order of loss, within each rank if `by_rank`. `losses` are those of `with_rounding`.

    The best model ties with all that are within rounding of it; then the best of the rest, likewise.
    """
    order = np.lexsort((losses[0], rank)) if by_rank else np.argsort(losses[0])
    (loss, least), rank = losses[:, order], rank[order]
    leads = np.ones(len(order), dtype=bool)  # whether a model is the first of its tie
    leads[1:] = (least[1:] > loss[:-1]) | (by_rank & (rank[1:] != rank[:-1]))
    if leads.all():
        return order
    _break_chains(leads, loss, least)
    tied = np.flatnonzero(~(leads & np.append(leads[1:], True)))
    keys = preference(rank[tied], members[order[tied]])
    order[tied] = order[tied][np.lexsort((*keys, np.cumsum(leads)[tied]))]
    return order


def preference(rank: Ints, members: Bools) -> tuple[Any, ...]:
    """The keys by which `np.lexsort` puts tied models in order."""
    return *np.packbits(~members, axis=1).T[::-1], rank


def _break_chains(leads: Bools, loss: Floats, least: Floats) -> None:
    """Start a new tie wherever a model is near its neighbor but no longer near the first of the tie."""
    edges = np.append(np.flatnonzero(leads), len(leads))
    run = np.cumsum(leads) - 1
    for stretched in np.unique(run[least > loss[edges[run]]]):
        leader = loss[edges[stretched]]
        for row in range(edges[stretched] + 1, edges[stretched + 1]):
            if least[row] > leader:
                leads[row], leader = True, loss[row]
