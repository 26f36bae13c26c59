"""The surface of least squares, which needs only the R factors of the rows and of their folds."""

from collections.abc import Iterator, Sequence

import numpy as np

from regsel_formula.linalg.arrays import Bools, Floats
from regsel_formula.models.family import LARGEST_THETA
from regsel_formula.models.least_squares.factoring import factor_models
from regsel_formula.models.least_squares.prediction_errors import squared_errors
from regsel_formula.models.shrinkage.groups import PenalizedGroups
from regsel_formula.models.shrinkage.quadratic import PenalizedQuadratic
from regsel_formula.models.shrinkage.surface import Coefficients, Moments, Surface, penalty_pairs
from regsel_formula.parallel import ahead

# As shares of the total sum of squares: what a sweep may still gain along a path, and in a final fit.
_TOLERANCE, _FINAL_TOLERANCE = 1e-8, 1e-24
# An R factor of fewer cells is not worth threads, and can afford a tighter tolerance.
_SMALL, _SMALL_TOLERANCE = 4000, 1e-12


class LeastSquaresSurface(Surface):
    """A quadratic one, so one factorization serves a whole path."""

    def fit(self, members: Bools, part: int | None) -> Coefficients:
        matrix = self.matrix(part)
        coef = np.empty((len(members), matrix.shape[1] - 1))
        for stack in factor_models(self.candidates, matrix, members):
            coef[stack.models] = stack.coef()
        return _coefficients(members, coef)

    def moments(self, members: Bools, weights: Floats) -> Iterator[Moments]:
        for stack in factor_models(self.candidates, self.candidates.matrix, members):
            maps, own = stack.row_maps().maps[:, :, :-1], weights[stack.models]
            variances = own * stack.r[:, -1, -1] ** 2 / (self.candidates.rfactor.n_rows - stack.rank)
            roots = (maps[:, 1:] * np.sqrt(variances)[:, None, None]).reshape(-1, maps.shape[2])
            yield Moments(
                own, _coefficients(members[stack.models], -maps[:, 0]), roots.T @ roots, variances.sum()
            )

    def deviances(self, fits: Coefficients, fold: int | None) -> Floats:
        residual_maps = np.column_stack([fits.coef, np.full(len(fits), -1)])
        return squared_errors(
            residual_maps, self.candidates.matrix if fold is None else self.held_out_matrix(fold)
        )

    def largest_penalty(self, groups: PenalizedGroups) -> float:
        quadratic, score, total = self.once(self._quadratic, groups, None)
        pull = quadratic.largest_pull(score)
        return (
            pull / self.weight(None) ** 0.5
            if pull**2 > 1e-20 * total + self.candidates.rfactor.floor
            else 0.0
        )

    def lasso(
        self,
        groups: PenalizedGroups,
        penalties: Floats,
        mix: float,
        parts: Sequence[int | None],
        is_final: bool,
    ) -> list[Coefficients]:
        is_small = self.candidates.matrix.size < _SMALL
        tolerance = _FINAL_TOLERANCE if is_final else _SMALL_TOLERANCE if is_small else _TOLERANCE

        def of_part(part: int | None) -> Coefficients:
            quadratic, score, total = (
                self.once(self._quadratic, groups, None) if part is None else self._quadratic(groups, part)
            )
            pairs = penalty_pairs(penalties, mix, self.weight(part), (total / self.weight(part)) ** 0.5)
            origin = np.zeros((1, quadratic.bases.starts[-1]))
            coordinates, coef = quadratic.solve(score[None], origin, pairs, tolerance * total)
            return _coefficients(groups.members(quadratic.bases, coordinates), coef)

        if is_small:
            return list(map(of_part, parts))
        return [fits for _, fits in ahead(of_part, parts)]

    def _quadratic(
        self, groups: PenalizedGroups, part: int | None
    ) -> tuple[PenalizedQuadratic, Floats, float]:
        """With the score where all coefficients are 0, and the total sum of squares."""
        matrix = self.matrix(part)
        x, y, centered = matrix[:, :-1], matrix[:, -1], matrix[int(self.candidates.intercept) :, -1]
        quadratic = PenalizedQuadratic(x, self.bases(groups, part, matrix), groups.free)
        return quadratic, y @ x, max(float(centered @ centered), self.candidates.rfactor.floor)

    def raw(self, coef: Floats) -> Floats:
        raw = super().raw(coef)
        raw[0] += self.candidates.rfactor.means[-1] * self.candidates.intercept
        return raw


def _coefficients(members: Bools, coef: Floats) -> Coefficients:
    return Coefficients(members, coef, np.full(len(coef), LARGEST_THETA))
