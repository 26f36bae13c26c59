"""A family: a distribution with a link, and what else says how a model is fitted and judged."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from regsel_formula.design.batch import Batch, RowError
from regsel_formula.design.encoder import Encoder
from regsel_formula.linalg.arrays import Floats
from regsel_formula.models.distributions import BINOMIAL, NEGATIVE_BINOMIAL, NORMAL, Distribution, Responses
from regsel_formula.models.links import LOG, LOGIT, Link
from regsel_formula.models.losses import Loss

# It stands for an infinite theta, at which the negative binomial is the Poisson, and needs no special case.
LARGEST_THETA = 1e30


@dataclass(frozen=True, slots=True)
class Family:
    """A kind of model. The entries are in `families.py`.

    Attributes:
        criteria: Those that a result reports.
        compared: Those of them that mean the same on other rows, and so can compare groups.
        refused: The criteria that a search cannot use, each with the nearest one that it can.
        fitter: Makes its Fitter, from a design, the family and the kind of robust covariance.
        has_dispersion: Whether the dispersion is estimated, so that tests are t and F. Otherwise it is 1.
        is_quasi: Whether it has only a mean and a variance, and so no likelihood.
        firth: Whether the coefficients get Firth's correction for bias.
        theta: Of a fitted negative binomial model.
    """

    name: str
    distribution: Distribution
    link: Link
    criteria: tuple[str, ...]
    compared: tuple[str, ...]
    refused: Mapping[str, str]
    fitter: Callable[..., Any]
    has_dispersion: bool = False
    is_quasi: bool = False
    firth: bool = False
    theta: float = LARGEST_THETA

    @property
    def is_normal(self) -> bool:
        """Whether it is least squares, whose deviance is a sum of squares."""
        return self.distribution is NORMAL

    @property
    def is_binomial(self) -> bool:
        return self.distribution is BINOMIAL

    @property
    def has_theta(self) -> bool:
        return self.distribution is NEGATIVE_BINOMIAL

    @property
    def statistic(self) -> str:
        """The column of its tests."""
        return "F" if self.has_dispersion else "chi2"

    @property
    def ratio(self) -> str | None:
        """What the exponential of a coefficient is a ratio of, if anything."""
        if self.link is LOG:
            return "rate" if self.distribution.edges else "mean"
        return "odds" if self.link is LOGIT else None

    @property
    def loss(self) -> Loss:
        return self.distribution.losses[self.link.name]

    def variance(self, mean: Any) -> Any:
        """Never quite 0, as that of a probability which has been rounded to 1 would be; and never infinite."""
        with np.errstate(over="ignore"):
            variance = self.distribution.variance(mean, self.theta)
        return variance if self.is_normal else np.clip(variance, 1e-17 if self.is_binomial else 1e-300, 1e300)

    def information(self, eta: Floats, theta: Any = None) -> Any:
        """The expected curvature of the loss: the working weight of a row of weight 1."""
        if self.is_normal:
            return 1.0
        return self.loss.derivatives(self.link.inverse(eta), eta, self.theta if theta is None else theta)[2]

    def deviances(self, y: Floats, eta: Floats, theta: Any = None) -> Floats:
        """Of rows of weight 1. Where eta is infinite, 0 if y is that very limit, and otherwise infinite."""
        with np.errstate(all="ignore"):
            loss = self.loss.derivatives(
                y, np.where(np.isinf(eta), 1, eta), self.theta if theta is None else theta
            )[0]
            deviances = 2 * np.maximum(loss - self.distribution.least_loss(y), 0)
        return np.where(np.isinf(eta), np.where(self.link.inverse(eta) == y, 0, np.inf), deviances)

    def check_range(self, encoder: Encoder, batch: Batch, rows: Responses, whole: bool = True) -> None:
        """Refuse the first response that the distribution cannot give, or without `whole` that has no deviance."""
        for fault in self.distribution.faults(rows, whole and not self.is_quasi):
            if fault.rows.any():
                row, response = int(fault.rows.argmax()), encoder.response
                trials = None if rows.trials is None else rows.trials[row]
                value = f"{rows.y[row]:g}" if trials is None else f"{rows.y[row] * trials:g} of {trials:g}"
                rule = f"Under family({self.name}) the response must be {fault.rule}"
                cause = f"{rule}, and {response.name} is {value} in"
                raise RowError(cause, batch.index[row], fault.cure.format(y=response.text))
