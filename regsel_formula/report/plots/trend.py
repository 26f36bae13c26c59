"""A smooth line through a cloud of points, from its first to its last."""

import numpy as np

from regsel_formula.linalg.arrays import Floats

_MOST_NODES, _PLACES, _FEW_VALUES = 2000, 40, 8
_SPAN, _ROWS_AT_FULL_SPAN = 2 / 3, 500


def trend(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Lowess without its robust steps, which would take the rare outcome of a binary response for outliers.

    The span narrows as the rows grow many. Where x has only a few values, the line joins their means.
    """
    span = _SPAN * min(_ROWS_AT_FULL_SPAN / len(x), 1) ** 0.2
    nodes, means, counts = _nodes(x, y)
    if len(nodes) <= _FEW_VALUES:
        return nodes, means
    # Some of the nodes: evenly spaced ones, and more where they are dense.
    even = np.searchsorted(nodes, np.linspace(nodes[0], nodes[-1], _PLACES)[:-1])
    places = nodes[np.union1d(even, np.linspace(0, len(nodes) - 1, _PLACES).astype(int))]
    places[[0, -1]] = x.min(), x.max()
    return places, np.array(
        [_local_line(nodes - place, means, counts, int(span * len(x))) for place in places]
    )


def _nodes(x: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
    """The means and counts of rows that tie, to rounding; or of many rows, of those in each narrow bin."""
    shares = (x - x.min()) / (np.ptp(x) or 1)
    if len(x) <= _MOST_NODES:
        bins = np.unique(shares.round(10), return_inverse=True)[1]
    else:
        quantiles = np.quantile(shares[:: len(x) // _MOST_NODES], np.linspace(0, 1, 200))
        bins = np.searchsorted(np.union1d(quantiles, np.linspace(0, 1, 200)) + 1e-10, shares)
    counts = np.bincount(bins).astype(float)
    nodes, means = (np.bincount(bins, values)[counts > 0] / counts[counts > 0] for values in (x, y))
    return nodes, means, counts[counts > 0]


def _local_line(gaps: Floats, y: Floats, counts: Floats, neighbours: int) -> float:
    """The height, where the gap is 0, of the line through the nearest rows, which have tricube weights."""
    order = np.argsort(np.abs(gaps))
    last = max(int(np.searchsorted(np.cumsum(counts[order]), neighbours)), 1)
    gaps = gaps / abs(gaps[order[last]])
    weights = counts * (1 - np.minimum(np.abs(gaps), 1) ** 3) ** 3
    weights /= weights.sum()
    center, height = weights @ gaps, weights @ y
    spread = weights @ (gaps - center) ** 2
    return float(height - center * (weights @ ((gaps - center) * y)) / spread if spread > 1e-10 else height)
