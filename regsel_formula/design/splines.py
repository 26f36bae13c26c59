"""The curved columns of a natural cubic spline.

They are formulaic's cardinal basis without its two ends: column j is 1 at inner knot j, and 0 at every other knot.
So its coefficient is the curve's height there above the line through both ends.
"""

from functools import lru_cache

import numpy as np
from formulaic.transforms.cubic_spline import natural_cubic_spline

from regsel_formula.linalg.arrays import Floats

_NODES = np.linspace(0, 1, 4)


def curved_columns(x: Floats, knots: tuple[float, ...]) -> Floats:
    """(inner knots, rows). An imaginary part is carried through, for slopes."""
    if not knots:
        return np.zeros((0, len(x)))
    starts, lengths, powers = _pieces(knots)
    piece = np.searchsorted(knots, x.real, side="right")
    t = (x - starts[piece]) / lengths[piece]
    columns = powers[3].take(piece, axis=1) * t
    for power in 2, 1:
        columns += powers[power].take(piece, axis=1)
        columns *= t
    columns += powers[0].take(piece, axis=1)
    return np.asarray(columns)


@lru_cache(maxsize=256)
def _pieces(knots: tuple[float, ...]) -> tuple[Floats, Floats, Floats]:
    """formulaic's basis as a cubic for each piece, which is much quicker to evaluate. The outer two are lines.

    Gives each piece's start and length, and (4, columns, pieces): the multipliers of the powers of t from 0 to 1.
    """
    ends = np.array(knots) - knots[0]  # far from zero, a piece's own points would be rounded
    spacings = np.diff(ends)
    starts, lengths = np.append(0, ends), np.concatenate([spacings[:1], spacings, spacings[-1:]])
    points = (ends[:-1, None] + spacings[:, None] * _NODES).ravel().clip(0, ends[-1])
    basis = natural_cubic_spline(points, knots=ends[1:-1], lower_bound=0, upper_bound=ends[-1], _state={})
    values = np.array([*basis.values()])[1:-1].reshape(len(knots) - 2, -1, len(_NODES))
    powers = np.zeros((4, len(values), len(starts)))
    powers[:, :, 1:-1] = np.moveaxis(values @ np.linalg.inv(np.vander(_NODES, increasing=True)).T, 2, 0)
    powers[1, :, 0], powers[1, :, -1] = powers[1, :, 1], np.arange(4) @ powers[:, :, -2]
    return starts + knots[0], lengths, powers
