"""The distributions of a response: their variance, their range and their likelihood."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from regsel_formula.linalg.arrays import Bools, Floats
from regsel_formula.models import losses
from regsel_formula.models.losses import Loss

# A count may be this far from a whole number, as one that was worked out from a rounded share is.
_ROUNDING = 1e-3


class Responses(NamedTuple):
    """Some rows' responses. `weights` includes the trials, and both are 1 where the formula has none."""

    y: Floats
    weights: Any
    trials: Floats | None


class Fault(NamedTuple):
    """The rows whose response is out of range, the rule that they break, and the cure. {y} is the response."""

    rows: Bools
    rule: str
    cure: str


@dataclass(frozen=True, slots=True)
class Distribution:
    """What a family and its quasi version have in common.

    Attributes:
        losses: By the name of the link. The first is the default.
        variance: Of a response of weight 1, up to the dispersion, from its mean and theta.
        log_likelihood: From the deviance, the sum of the weights, and the sum of `constant` over the rows.
        constant: Each row's part of the log-likelihood that no model changes.
        least_loss: Each row's loss when its mean is its y.
        faults: Takes the responses, and whether they must be whole numbers.
        edges: The means that no finite eta gives, though a response can equal them.
    """

    losses: Mapping[str, Loss]
    variance: Callable[[Any, Any], Any]
    log_likelihood: Callable[[Any, float, float], Any]
    constant: Callable[[Responses], Any] = lambda rows: 0.0
    least_loss: Callable[[Floats], Any] = lambda y: 0.0
    faults: Callable[[Responses, bool], Iterator[Fault]] = lambda rows, whole: iter(())
    edges: tuple[float, ...] = ()


def _is_fractional(values: Any) -> Bools:
    return np.asarray(np.abs(values - np.round(values)) > _ROUNDING)


def _entropy(y: Floats) -> Any:
    return special.entr(y) + special.entr(1 - y) if (y * (1 - y)).any() else 0.0


def _binomial_constant(rows: Responses) -> Any:
    """As in R, the weights count the trials of a share that has none of its own."""
    if not np.ndim(entropy := _entropy(rows.y)):
        return 0.0
    trials = rows.weights if rows.trials is None else rows.trials
    ways = -np.log1p(trials) - special.betaln(1 + trials * rows.y, 1 + trials * (1 - rows.y))
    return rows.weights * (ways / trials - entropy)


def _binomial_faults(rows: Responses, whole: bool) -> Iterator[Fault]:
    y, weights, trials = rows
    if trials is not None:
        yield Fault((y < 0) | (y > 1), "between 0 and its trials", "Correct the value, or the trials.")
        if whole:
            cure = "Give the count of successes and of trials, or use family(quasibinomial)."
            yield Fault(_is_fractional(y * trials) | _is_fractional(trials), "a whole number of trials", cure)
        return
    cure = (
        "For successes out of n, add trials=n. For two other values, write C({y}); for a cut, I({y} > ...)."
    )
    yield Fault((y < 0) | (y > 1), "0 or 1", cure)
    if whole and (is_share := y * (1 - y) > 0).any():
        cure = "For a share of n trials, add weights(n). For any other share, use family(quasibinomial)."
        yield Fault(is_share & (_is_fractional(y * weights) | (y * weights < 0.5)), "0 or 1", cure)


def _count_faults(rows: Responses, whole: bool) -> Iterator[Fault]:
    yield Fault(rows.y < 0, "0 or more", "Correct the value, or leave such rows out with where(...).")
    if whole:
        cure = "For a rate, model the count with offset(log(exposure)). Otherwise use family(quasipoisson)."
        yield Fault(_is_fractional(rows.y), "a whole number", cure)


def _gamma_faults(rows: Responses, whole: bool) -> Iterator[Fault]:
    cure = "Leave such rows out with where({y} > 0), or use family(quasipoisson), which allows zeros."
    yield Fault(rows.y <= 0, "above 0", cure)


def _poisson_constant(rows: Responses) -> Floats:
    counts, places = np.unique(rows.y, return_inverse=True)
    return np.asarray(
        rows.weights * -(_log_root(counts) + stirling(np.maximum(counts, 1e-300)) * (counts > 0))[places]
    )


def _log_root(counts: Floats) -> Floats:
    return np.log(np.where(counts > 0, 2 * np.pi * counts, 1)) / 2


def stirling(x: Any, order: int = 0) -> Any:
    """What Stirling's formula lacks of ln Γ(x), or a derivative of that. It keeps its digits for any large x."""
    near, far = np.minimum(x, 100), 1 / np.maximum(x, 100)
    if order == 0:
        exact = special.gammaln(near) - (near - 0.5) * np.log(near) + near - np.log(2 * np.pi) / 2
        return np.where(x < 100, exact, far / 12 - far**3 / 360 + far**5 / 1260)
    if order == 1:
        exact = special.digamma(near) - np.log(near) + 0.5 / near
        return np.where(x < 100, exact, -(far**2) / 12 + far**4 / 120 - far**6 / 252)
    exact = special.zeta(2, near) - 1 / near - 0.5 / near**2
    return np.where(x < 100, exact, far**3 / 6 - far**5 / 30 + far**7 / 42)


def _from_saturated(deviance: Any, weight: float, constant: float) -> Any:
    return constant - deviance / 2


def _gamma_log_likelihood(deviance: Any, weight: float, constant: float) -> Any:
    """As in R, the shape is one over the mean deviance."""
    shape = weight / deviance
    return constant + weight * np.where(
        shape > 0, (np.log(shape / (2 * np.pi)) - 1) / 2 - stirling(shape), -np.inf
    )


NORMAL = Distribution(
    {"identity": losses.SQUARED}, lambda mean, theta: 1.0, lambda sse, n, constant: -n / 2 * np.log(sse / n)
)
BINOMIAL = Distribution(
    {"logit": losses.BINOMIAL_LOGIT, "probit": losses.BINOMIAL_PROBIT, "cloglog": losses.BINOMIAL_CLOGLOG},
    variance=lambda mean, theta: mean * (1 - mean),
    log_likelihood=_from_saturated,
    constant=_binomial_constant,
    least_loss=_entropy,
    faults=_binomial_faults,
    edges=(0.0, 1.0),
)
POISSON = Distribution(
    {"log": losses.POISSON_LOG},
    variance=lambda mean, theta: mean,
    log_likelihood=_from_saturated,
    constant=_poisson_constant,
    faults=_count_faults,
    edges=(0.0,),
)
# Each model has its own theta, so deviances are compared from the saturated Poisson model, which has none.
NEGATIVE_BINOMIAL = Distribution(
    {"log": losses.NEGATIVE_BINOMIAL_LOG},
    variance=lambda mean, theta: mean * (1 + mean / theta),
    log_likelihood=_from_saturated,
    constant=_poisson_constant,
    faults=_count_faults,
    edges=(0.0,),
)
GAMMA = Distribution(
    {"log": losses.GAMMA_LOG, "inverse": losses.GAMMA_INVERSE},
    variance=lambda mean, theta: mean * mean,
    log_likelihood=_gamma_log_likelihood,
    constant=lambda rows: -rows.weights * np.log(rows.y),
    faults=_gamma_faults,
)
