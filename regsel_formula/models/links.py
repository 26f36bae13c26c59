"""Link functions: how the mean follows from the linear predictor, eta."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

type Function = Callable[[Any], Any]


@dataclass(frozen=True, slots=True)
class Link:
    """A link function. The inverse must take an infinite eta to the limit of the mean.

    Attributes:
        apply, inverse: From the mean to eta, and back.
        derivative: Of the mean in eta.
        bend: The second derivative over the first.
    """

    name: str
    apply: Function
    inverse: Function
    derivative: Function
    bend: Function

    def mean(self, eta: Any) -> Any:
        """As `inverse`, but NaN where the model has no mean."""
        return np.where(eta > 0, self.inverse(eta), np.nan) if self is INVERSE else self.inverse(eta)

    def interval(self, eta: Any, margin: Any) -> tuple[Any, Any]:
        """The lower and upper limits of the mean, from those of eta."""
        ends = self.inverse(eta - margin), self.inverse(eta + margin)
        return ends if self is IDENTITY else (np.minimum(*ends), np.maximum(*ends))


def _exp(eta: Any) -> Any:
    with np.errstate(over="ignore"):
        return np.exp(eta)


def _reciprocal(eta: Any) -> Any:
    """The mean grows without limit as eta falls to 0, and has no value beyond."""
    with np.errstate(divide="ignore"):
        return 1 / np.maximum(eta, 0.0)


IDENTITY = Link("identity", lambda mean: mean, lambda eta: eta, lambda eta: 1.0, lambda eta: 0.0)
LOG = Link("log", np.log, _exp, _exp, lambda eta: 1.0)
INVERSE = Link("inverse", lambda mean: 1 / mean, _reciprocal, lambda eta: -(eta**-2.0), lambda eta: -2 / eta)
LOGIT = Link(
    "logit",
    special.logit,
    special.expit,
    lambda eta: special.expit(eta) * special.expit(-eta),
    lambda eta: -np.tanh(eta / 2),
)
PROBIT = Link(
    "probit", special.ndtri, special.ndtr, lambda eta: np.exp(-(eta**2) / 2) / np.sqrt(2 * np.pi), np.negative
)
CLOGLOG = Link(
    "cloglog",
    lambda mean: np.log(-np.log1p(-mean)),
    lambda eta: -np.expm1(-_exp(eta)),
    lambda eta: np.exp(np.minimum(eta, 700) - _exp(eta)),
    lambda eta: 1 - _exp(eta),
)
LINKS = {link.name: link for link in [IDENTITY, LOG, INVERSE, LOGIT, PROBIT, CLOGLOG]}
