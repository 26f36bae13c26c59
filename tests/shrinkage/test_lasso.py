"""The lasso, against its own optimality conditions, scikit-learn and a slow cross-validation."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import optimize, special, stats
from shrinkage_rows import FAMILIES, MAIN, NAMES, rows
from sklearn.linear_model import ElasticNet, lasso_path

import regsel_formula as rs

pytestmark = pytest.mark.filterwarnings("ignore::regsel_formula.RegselWarning")


def scores(family, y, eta, theta):
    """Minus the derivative of half of each row's deviance."""
    if "probit" in family:
        return (2 * y - 1) * np.exp(stats.norm.logpdf(eta) - stats.norm.logcdf((2 * y - 1) * eta))
    if "inverse" in family:
        return 1 / eta - y
    if family in ("gaussian", "binomial"):
        return y - (eta if family == "gaussian" else special.expit(eta))
    mean = np.exp(eta)
    return (y - mean) / {"gamma": mean, "negbin": 1 + mean / theta}.get(family, 1)


def basis(columns, weights):
    """Orthonormal under the weights, which add up to 1, and orthogonal to the constant."""
    centered = (columns - weights @ columns) * np.sqrt(weights)[:, None]
    left, values, _ = np.linalg.svd(centered / np.linalg.norm(centered, axis=0), full_matrices=False)
    return left[:, values > 1e-8] / np.sqrt(weights)[:, None]


@pytest.mark.parametrize("seed", range(48))
def test_the_optimality_conditions_hold(seed):
    rng, family = np.random.default_rng(seed), FAMILIES[seed % 8]
    n, p, rho = [(80, 6, 0.6), (40, 170, 0.3), (200, 12, 0.999)][seed % 3]
    data, mix, penalty = (
        rows(seed, n, p, rho, family),
        float(rng.choice([1, 1, 0.4, 0])),
        10 ** rng.uniform(-2.3, -0.7),
    )
    data["w"] = data.w if seed % 2 else 1.0
    terms, kept = [*(f"x{i + 1}" for i in range(p)), "g"], ["x3"] * (seed % 5 == 0)
    options = f"penalty={penalty}, mix={mix}" + ", keep=x3" * bool(kept)
    result = rs.fit(f"y ~ {' + '.join(terms)} | family({family}) | weights(w) | lasso({options})", data)

    x, y, weights = result.design_matrix(data), data.y.to_numpy(), (data.w / data.w.sum()).to_numpy()
    eta = (x @ result.coef).to_numpy()
    score = weights * scores(family, y, eta, result.criteria.get("theta", np.inf))
    unit = np.sqrt(weights @ (y - weights @ y) ** 2) if family == "gaussian" else 1
    unit = 1 / (weights @ y) if "inverse" in family else unit
    assert score.sum() == pytest.approx(0, abs=1e-7)
    for term in terms:
        own = [name for name in x if name.split("[")[0] == term]
        q = basis(x[own].to_numpy(), weights)
        pull, size = score @ q, (weights * (x[own] @ result.coef[own]).to_numpy()) @ q
        price = 0 if term in kept else penalty * mix * np.sqrt(q.shape[1])
        if term in result.terms:
            ridge = 0 if term in kept else penalty * (1 - mix) / unit
            assert pull == pytest.approx(price * size / np.linalg.norm(size) + ridge * size, abs=1e-7)
        else:
            assert not result.coef[own].any() and np.linalg.norm(pull) <= price + 1e-7
    if family == "negbin" and (theta := result.criteria["theta"]) < 100:
        loss = lambda t: -weights @ stats.nbinom.logpmf(y, np.exp(t), 1 / (1 + np.exp(eta - t)))  # noqa: E731
        assert np.log(theta) == pytest.approx(optimize.minimize_scalar(loss, (-1, 1)).x, abs=1e-4)


@pytest.mark.parametrize("seed", range(6))
def test_under_hierarchy_it_is_the_group_lasso_in_which_each_term_has_its_own_copies(seed):
    data, penalty = rows(seed, 120), [0.03, 0.1, 0.3][seed % 3]
    result = rs.fit(f"y ~ x1*x2 + x1*g + x3^2 | lasso(penalty={penalty})", data)
    x, weights = result.design_matrix(data), np.full(120, 1 / 120)
    groups = [["x1"], ["x2"], ["g"], ["x3"], ["x1", "x2", "x1:x2"], ["x1", "g", "x1:g"], ["x3", "x3^2"]]
    bases = [basis(x[[c for c in x if c.split("[")[0] in group]].to_numpy(), weights) for group in groups]
    parts, residual = [np.zeros(120) for _ in bases], (data.y - data.y.mean()).to_numpy().copy()
    for _ in range(4000):
        for part, q in zip(parts, bases, strict=True):
            pull = (residual + part) @ q / 120
            new = q @ pull * max(1 - penalty * np.sqrt(q.shape[1]) / np.linalg.norm(pull), 0)
            residual += part - new
            part[:] = new
    np.testing.assert_allclose(result.residuals, residual, atol=1e-6)
    assert set(result.terms) == {
        t for group, part in zip(groups, parts, strict=True) if part.any() for t in group
    }


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_no_reference_level_unit_or_origin_matters_even_where_a_fold_lacks_a_level(family):
    data = rows(3, 150, family=family)
    data.loc[[0, 4], "g"], data.loc[data.g == "c", "y"] = "e", 1
    formula = f"y ~ x1*x2 + x3 + {{}} | family({family}) | lasso(folds=k)"
    usual = rs.fit(formula.format("g"), data)
    moved = data.assign(x1=data.x1 * 1e-4 + 1e3, x3=-data.x3)
    for other in (
        rs.fit(formula.format('C(g, ref="e")'), moved),
        rs.fit(formula.format('C(g, contrast="sum")'), data),
    ):
        np.testing.assert_allclose(other.tables["lasso_cv"].CV, usual.tables["lasso_cv"].CV, rtol=1e-3)
        np.testing.assert_allclose(other.fitted, usual.fitted, atol=1e-5)
    assert "g" in usual.terms


def test_the_elastic_net_is_scikit_learns_for_a_standardized_response():
    data = rows(1)
    x, unit = data[NAMES].to_numpy(), data.y.std(ddof=0)
    peer = ElasticNet(alpha=0.2 / unit, l1_ratio=0.3, tol=1e-14, max_iter=10**5).fit(
        x / x.std(axis=0), data.y / unit
    )
    found = rs.fit(f"{MAIN} | lasso(0.2, mix=0.3)", data).coef[1:]
    np.testing.assert_allclose(found, peer.coef_ * unit / x.std(axis=0), atol=1e-9)


def slow_cross_validation(data, names, blend=0.0):
    x, y = data[names].to_numpy(), data.y.to_numpy()
    largest = np.abs((x - x.mean(axis=0)).T @ y / x.std(axis=0)).max() / len(y)
    penalties, errors = largest * np.geomspace(1, 0.01 if len(names) > len(y) else 1e-4, 100), []
    for fold in range(4):
        train = (data.k != fold).to_numpy()
        z, centered = (x - x[train].mean(axis=0)) / x[train].std(axis=0), y - y[train].mean()
        path = lasso_path(z[train], centered[train], alphas=penalties, tol=1e-9, max_iter=10**5)[1].T.copy()
        for coef in path if blend else ():
            own = coef != 0
            coef[own] += blend * (np.linalg.lstsq(z[train][:, own], centered[train])[0] - coef[own])
        errors.append(((centered[~train] - path @ z[~train].T) ** 2).mean(axis=1))
    return penalties, np.mean(errors, axis=0), stats.sem(errors)


@pytest.mark.parametrize(("n", "p"), [(80, 6), (40, 60)])
def test_the_penalty_is_that_of_the_least_error_or_the_largest_within_one_standard_error(n, p):
    data = rows(5, n, p, 0.3).drop(columns=["g", "w"])
    penalties, errors, se = slow_cross_validation(data, list(data)[:p])
    least, simple = (
        rs.fit("y ~ . | lasso(folds=k)", data),
        rs.fit("y ~ . | lasso(folds=k, rule=one_se)", data),
    )
    curve = least.tables["lasso_cv"]
    np.testing.assert_allclose(curve[["penalty", "CV", "se"]].T, [penalties, errors, se], rtol=1e-3)
    assert least.penalty == pytest.approx(penalties[errors.argmin()])
    assert simple.penalty == pytest.approx(penalties[errors <= errors.min() + se[errors.argmin()]][0])


def test_relax_tunes_a_blend_with_the_refit():
    data = rows(7, 60, 12, 0.2).drop(columns=["g", "w"])
    result, blends = rs.fit("y ~ . | lasso(folds=k, relax=true)", data), [0, 0.25, 0.5, 0.75, 1]
    errors = np.array([slow_cross_validation(data, list(data)[:12], blend)[1] for blend in blends])
    np.testing.assert_allclose(result.tables["lasso_cv"].CV, errors.ravel(), rtol=2e-3)
    blend = blends[errors.min(axis=1).argmin()]
    plain = rs.fit(f"y ~ . - k | lasso({result.penalty})", data)
    refit = (
        smf.ols(f"y ~ {' + '.join(plain.terms)}", data).fit().params.reindex(plain.coef.index, fill_value=0)
    )
    assert blend and f"relax={blend}" in result.formula
    np.testing.assert_allclose(result.coef, (1 - blend) * plain.coef + blend * refit, atol=1e-9)


@pytest.mark.parametrize("family", ["binomial", "poisson", "negbin"])
def test_a_generalized_models_curve_is_that_of_separate_fits_to_each_training_part(family):
    data, formula = rows(2, 120, family=family), f"{MAIN} + g + offset(log(w)) | family({family})"
    for _, row in rs.fit(f"{formula} | lasso(folds=k)", data).tables["lasso_cv"].iloc[[3, 20, 70]].iterrows():
        total = 0
        for fold in range(4):
            fit, new = rs.fit(f"{formula} | lasso({row.penalty})", data[data.k != fold]), data[data.k == fold]
            mean, theta = fit.predict(new), fit.criteria.get("theta", np.inf)
            if family == "binomial":
                total -= 2 * stats.bernoulli.logpmf(new.y, mean).sum()
                continue
            own = stats.poisson(mean) if theta == np.inf else stats.nbinom(theta, theta / (theta + mean))
            total += 2 * (stats.poisson.logpmf(new.y, new.y) - own.logpmf(new.y)).sum()
        assert pytest.approx(total / 120, rel=1e-3) == row.CV


def test_a_wide_logistic_curve_whose_folds_are_shared_among_threads_is_that_of_separate_fits():
    data, formula = rows(3, 160, 900, 0.2, "binomial").drop(columns="w"), "y ~ . - k | family(binomial)"
    for _, row in rs.fit(f"{formula} | lasso(folds=k)", data).tables["lasso_cv"].iloc[[10, 45]].iterrows():
        total = 0
        for fold in range(4):
            fit, new = rs.fit(f"{formula} | lasso({row.penalty})", data[data.k != fold]), data[data.k == fold]
            total -= 2 * stats.bernoulli.logpmf(new.y, fit.predict(new)).sum()
        assert pytest.approx(total / 160, rel=1e-3) == row.CV


def test_it_is_finite_under_separation_and_a_relaxed_one_avoids_the_refit_that_is_not():
    data = rows(0, 60).assign(y=lambda d: (d.x1 > d.x1.median()) * 1)
    for options in "", "relax=true":
        result = rs.fit(f"{MAIN} | family(binomial) | lasso({options})", data)
        assert np.isfinite(result.coef).all() and "relax" not in result.formula
    with pytest.raises(rs.ModelError, match="no unshrunken refit"):
        rs.fit(f"{MAIN} | family(binomial) | lasso(0.05, relax=0.5)", data)


def test_a_fully_relaxed_logistic_lasso_is_the_maximum_likelihood_fit_of_its_terms():
    data = rows(4, 200, family="binomial")
    result = rs.fit(f"{MAIN} | family(binomial) | lasso(0.03, relax=1)", data)
    peer = smf.glm(f"y ~ {' + '.join(result.terms)}", data, family=sm.families.Binomial()).fit().params
    assert 0 < len(result.terms) < 6 and result.coef[peer.index].tolist() == pytest.approx(peer.tolist())


def test_select_refits_the_best_of_the_models_on_the_path():
    data = rows(6, 60, 15).drop(columns=["g", "w", "k"])
    x = data.iloc[:, :15]
    z, y = ((x - x.mean()) / x.std(ddof=0)).to_numpy(), (data.y - data.y.mean()).to_numpy()
    path = lasso_path(z, y, alphas=np.abs(y @ z).max() / 60 * np.geomspace(1 + 1e-9, 1e-4, 100), tol=1e-12)[
        1
    ].T
    fits = {
        tuple(x.columns[coef != 0]): sm.OLS(data.y, sm.add_constant(z[:, coef != 0])).fit() for coef in path
    }
    result = rs.fit("y ~ . | select(BIC, method=lasso)", data)
    best = min(fits, key=lambda terms: fits[terms].bic)
    assert set(result.subsets.terms) == set(fits) and tuple(result.terms) == best and result.proven is None
    assert result.criteria["SSE"] == pytest.approx(fits[best].ssr)


@pytest.mark.parametrize("method", ["best", "all", "forward", "backward", "stepwise", "lasso"])
def test_one_se_takes_the_smallest_model_within_a_standard_error_of_the_best(method):
    data = rows(11, 80)
    result = rs.fit(f"{MAIN} | select(CV, folds=k, method={method}, rule=one_se)", data)
    best = rs.fit(f"{MAIN} | select(CV, folds=k, method={method})", data).terms

    def errors(terms):
        formula = f"y ~ {' + '.join(terms) or 1}"
        parts = ((data[data.k != k], data[data.k == k]) for k in range(4))
        return [((new.y - smf.ols(formula, old).fit().predict(new)) ** 2).mean() for old, new in parts]

    limit = np.mean(errors(best)) + stats.sem(errors(best))
    assert len(result.terms) < len(best) and np.mean(errors(result.terms)) <= limit
    if method in ("best", "all"):
        listed = rs.fit(f"{MAIN} | select(CV, folds=k, method=all)", data).subsets
        assert tuple(result.terms) == listed[limit >= listed.CV].sort_values(["p", "CV"]).terms.iloc[0]


def test_of_twin_columns_the_lasso_takes_the_first_and_a_ridge_shares():
    data = rows(8).assign(twin=lambda d: 3 - 2 * d.x1)
    alone, both = (rs.fit(f"{MAIN}{more} | lasso(folds=k)", data).coef for more in ("", " + twin"))
    assert both["twin"] == 0 and both[alone.index].tolist() == pytest.approx(alone.tolist()) and alone["x1"]
    shared = rs.fit(f"{MAIN} + twin | lasso(0.1, mix=0.5)", data).coef
    assert shared["x1"] == pytest.approx(-2 * shared["twin"])


@pytest.mark.parametrize("seed", range(8))
def test_a_column_and_its_rounded_copy_in_other_units_converge_to_the_optimum(seed):
    data = rows(seed, 200, family="binomial").assign(copy=lambda d: (d.x1 * 2.20462).round(2 + seed % 2))
    result = rs.fit("y ~ x1 + x2 + copy | family(binomial) | lasso()", data)
    x = data[["x1", "x2", "copy"]]
    pulls = (result.residuals @ (x / x.std(ddof=0)) / 200).abs()
    assert pulls[result.terms].tolist() == pytest.approx([result.penalty] * len(result.terms), rel=1e-5)
    assert (pulls <= result.penalty * (1 + 1e-5)).all()


@pytest.mark.parametrize(
    ("family", "directive", "unit"),
    [
        ("gaussian", "lasso(rule=one_se, mix=0.5)", 1e100),
        ("gaussian", "select(CV, rule=one_se)", 1e-100),
        ("gamma, link=inverse", "lasso(mix=0.2)", 1e4),
        ("quasipoisson", "lasso(mix=0.2, rule=one_se)", 1e-3),
    ],
)
def test_the_responses_unit_changes_nothing_else(family, directive, unit):
    data, formula = rows(9, 150, family=family), f"{MAIN} | family({family}) | {directive}"
    np.testing.assert_allclose(
        rs.fit(formula, data.assign(y=data.y * unit)).fitted / unit, rs.fit(formula, data).fitted, 1e-6
    )


def test_the_inverse_link_needs_something_to_start_from():
    with pytest.raises(rs.ModelError, match="Add an intercept"):
        rs.fit("y ~ 0 + g + x1 | family(gamma, link=inverse) | lasso(0.01)", rows(0, family="gamma"))


@pytest.mark.parametrize("how", ["lasso(0.01)", "average()"])
def test_two_factors_without_an_intercept_are_refitted_to_held_out_rows(how):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=90), "g": [*"abc"] * 30, "h": [*"pq"] * 45})
    data["y"] = data["x"] + 3 * (data["g"] == "b") + 3 * (data["h"] == "q") + rng.normal(size=90)
    peer = smf.ols("y ~ 0 + x + g + h", data).fit()

    validation = rs.fit(f"y ~ 0 + x + g + h | {how}", data).validate(data)
    split = rs.fit(f"y ~ 0 + x + g + h | {how} | validate(holdout=x > 0)", data).tables["refit"]

    assert validation.refit.coef.to_dict() == pytest.approx(peer.params.to_dict())
    held_out = smf.ols("y ~ 0 + x + g + h", data, subset=data["x"] > 0).fit().params["x"]
    # Each factor has all its dummies, so only the slope can be told apart.
    assert split.held_out.tolist() == pytest.approx([held_out, *[np.nan] * 5], nan_ok=True)
