"""The lasso of a generalized model, on several parts of the rows at once, by proximal Newton steps.

Each step solves the lasso on a quadratic expansion of the deviance. The score is always fresh, so the solution is
exact; the Hessian, which costs far more, is kept for as long as the steps converge quickly.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from regsel_formula.errors import ModelError
from regsel_formula.linalg.arrays import Floats, Ints
from regsel_formula.models.family import Family
from regsel_formula.models.glm.expansion import Models, expand
from regsel_formula.models.glm.newton import Starts
from regsel_formula.models.glm.rows import Block, Rows, Sums, weighted
from regsel_formula.models.glm.theta import fit_with_theta
from regsel_formula.models.shrinkage.groups import GroupBases
from regsel_formula.models.shrinkage.quadratic import PenalizedQuadratic

_MOST_STEPS, _MOST_TURNS = 500, 200
# A Hessian is made again once a step promises more than this share of what the one before did.
_SLOW = 0.05


class ProximalNewton:
    """Fits that move from one penalty to the next.

    Attributes:
        models: One for each part, without free columns, as no pass is to solve for them.
        coordinates: Each part's, in its own `bases`.
        scale: About the deviance without any group.
    """

    def __init__(self, rows: Rows, start: Models, bases: Sequence[GroupBases], free: Ints) -> None:
        self._rows, self.models, self.bases, self._free = rows, start, bases, free
        self.coordinates = [np.zeros(own.starts[-1]) for own in bases]
        self._quadratics: dict[int, PenalizedQuadratic] = {}
        self._evaluate()
        self._refresh(list(range(len(bases))))
        self.scale = float(self._deviance.max()) + 1e-8 * rows.weight * rows.unit

    def largest_pull(self) -> float:
        return self._quadratics[0].largest_pull(self._score[0])

    def solve(self, penalties: Floats, tolerance: float, settles_theta: bool) -> None:
        """`penalties` has a pair for each part. Along a path, theta takes one turn for each penalty."""
        for _ in range(_MOST_TURNS):
            self._converge(penalties, tolerance * self.scale)
            if not self._rows.family.has_theta:
                return
            before = self.models.theta
            theta = fit_with_theta(self._rows, self.models, Starts(self.models.coef, np.inf)).models.theta
            self.models = replace(self.models, theta=theta)
            self._evaluate()
            if not settles_theta or np.allclose(theta, before, rtol=1e-7, atol=0):
                return

    def _evaluate(self) -> None:
        at = expand(self._rows, self.models)
        self._deviance, self._score = at.deviance, at.score

    def _refresh(self, parts: list[int]) -> None:
        is_wide = self._rows.n <= self.models.coef.shape[1]
        (found,) = self._rows.sum(partial(_curvatures, self._rows.family, self.models[parts], is_wide))
        for place, part in enumerate(parts):
            root = np.hstack([rows[place] for rows in found]).T if is_wide else _root(found[place])
            self._quadratics[part] = PenalizedQuadratic(root, self.bases[part], self._free)

    def _penalty(self, part: int, coordinates: Floats, penalties: Floats) -> float:
        (lasso, ridge), bases = penalties[part], self.bases[part]
        return float(
            lasso * bases.lengths(coordinates) @ np.sqrt(bases.widths) + ridge / 2 * coordinates @ coordinates
        )

    def _converge(self, penalties: Floats, tolerance: float) -> None:
        count = len(self.bases)
        costs = np.array([self._penalty(part, own, penalties) for part, own in enumerate(self.coordinates)])
        going, promised, shares = list(range(count)), np.full(count, np.inf), np.ones(count)
        for _ in range(_MOST_STEPS):
            trials, stale = {}, []
            for part in going:
                score, now = self._score[part], self.coordinates[part]
                (best,), (change,) = self._quadratics[part].solve(
                    score, now, penalties[part, None], tolerance / 10
                )
                cost = self._penalty(part, best, penalties)
                promise = score @ change + costs[part] - cost
                # The last digits of a promise are lost in the penalty's, but not those of the step's length.
                if (
                    max(promise - 1e-14 * cost, 1e-3 * _squared(best - now) * self._stiffness(part))
                    > tolerance
                ):
                    if (share := shares[part]) < 1:
                        best = now + share * (best - now)
                        cost = self._penalty(part, best, penalties)
                    trials[part] = best, share * change, cost, share * promise
                    stale += [part] * bool(promise > max(_SLOW * promised[part], 1e-13 * self.scale))
                    promised[part] = promise
            if not (going := list(trials)):
                return
            tried = self.models[going]
            tried.coef[:] += [trials[part][1] for part in going]
            at = expand(self._rows, tried)
            for place, (part, (best, _, cost, promise)) in enumerate(trials.items()):
                gain = (self._deviance[part] - at.deviance[place]) / 2 + costs[part] - cost
                if gain >= promise / 10 - 1e-13 * self.scale and np.isfinite(at.score[place]).all():
                    self.models.coef[part], self.coordinates[part], costs[part] = (
                        tried.coef[place],
                        best,
                        cost,
                    )
                    self._deviance[part], self._score[part], shares[part] = (
                        at.deviance[place],
                        at.score[place],
                        1,
                    )
                else:
                    stale += [part] * (shares[part] == 1 and part not in stale)
                    shares[part], promised[part] = shares[part] / 3, np.inf
            if stale:
                self._refresh(stale)
        raise ModelError("The lasso did not converge. Give a larger penalty=, or use fewer terms.")

    def _stiffness(self, part: int) -> float:
        return self._quadratics[part].largest_curvature


def _squared(vector: Floats) -> float:
    return float(vector @ vector)


def _curvatures(family: Family, models: Models, is_wide: bool, block: Block) -> Sums:
    """Each model's Hessian; or if it `is_wide`, in a list, its weighted rows, which are then the smaller root of it."""
    curvatures = family.loss.derivatives(block.y, block.linear(models.coef), models.theta[:, None])[2]
    roots = np.sqrt(weighted(curvatures, block.training_weights(models.held_out)))
    if is_wide:
        return ([block.x * roots[:, None]],)
    return (np.array([(scaled := block.x * own) @ scaled.T for own in roots]),)


def _root(hessian: Floats) -> Floats:
    ridge = 1e-11 * hessian.diagonal() + 1e-15 * hessian.diagonal().max() + 1e-290
    return np.asarray(np.linalg.cholesky(hessian + np.diag(ridge)).T)
