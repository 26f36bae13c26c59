"""Wald tests on an estimate's covariance. For classical least squares they are the partial F tests."""

from collections.abc import Iterable

import numpy as np

from regsel_formula.linalg.arrays import RANK_TOLERANCE, Floats, Ints, echelon, invert_upper, lengths
from regsel_formula.linalg.solution import Solution
from regsel_formula.models.estimate import Estimate
from regsel_formula.models.ftest import FTest


def effects_with_errors(estimate: Estimate) -> Floats:
    """The effects as a column; beside it, for a robust covariance, its root. Any rotation carries both."""
    effects, root = estimate.solution.effects[:, None], estimate.covariance.root
    return np.hstack([effects, root]) if root.size else effects


def test_groups(estimate: Estimate, rows: Floats, groups: Iterable[Ints]) -> list[FTest]:
    """For each group of these rows, the test that its effects are zero if those of the rows above it are.

    The rows are those of `effects_with_errors`, in any orthonormal directions.
    """
    covariance, effects, root = estimate.covariance, rows[:, 0], rows[:, 1:].T
    standardized, tests = np.full(len(rows), np.nan), []
    if root.size:
        # Effects that are uncorrelated under the robust covariance. One without variance has no test.
        rotated, kept = echelon(root, np.sqrt(covariance.dispersion), len(rows))
        standardized[kept] = effects[kept] @ invert_upper(rotated[: kept.sum(), kept])
    for group in groups:
        ss, df = float(effects[group] @ effects[group]), len(group)
        test = FTest.of(ss, df, covariance.dispersion, covariance.df, estimate.floor)
        if root.size and np.isfinite(test.F):
            test = test.with_statistic(float(np.mean(standardized[group] ** 2)))
        tests.append(test)
    return tests


def test_columns(estimate: Estimate, solution: Solution, tested: Ints, given: Ints, effects: Floats) -> FTest:
    """The test of what the columns `tested` add to those `given`. `effects`, with errors, are the solution's."""
    rows, df = solution.rotate(effects, tested, given)
    return test_groups(estimate, rows, [np.arange(len(rows) - df, len(rows))])[0]


def test_equations(estimate: Estimate, rows: Floats, targets: Floats) -> FTest | None:
    """The test that rows @ coef equals the targets; None if the equations contradict each other."""
    solution, count = estimate.reported, len(rows)
    directions, gaps = (rows @ solution.inverse).T, rows @ solution.coef - targets
    rotated, kept = echelon(
        np.hstack([directions, effects_with_errors(estimate)]), lengths(directions), count
    )
    upper, carried = np.hsplit(rotated[: kept.sum()], [count])
    carried[:, 0] = z = gaps[kept] @ invert_upper(upper[:, kept])
    size = np.abs(z) @ np.abs(upper) + np.abs(targets) + np.abs(rows) @ np.abs(solution.coef)
    if (np.abs(z @ upper - gaps) > RANK_TOLERANCE * size)[~kept].any():
        return None
    return test_groups(estimate, carried, [np.arange(len(z))])[0]
