"""The lasso: its path of penalties, the choice of one by cross-validation, and the fit there."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regsel_formula.linalg.arrays import Floats
from regsel_formula.models.shrinkage.groups import PenalizedGroups
from regsel_formula.models.shrinkage.surface import Coefficients, Surface

_N_PENALTIES = 100
# A ridge never leaves a term out, so its path begins where that of this mix would.
_LEAST_MIX = 1e-3
# On the way to one penalty, each is so much of the one before.
_STRIDE = 0.75
BLENDS = (0.0, 0.25, 0.5, 0.75, 1.0)


@dataclass(frozen=True, eq=False)
class Tuning:
    """What cross-validation finds along a path.

    Attributes:
        fits: On all the rows, at each penalty, before any blend.
        errors, standard_errors: (blends, penalties).
    """

    penalties: Floats
    blends: tuple[float, ...]
    fits: Coefficients
    errors: Floats
    standard_errors: Floats

    def choice(self, one_se: bool) -> tuple[int, int]:
        """The places of the blend and the penalty. Of equals, the larger penalty wins, and then the smaller blend."""
        errors = self.errors.T.ravel()
        best = int((errors <= errors.min() * (1 + 1e-10)).argmax())
        if one_se:
            near = self.errors <= errors[best] + self.standard_errors.T.ravel()[best]
            penalty = int(near.any(axis=0).argmax())
            return int(self.errors[:, penalty].argmin()), penalty
        return best % len(self.blends), best // len(self.blends)


@dataclass(frozen=True, eq=False)
class Lasso:
    """The lasso, or with a `mix` below 1 the elastic net. A *blend* is the share of the unshrunken refit."""

    surface: Surface
    groups: PenalizedGroups
    mix: float = 1.0

    @cached_property
    def largest_penalty(self) -> float:
        return self.surface.largest_penalty(self.groups) / max(self.mix, _LEAST_MIX)

    @property
    def penalties(self) -> Floats:
        """Evenly spaced in their logarithms. If no term can come in, any one serves."""
        candidates, largest = self.surface.candidates, self.largest_penalty
        least = 0.01 if candidates.matrix.shape[1] - 2 > candidates.rfactor.n_rows else 1e-4
        least *= _LEAST_MIX if self.mix < _LEAST_MIX else 1
        return largest * np.geomspace(1, least, _N_PENALTIES) if largest else np.ones(1)

    def path(self, penalties: Floats) -> Coefficients:
        return self.surface.lasso(self.groups, penalties, self.mix, [None], is_final=False)[0]

    def way_to(self, penalty: float) -> Floats:
        """The penalties from the largest down to this one, along which its fit is quickly found."""
        count = np.ceil(np.log(max(self.largest_penalty / penalty, 1)) / -np.log(_STRIDE))
        return np.asarray(penalty / _STRIDE ** np.arange(count, -1, -1))

    def fit(self, penalty: float, blend: float) -> Coefficients:
        path = self.surface.lasso(self.groups, self.way_to(penalty), self.mix, [None], is_final=True)[0]
        return self._blended(path[-1:], None, (blend,))

    def tune(self, penalty: float | None, blends: tuple[float, ...]) -> Tuning:
        """Over the whole path, or at one penalty."""
        penalties, folds = self.way_to(penalty) if penalty else self.penalties, self.surface.folds
        paths = self.surface.lasso(self.groups, penalties, self.mix, [None, *folds], is_final=False)
        wanted = slice(-1 if penalty else 0, None)
        whole, *parts = (path[wanted] for path in paths)
        found = self.surface.cross_validate(
            [self._blended(own, fold, blends) for fold, own in enumerate(parts)]
        )
        errors, standard_errors = (values.reshape(len(blends), -1) for values in found)
        if any(blends):
            errors[np.isnan(self._blended(whole, None, blends).coef[:, 0]).reshape(errors.shape)] = np.inf
        return Tuning(penalties[wanted], blends, whole, errors, standard_errors)

    def _blended(self, fits: Coefficients, part: int | None, blends: tuple[float, ...]) -> Coefficients:
        """All the fits with the first blend, then with the next. NaN where the refit would leave no residuals."""
        if not any(blends):
            return fits
        candidates = self.surface.candidates
        models, places = np.unique(fits.members, axis=0, return_inverse=True)
        n_rows = (candidates.rfactor if part is None else candidates.folds[part][0]).n_rows
        refits = Coefficients(
            models, np.full((len(models), fits.coef.shape[1]), np.nan), np.ones(len(models))
        )
        if (can_fit := candidates.column_masks(models).sum(axis=1) < n_rows).any():
            refits.assign(can_fit, self.surface.fit(models[can_fit], part))
        refits = refits[places.ravel()]

        def mixed(share: float) -> Coefficients:
            theta = 1 / ((1 - share) / fits.theta + share / refits.theta)
            return Coefficients(fits.members, (1 - share) * fits.coef + share * refits.coef, theta)

        return Coefficients.join([mixed(share) if share else fits for share in blends])
