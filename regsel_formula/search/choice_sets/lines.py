"""Lines along which the response moves, and each model's error on them, which is a quadratic in the position."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from regsel_formula.linalg.arrays import Bools, Floats, Ints
from regsel_formula.models.criteria import ErrorKind
from regsel_formula.models.least_squares.scorer import LeastSquaresScorer
from regsel_formula.search.budget import Budget


@dataclass(frozen=True, eq=False)
class Lines:
    """One line for each of some estimates. Positions are in standard errors, and the real response is at 0.

    Attributes:
        directions: (rows of the R factor, lines): what is added to the response for each unit of position.
        nulls: Where each estimate would be zero.
        reach: How far from the real response, and from a null, the choice matters.
        budget: For all the work on them.
    """

    directions: Floats
    nulls: Floats
    reach: float
    budget: Budget

    def __len__(self) -> int:
        return len(self.nulls)

    def stretches(self, line: int) -> list[tuple[float, float]]:
        """The one or two parts of a line that matter."""
        (low, high), reach = sorted([0.0, float(self.nulls[line])]), self.reach
        if high - low < 2 * reach:
            return [(low - reach, high + reach)]
        return [(low - reach, low + reach), (high - reach, high + reach)]


# For each line, (holes, 2): the stretches in which a directive would choose otherwise. They may overlap.
type FindHoles = Callable[[Lines], list[Floats]]


class ErrorsAlong:
    """The error of any model along one line, from those of the response, of the direction, and of their sum."""

    def __init__(self, scorer: LeastSquaresScorer, error_kind: ErrorKind, lines: Lines, line: int) -> None:
        self._error_kind, self._budget = error_kind, lines.budget
        self._step = max(abs(lines.nulls[line]), 1.0)
        step, candidates = self._step * lines.directions[:, line], scorer.candidates
        moved = candidates.moved(step, alone=True), candidates.moved(step)
        self._scorers = [scorer, *(LeastSquaresScorer(own, scorer.context) for own in moved)]
        self._rounding = 1e-10 * (step @ step)

    def quadratics(self, members: Bools) -> tuple[Ints, Floats, Floats]:
        """Each model's rank, and (3, models): its SSE's and its error's coefficients of 1, s and s^2."""
        self._budget.spend(3 * self._work(members))
        fits = [scorer.fit(members) for scorer in self._scorers]
        sse = self._through([fit.deviance for fit in fits])
        if self._error_kind not in ("press", "folds"):
            return fits[0].rank, sse, sse
        pairs = zip(self._scorers, fits, strict=True)
        errors = [scorer.prediction_errors(fit, self._error_kind) for scorer, fit in pairs]
        return fits[0].rank, sse, self._through(errors)

    def _through(self, errors: list[Floats]) -> Floats:
        at, alone, after = np.where(np.isfinite(errors).all(axis=0), errors, 0)
        changes = alone > self._rounding  # not so if the model holds the direction
        return np.array(
            [errors[0], changes * (after - at - alone) / self._step, changes * alone / self._step**2]
        )

    def _work(self, members: Bools) -> float:
        scorer = self._scorers[0]
        (height, width), ranks = scorer.candidates.matrix.shape, members @ scorer.widths + 2.0
        factoring = 3e4 * len(np.unique(ranks)) + (1e3 + height * ranks * (4 + ranks / 8)).sum()
        if self._error_kind == "press":
            return float(3 * factoring + scorer.context.n * (8 * width + ranks.sum() * (0.6 + width / 24)))
        return float(factoring * (1 + 1.6 * len(scorer.candidates.folds)))


def below(quadratics: Floats, levels: Floats | float) -> Floats:
    """(holes, 2): where these convex quadratics are below these levels. None is, at position 0."""
    with np.errstate(all="ignore"):
        gap, slope, curvature = (
            np.array([np.maximum(quadratics[0] - levels, 0), *quadratics[1:]]) / quadratics[0]
        )
        dips = slope**2 > 4 * gap * curvature
    gap, slope, curvature = gap[dips], slope[dips], curvature[dips]
    far = -(slope + np.copysign(np.sqrt(slope**2 - 4 * gap * curvature), slope)) / 2
    return np.sort(np.column_stack([gap / far, far / curvature]), axis=1)
