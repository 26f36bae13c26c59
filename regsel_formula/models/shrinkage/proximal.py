"""The lasso of a generalized model, on several parts of the rows at once, by proximal Newton steps.

Each step solves the lasso on a quadratic expansion of the deviance. The score is always fresh, so the solution is
exact; the Hessian, which costs far more, is kept for as long as the steps converge quickly.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from regsel_formula.linalg.arrays import Bools, Floats, Ints
from regsel_formula.models.family import Family
from regsel_formula.models.glm.expansion import Models, expand
from regsel_formula.models.glm.newton import Starts
from regsel_formula.models.glm.rows import Block, Rows, Sums, weighted
from regsel_formula.models.glm.theta import fit_with_theta
from regsel_formula.models.shrinkage.groups import GroupBases
from regsel_formula.models.shrinkage.quadratic import NotConverged, PenalizedQuadratic

_MOST_STEPS, _MOST_POLISHING, _MOST_TURNS = 200, 40, 200
# A Hessian is made again once a step promises more than this share of what the one before did.
_SLOW = 0.1
# An expansion has all the groups if they have at most so many coordinates, and otherwise those this near to entering.
_FEW, _NEARLY = 150, 0.7
# The tolerance of the descent within a step, as a share of that of the steps.
_INNER = 0.01


class _WorkingSet(NamedTuple):
    """One part's quadratic, which has only some of the groups, and so of the coordinates and the columns."""

    quadratic: PenalizedQuadratic
    groups: Bools
    coordinates: Ints
    columns: Ints


class _Step(NamedTuple):
    """A step to be tried: where it leads, its penalty there, what the expansion says that it gains, and its square."""

    coordinates: Floats
    coef: Floats
    cost: float
    promise: float
    length: float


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
        self._expansions: dict[int, _WorkingSet] = {}
        self._before: list[tuple[float, Floats, list[Floats]]] = []
        self._evaluate()
        self.scale = float(self._deviance.max()) + 1e-8 * rows.weight * rows.unit

    def pulls(self, part: int) -> Floats:
        """For each group that is out, the lasso penalty below which it would come in."""
        bases = self.bases[part]
        return bases.lengths(bases.from_columns @ self._score[part]) / bases.weights

    def solve(self, penalties: Floats, tolerance: float, theta_tolerance: float) -> None:
        """`penalties` has a pair for each part. The coefficients and any theta are fitted by turns."""
        self._predict(level := float(penalties[0].sum()))
        for _ in range(_MOST_TURNS):
            self._converge(penalties, tolerance * self.scale)
            if not self._rows.family.has_theta:
                break
            before = self.models.theta
            theta = fit_with_theta(self._rows, self.models, Starts(self.models.coef, np.inf)).models.theta
            self.models = replace(self.models, theta=theta)
            if np.allclose(theta, before, rtol=theta_tolerance, atol=0):
                break
            self._evaluate()
        self._before = [*self._before[-1:], (level, self.models.coef.copy(), list(self.coordinates))]

    def _predict(self, level: float) -> None:
        """Go on along the line through the last two solutions, unless the deviance is not finite there."""
        if len(self._before) == 2:
            (older, coef, coordinates), (last, last_coef, last_coordinates) = self._before
            ratio = (last - level) / (older - last)
            self.models.coef[:] += ratio * (self.models.coef - coef)
            self.coordinates = [
                a + ratio * (a - b) for a, b in zip(self.coordinates, coordinates, strict=True)
            ]
            if self._evaluate():
                return
            self.models.coef[:], self.coordinates = last_coef, list(last_coordinates)
        self._evaluate()

    def _evaluate(self) -> bool:
        at = expand(self._rows, self.models)
        self._deviance, self._score = at.deviance, at.score
        return bool(np.isfinite(at.deviance).all())

    def _expand(self, parts: list[int], penalties: Floats) -> None:
        found = []
        for part in parts:
            bases = self.bases[part]
            groups = (bases.lengths(self.coordinates[part]) > 0) | (
                self.pulls(part) >= _NEARLY * penalties[part, 0]
            )
            found.append((groups := groups | (bases.starts[-1] <= _FEW), *bases.only(groups, self._free)))
        wanted = [columns for *_, columns in found]
        sums = self._rows.sum(
            partial(_curvatures, self._rows.family, self.models[parts], wanted, self._rows.n)
        )
        for part, (groups, bases, coordinates, columns), own in zip(parts, found, sums, strict=True):
            root = np.hstack(own).T if isinstance(own, list) else _root(own)
            quadratic = PenalizedQuadratic(root, bases, np.searchsorted(columns, self._free))
            self._expansions[part] = _WorkingSet(quadratic, groups, coordinates, columns)

    def _cost(self, part: int, coordinates: Floats, penalties: Floats) -> float:
        (lasso, ridge), bases = penalties[part], self.bases[part]
        return float(
            lasso * bases.lengths(coordinates) @ bases.weights + ridge / 2 * coordinates @ coordinates
        )

    def _lacks_group(self, part: int, lasso: float) -> bool:
        if not (expansion := self._expansions.get(part)):
            return True
        if len(expansion.coordinates) == len(self.coordinates[part]):
            return False
        is_wanted = (self.pulls(part) > lasso) | (self.bases[part].lengths(self.coordinates[part]) > 0)
        return bool((is_wanted > expansion.groups).any())

    def _step(self, part: int, penalties: Floats, cost: float, share: float, tolerance: float) -> _Step:
        """This share of the way to the best of the part's expansion."""
        quadratic, _, own, columns = self._expansions[part]
        score, coordinates, coef = (
            self._score[part, columns],
            self.coordinates[part].copy(),
            self.models.coef[part].copy(),
        )
        (best,), (change,) = quadratic.solve(score, now := coordinates[own], penalties[part, None], tolerance)
        coordinates[own] = best if share == 1 else now + share * (best - now)
        coef[columns] += share * change
        after = self._cost(part, coordinates, penalties)
        length = float((best - now) @ (best - now)) * quadratic.largest_curvature
        return _Step(coordinates, coef, after, share * score @ change + cost - after - 1e-14 * after, length)

    def _converge(self, penalties: Floats, tolerance: float) -> None:
        count, rounding = len(self.bases), 1e-13 * self.scale
        costs = [self._cost(part, own, penalties) for part, own in enumerate(self.coordinates)]
        going, promised, shares = list(range(count)), [np.inf] * count, [1.0] * count
        stale: set[int] = set()
        for number in range(_MOST_STEPS):
            if renewed := [
                part for part in going if part in stale or self._lacks_group(part, penalties[part, 0])
            ]:
                self._expand(renewed, penalties)
            trials, stale = {}, set()
            for part in going:
                step = self._step(part, penalties, costs[part], shares[part], tolerance * _INNER)
                # The last digits of a promise are lost in the penalty's, but not those of the step's length. Along a
                # flat direction that never settles, so it counts only for a while.
                size = max(
                    step.promise, 1e-4 * step.length * (tolerance < rounding and number < _MOST_POLISHING)
                )
                if (
                    size <= max(tolerance, rounding * (number >= _MOST_POLISHING)) * shares[part]
                ):  # it needs no check
                    self.models.coef[part], self.coordinates[part] = step.coef, step.coordinates
                    continue
                stale |= {part} if step.promise > max(_SLOW * promised[part], rounding) else set()
                trials[part], promised[part] = step, step.promise
            if not (going := list(trials)):
                return
            at = expand(
                self._rows,
                replace(self.models[going], coef=np.array([step.coef for step in trials.values()])),
            )
            for (part, step), deviance, score in zip(trials.items(), at.deviance, at.score, strict=True):
                gain = (self._deviance[part] - deviance) / 2 + costs[part] - step.cost
                if gain >= step.promise / 10 - rounding and np.isfinite(score).all():
                    self.models.coef[part], self.coordinates[part], costs[part] = (
                        step.coef,
                        step.coordinates,
                        step.cost,
                    )
                    self._deviance[part], self._score[part], shares[part] = deviance, score, 1
                else:
                    stale |= {part} if shares[part] == 1 else set()
                    shares[part], promised[part] = shares[part] / 3, np.inf
        raise NotConverged


def _curvatures(family: Family, models: Models, columns: Sequence[Ints], n_rows: int, block: Block) -> Sums:
    """Each model's Hessian in its columns; or in a list its weighted rows, where those are its smaller root."""
    curvatures = family.loss.derivatives(block.y, block.linear(models.coef), models.theta[:, None])[2]
    roots = np.sqrt(weighted(curvatures, block.training_weights(models.held_out)))
    scaled = (block.x[own] * root for own, root in zip(columns, roots, strict=True))
    return tuple([own] if len(own) >= n_rows else own @ own.T for own in scaled)


def _root(hessian: Floats) -> Floats:
    ridge = 1e-11 * hessian.diagonal() + 1e-15 * hessian.diagonal().max(initial=0) + 1e-290
    return np.asarray(np.linalg.cholesky(hessian + np.diag(ridge)).T)
