"""Tests of linear hypotheses: by the likelihood ratio, or else Wald's, which for least squares is the partial F."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from regsel_formula.errors import ModelError, counted
from regsel_formula.linalg.absorbed_solution import AbsorbedSolution, AnySolution
from regsel_formula.linalg.arrays import (
    RANK_TOLERANCE,
    Floats,
    Ints,
    concatenate,
    echelon,
    invert_upper,
    lengths,
)
from regsel_formula.linalg.arrow import ArrowMatrix
from regsel_formula.linalg.solution import Solution
from regsel_formula.linalg.subspace import Subspace
from regsel_formula.models.covariance import Covariance
from regsel_formula.models.estimate import Estimate
from regsel_formula.models.ftest import FTest
from regsel_formula.models.leverage import CLUSTERED


class Likelihood(ABC):
    """A model whose deviance is not quadratic, with its rows, so that it can be fitted again under a hypothesis."""

    @property
    @abstractmethod
    def deviance(self) -> float:
        """What criteria and tests compare. Only for the negative binomial does it differ from the estimate's."""

    @cached_property
    @abstractmethod
    def solution(self) -> Solution:
        """The fitted coefficients, as effects in a basis that the rows' own weights make orthonormal."""

    @property
    @abstractmethod
    def has_tests(self) -> bool: ...

    @abstractmethod
    def constrained(self, gaps: Floats, directions: Floats) -> float:
        """The least deviance once those effects have moved back by these gaps, along these orthonormal rows."""

    @abstractmethod
    def overdispersion(self) -> float | None:
        """How many times as much as the family allows the counts vary, if that is clearly more than once."""


@dataclass(frozen=True, eq=False)
class Tester:
    """The tests of one estimate. Each rotates the effects until the hypothesis is that some of them are zero.

    Attributes:
        estimate: For likelihood-ratio tests, with the likelihood's solution in place of its own.
        fallback: Under `robust`, a term that runs away has no Wald test, and gets this tester's.
    """

    estimate: Estimate
    likelihood: Likelihood | None = None
    fallback: Tester | None = None

    @classmethod
    def of(cls, estimate: Estimate, likelihood: Likelihood | None) -> Tester:
        estimate.require("tests")
        if likelihood is None or not likelihood.has_tests:
            return cls(estimate)
        if estimate.covariance.robust:
            df = estimate.df_resid if estimate.family.has_dispersion else np.inf
            plain = replace(estimate, covariance=Covariance(estimate.covariance.dispersion, df))
            return cls(estimate, fallback=cls.of(plain, likelihood) if estimate.separation else None)
        return cls(replace(estimate, solution=likelihood.solution, separation=None), likelihood)

    @property
    def name(self) -> str:
        family, robust = self.estimate.family, self.estimate.covariance.robust
        if robust or not (self.likelihood or family.is_normal):
            return f"{robust or ''} Wald test".lstrip()
        return (
            "partial F test"
            if family.has_dispersion
            else "penalized " * family.firth + "likelihood-ratio test"
        )

    @property
    def effects(self) -> Floats:
        """A column, and beside it what a rotation must carry too: a robust covariance's root, or the directions."""
        estimate = self.estimate
        effects, carried = estimate.solution.effects[:, None], estimate.covariance.root
        carried = np.eye(estimate.rank) if self.likelihood else carried
        return np.hstack([effects, carried]) if carried.size else effects

    def test_groups(self, rows: Floats, groups: Iterable[Ints]) -> list[FTest]:
        """For each run of these rows, the test that its effects are zero if those of the rows above it are.

        The rows are those of `effects`, in any orthonormal directions.
        """
        if self.estimate.covariance.robust == CLUSTERED:
            return [self._by_clusters(rows[group]) for group in groups]
        return (self._by_likelihood if self.likelihood else self._by_covariance)(rows, groups)

    def _by_likelihood(self, rows: Floats, groups: Iterable[Ints]) -> list[FTest]:
        @cache
        def deviance(count: int) -> float:
            assert self.likelihood
            return self.likelihood.constrained(rows[:count, 0], rows[:count, 1:])

        return [
            self._test(max(deviance(g.max() + 1) - deviance(g.min()), 0) if len(g) else 0.0, len(g))
            for g in groups
        ]

    def _by_covariance(self, rows: Floats, groups: Iterable[Ints]) -> list[FTest]:
        effects, root = rows[:, 0], rows[:, 1:].T
        standardized, tests = np.full(len(rows), np.nan), []
        if root.size:
            # Effects that are uncorrelated under the robust covariance. One without variance has no test.
            rotated, kept = echelon(root, np.sqrt(self.estimate.covariance.dispersion), len(rows))
            standardized[kept] = effects[kept] @ invert_upper(rotated[: kept.sum(), kept])
        for group in groups:
            test = self._test(float(effects[group] @ effects[group]), len(group))
            if root.size and np.isfinite(test.F):
                test = test.with_statistic(float(np.mean(standardized[group] ** 2)))
            tests.append(test if self.estimate.family.is_normal else replace(test, SS=np.nan))
        return tests

    def _by_clusters(self, rows: Floats) -> FTest:
        """Of these effects alone. To allow for those above them too would use up the few ranks of the sandwich."""
        effects, root, covariance = rows[:, 0], rows[:, 1:], self.estimate.covariance
        test = self._test(float(effects @ effects), len(rows))
        if np.isfinite(test.F):
            variances, directions = np.linalg.eigh(root @ root.T)
            variances[variances <= covariance.least_variance] = np.nan
            test = test.with_statistic(float(np.mean((effects @ directions) ** 2 / variances)))
        return test if self.estimate.family.is_normal else replace(test, SS=np.nan)

    def require_clusters(self, df: int, p_value: float, subject: str) -> None:
        """A test that could not be made must not pass for one that found nothing."""
        if (
            (cluster := self.estimate.encoder.cluster)
            and df
            and np.isnan(p_value)
            and not self.estimate.is_exact
        ):
            raise ModelError(
                f"The {self.estimate.covariance.df + 1:,} clusters of {cluster.name} are too few to test {subject}, "
                f"with {counted(df, 'coefficient')}. Choose by a criterion, as select(BIC) does, or use fewer terms."
            )

    def _test(self, gain: float, df: int) -> FTest:
        covariance = self.estimate.covariance
        return FTest.of(gain, df, covariance.dispersion, covariance.df, self.estimate.floor)

    def unless_unbounded(self, test: FTest, columns: Ints) -> FTest:
        """A Wald test of a coefficient that runs away means nothing."""
        return test.with_statistic(np.nan) if self.estimate.is_unbounded[columns].any() else test

    def test_columns(self, tested: Ints) -> FTest:
        """The test of what these columns add to all the others."""
        if self.fallback and self.estimate.is_unbounded[tested].any():
            return self.fallback.test_columns(tested)
        solution = self.estimate.reported
        return self.test_given(solution, self.effects, tested, solution.others(tested))

    def test_given(self, solution: AnySolution, effects: Floats, tested: Ints, given: Ints) -> FTest:
        """The test of what the columns `tested` add to those `given`. `effects` are the solution's."""
        if isinstance(solution, AbsorbedSolution):
            return self.test_nested(
                solution.unspanned(given), solution.unspanned(concatenate([given, tested]))
            )
        rows, df = solution.rotate(effects, tested, given)
        return self.unless_unbounded(
            self.test_groups(rows, [np.arange(len(rows) - df, len(rows))])[0], tested
        )

    def test_nested(self, outer: Subspace, inner: Subspace, effects: Floats | None = None) -> FTest:
        """As `test_groups`, beside a large factor: that the effects in `outer` are zero if those in `inner` are."""
        covariance, tested = self.estimate.covariance, outer.less(inner)
        effects = self.estimate.solution.effects if effects is None else effects
        test = self._test(float(np.square(tested.project(effects)).sum()), tested.dimension)
        if not isinstance(sandwich := covariance.sandwich, ArrowMatrix) or not np.isfinite(test.F):
            return test
        if covariance.robust != CLUSTERED:
            least = RANK_TOLERANCE**2 * covariance.dispersion
            both, above = (sandwich.inverse_form(effects, own, least) for own in (outer, inner))
            wald = float(np.maximum(both - above, 0))
        elif test.df <= covariance.df:
            wald = sandwich.inverse_form(effects, tested, covariance.least_variance)
        else:
            wald = np.nan
        return test.with_statistic(wald / test.df)

    def test_equations(self, rows: Floats, targets: Floats) -> FTest | None:
        """The test that rows @ coef equals the targets; None if the equations contradict each other."""
        if self.fallback and rows[:, self.estimate.is_unbounded].any():
            return self.fallback.test_equations(rows, targets)
        solution, count = self.estimate.reported, len(rows)
        directions, gaps = (rows @ solution.inverse).T, rows @ solution.coef - targets
        rotated, kept = echelon(np.hstack([directions, self.effects]), lengths(directions), count)
        upper, carried = np.hsplit(rotated[: kept.sum()], [count])
        carried[:, 0] = z = gaps[kept] @ invert_upper(upper[:, kept])
        size = np.abs(z) @ np.abs(upper) + np.abs(targets) + np.abs(rows) @ np.abs(solution.coef)
        if (np.abs(z @ upper - gaps) > RANK_TOLERANCE * size)[~kept].any():
            return None
        if isinstance(solution, AbsorbedSolution):
            basis = directions[:, kept] @ invert_upper(upper[:, kept])
            return self.test_nested(Subspace(basis), Subspace(basis[:, :0]), basis @ z)
        test = self.test_groups(carried, [np.arange(len(z))])[0]
        return self.unless_unbounded(test, np.flatnonzero(rows.any(axis=0)))
