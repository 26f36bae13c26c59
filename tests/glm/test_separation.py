"""Separation, against linear programming; and Firth's correction, against its definition."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from glm_oracle import LINKS, outcomes, random_case, theirs
from scipy import optimize, special

import regsel_formula as rs

pytestmark = pytest.mark.filterwarnings("ignore::regsel_formula.RegselWarning")
close = partial(np.testing.assert_allclose, rtol=1e-6, atol=1e-7)


def separated_rows(x, sign):
    """The most rows that one direction can take to their edge, while it moves no row the wrong way."""
    at_edge, count = sign != 0, np.count_nonzero(sign)
    x = np.linalg.svd(x, full_matrices=False)[0][:, : np.linalg.matrix_rank(x)]
    found = optimize.linprog(
        np.append(np.zeros(x.shape[1]), -np.ones(count)),
        A_ub=np.hstack([-(x * sign[:, None])[at_edge], np.eye(count)]),
        b_ub=np.zeros(count),
        A_eq=np.pad(x[~at_edge], [(0, 0), (0, count)]),
        b_eq=np.zeros(len(x) - count),
        bounds=[(-1e6, 1e6)] * x.shape[1] + [(0, 1)] * count,
        method="highs-ipm",
    )
    return np.flatnonzero(at_edge)[found.x[x.shape[1] :] > 0.5]


@pytest.mark.parametrize("seed", [seed for seed in range(120) if seed % 10 < 8])
def test_the_rows_that_are_fitted_perfectly_are_those_of_the_linear_program(seed):
    case = random_case(seed)
    y = case.column("y", 0) / case.column("m", 1)
    rows = separated_rows(case.matrix(case.columns), (y == 1) * (case.family == "binomial") - 1.0 * (y == 0))

    result = rs.fit(case.formula, case.data)

    assert np.flatnonzero(np.isinf(result.predict(case.data, scale="link"))).tolist() == rows.tolist()
    assert (result.predict(case.data).iloc[rows] == y[rows]).all()
    assert np.isinf(result.coef).any() == bool(len(rows)) == ("Separation" in result.summary())
    assert result.coef_table.p_value[np.isinf(result.coef)].isna().all()


def test_a_level_without_events_runs_away_and_leaves_the_rest_as_without_it():
    data = outcomes(3).assign(event=lambda d: d.event * (d.g != "c"))
    rest = theirs("binomial", "x + g", data[data.g != "c"])

    result = rs.fit("event ~ x + g | family(binomial)", data)

    for model in result, pickle.loads(pickle.dumps(result)):
        assert model.coef["g[T.c]"] == model.raw_coef["g[T.c]"] == -np.inf
        close(model.coef_table.loc[rest.params.index, ["estimate", "se"]].T, [rest.params, rest.bse])
        assert model.means("g").estimate[2] == 0 and np.isnan(model.means("g").upper[2])
        assert "firth=true" in model.summary()
    close(result.test("g").chi2, theirs("binomial", "x", data).deviance - rest.deviance)
    robust = rs.fit("event ~ x + g | family(binomial) | robust(HC0)", data).anova(2)
    close(robust.chi2["g"], result.test("g").chi2)
    close(robust.chi2["x"], rest.model.fit(cov_type="HC0", tol=1e-13).tvalues.x ** 2)
    far = result.predict({"x": [-1e3, 1e3], "g": ["c", "c"]})
    assert far.tolist() == [0, 0]
    shares = data.g[data.g != "c"].value_counts(normalize=True)
    eta = rest.params.Intercept + rest.params.x + shares.b * rest.params["g[T.b]"]
    close(result.means("x", at=[1]).estimate, special.expit(eta))


@pytest.mark.parametrize("code", [1e4, 99999999, 999999999])
@pytest.mark.parametrize(("family", "response", "sign"), [("binomial", "event", 1), ("poisson", "count", -1)])
def test_a_row_far_out_is_no_separation(code, family, response, sign):
    data = outcomes(3)
    rest, data.loc[0, ["x", response]] = theirs(family, "x + z", data[1:]), (sign * code, max(sign, 0))

    result = rs.fit(f"{response} ~ x + z | family({family})", data)

    close(result.coef_table[["estimate", "se"]].T, [rest.params, rest.bse], rtol=1e-4)


def test_the_difference_of_two_levels_without_events_has_no_sign():
    data = {"g": list("aaabbbbccc"), "y": [0, 0, 0, 0, 0, 0, 0, 2, 1, 3]}

    result = rs.fit("y ~ g | family(poisson)", data)

    np.testing.assert_array_equal(result.coef, [-np.inf, np.nan, np.inf])
    close(result.means("g").estimate, [0, 0, 2])


def test_a_level_of_only_events_among_rare_events_runs_upward():
    data = {"y": [1, 1] + [1] * 20 + [0] * 50_000, "odd": [True] * 2 + [False] * 50_020}

    close(rs.fit("y ~ odd | family(binomial)", data).coef, [np.log(20 / 50_000), np.inf])


def test_firths_fit_of_a_table_adds_a_half_to_each_cell():
    data = {"t": [0, 1], "hits": [0, 7], "m": [9, 10]}

    result = rs.fit("hits ~ t | family(binomial, trials=m, firth=true)", data)

    close(result.coef, [np.log(0.5 / 9.5), np.log(7.5 / 3.5 * 9.5 / 0.5)])


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize("seed", range(8))
def test_firths_fit_solves_the_adjusted_score_equations(link, seed):
    case = random_case(seed, ("binomial", link))
    x, m, w = case.matrix(case.columns), case.column("m", 1), case.column("w", 1)

    result = rs.fit(case.formula.replace("link=", "firth=true, link="), case.data)

    eta = result.predict(case.data, scale="link").to_numpy()
    mean, rest, slope = (function(eta) for function in LINKS[link])
    with np.errstate(all="ignore"):
        ratio = np.nan_to_num(w * m * slope / (mean * rest), posinf=0)
    basis = np.linalg.svd(x * np.sqrt(ratio * slope)[:, None], full_matrices=False)[0][
        :, : result.criteria["p"]
    ]
    bend = {"logit": rest - mean, "probit": -eta, "cloglog": 1 - np.exp(eta)}[link]
    close(x.T @ (ratio * (case.column("y", 0) / m - mean) + (basis**2).sum(axis=1) * bend / 2), 0, atol=1e-5)


def test_firths_tests_compare_penalized_likelihoods():
    data = outcomes(4, 40).assign(event=lambda d: d.event * (d.g != "c"))
    x = np.column_stack([np.ones(40), data.x, pd.get_dummies(data.g, drop_first=True)]).astype(float)

    def least(count):
        def misfit(coef):
            p = special.expit(x[:, :count] @ coef)
            return (
                -2 * np.log(np.where(data.event, p, 1 - p)).sum()
                - np.linalg.slogdet(x.T * p * (1 - p) @ x)[1]
            )

        return optimize.minimize(misfit, np.zeros(count), tol=1e-10).fun

    formula = "event ~ x + g | family(binomial, firth=true)"
    close(rs.fit(formula, data).test("g").chi2, least(2) - least(4))
    close(
        rs.fit(f"{formula} | select(F, method=forward, keep=x, enter=1)", data).steps.chi2,
        least(2) - least(4),
    )


@pytest.mark.parametrize("seed", range(4))
def test_the_best_firth_model_is_the_best_of_all(seed):
    case = random_case(seed, ("binomial", "logit"), most_terms=5)
    family = case.formula.partition(" | ")[2].replace("link=", "firth=true, link=")
    fixed = [str(int(case.intercept))] + ["offset(o)"] * ("o" in case.data)
    each = [rs.fit(f"y ~ {' + '.join([*fixed, *model])} | {family}", case.data) for model in case.models()]

    result = rs.fit(f"y ~ {' + '.join([*fixed, *case.columns])} | {family} | select(AIC)", case.data)

    assert result.proven
    close(result.criteria["AIC"], min(fit.criteria["AIC"] for fit in each))
