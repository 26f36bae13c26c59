"""The lasso on a quadratic deviance: that of least squares, or an expansion of a generalized model's."""

import contextlib

import numpy as np
from scipy import linalg

from regsel_formula.errors import ModelError
from regsel_formula.linalg.arrays import Floats, Ints, positions
from regsel_formula.models.shrinkage.groups import GroupBases

_MOST_ROUNDS, _ROUNDS_OF_A_STEP, _MOST_FOR_NEWTON = 3000, 50, 1500


class NotConverged(ModelError):
    """The lasso at some penalty."""

    def __init__(self) -> None:
        super().__init__("The lasso did not converge. Give it a larger penalty=, or fewer terms.")


class PenalizedQuadratic:
    """The unpenalized columns are always at their best, so only the groups' coordinates are searched.

    Coordinate descent finds which groups are in. It crawls where they are collinear, and then gets Newton's help.
    """

    def __init__(self, root: Floats, bases: GroupBases, free: Ints) -> None:
        """The Hessian of half the deviance, in the columns' coefficients, is root' root."""
        self.bases, self._free = bases, free
        lift, z = np.linalg.pinv(root[:, free], rcond=1e-9), bases.from_columns @ root.T
        self._inverse, self._offsets = lift @ lift.T, z @ lift.T
        self._z = z = np.ascontiguousarray(z)
        whole = np.einsum("ij,ij->i", z, z)[bases.starts[:-1]]
        z -= self._offsets @ root[:, free].T
        self._curvatures = np.einsum("ij,ij->i", z, z)[bases.starts[:-1]]
        for width in np.unique(bases.widths[bases.widths > 1]):
            blocks = z[bases.starts[:-1][is_alike := bases.widths == width, None] + np.arange(width)]
            self._curvatures[is_alike] = np.linalg.eigvalsh(blocks @ blocks.swapaxes(1, 2))[:, -1]
        # Nothing is left of a group that the kept terms span.
        self._curvatures *= self._curvatures > 1e-14 * whole
        self.largest_curvature = float(self._curvatures.max(initial=0))
        self._order = np.empty(len(self._curvatures), np.intp)
        self._pulls, self._scratch = np.full(len(self._curvatures), np.inf), np.empty(len(self._z))

    def _linear(self, scores: Floats) -> Floats:
        """From scores in the columns, one in each row, to those in the coordinates."""
        in_groups = (self.bases.from_columns @ scores.T).T
        return np.ascontiguousarray(in_groups - scores.take(self._free, 1) @ self._offsets.T)

    def largest_pull(self, score: Floats) -> float:
        """Where no group is in, the least lasso penalty that keeps it so."""
        pulls = self.bases.lengths(self._linear(score[None])[0]) / self.bases.weights
        return float(pulls.max(initial=0, where=self._curvatures > 0))

    def solve(
        self, scores: Floats, origins: Floats, penalties: Floats, tolerance: float, is_step: bool = False
    ) -> tuple[Floats, Floats]:
        """For each row of `penalties`: the best coordinates, and the change in the columns' coefficients.

        A score is minus the gradient of half the deviance, at the coefficients whose coordinates are its origin.
        There is one of each for every penalty, or one for all. What `is_step` may end short of its best, since
        another step follows any that gains.
        """
        from regsel_formula.models.shrinkage.descent import descend  # imports numba

        linear, fitted, coordinates = self._linear(scores), np.zeros(self._z.shape[1]), origins[0].copy()
        path, done = np.empty((len(penalties), len(coordinates))), np.zeros(1, np.intp)
        problem = self._z, self.bases.starts, self._curvatures, linear, origins
        state = fitted, coordinates, self._pulls, self._scratch, self._order
        descend.prepare("the lasso", *problem, *state, penalties, 0.0, 0, path, done)
        if not origins.any():  # so that a path does not depend on those before it
            self._pulls[:] = np.inf
        # So many sweeps take about as long as a step of Newton's.
        size = min(self._z.shape)
        sweeps, rounds = 20 + 20_000 // (size**2 + 100) + size // 4, 0
        while (before := int(done[0])) < len(penalties):
            descend(*problem, *state, penalties, float(tolerance), sweeps, path, done)
            if (stuck := int(done[0])) == len(penalties):
                break
            rounds = rounds + 1 if stuck == before else 1
            if rounds > _MOST_ROUNDS:
                raise NotConverged
            if is_step and rounds > _ROUNDS_OF_A_STEP:  # settle for where it is
                descend(*problem, *state, penalties[: stuck + 1], np.inf, sweeps, path, done)
                rounds = 0
            else:
                with contextlib.suppress(linalg.LinAlgError):
                    self._newton(linear[min(stuck, len(linear) - 1)], fitted, coordinates, *penalties[stuck])
        moves = path - origins
        changes = (self.bases.to_columns @ moves.T).T
        changes[:, self._free] += scores.take(self._free, 1) @ self._inverse - moves @ self._offsets
        return path, changes

    def _newton(
        self, linear: Floats, fitted: Floats, coordinates: Floats, lasso: float, ridge: float
    ) -> None:
        """One step among the groups that are in, in place. A group that it would take through zero stops there."""
        lengths = self.bases.lengths(coordinates)
        own = np.flatnonzero(np.repeat(lengths > 0, self.bases.widths))
        widths = self.bases.widths[lengths > 0]
        if not 0 < len(own) <= _MOST_FOR_NEWTON:
            return
        z = self._z[own]
        now = coordinates[own]
        firsts = np.cumsum(widths) - widths
        lengths = lengths[lengths > 0]
        unit, prices = now / lengths.repeat(widths), lasso * np.sqrt(widths)
        hessian, smooth = z @ z.T, linear[own] - z @ fitted - ridge * now
        np.einsum("ii->i", hessian)[:] += ridge + 1e-12 * hessian.diagonal().max()
        for group in positions(widths > 1):
            block = slice(firsts[group], firsts[group] + widths[group])
            bend = np.eye(widths[group]) - np.outer(unit[block], unit[block])
            hessian[block, block] += prices[group] / lengths[group] * bend
        factor = linalg.cho_factor(hessian, overwrite_a=True, check_finite=False)
        step = linalg.cho_solve(factor, smooth - prices.repeat(widths) * unit, check_finite=False)
        # For each group, the share of the step that takes it to zero. The best of a few shares is taken.
        inward = -np.add.reduceat(unit * step, firsts)
        reach = np.divide(lengths, inward, out=np.full(len(firsts), np.inf), where=(inward > 0) & (lasso > 0))
        shares = np.minimum([1, 0.5, 0.2, 0.05, 0.01, *np.sort(reach)[:3]], 1)[:, None]
        moves = np.where(shares < reach.repeat(widths), shares * step, -now)
        after, shifts = np.sqrt(np.add.reduceat((now + moves) ** 2, firsts, axis=1)), moves @ z
        growth = np.add.reduceat(moves * (2 * now + moves), firsts, axis=1) / (after + lengths)
        costs = (
            ((shifts**2).sum(axis=1) + ridge * (moves**2).sum(axis=1)) / 2 - moves @ smooth + growth @ prices
        )
        if costs[best := costs.argmin()] < 0:
            coordinates[own] += moves[best]
            fitted += shifts[best]
