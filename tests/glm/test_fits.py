"""Generalized fits and their tests, against statsmodels, arithmetic and a general optimizer."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from glm_oracle import MODELS, outcomes, theirs
from scipy import optimize, stats

import regsel_formula as rs
from regsel_formula.models.distributions import BINOMIAL, GAMMA, POISSON
from regsel_formula.models.ftest import log_p_value
from regsel_formula.models.glm import likelihood, newton

pytestmark = pytest.mark.filterwarnings("ignore::regsel_formula.RegselWarning", "ignore:The .* link function")
close = partial(np.testing.assert_allclose, rtol=2e-6, atol=1e-9)
DATA = outcomes(1)


@pytest.mark.parametrize("family", MODELS)
@pytest.mark.parametrize("terms", ["x*g + z", "0 + g + x", "1"])
def test_a_fit_has_statsmodels_numbers(family, terms):
    other = theirs(family, terms, DATA, weights=DATA.w, offset=DATA.o)
    formula = f"{MODELS[family].response} ~ {terms} + offset(o) | family({family}) | weights(w)"

    result = rs.fit(formula, DATA)

    quantile = stats.norm.ppf(0.975) if other.scale == 1 else stats.t.ppf(0.975, other.df_resid)
    table = result.coef_table.loc[other.params.index]
    close(table[["estimate", "se", "p_value"]].T, [other.params, other.bse, other.pvalues])
    close(table[["lower", "upper"]], other.conf_int())
    assert ("z" in table) == (other.scale == 1)
    close([result.criteria["deviance"], result.criteria.get("dispersion", 1)], [other.deviance, other.scale])
    if terms != "0 + g + x":
        close(result.criteria["null_deviance"], theirs(family, "1", DATA, DATA.w, DATA.o).deviance)
    close(result.fitted, other.fittedvalues)
    linear = other.get_prediction(DATA, offset=DATA.o, which="linear")
    limits = other.model.family.link.inverse(
        np.c_[linear.predicted] + np.outer(linear.se, [-1, 1]) * quantile
    )
    for model in result, pickle.loads(pickle.dumps(result)), rs.fit(result.formula, DATA):
        close(model.predict(DATA, "confidence")[["lower", "upper"]], np.sort(limits, axis=1))
        close(model.predict(DATA, scale="link"), linear.predicted)
        assert model.summary().split("Model")[1] == result.summary().split("Model")[1]


@pytest.mark.parametrize("family", ["binomial", "binomial, trials=m", "poisson"])
def test_likelihoods_influence_and_robust_errors_are_statsmodels(family):
    other, formula = theirs(family, "x + g", DATA), f"{MODELS[family].response} ~ x + g | family({family})"
    x, (n, p) = other.model.exog, other.model.exog.shape
    scores = x * other.model.score_factor(other.params.to_numpy())[:, None]
    leverage = np.einsum("ij,jk,ik->i", x, other.cov_params(), x) * other.model.hessian_factor(
        other.params.to_numpy()
    )
    spread = other.cov_params() @ (scores / (1 - leverage[:, None])).T

    result = rs.fit(formula, DATA)

    criteria = [other.llf, other.aic, other.aic + 2 * p * (p + 1) / (n - p - 1), other.bic_llf]
    if "trials" not in family:  # statsmodels takes those for weights
        close([result.criteria[name] for name in ("loglik", "AIC", "AICc", "BIC")], criteria)
    pearson, saved = other.resid_pearson**2, other.resid_deviance**2
    close(result.influence().cooks, pearson * leverage / (1 - leverage) ** 2 / p)
    close(result.influence().studentized ** 2, saved + pearson * leverage / (1 - leverage))
    close(
        rs.fit(f"{formula} | robust(HC3)", DATA).coef_table.se[other.params.index],
        np.sqrt((spread**2).sum(axis=1)),
    )
    close(result.ratios.loc["x"], np.exp([other.params.x, *other.conf_int().loc["x"]]))


@pytest.mark.parametrize("family", MODELS)
def test_tests_compare_the_deviances_of_two_fits(family):
    def p_value(smaller, larger, offset=0):
        small, large = theirs(family, smaller, DATA, offset=offset + 0 * DATA.x), theirs(family, larger, DATA)
        df, whole = small.df_resid - large.df_resid, theirs(family, "x*g + z", DATA)
        gain = (small.deviance - large.deviance) / whole.scale
        return stats.chi2.sf(gain, df) if whole.scale == 1 else stats.f.sf(gain / df, df, whole.df_resid)

    result = rs.fit(f"{MODELS[family].response} ~ x*g + z | family({family})", DATA)

    close(result.test("x:g, z").p_value, p_value("x + g", "x*g + z"))
    close(
        result.test("x == 2*z").p_value, p_value("I(2*x + z) + g + I(x*(g=='b')) + I(x*(g=='c'))", "x*g + z")
    )
    close(result.test("z == 0.01").p_value, p_value("x*g", "x*g + z", 0.01 * DATA.z))
    close(result.anova(1).p_value["g"], p_value("x", "x + g"))
    close(result.anova(2).p_value["g"], p_value("x + z", "x + g + z"))
    close(result.anova(3).p_value["g"], p_value("x + x:g + z", "x*g + z"))


def test_a_loaded_model_says_that_its_tests_are_walds():
    loaded = pickle.loads(pickle.dumps(rs.fit("event ~ x + g | family(binomial)", DATA)))
    wald = theirs("binomial", "x + g", DATA).wald_test("g[T.b], g[T.c]", scalar=True)

    with pytest.warns(rs.RegselWarning, match="Wald"):
        close(loaded.test("g")[["chi2", "p_value"]].astype(float), [wald.statistic, wald.pvalue])


def test_a_test_does_not_see_later_changes_to_the_data():
    data = DATA.copy()
    result = rs.fit("event ~ x + g | family(binomial)", data)
    data.loc[:, ["x", "event"]] = 0

    close(
        result.test("g").chi2,
        theirs("binomial", "x", DATA).deviance - theirs("binomial", "x + g", DATA).deviance,
    )


def test_the_negative_binomial_maximizes_its_likelihood():
    def best(terms):
        return smf.negativebinomial(f"count ~ {terms}", DATA).fit(
            method="bfgs", gtol=1e-9, maxiter=999, disp=0
        )

    result, other = rs.fit("count ~ x + g | family(negbin)", DATA), best("x + g")

    close([result.criteria["AIC"], result.criteria["theta"]], [other.aic, 1 / other.params.alpha], rtol=1e-5)
    close(result.coef[other.params.index[:-1]], other.params[:-1], rtol=1e-5)
    close(result.test("g").chi2, 2 * (other.llf - best("x").llf), rtol=1e-5)


def test_counts_that_vary_little_have_an_infinite_theta():
    data = {"y": [4, 5, 6, 5, 9, 10, 11, 10], "t": [0] * 4 + [1] * 4}

    result = rs.fit("y ~ t | family(negbin)", data)

    assert result.criteria["theta"] == np.inf
    close(result.coef, np.log([5, 2]))
    close(result.criteria["loglik"], stats.poisson.logpmf(data["y"], np.repeat([5, 10], 4)).sum())


def test_the_higher_of_two_peaks_in_theta_wins():
    """One row of high leverage makes the Poisson fit a peak too."""
    y, x = np.array([0, 0, 6, 0, 1, 0, 0, 5, 0, 0, 9000]), np.append(np.zeros(10), 1.0)
    x[2] = 0.001

    def misfit(p):
        theta = np.exp(p[2])
        return -stats.nbinom.logpmf(y, theta, theta / (theta + np.exp(p[0] + p[1] * x))).sum()

    best = optimize.minimize(misfit, [0, 9, 0], method="Nelder-Mead", options={"xatol": 1e-9, "fatol": 1e-12})

    close(rs.fit("y ~ x | family(negbin)", {"y": y, "x": x}).criteria["loglik"], -best.fun)


def test_the_summary_says_when_counts_are_overdispersed():
    even = DATA.assign(count=np.random.default_rng(0).poisson(np.exp(DATA.x / 3)))

    assert "overdispersed" in rs.fit("count ~ x | family(poisson)", DATA).summary()
    assert "overdispersed" not in rs.fit("count ~ x | family(poisson)", even).summary()


def test_slopes_and_differences_of_a_probability_use_the_delta_method():
    result = rs.fit("event ~ x*g | family(binomial)", DATA)
    coef, vcov = result.coef.to_numpy(), result.vcov.to_numpy()
    rows = result.design_matrix({"x": [1.0, 1.0, 1.0001, 0.9999], "g": list("abbb")}).to_numpy()

    for table, weights in [
        (result.differences("g", at={"x": 1}, scale="response").iloc[0], [-1, 1, 0, 0]),
        (result.slopes("x", by="g", at={"x": 1}, scale="response").iloc[1], [0, 0, 5000, -5000]),
    ]:
        p = stats.logistic.cdf(rows @ coef)
        gradient = (weights * p * (1 - p)) @ rows
        close([table.estimate, table.se], [p @ weights, np.sqrt(gradient @ vcov @ gradient)])
    close(result.means("g", at={"x": 1}, scale="link").estimate[:2], rows[:2] @ coef)


@pytest.mark.parametrize("family", ["binomial", "poisson", "gamma", "binomial, link=probit"])
def test_a_fit_of_many_rows_starts_from_a_sample_and_ends_the_same(family):
    data = outcomes(2, 40_000).sort_values("x")
    data["rare"] = np.isin(np.arange(len(data)) // 8, [1, 2, 3])  # which no sample holds

    result = rs.fit(f"{MODELS[family].response} ~ x + rare | family({family})", data)

    other = theirs(family, "x + rare", data)
    close(result.coef_table.loc[other.params.index, ["estimate", "se"]].T, [other.params, other.bse])


def test_collinear_columns_and_far_origins_cost_no_digits():
    data = DATA.assign(far=DATA.x + 1e8, twin=DATA.x + 1e-6 * DATA.z)
    other = theirs("binomial", "x + z", DATA)

    for terms in "far + z", "x + twin":
        close(rs.fit(f"event ~ {terms} | family(binomial)", data).fitted, other.fittedvalues)


def test_a_fit_that_does_not_converge_gives_no_number_and_no_proof(monkeypatch):
    formula, fit_with = "event ~ x + z + g | family(binomial)", newton.newton
    monkeypatch.setattr(newton, "_MOST_ITERATIONS", 0)
    with pytest.raises(rs.ModelError, match="did not converge"):
        rs.fit(formula, DATA)
    monkeypatch.undo()

    def fails_in_stacks(rows, models, starts):
        fits = fit_with(rows, models, starts)
        fits.converged[1:], fits.deviance[1:] = False, np.inf
        return fits

    monkeypatch.setattr("regsel_formula.models.glm.likelihood.converge", fails_in_stacks)
    with pytest.warns(rs.RegselWarning, match="did not converge"):
        assert rs.fit(f"{formula} | select(AIC, top=3)", DATA).proven is False


@pytest.mark.parametrize(
    ("loss", "y"),
    [(loss, y) for loss in BINOMIAL.losses.values() for y in (0, 0.3, 1)]
    + [(loss, 2.5) for loss in [*POISSON.losses.values(), *GAMMA.losses.values()]],
)
def test_a_losss_derivatives_and_rates_of_decay_are_right(loss, y):
    y, eta = (
        np.array([y]),
        np.linspace(0.01, 6, 120) if loss is GAMMA.losses["inverse"] else np.linspace(-9, 3, 120),
    )
    _, score, curvature = loss.derivatives(y, eta, None)
    above, below = loss.derivatives(y, eta + 1e-6, None), loss.derivatives(y, eta - 1e-6, None)

    close([(below[i] - above[i]) / 2e-6 for i in (0, 1)], [score, curvature], atol=1e-7)
    moves = eta - eta[:, None]
    up, down = (np.broadcast_to(rate, eta.shape)[:, None] + 1e-12 for rate in loss.decay(y, eta))
    rates = np.where(moves > 0, up, down)
    promised = curvature[:, None] * -np.expm1(-rates * np.abs(moves)) / rates
    assert (np.abs(score - score[:, None]) >= promised * (1 - 1e-9) - 1e-14).all()


def test_a_chi_squares_tail_is_right_past_the_smallest_float():
    """On 2 and 4 degrees of freedom, it is exp(-x/2) and (1 + x/2) exp(-x/2)."""
    close(log_p_value([3000, 3000], [2, 4], np.inf), [-1500, np.log(1501) - 1500], rtol=1e-12)


def test_groups_keep_the_event_of_the_whole_data():
    data = DATA.assign(said=np.where(DATA.event, "yes", "no"))
    data.loc[data.g == "c", "said"] = "yes"

    groups = rs.fit("said ~ x | by(g)", data)

    close(groups.comparison.x[:2], [theirs("binomial", "x", DATA[DATA.g == g]).params.x for g in "ab"])
    assert groups["c"].coef["Intercept"] == np.inf
    assert (groups.predict(data[data.g == "c"]) == 1).all()


def test_a_share_with_its_trials_as_weights_is_the_same_model():
    counted = rs.fit("hits ~ x | family(binomial, trials=m)", DATA)

    shares = rs.fit("I(hits/m) ~ x | family(binomial) | weights(m)", DATA)

    close(pd.Series(shares.criteria), pd.Series(counted.criteria))
    close(counted.criteria["loglik"], stats.binom.logpmf(DATA.hits, DATA.m, counted.fitted).sum())


def test_the_inverse_link_starts_where_every_row_has_a_mean():
    data = {"y": [2, 3, 4, 5, 3, 6], "x": range(1, 7), "o": np.arange(6) / 5}

    result = rs.fit("y ~ x + offset(o) | family(gamma, link=inverse)", pd.DataFrame(data))

    close(result.criteria["deviance"], 0.33611, rtol=2e-5)  # by R


def test_gammas_likelihood_is_rs():
    result = rs.fit("amount ~ x | family(gamma)", DATA)
    shape = len(DATA) / sm.families.Gamma().deviance(DATA.amount, result.fitted)

    close(
        result.criteria["AIC"],
        6 - 2 * stats.gamma.logpdf(DATA.amount, shape, scale=result.fitted / shape).sum(),
    )


@pytest.mark.parametrize("family", ["negbin", "binomial, firth=true"])
def test_a_summary_after_a_search_fits_no_hypothesis_twice(monkeypatch, family):
    rng, fitted, fit = np.random.default_rng(0), [], likelihood.GlmLikelihood._fit_constrained
    x, z = rng.normal(size=(2, 150))
    y = rng.negative_binomial(2, 2 / (2 + np.exp(x))) if family == "negbin" else x + rng.normal(size=150) > 0

    def counted(self, gaps, directions):
        fitted.append((id(self), gaps.tolist(), directions.tolist()))
        return fit(self, gaps, directions)

    monkeypatch.setattr(likelihood.GlmLikelihood, "_fit_constrained", counted)
    summary = rs.fit(f"y ~ x + z | family({family}) | select(BIC)", {"x": x, "z": z, "y": y}).summary()

    assert "All the terms together" in summary
    assert fitted and all(fitted.count(own) == 1 for own in fitted)
