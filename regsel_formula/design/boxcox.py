"""Estimating the power of a Box-Cox transformation, by maximum likelihood on all the candidate terms."""

from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, chebyshev
from scipy import optimize, special

from regsel_formula.design.batch import Batch
from regsel_formula.design.encoder import Encoder
from regsel_formula.design.model_frame import ModelFrame
from regsel_formula.design.summaries import NumericSummary
from regsel_formula.errors import ModelError
from regsel_formula.language.transforms import boxcox
from regsel_formula.linalg.absorbed import AbsorbedRFactor
from regsel_formula.linalg.arrays import Floats, echelon, lengths
from regsel_formula.linalg.rfactor import compress

POWERS = np.linspace(-3, 3, 25)
_NODES = chebyshev.chebpts1(13)
# The log-likelihood falls by this much at the 95% limits.
DROP = float(special.chdtri(1, 0.05)) / 2


@dataclass(frozen=True, eq=False)
class PowerProfile:
    """The likelihood of each power, once the coefficients are fitted. One pass serves any number of powers.

    Attributes:
        y: The summary of what is transformed.
    """

    frame: ModelFrame
    encoder: Encoder
    y: NumericSummary

    def squares(self, powers: Floats) -> Floats:
        """Each power's SSE, in units that allow for its Jacobian, so that the least has the highest likelihood."""
        layout, unit = self.encoder.layout, np.sqrt(self.y.low * self.y.high)
        # Where the terms span a constant, y's unit changes nothing, and a large one would cost digits.
        spans_ones = layout.intercept or any(
            all(v in layout.levels for v, _ in t.powers) for t in layout.terms
        )
        unit = unit if spans_ones and not self.encoder.offsets else 1.0
        with np.errstate(all="ignore"):
            rfactor, logs = self.frame.reduce(
                partial(_of_batch, self.encoder, powers, unit), _merge, "Box-Cox"
            )
            if isinstance(rfactor, AbsorbedRFactor):
                rows, rank = (
                    rfactor.rows_left(np.arange(rfactor.columns.first_level)),
                    len(rfactor.columns.dummies),
                )
            else:
                rows, rank = rfactor.r, 0
            scale = rfactor.pooled.scale(layout.intercept)[layout.first : -len(powers)]
            rotated, kept = echelon(rows[:, layout.first :], scale, len(scale))
            squares = lengths(rotated[kept.sum() :, -len(powers) :]) ** 2 * np.exp(
                2 * (1 - powers) * logs / self.y.n
            )
        if self.y.n <= rank + kept.sum() + 1 or self.y.low == self.y.high:
            raise ModelError(
                f"The power of {self.encoder.response.name} cannot be estimated, as all the terms together fit "
                "every power about exactly. Use fewer terms, or fix it: boxcox(y, 0) is the logarithm."
            )
        return np.asarray(np.nan_to_num(squares, nan=np.inf, posinf=np.inf))

    def _near(self, power: float) -> Chebyshev:
        """The SSE as a polynomial, for the powers up to one step of the grid away."""
        low, high = np.clip(power + np.array([-1, 1]) * (POWERS[1] - POWERS[0]), POWERS[0], POWERS[-1])
        powers = (low + high) / 2 + (high - low) / 2 * _NODES
        return Chebyshev.fit(powers, self.squares(powers), len(_NODES) - 1, domain=[low, high])

    def best(self) -> tuple[float, Floats, Chebyshev]:
        """The power, the SSE of each of POWERS, and the SSE near the best."""
        on_grid = self.squares(POWERS)
        near = self._near(POWERS[on_grid.argmin()])
        turns = np.clip(near.deriv().roots().real, *near.domain)
        return float(min([*turns, *near.domain], key=near)), on_grid, near

    def described(self) -> tuple[dict[str, float], Floats]:
        """The power with its 95% limits, which are infinite past the grid; and (2, points), the profile to draw."""
        power, on_grid, near = self.best()
        least = max(near(power), 1e-300)
        bar, found = least * np.exp(2 * DROP / self.y.n), {"power": power}
        for name, side in ("lower", -1), ("upper", 1):
            beyond = POWERS[(side * (POWERS - power) > 0) & (on_grid > bar)][::side]
            found[name] = side * np.inf
            if len(beyond):
                inner = side * max(side * power, side * beyond[0] - (POWERS[1] - POWERS[0]))
                curve = near if near.domain[0] <= beyond[0] <= near.domain[1] else self._near(inner)
                found[name] = (
                    float(optimize.brentq(curve - bar, inner, beyond[0])) if curve(inner) < bar else inner
                )
        fine = np.clip(
            power + np.linspace(-1.5, 1.5, 41) * min(found["upper"] - found["lower"], 1), *near.domain
        )
        powers, first = np.unique(np.append(fine, POWERS), return_index=True)
        squares = np.maximum(np.append(near(fine), on_grid)[first], least)
        return found, np.array([powers, -self.y.n / 2 * np.log(squares / least)])


def _of_batch(encoder: Encoder, powers: Floats, unit: float, batch: Batch) -> tuple[Any, float]:
    """The compressed rows of [1 X] and the response at each power; and the sum of the logarithms of y."""
    values, _, offset, weights, _ = encoder.observations(batch)
    y = batch.evaluator(encoder.state).numbers(encoder.response.node.parts[0]) / unit
    offsets = np.broadcast_to(offset, len(y))

    def widened(rows: slice, block: Floats) -> tuple[Floats, Floats | None]:
        responses = np.array([boxcox(y[rows], power) for power in powers]) - offsets[rows]
        return np.vstack([block.T[:-1], responses]).T, None if weights is None else weights[rows]

    if not (large := encoder.apart):
        return compress(widened(*each) for each in encoder.blocks(values, y)), float(np.log(y).sum())
    blocks = large.blocks(values, y)
    parts = (AbsorbedRFactor.of(large.columns, *widened(rows, block), codes) for rows, block, codes in blocks)
    return reduce(AbsorbedRFactor.merge, parts), float(np.log(y).sum())


def _merge(a: tuple[Any, float], b: tuple[Any, float]) -> tuple[Any, float]:
    return a[0].merge(b[0]), a[1] + b[1]
