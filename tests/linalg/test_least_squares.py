from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from oracle import least_squares
from scipy import integrate, special

import regsel_formula as rs
from regsel_formula.linalg.arrays import echelon
from regsel_formula.linalg.rfactor import compress
from regsel_formula.linalg.updating import UpdatableQR
from regsel_formula.models.ftest import log_p_value

seeds = st.integers(0, 10**6)


def blocks(rows, weights, cuts):
    return [(np.array(rows[part], order="F"), weights[part]) for part in np.split(np.arange(len(rows)), cuts)]


@given(seeds, st.integers(3, 40), st.integers(1, 30))
def test_a_triangle_has_the_cross_products_of_its_rows_however_they_are_cut_and_merged(seed, n, p):
    rng = np.random.default_rng(seed)
    rows, weights = np.column_stack([np.ones(n), rng.normal(5, 2, (n, p + 1))]), rng.uniform(0.1, 4, n)
    parts = blocks(rows, weights, np.sort(rng.choice(np.arange(1, n), 2, replace=False)))

    triangle = compress(parts[:2]).merge(compress(parts[2:]))

    np.testing.assert_allclose(triangle.r.T @ triangle.r, rows.T * weights @ rows, rtol=1e-11)
    assert triangle.n_rows == n
    assert not triangle.r[1:, 0].any()


@given(seeds, st.integers(1, 130), st.integers(1, 220))
def test_echelon_keeps_the_earliest_columns_that_add_rank(seed, height, width):
    rng = np.random.default_rng(seed)
    matrix, fresh = rng.normal(size=(height, width)), rng.random(width) < 0.6
    for column in np.flatnonzero(~fresh):
        matrix[:, column] = matrix[:, :column][:, fresh[:column]][:, :3].sum(axis=1)

    rotated, kept = echelon(matrix, 1.0, width)

    np.testing.assert_array_equal(kept, fresh & (np.cumsum(fresh) <= height))
    np.testing.assert_allclose(rotated.T @ rotated, matrix.T @ matrix, atol=1e-9)
    assert not np.tril(rotated[:, kept], -1).any()


@given(seeds)
def test_a_basis_prices_every_move_as_a_fresh_fit_would(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(25, 12))
    x[:, 5], x[:, 9], x[:, 10] = x[:, 0] + x[:, 1], x[:, 3] - x[:, 6], x[:, 2] + 1e-5 * x[:, 10]
    y = x[:, :4].sum(axis=1) + rng.normal(size=25)
    groups = [np.array(g) for g in ([0], [1], [2, 3], [4, 5, 6], [7], [8, 9], [10], [11])]
    inside = {0, 1, 3}
    basis = UpdatableQR(np.column_stack([x, y]), np.concatenate([groups[g] for g in sorted(inside)]))

    for move in rng.integers(len(groups), size=25).tolist():
        adding = move not in inside
        inside ^= {move}
        _, sse, rank = least_squares(x[:, [c for g in inside for c in groups[g]]], y)
        df, after = (basis.additions if adding else basis.removals)([groups[move]])
        assert (df[0], after[0]) == (abs(rank - basis.rank), pytest.approx(sse, rel=1e-8))
        (basis.add if adding else basis.remove)(groups[move])
        assert (basis.rank, basis.sse) == (rank, pytest.approx(sse, rel=1e-8))


@pytest.mark.parametrize(
    ("df", "df_resid", "f"), [(1, 5000, 3000), (9, 800, 900), (40, 10**6, 60), (2, 30, 1e25)]
)
def test_a_p_value_too_small_for_a_float_still_has_its_logarithm(df, df_resid, f):
    a, b, odds = df_resid / 2, df / 2, f * df / df_resid
    x = 1 / (1 + odds)
    # The beta integral from 0 to x, with t = x exp(-s / a) and the tiny factor taken out.
    rest = integrate.quad(lambda s: np.exp(-s) * ((1 - x * np.exp(-s / a)) / (1 - x)) ** (b - 1), 0, 200)[0]
    expected = a * np.log(x) + (b - 1) * np.log1p(-x) + np.log(rest / a) - special.betaln(a, b)

    assert expected < np.log(1e-308)
    assert log_p_value([odds * df_resid], df, df_resid)[0] == pytest.approx(expected, rel=1e-10)


def exact_solution(x, y):
    """The normal equations in rational arithmetic."""
    rows = [[Fraction(value) for value in [*row, target]] for row, target in zip(x, y, strict=True)]
    size = len(rows[0]) - 1
    system = [[sum(row[i] * row[j] for row in rows) for j in range(size + 1)] for i in range(size)]
    for i in range(size):
        system[i] = [value / system[i][i] for value in system[i]]
        for k in set(range(size)) - {i}:
            system[k] = [a - system[k][i] * b for a, b in zip(system[k], system[i], strict=True)]
    return np.array([float(row[-1]) for row in system])


def test_longleys_collinear_data_gives_twelve_digits():
    data = sm.datasets.longley.load_pandas().data
    x = np.column_stack([np.ones(16), data.iloc[:, 1:]])

    np.testing.assert_allclose(rs.fit("TOTEMP ~ .", data).coef, exact_solution(x, data.TOTEMP), rtol=1e-12)


def test_a_tenth_degree_polynomial_far_from_zero_gives_nine_digits():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.uniform(3, 9, 60), "y": rng.normal(size=60)})
    powers = [[Fraction(x) ** k for k in range(11)] for x in data.x]

    np.testing.assert_allclose(rs.fit("y ~ x^10", data).raw_coef, exact_solution(powers, data.y), rtol=1e-9)
