"""Model averaging, against fitting every model with statsmodels."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from shrinkage_rows import rows

import regsel_formula as rs

pytestmark = pytest.mark.filterwarnings("ignore::regsel_formula.RegselWarning")
PEERS = {
    "gaussian": sm.families.Gaussian(),
    "binomial": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    "quasipoisson": sm.families.Poisson(),
}
NEEDS = {"x1": [], "x2": [], "x3": [], "x4": [], "g": [], "x1:x2": ["x1", "x2"], "x3^2": ["x3"]}


def brute_force(x, data, family, per_coefficient, within, keep):
    """The weight and the fit of each model in the window."""
    fits, losses, n = {}, {}, len(data)
    for terms in (own for size in range(len(NEEDS) + 1) for own in combinations(NEEDS, size)):
        if all(needed in terms for term in terms for needed in NEEDS[term]) and set(keep) <= set(terms):
            columns = [name for name in x if name.split("[")[0] in ("Intercept", *terms)]
            model = sm.GLM(data.y, x[columns], PEERS[family], var_weights=data.w)
            fits[frozenset(terms)] = model.fit(scale="X2" if "quasi" in family else None, tol=1e-13)
    for terms, fit in fits.items():
        level = (
            n * np.log(fit.deviance) if family == "gaussian" else fit.deviance / fits[frozenset(NEEDS)].scale
        )
        losses[terms] = level + per_coefficient * len(fit.params)
    distances = pd.Series(losses) - min(losses.values())
    weights = np.exp(-distances[distances <= within] / 2)
    return weights / weights.sum(), fits


@pytest.mark.parametrize("seed", range(12))
def test_the_list_the_coefficients_and_their_errors_are_brute_forces(seed, monkeypatch):
    family, keep, within = list(PEERS)[seed % 4], ["x4"] * (seed % 5 == 0), [10, 4, 7][seed % 3]
    data, name = rows(seed, 120, family=family), "Q" * ("quasi" in family) + ["BIC", "AIC"][seed % 3 == 1]
    data["w"] = data.w if family == "gaussian" else 1.0
    monkeypatch.setattr("regsel_formula.search.exact._is_small", lambda *_: seed < 6)
    options = f"{name}, within={within}" + ", keep=x4" * bool(keep)
    result = rs.fit(f"y ~ x1*x2 + x3^2 + x4 + g | family({family}) | weights(w) | average({options})", data)
    x = result.design_matrix(data)
    weights, fits = brute_force(x, data, family, 2 if "AIC" in name else np.log(120), within, keep)

    listed = dict(zip(map(frozenset, result.subsets.terms), result.subsets.weight, strict=True))
    assert result.proven and listed == pytest.approx(weights.to_dict(), rel=1e-6)
    coef = pd.DataFrame([fits[terms].params for terms in weights.index], columns=x.columns).fillna(0)
    se = pd.DataFrame([fits[terms].bse for terms in weights.index], columns=x.columns).fillna(0)
    mean = weights.to_numpy() @ coef
    np.testing.assert_allclose(result.coef, mean, rtol=1e-6, atol=1e-10)
    variance = weights.to_numpy() @ (se**2 + (coef - mean) ** 2)
    np.testing.assert_allclose(result.coef_table.se, np.sqrt(variance), rtol=1e-5)
    inclusion = {term: sum(w for terms, w in weights.items() if term in terms) for term in NEEDS}
    assert result.inclusion.to_dict() == pytest.approx(inclusion)
    np.testing.assert_allclose(result.predict(data, scale="link"), x @ mean, rtol=1e-6, atol=1e-9)

    # The error of any combination follows the same formula, as that of one row's mean does.
    row = x.iloc[0]
    own = [row[f.params.index] @ f.cov_params() @ row[f.params.index] for f in map(fits.get, weights.index)]
    assert row @ result.vcov @ row == pytest.approx(
        weights.to_numpy() @ (own + ((coef - mean) @ row) ** 2), rel=1e-4
    )


@pytest.mark.parametrize("is_small", [True, False])
def test_a_window_that_is_too_full_keeps_its_best_models_and_says_what_they_cover(is_small, monkeypatch):
    data = rows(1, 100, 13, 0.3).drop(columns=["g", "w", "k"])
    whole = rs.fit("y ~ . | average(AIC)", data).subsets
    monkeypatch.setattr("regsel_formula.directives.average.MOST_AVERAGED", 300)
    monkeypatch.setattr("regsel_formula.search.exact._is_small", lambda *_: is_small)
    with pytest.warns(rs.RegselWarning, match=r"More than 300 models .* hold about (\d+)%") as caught:
        result = rs.fit("y ~ . | average(AIC)", data)
    assert (
        len(whole) > 1000
        and result.subsets.terms.tolist() == whole.terms[:300].tolist()
        and not result.proven
    )
    said = int(str(caught[0].message).split("about ")[1].split("%")[0]) / 100
    assert said == pytest.approx(whole.weight[:300].sum(), abs=0.06)


def test_a_search_that_runs_out_of_time_is_not_proven():
    data = rows(2, 200, 70, 0.8).drop(columns=["g", "w", "k"])
    with pytest.warns(rs.RegselWarning, match="time limit|More than"):
        assert (
            rs.fit(
                "y ~ . | average(AIC, within=0.5, time_limit=0.001)", data.assign(y=data.y.to_numpy()[::-1])
            ).proven
            is False
        )


def test_a_separated_model_in_the_window_is_refused_and_firths_fit_serves():
    data = rows(0, 60, family="binomial").assign(y=lambda d: d.y * (d.g != "a"))
    with pytest.raises(rs.ModelError, match="firth=true"):
        rs.fit("y ~ x1 + g | family(binomial) | average()", data)
    assert rs.fit("y ~ x1 + g | family(binomial, firth=true) | average()", data).coef_table.se.lt(3).all()


def test_nearly_collinear_columns_keep_their_standard_errors():
    data = rows(3, 200, family="binomial").assign(x2=lambda d: d.x1 + 1e-6 * d.x2)
    only = rs.fit("y ~ x1 + x2 | family(binomial) | average(keep=[x1, x2])", data)
    difference = data.assign(x2=data.x2 - data.x1)
    peer = sm.GLM(data.y, sm.add_constant(difference[["x1", "x2"]]), PEERS["binomial"]).fit(tol=1e-13)
    assert only.coef_table.se["x2"] == pytest.approx(peer.bse["x2"], rel=1e-5)


def test_in_folds_a_terms_share_is_its_mean_weight():
    data, formula = rows(4, 120), "y ~ x1 + x2 + x3 + x4 | average()"
    expected = sum(rs.fit(formula, data[data.k != k]).inclusion for k in range(4)) / 4
    found = rs.fit(f"{formula} | validate(folds=k)", data).tables["fold_terms"].set_index("term")
    assert found.share.to_dict() == pytest.approx(expected.to_dict()) and not found.chosen.all()


def test_a_criterion_that_is_infinite_throughout_is_refused():
    with pytest.raises(rs.ModelError, match="infinite for every model"):
        rs.fit("y ~ x1 + x2 | average(AICc)", rows(0, 3))
