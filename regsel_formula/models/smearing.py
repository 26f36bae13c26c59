"""The mean of a transformed response in its own units, by Duan's (1983) smearing.

It is the mean, over the residuals, of the inverse at the prediction plus that residual. The inverse of the
prediction alone would be a median, and after `log` too low.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from regsel_formula.design.inverse import Inverse
from regsel_formula.linalg.arrays import Floats
from regsel_formula.linalg.quadrature import Quadrature
from regsel_formula.models.links import Link


@dataclass(frozen=True, slots=True)
class Smearing:
    """The residuals of a model, and of the model without terms.

    They are unweighted. To scale them by a new row's weight would put that in an exponent, where one small
    weight makes an absurd mean.
    """

    own: Quadrature
    null: Quadrature

    def mean(self, inverse: Inverse, eta: Any, of_null: bool = False) -> Floats:
        points, shares = self.null if of_null else self.own
        with np.errstate(invalid="ignore"):
            each = (
                share * inverse(eta + point) for point, share in zip(points, shares, strict=True) if share
            )
            return np.asarray(sum(each) / shares.sum())

    def link(self, inverse: Inverse) -> Link:
        """As if the mean were an inverse link, whose derivatives are found by differences."""
        mean = partial(self.mean, inverse)
        size = float(np.sqrt(np.average(self.null.points**2, weights=self.null.weights)))
        step = 1e-4 * size or 1e-6

        def derivative(eta: Any) -> Any:
            with np.errstate(invalid="ignore"):
                return (mean(eta + step) - mean(eta - step)) / (2 * step)

        def bend(eta: Any) -> Any:
            return (derivative(eta + step) - derivative(eta - step)) / (2 * step * derivative(eta))

        return Link("smearing", np.asarray, mean, derivative, bend)
