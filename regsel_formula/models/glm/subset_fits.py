"""The deviance, rank and cross-validated deviance of given sets of terms, and the tests between them."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

import numpy as np

from regsel_formula.linalg.arrays import Bools, Floats, Ints
from regsel_formula.models.criteria import CriterionContext, ErrorKind
from regsel_formula.models.family import Family
from regsel_formula.models.ftest import FTest, TestByFit
from regsel_formula.models.glm.expansion import Models, expand
from regsel_formula.models.glm.likelihood import pearson
from regsel_formula.models.glm.rows import Block, Sums, weighted
from regsel_formula.models.glm.stack import slices
from regsel_formula.models.glm.subspaces import Spans, Subspaces
from regsel_formula.models.glm.theta import added_deviance
from regsel_formula.models.least_squares.scorer import ranks_lost
from regsel_formula.models.scorer import Scorer, Subset, Subsets

_MOST_REMEMBERED = 4096


class SubsetFits(Scorer):
    """All of a generalized model's scorer but its moves. A fit that does not converge has an infinite deviance."""

    def __init__(
        self,
        subspaces: Subspaces,
        context: CriterionContext,
        robust: str | None,
        test_by_fit: TestByFit,
    ) -> None:
        """`test_by_fit` serves the tests that need more than two deviances."""
        self.subspaces = subspaces
        self.context = context
        self.family = subspaces.rows.family
        self.test_by_fit = test_by_fit
        self.widths = [len(columns) for columns in subspaces.candidates.term_columns]
        self.tests_by_deviance = not robust and not self.family.firth
        self._known: dict[bytes, tuple[Models, float]] = {}

    @property
    def failures(self) -> int:  # type: ignore[override]
        return self.subspaces.failures

    def fit(self, members: Bools) -> Subsets:
        spans = self.subspaces.spans(members)
        deviance = self.solve(spans)[1]
        return Subsets(members, deviance, spans.rank, deviance)

    def solve(self, spans: Spans, near: Floats | None = None) -> tuple[Models, Floats]:
        """The fitted models and their deviances. `near` has coefficients to start from."""
        if not 0 < len(spans) <= _MOST_REMEMBERED // 8:
            fits = self.subspaces.fit(spans, near, self.context.null_deviance)
            return fits.models, fits.deviance
        if len(self._known) > _MOST_REMEMBERED:
            self._known.clear()
        keys = [kept.tobytes() for kept in spans.kept]
        if new := [row for row, key in enumerate(keys) if key not in self._known]:
            fits = self.subspaces.fit(
                spans[new], None if near is None else near[new], self.context.null_deviance
            )
            self._known |= {
                keys[row]: (fits.models[i : i + 1], fits.deviance[i]) for i, row in enumerate(new)
            }
            if len(new) == len(keys):
                return fits.models, fits.deviance
        models, deviances = zip(*map(self._known.__getitem__, keys), strict=True)
        return Models.join(list(models)), np.array(deviances)

    def ranks_lost(self, terms: Collection[int], leaving: Sequence[int]) -> Ints:
        return ranks_lost(self.subspaces.for_rank, terms, leaving)

    def rounding(self, bounds: Floats) -> Floats:
        """By how much such bounds on the deviance could be too high."""
        null = self.context.null_deviance
        return np.asarray(
            1e-7 * np.abs(bounds) + 1e-13 * (null if null < np.inf else 0) + 100 * self.context.floor
        )

    def members(self, terms: Collection[int]) -> Bools:
        members = np.zeros((1, len(self.widths)), dtype=bool)
        members[0, list(terms)] = True
        return members

    def dispersions(self, members: Bools) -> tuple[Floats, Floats]:
        """Each model's dispersion, and its degrees of freedom."""
        if not self.family.has_dispersion:
            return np.ones(len(members)), np.full(len(members), np.inf)
        spans = self.subspaces.spans(members)
        df = self.context.n - spans.rank
        return pearson(self.subspaces.rows, self.solve(spans)[0]) / np.maximum(df, 1), df.astype(float)

    def test(self, smaller: Subset, larger: Subset) -> dict[str, Any]:
        row = self.f_test(smaller, larger).row(self.family)
        return {name: row[name] for name in ("df", self.family.statistic, "p_value")}

    def f_test(self, smaller: Subset, larger: Subset) -> FTest:
        if not self.tests_by_deviance:
            return self.test_by_fit(larger.terms, larger.terms - smaller.terms, False)
        df, (dispersion, df_resid) = larger.rank - smaller.rank, self.dispersions(self.members(larger.terms))
        gain = max(smaller.deviance - larger.deviance, 0) if df else 0.0
        return FTest.of(gain, df, dispersion[0], df_resid[0], self.context.floor)

    def prediction_errors(self, subsets: Subsets, error_kind: ErrorKind) -> Floats:
        return np.asarray(self.cross_validate(subsets.members)[0])

    def cross_validate(self, members: Bools, near: Floats | None = None) -> Floats:
        """(2, models): the held-out deviance; and the rank that training parts lack, which makes that infinite."""
        errors, lacking = self._errors_by_fold(members, near)
        return np.array([errors.sum(axis=0), lacking])

    def cv_standard_errors(self, members: Bools) -> Floats:
        return self.subspaces.candidates.standard_errors(self._errors_by_fold(members, None)[0])

    def _errors_by_fold(self, members: Bools, near: Floats | None) -> tuple[Floats, Ints]:
        subspaces, whole = self.subspaces, self.subspaces.spans(members)
        n_folds, count = len(subspaces.candidates.folds), len(members)
        spans = Spans.join([subspaces.spans(members, fold) for fold in range(n_folds)])
        lacking = np.maximum(whole.rank - spans.rank.reshape(n_folds, count), 0).sum(axis=0)
        errors, coef = np.full(n_folds * count, np.inf), self.solve(whole, near)[0].coef
        wanted = np.flatnonzero(np.tile(lacking == 0, n_folds))
        size = subspaces.stack_size(int(whole.rank.max()))
        for rows in (wanted[some] for some in slices(len(wanted), size)):
            fits = subspaces.fit(spans[rows], coef[rows % count], self.context.null_deviance, rows // count)
            errors[rows[fits.converged]] = self._held_out(fits.models[fits.converged])
        return errors.reshape(n_folds, count), lacking

    def _held_out(self, models: Models) -> Floats:
        """A separated fit is still on the move, and held-out rows that move with it are taken to their limits."""
        rows, family, drift = self.subspaces.rows, self.family, np.zeros(models.coef.shape)
        if family.distribution.edges and not family.firth and len(models):
            (is_extreme,) = rows.sum(partial(_count_extreme, family, models))
            if len(suspects := np.flatnonzero(is_extreme)):
                drift[suspects] = expand(rows, models[suspects]).step
        return np.asarray(rows.sum(partial(held_out_deviance, family, models, drift))[0])


def _count_extreme(family: Family, models: Models, block: Block) -> Sums:
    mean = family.link.inverse(block.linear(models.coef))
    return ((family.variance(mean) < 1e-5).sum(axis=1),)


def held_out_deviance(family: Family, models: Models, drift: Floats | None, block: Block) -> Sums:
    assert models.held_out is not None
    eta = block.linear(models.coef)
    if drift is not None and drift.any():
        moves = drift @ block.x
        eta = np.where(np.abs(moves) > 1e-3, np.copysign(np.inf, moves), eta)
    deviances = family.deviances(block.y, eta, models.theta[:, None])
    if family.has_theta:
        deviances += added_deviance(block, models.theta)
    is_held = block.folds == models.held_out[:, None]
    return (weighted(np.where(is_held, deviances, 0), block.weights).sum(axis=1),)
