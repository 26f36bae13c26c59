"""A family: how the response's mean and variance follow from the linear predictor."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from regsel_formula.linalg.arrays import Floats


@dataclass(frozen=True, slots=True)
class Family:
    """A kind of model. The entries are in `families.py`.

    Attributes:
        inverse_link: The mean, from the linear predictor.
        derivative: Of the mean in the linear predictor.
        variance: Of a response of weight 1 with this mean, up to the dispersion.
        log_likelihood: From the deviance and n, up to a constant.
        criteria: Those that a result reports.
        compared: Those of them that mean the same on other rows, and so can compare groups.
        fitter: Makes its Fitter, from a design, the family and the kind of robust covariance.
    """

    name: str
    inverse_link: Callable[[Floats], Floats]
    derivative: Callable[[Floats], Any]
    variance: Callable[[Floats], Any]
    log_likelihood: Callable[[Floats, int], Floats]
    criteria: tuple[str, ...]
    compared: tuple[str, ...]
    fitter: Callable[..., Any]
