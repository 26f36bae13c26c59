"""The errors of a model on rows that it has not seen, beside those of the full model and of the mean."""

from dataclasses import dataclass, field, replace

import numpy as np

from regsel_formula.design.batch import Batch
from regsel_formula.language.variables import estimates_power
from regsel_formula.linalg.arrays import Floats
from regsel_formula.models.distributions import Responses
from regsel_formula.models.estimate import PointEstimate
from regsel_formula.models.prediction import predict_every_row
from regsel_formula.resampling.discrimination import Probabilities

_MOST_POINTS = 4000


@dataclass(frozen=True, slots=True)
class HeldOutErrors:
    """Sums over some held-out rows. Those of separate rows merge.

    Attributes:
        squares, deviances: Of the model, the full model and the mean. Least squares has only the first.
        absolute: The sum of the model's absolute errors.
        probabilities: Of a binomial model.
        own_squares: As `squares`, in the own units of a transformed response. NaN where there are none.
        unseen: How many of the rows have a level or a cell that the training rows lack.
        points: (2, some rows): observed and predicted, for a plot. Each stands for `stride` rows.
    """

    n: int = 0
    squares: Floats = field(default_factory=lambda: np.zeros(3))
    unseen: int = 0
    points: Floats = field(default_factory=lambda: np.zeros((2, 0)))
    stride: int = 1
    deviances: Floats = field(default_factory=lambda: np.zeros(3))
    probabilities: Probabilities = field(default_factory=Probabilities)
    own_squares: Floats = field(default_factory=lambda: np.zeros(3))
    absolute: float = 0.0

    def merge(self, other: HeldOutErrors) -> HeldOutErrors:
        stride = max(self.stride, other.stride)
        points = np.hstack([part.points[:, :: stride // part.stride] for part in (self, other)])
        while points.shape[1] > _MOST_POINTS:
            points, stride = points[:, ::2].copy(), 2 * stride
        return HeldOutErrors(
            self.n + other.n,
            self.squares + other.squares,
            self.unseen + other.unseen,
            points,
            stride,
            self.deviances + other.deviances,
            self.probabilities.merge(other.probabilities),
            self.own_squares + other.own_squares,
            self.absolute + other.absolute,
        )


def held_out_errors(
    chosen: PointEstimate, full: PointEstimate | None, batch: Batch
) -> tuple[HeldOutErrors, Floats]:
    """With them come (4, rows): the responses, the predictions, the linear predictors and the trials."""
    encoder, evaluator = chosen.encoder, batch.evaluator(chosen.encoder.state)
    (y, trials), family = encoder.coding.values(encoder.response, batch, evaluator), chosen.family
    family.check_range(encoder, batch, Responses(y, 1.0, trials), whole=False)
    linear = np.full((3, len(batch)), np.nan)
    linear[0], is_unseen = own = predict_every_row(chosen, batch)
    if full:
        linear[1], is_unseen_in_full = own if full is chosen else predict_every_row(full, batch)
        is_unseen = is_unseen | is_unseen_in_full
    linear[2] = chosen.null_intercept + encoder.offset(evaluator)
    predicted = family.link.inverse(linear)
    squares = np.einsum("ij,ij->i", predicted - y, predicted - y)
    errors = HeldOutErrors(len(y), squares, int(is_unseen.sum()), np.array([y, predicted[0]]))
    errors = (
        _in_own_units(errors, chosen, full, batch, linear)
        if chosen.smearing
        else replace(errors, own_squares=squares * np.nan)
    )
    if not family.is_normal:
        deviances = np.array([family.deviances(y, eta) for eta in linear])
        errors = replace(errors, deviances=deviances.sum(axis=1) if trials is None else deviances @ trials)
    if family.is_binomial:
        errors = replace(errors, probabilities=Probabilities.of(predicted[0], y, trials))
    y, fit = errors.points
    rows = np.array(
        [y, fit, fit if family.is_normal else linear[0], np.ones(len(y)) if trials is None else trials]
    )
    return HeldOutErrors().merge(replace(errors, absolute=float(np.abs(y - fit).sum()))), rows


def _in_own_units(
    errors: HeldOutErrors, chosen: PointEstimate, full: PointEstimate | None, batch: Batch, linear: Floats
) -> HeldOutErrors:
    """Each training part estimates its own Box-Cox power, so then those units are the only ones that they share."""
    encoder, evaluator, smearing = chosen.encoder, batch.evaluator(chosen.encoder.state), chosen.smearing
    y, predicted = evaluator.numbers(encoder.inverse.inner), np.full(linear.shape, np.nan)
    for row, own in enumerate([smearing, full and full.smearing, smearing]):
        predicted[row] = own.mean(encoder.inverse, linear[row], of_null=row == 2) if own else np.nan
    squares = np.einsum("ij,ij->i", predicted - y, predicted - y)
    if estimates_power(encoder.response.node):
        errors = replace(errors, squares=squares, points=np.array([y, predicted[0]]))
    return replace(errors, own_squares=squares)
