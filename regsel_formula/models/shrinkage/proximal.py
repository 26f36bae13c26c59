"""The lasso of a generalized model, by proximal Newton steps, on several parts of the rows and penalties at once.

Each step solves the lasso on a quadratic expansion of the deviance. The score is always fresh, so the solution is
exact; the Hessian, which costs far more, is shared by a part's penalties, and is kept for as long as the steps
converge quickly.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from regsel_formula.linalg.arrays import Bools, Floats, Ints, positions
from regsel_formula.models.family import Family
from regsel_formula.models.glm.expansion import Models, deviances_and_scores
from regsel_formula.models.glm.newton import Starts
from regsel_formula.models.glm.rows import Block, Rows, Sums, weighted
from regsel_formula.models.glm.theta import fit_with_theta
from regsel_formula.models.shrinkage.groups import GroupBases
from regsel_formula.models.shrinkage.quadratic import NotConverged, PenalizedQuadratic

_MOST_STEPS, _MOST_POLISHING, _MOST_TURNS = 200, 40, 200
# A Hessian is made again once a step promises more than this share of what the one before did.
_SLOW = 0.1
# An expansion has all the groups if they have at most so many coordinates, and otherwise those this near to entering.
_FEW, _NEARLY = 150, 0.85
# The tolerance of the descent within a step, as a share of that of the steps.
_INNER = 0.01


class _WorkingSet(NamedTuple):
    """One part's quadratic, which has only some of the groups, and so of the coordinates and the columns."""

    quadratic: PenalizedQuadratic
    groups: Bools
    coordinates: Ints
    columns: Ints


class PathPoints(NamedTuple):
    """Fits at some penalties. Each array is (parts, penalties, ...).

    Attributes:
        coordinates: Each part's are in its own bases, and are padded with zeros to one length.
    """

    coef: Floats
    coordinates: Floats
    theta: Floats

    def last_repeated(self, count: int) -> PathPoints:
        return PathPoints(*(own[:, -1:].repeat(count, axis=1) for own in self))


class _Steps(NamedTuple):
    """Steps to be tried, as arrays of (parts, penalties, ...).

    Attributes:
        coef, coordinates: Where they lead.
        savings: How much the penalty falls.
        promises: What they gain in all, to the first order.
        lengths: The square of a whole step, in units of the deviance.
    """

    coef: Floats
    coordinates: Floats
    savings: Floats
    promises: Floats
    lengths: Floats


class ProximalNewton:
    """Fits that move down the penalties, a run of them at a time.

    Attributes:
        scale: About the deviance without any group.
    """

    def __init__(self, rows: Rows, start: Models, bases: Sequence[GroupBases], free: Ints) -> None:
        """`start` has a model for each part."""
        self._rows, self._held_out, self.bases, self._free = rows, start.held_out, bases, free
        zeros = np.zeros((len(bases), 1, max(own.starts[-1] for own in bases)))
        self._fits = PathPoints(start.coef[:, None], zeros, start.theta[:, None])
        self._working: dict[int, _WorkingSet] = {}
        # The last two solutions: the size of the penalty, the coefficients and the coordinates.
        self._before: list[tuple[float, Floats, Floats]] = []
        self._evaluate()
        self.scale = float(self._deviance.max()) + 1e-8 * rows.weight * rows.unit

    def pulls(self, part: int) -> Floats:
        """(penalties, groups): for a group that is out, the lasso penalty below which it would come in."""
        bases = self.bases[part]
        return bases.lengths((bases.from_columns @ self._score[part].T).T) / bases.weights

    def solve(self, penalties: Floats, tolerance: float, theta_tolerance: float) -> PathPoints:
        """`penalties` is (parts, penalties, 2). The coefficients and any theta are fitted by turns."""
        sizes = penalties[0].sum(axis=1)
        self._predict(sizes)
        for _ in range(_MOST_TURNS):
            self._converge(penalties, tolerance * self.scale)
            if not self._rows.family.has_theta:
                break
            models, before = self._models(self._fits.coef), self._fits.theta
            theta = fit_with_theta(self._rows, models, Starts(models.coef, np.inf)).models.theta
            self._fits = self._fits._replace(theta=theta.reshape(before.shape))
            if np.allclose(self._fits.theta, before, rtol=theta_tolerance, atol=0):
                break
            self._evaluate()
        coef, coordinates, _ = self._fits
        self._before = [
            *self._before,
            *zip(sizes, coef.swapaxes(0, 1), coordinates.swapaxes(0, 1), strict=True),
        ][-2:]
        return self._fits

    def _predict(self, sizes: Floats) -> None:
        """Go on along the line through the last two solutions, unless the deviance is not finite there."""
        self._fits = last = self._fits.last_repeated(len(sizes))
        if len(self._before) == 2:
            (older, coef, coordinates), (latest, *_) = self._before
            ratios = ((latest - sizes) / (older - latest))[:, None]
            self._fits = last._replace(
                coef=last.coef + ratios * (last.coef - coef[:, None]),
                coordinates=last.coordinates + ratios * (last.coordinates - coordinates[:, None]),
            )
            if self._evaluate():
                return
            self._fits = last
        self._evaluate()

    def _models(self, coef: Floats, chosen: Bools | None = None) -> Models:
        """The chosen fits as a stack. No column is free, as no pass is to solve for any."""
        parts, places = np.nonzero(np.ones(coef.shape[:2], dtype=bool) if chosen is None else chosen)
        held_out = None if self._held_out is None else self._held_out[parts]
        free = np.zeros((len(parts), coef.shape[2]), dtype=bool)
        return Models(free, coef[parts, places], self._fits.theta[parts, places], held_out)

    def _evaluate(self) -> bool:
        coef = self._fits.coef
        deviance, score = deviances_and_scores(self._rows, self._models(coef))
        self._deviance, self._score = deviance.reshape(coef.shape[:2]), score.reshape(coef.shape)
        return bool(np.isfinite(deviance).all())

    def _wanted(self, part: int, least_pulls: Floats) -> Bools:
        """The groups that are in at some penalty, or whose pull there is above the least."""
        bases = self.bases[part]
        is_in = bases.lengths(self._fits.coordinates[part, :, : bases.starts[-1]]) > 0
        return np.asarray((is_in | (self.pulls(part) > least_pulls[:, None])).any(axis=0))

    def _lacks_group(self, part: int, lassos: Floats) -> bool:
        if not (working := self._working.get(part)):
            return True
        has_all = len(working.coordinates) == self.bases[part].starts[-1]
        return not has_all and bool((self._wanted(part, lassos) > working.groups).any())

    def _renew(self, parts: list[int], penalties: Floats, going: Bools) -> None:
        """Make these parts' working sets, each with the Hessian at the middle one of its fits that are going."""
        found, middles = [], np.zeros_like(going)
        for part in parts:
            bases, places = self.bases[part], np.flatnonzero(going[part])
            groups = self._wanted(part, _NEARLY * penalties[part, :, 0]) | (bases.starts[-1] <= _FEW)
            found.append((groups, *bases.only(groups, self._free)))
            middles[part, places[len(places) // 2]] = True
        models, wanted = self._models(self._fits.coef, middles), [columns for *_, columns in found]
        sums = self._rows.sum(partial(_curvatures, self._rows.family, models, wanted, self._rows.n))
        for part, (groups, bases, coordinates, columns), own in zip(parts, found, sums, strict=True):
            root = np.hstack(own).T if isinstance(own, list) else _root(own)
            quadratic = PenalizedQuadratic(root, bases, np.searchsorted(columns, self._free))
            self._working[part] = _WorkingSet(quadratic, groups, coordinates, columns)

    def _steps(self, penalties: Floats, going: Bools, shares: Floats, tolerance: float) -> _Steps:
        """For the fits that are going, their shares of the way to the best of their expansions."""
        fits = self._fits
        moves, changes = np.zeros(fits.coordinates.shape), np.zeros(fits.coef.shape)
        savings, slack, curvatures = np.zeros((3, *going.shape))
        for part in positions(going.any(axis=1)):
            quadratic, _, own, columns = self._working[part]
            rest = slice(int(going[part].argmax()), None)
            now, pairs = fits.coordinates[part, rest].take(own, 1), penalties[part, rest]
            scores, share = self._score[part, rest].take(columns, 1), shares[part, rest, None]
            best, change = quadratic.solve(scores, now, pairs, tolerance, is_step=True)
            moves[part][rest, own] = move = share * (best - now)
            changes[part][rest, columns] = share * change
            slack[part, rest] = after = quadratic.bases.costs(now + move, pairs)
            savings[part, rest] = quadratic.bases.costs(now, pairs) - after
            curvatures[part] = quadratic.largest_curvature
        promises = np.vecdot(self._score, changes) + savings - 1e-14 * slack
        lengths = np.vecdot(moves, moves) * curvatures / shares**2
        return _Steps(fits.coef + changes, fits.coordinates + moves, savings, promises, lengths)

    def _converge(self, penalties: Floats, tolerance: float) -> None:
        shape, rounding = penalties.shape[:2], 1e-13 * self.scale
        going, stale = np.ones(shape, dtype=bool), np.zeros(shape, dtype=bool)
        promised, shares = np.full(shape, np.inf), np.ones(shape)
        for number in range(_MOST_STEPS):
            parts = positions(going.any(axis=1))
            if renewed := [p for p in parts if stale[p].any() or self._lacks_group(p, penalties[p, :, 0])]:
                self._renew(renewed, penalties, going)
            steps = self._steps(penalties, going, shares, tolerance * _INNER)
            # The last digits of a promise are lost in the penalty's, but not those of the step's length. Along a
            # flat direction that never settles, so it counts only for a while.
            sizes, enough = steps.promises, tolerance
            if number >= _MOST_POLISHING:
                enough = max(tolerance, rounding)
            elif tolerance < rounding:
                sizes = np.maximum(sizes, 1e-4 * steps.lengths)
            taken = going & (sizes <= enough * shares)  # so small a step needs no check
            going &= ~taken
            if going.any():
                gained = self._try(steps, going, rounding)
                is_slow = steps.promises > np.maximum(_SLOW * promised, rounding)
                stale = going & (is_slow | (~gained & (shares == 1)))
                shares = np.where(going > gained, shares / 3, 1)
                promised = np.where(gained, steps.promises, np.inf)
                taken |= gained
            np.copyto(self._fits.coef, steps.coef, where=taken[:, :, None])
            np.copyto(self._fits.coordinates, steps.coordinates, where=taken[:, :, None])
            if not going.any():
                return
        raise NotConverged

    def _try(self, steps: _Steps, tried: Bools, rounding: float) -> Bools:
        """Mark the steps that gain enough of what they promise, and keep their deviances and scores."""
        deviance, score = deviances_and_scores(self._rows, self._models(steps.coef, tried))
        gains = (self._deviance[tried] - deviance) / 2 + steps.savings[tried]
        gained = np.zeros_like(tried)
        gained[tried] = own = (gains >= steps.promises[tried] / 10 - rounding) & np.isfinite(score).all(
            axis=1
        )
        self._deviance[gained], self._score[gained] = deviance[own], score[own]
        return gained


def _curvatures(family: Family, models: Models, columns: Sequence[Ints], n_rows: int, block: Block) -> Sums:
    """Each model's Hessian in its columns; or in a list its weighted rows, where those are its smaller root."""
    curvatures = family.loss.derivatives(block.y, block.linear(models.coef), models.theta[:, None])[2]
    roots = np.sqrt(weighted(curvatures, block.training_weights(models.held_out)))
    scaled = (block.x[own] * root for own, root in zip(columns, roots, strict=True))
    return tuple([own] if len(own) >= n_rows else own @ own.T for own in scaled)


def _root(hessian: Floats) -> Floats:
    ridge = 1e-11 * hessian.diagonal() + 1e-15 * hessian.diagonal().max(initial=0) + 1e-290
    return np.asarray(np.linalg.cholesky(hessian + np.diag(ridge)).T)
