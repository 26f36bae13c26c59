"""What each coefficient rests on: its column and the response, both less what the other columns explain."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd

from regsel_formula.design.batch import Batch
from regsel_formula.errors import RegselError
from regsel_formula.linalg.arrays import Floats
from regsel_formula.linalg.sparse_rows import written_out
from regsel_formula.models.estimate import Estimate
from regsel_formula.models.residuals import Residuals, ResidualTable

# So many rows are kept for each coefficient and each way of being extreme.
_EXTREMES = 10


@dataclass(frozen=True, slots=True, eq=False)
class AddedVariables:
    """Some rows. Over all, the weighted regression of the residuals on any column of `x` has a slope of 0.

    A generalized model is taken as the weighted least squares of its last step. Its rows are multiplied by the
    roots of their working weights, so that `residuals` are Pearson's and `weights` are 1.

    Attributes:
        x: (rows, coefficients): each one's column, less what the other columns explain.
    """

    index: pd.Index
    x: Floats
    residuals: Floats
    weights: Floats

    def __add__(self, other: AddedVariables) -> AddedVariables:
        arrays = (self.x, other.x), (self.residuals, other.residuals), (self.weights, other.weights)
        return AddedVariables(self.index.append(other.index), *map(np.concatenate, arrays))

    @property
    def pulls(self) -> Floats:
        """In proportion to how fast each slope moves with each row's weight."""
        return np.asarray(np.abs(self.x * (self.weights * self.residuals)[:, None]))

    def extremes(self) -> AddedVariables:
        """The rows that pull hardest, lie farthest across, or lie farthest from the line."""
        if len(self.x) <= _EXTREMES:
            return self
        sizes = np.vstack([self.pulls.T, np.abs(self.x.T), np.abs(self.residuals)])
        rows = np.unique(np.argpartition(-sizes, _EXTREMES)[:, :_EXTREMES])
        return AddedVariables(self.index[rows], self.x[rows], self.residuals[rows], self.weights[rows])


def sampled_rows(residuals: Residuals, columns: Sequence[int]) -> AddedVariables:
    """Of these coefficients, at the rows that the result keeps."""
    parts = (_of_batch(residuals.estimate, columns, batch) for batch in residuals.sample if len(batch))
    return reduce(AddedVariables.__add__, parts)


def extreme_rows(residuals: Residuals, columns: Sequence[int]) -> AddedVariables | None:
    """Those that a sample would miss, by another pass. None if the data have changed or gone since the fit."""
    estimate = residuals.estimate

    def summarize(batch: Batch, part: ResidualTable, first: int) -> AddedVariables:
        return _of_batch(estimate, columns, batch).extremes()

    with contextlib.suppress(RegselError):
        return residuals.revisit(summarize, lambda a, b: (a + b).extremes(), "added variables")
    return None


def _of_batch(estimate: Estimate, columns: Sequence[int], batch: Batch) -> AddedVariables:
    encoder, family = estimate.encoder, estimate.family
    # X (X'WX)⁻¹ has the residuals of each column on the others, over their sum of squares.
    directions = written_out(estimate.reported.inverse[list(columns)]).T
    to_residuals = estimate.solution.inverse @ (directions / np.einsum("ij,ij->j", directions, directions))
    values, y, offset, weights, _ = encoder.observations(batch)
    x, linear = np.empty((len(y), len(columns))), np.zeros(len(y)) + offset
    for rows, block in estimate.point.blocks(values, y):
        linear[rows] += estimate.point.linear(block)
        x[rows] = estimate.point.columns(block) @ to_residuals
    mean, ones = family.link.inverse(linear), np.ones(len(y))
    prior = ones if weights is None else weights
    if family.is_normal:
        return AddedVariables(batch.index, x, y - mean, prior)
    x *= np.sqrt(prior * family.information(linear))[:, None]
    # Under a link that falls as the mean rises, the working residual has the other sign.
    scales = np.copysign(np.sqrt(prior / family.variance(mean)), family.link.derivative(linear))
    return AddedVariables(batch.index, x, (y - mean) * scales, ones)
