"""One row's loss as a function of eta, for each distribution and link. Every loss here is convex.

The loss is half the row's deviance, but for a part that depends on y alone. Eta may have a row for each of several
models, and theta, which only the negative binomial uses, is then a column.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from regsel_formula.linalg.arrays import Floats

# The loss, the score (minus its derivative) and the curvature (its second derivative).
type Derivatives = tuple[Floats, Floats, Floats]
_LARGEST_EXPONENT = 700.0


@dataclass(frozen=True, slots=True)
class Loss:
    """A loss, and what bounds on the deviance need to know of it.

    Attributes:
        derivatives: Takes y, eta and theta.
        decay: Takes y and eta, and gives how fast the curvature w can fade as eta rises, and as it falls: at a rate
            r, a move by t changes the score by at least w (1 - exp(-r t)) / r. None if there is no such bound.
        is_canonical: Whether the curvature does not depend on y, and so is the information.
    """

    derivatives: Callable[[Floats, Floats, Any], Derivatives]
    decay: Callable[[Floats, Floats], tuple[Any, Any]] | None = None
    is_canonical: bool = False


def _logit(y: Floats, eta: Floats, theta: Any) -> Derivatives:
    capped = eta if eta.max(initial=0) <= _LARGEST_EXPONENT else np.minimum(eta, _LARGEST_EXPONENT)
    odds = np.exp(capped)
    complement = odds + 1
    loss = np.log(complement)
    loss -= y * eta if capped is eta else y * eta + (capped - eta)
    np.reciprocal(complement, out=complement)
    mean = np.multiply(odds, complement, out=odds)
    score = y * complement  # not y - mean, which loses its digits as the mean nears 1
    score -= (1 - y) * mean
    return loss, score, np.multiply(mean, complement, out=mean)


def _logit_decay(y: Floats, eta: Floats) -> tuple[Floats, Floats]:
    complement = np.reciprocal(np.exp(eta) + 1)
    return 1 - complement, complement


def _probit_event(eta: Floats) -> Derivatives:
    eta = np.minimum(eta, 30.0)
    scaled = special.erfcx(eta * -(0.5**0.5))
    hazard = (2 / np.pi) ** 0.5 / scaled
    return eta * eta / 2 - np.log(scaled / 2), hazard, hazard * (hazard + eta)


def _probit(y: Floats, eta: Floats, theta: Any) -> Derivatives:
    if not (y * (1 - y)).any():
        loss, score, curvature = _probit_event((2 * y - 1) * eta)
        return loss, (2 * y - 1) * score, curvature
    (loss, score, curvature), other = _probit_event(eta), _probit_event(-eta)
    return y * loss + (1 - y) * other[0], y * score - (1 - y) * other[1], y * curvature + (1 - y) * other[2]


def _probit_decay(y: Floats, eta: Floats) -> tuple[Floats, Floats]:
    """An event's rate is eta plus the hazard, which Birnbaum's inequality bounds."""
    root = np.sqrt(eta * eta + 4)
    return (y > 0) * (root + eta) / 2, (y < 1) * (root - eta) / 2


def _cloglog_event(eta: Floats) -> tuple[Floats, Floats, Floats]:
    """An event's loss and score, and the curvature over the score."""
    hazard = np.exp(np.clip(eta, -_LARGEST_EXPONENT, 6.5))
    mean = -np.expm1(-hazard)
    score = hazard * np.exp(-hazard) / mean
    loss = np.maximum(-_LARGEST_EXPONENT - eta, 0) - np.log(mean)
    return loss, score, np.maximum(score + hazard - 1, 0)


def _cloglog(y: Floats, eta: Floats, theta: Any) -> Derivatives:
    (loss, score, rate), other = _cloglog_event(eta), (1 - y) * np.exp(np.minimum(eta, _LARGEST_EXPONENT))
    score *= y
    return y * loss + other, score - other, score * rate + other


def _log_or_zero(y: Floats) -> Floats:
    return np.log(np.where(y > 0, y, 1))


def _poisson(y: Floats, eta: Floats, theta: Any) -> Derivatives:
    mean = np.exp(eta)
    score = y - mean
    return y * (_log_or_zero(y) - eta) - score, score, mean


def _negative_binomial(y: Floats, eta: Floats, theta: Any) -> Derivatives:
    mean = np.exp(eta)
    shrinkage = theta / (mean + theta)
    score = (y - mean) * shrinkage
    loss = y * (_log_or_zero(y) - eta) - (y + theta) * (np.log1p(y / theta) - np.log1p(mean / theta))
    return loss, score, (1 + y / theta) * (mean * shrinkage) * shrinkage


def _gamma_log(y: Floats, eta: Floats, theta: Any) -> Derivatives:
    log_ratio = np.log(y) - eta
    score = np.expm1(log_ratio)
    return score - log_ratio, score, np.exp(log_ratio)


def _gamma_inverse(y: Floats, eta: Floats, theta: Any) -> Derivatives:
    ratio = y * eta
    return ratio - 1 - np.log(np.maximum(ratio, 0)), 1 / eta - y, eta**-2.0


SQUARED = Loss(lambda y, eta, theta: ((y - eta) ** 2 / 2, y - eta, np.ones_like(eta)))
BINOMIAL_LOGIT = Loss(_logit, _logit_decay, is_canonical=True)
BINOMIAL_PROBIT = Loss(_probit, _probit_decay)
BINOMIAL_CLOGLOG = Loss(_cloglog, lambda y, eta: ((y > 0) * _cloglog_event(eta)[2], 1.0))
POISSON_LOG = Loss(_poisson, lambda y, eta: (0.0, 1.0), is_canonical=True)
# With theta free as well, the loss is not convex, so only a finished fit is a bound.
NEGATIVE_BINOMIAL_LOG = Loss(_negative_binomial)
GAMMA_LOG = Loss(_gamma_log, lambda y, eta: (1.0, 0.0))
GAMMA_INVERSE = Loss(_gamma_inverse, lambda y, eta: (2 / eta, 0.0), is_canonical=True)
