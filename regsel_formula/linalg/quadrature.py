"""Gauss quadrature of a sample: a few weighted points over which any smooth function has the sample's mean."""

from typing import NamedTuple

import numpy as np

from regsel_formula.linalg.arrays import Floats

# So many points give the mean of every polynomial of up to twice that degree, less one.
_POINTS = 16


class Quadrature(NamedTuple):
    """The weights add up to the size of the sample. Those of separate samples merge."""

    points: Floats
    weights: Floats

    @classmethod
    def of(cls, values: Floats, weights: Floats | None = None) -> Quadrature:
        """By Lanczos's recurrence, and the eigenvalues of its matrix (Golub and Welsch, 1969)."""
        weights = np.ones(len(values)) if weights is None else weights
        total, reach = weights.sum(), np.abs(values).max()
        before, now, diagonal, beside = np.zeros(len(values)), np.sqrt(weights / total), [], [0.0]
        for _ in range(min(_POINTS, len(values))):
            following = values * now
            diagonal.append(following @ now)
            following -= diagonal[-1] * now
            following -= beside[-1] * before
            beside.append(float(np.sqrt(following @ following)))
            if beside[-1] <= 1e-9 * reach:  # the sample has no more distinct values
                break
            before, now = now, following / beside[-1]
        points, vectors = np.linalg.eigh(np.diag(diagonal) + np.diag(beside[1:-1], -1))
        return cls(points, total * vectors[0] ** 2)

    def merge(self, other: Quadrature) -> Quadrature:
        return Quadrature.of(np.append(self.points, other.points), np.append(self.weights, other.weights))
