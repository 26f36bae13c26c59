"""The errors of a model on rows that it has not seen, beside those of the full model and of the mean."""

from dataclasses import dataclass, field

import numpy as np

from regsel_formula.design.batch import Batch
from regsel_formula.linalg.arrays import Floats
from regsel_formula.models.estimate import Predictor
from regsel_formula.models.prediction import linear_predictor

_MOST_POINTS = 4000


@dataclass(frozen=True, slots=True)
class HeldOutErrors:
    """Sums over some held-out rows. Those of separate rows merge.

    Attributes:
        squares: The squared errors of the model, the full model and the mean.
        left_out: Rows with a level that the training rows lack.
        doubtful: Rows in a cell that they lack, which are predicted all the same.
        points: (2, some rows): observed and predicted, for a plot. Each stands for `stride` rows.
    """

    n: int = 0
    squares: Floats = field(default_factory=lambda: np.zeros(3))
    left_out: int = 0
    doubtful: int = 0
    points: Floats = field(default_factory=lambda: np.zeros((2, 0)))
    stride: int = 1

    def merge(self, other: "HeldOutErrors") -> "HeldOutErrors":
        stride = max(self.stride, other.stride)
        points = np.hstack([part.points[:, :: stride // part.stride] for part in (self, other)])
        while points.shape[1] > _MOST_POINTS:
            points, stride = points[:, ::2].copy(), 2 * stride
        return HeldOutErrors(
            self.n + other.n,
            self.squares + other.squares,
            self.left_out + other.left_out,
            self.doubtful + other.doubtful,
            points,
            stride,
        )


def held_out_errors(chosen: Predictor, full: Predictor | None, batch: Batch) -> HeldOutErrors:
    encoder, mean_of = chosen.encoder, chosen.family.inverse_link
    evaluator = batch.evaluator(encoder.state)
    y = evaluator.numbers(encoder.response.node)
    own, is_estimable = linear_predictor(chosen, batch)
    rival = linear_predictor(full, batch)[0] if full and full is not chosen else own
    known = ~np.isnan(rival)
    predicted = mean_of(np.array([own, rival, chosen.null_intercept + encoder.offset(evaluator) + 0 * y]))[
        :, known
    ]
    errors = predicted - y[known]
    squares = np.einsum("ij,ij->i", errors, errors) * [1, 1 if full else np.nan, 1]
    n, doubtful = errors.shape[1], int((~is_estimable & ~np.isnan(own)).sum())
    return HeldOutErrors().merge(
        HeldOutErrors(n, squares, len(y) - n, doubtful, np.array([y[known], predicted[0]]))
    )
