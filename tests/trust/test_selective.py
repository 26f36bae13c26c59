"""P-values and limits that allow for the search, against a slow version that moves the rows themselves."""

import pickle
from contextlib import nullcontext
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import optimize, stats

import regsel_formula as rs
from regsel_formula.directives import selective

pytestmark = pytest.mark.filterwarnings("ignore::regsel_formula.RegselWarning")


def rows(seed, n=60, p=6, rho=0.6):
    rng = np.random.default_rng(seed)
    x = np.sqrt(rho) * rng.normal(size=(n, 1)) + np.sqrt(1 - rho) * rng.normal(size=(n, p))
    data = pd.DataFrame(x + 3, columns=[f"x{i + 1}" for i in range(p)])
    data["g"], data["w"] = rng.choice(list("abc"), n), rng.uniform(0.3, 3, n)
    signal = (
        0.6 * x[:, 0] - 0.4 * x[:, 1] + 0.3 * x[:, 0] * x[:, 1] + 0.3 * x[:, 0] ** 2 + 0.8 * (data.g == "b")
    )
    return data.assign(y=signal + rng.normal(size=n), twin=data.x1 * 2)


def by_refits(formula, data, result, name):
    """The p-value and limits, from fitting the formula again and again to a response that is moved by hand."""
    full = rs.fit(" | ".join(p for p in formula.split(" | ") if not p.startswith(("select", "order"))), data)
    df, weights = full.criteria["n"] - full.criteria["p"], data.w.to_numpy() if "weights" in formula else 1.0
    x = result.design_matrix(data).loc[:, result.coef.notna()]
    inverse = np.linalg.inv(x.T.to_numpy() * weights @ x.to_numpy())
    j = list(x).index(name)
    se = np.sqrt(full.criteria["MSE"] * inverse[j, j])
    step, t = x.to_numpy() @ inverse[j] / inverse[j, j] * se, result.coef[name] / se

    def same(s):
        return rs.fit(formula, data.assign(y=data.y + s * step)).terms == result.terms

    grid = np.union1d(np.sinh(np.arange(-30, 31) / 9), -t + np.arange(-6, 6.1, 0.4))
    answers, edges = [same(s) for s in grid], []
    for (low, before), (high, after) in pairwise(zip(grid, answers, strict=True)):
        if before != after:
            edges.append(optimize.bisect(lambda s: same(s) - 0.5, low, high, xtol=2e-4))
    pieces = list(pairwise([-np.inf, *edges, np.inf]))[0 if answers[0] else 1 :: 2]

    def chance_above(truth):
        def mass(start):
            return sum(
                max(stats.t.sf(max(a, start) - truth, df) - stats.t.sf(b - truth, df), 0) for a, b in pieces
            )

        return mass(0) / mass(-np.inf)

    d = full.criteria["p"] - ("Intercept" in x and name != "Intercept")
    margin = np.sqrt(d * stats.f.isf(0.005, d, df))
    tail = chance_above(-t) if t > 0 else 1 - chance_above(-t)
    p = min(2 * tail / 0.9, stats.f.sf(t**2 / d, d, df) / 0.1, 1)
    truths = np.linspace(0, margin, 801)
    lower = max([0, *(v for v in truths[::8] if chance_above(-v) >= 0.0225)])
    upper = max([0, *(v for v in truths[::8] if 1 - chance_above(v) >= 0.0225)])
    return p, -lower, upper, se, margin


MAIN = "y ~ x1 + x2 + x3 + x4 + x5 + x6"
SEARCHES = [
    f"{MAIN} | select(AIC)",
    f"{MAIN} + g | select(Cp, method=subsets) | weights(w)",
    f"{MAIN} | select(R2, size=2)",
    f"{MAIN} | select(adjR2, keep=x6, max_size=3)",
    f"{MAIN} + twin | select(BIC)",
    f"{MAIN} + 0 | select(AICc)",
    f"{MAIN} + g | select(F, method=stepwise)",
    f"{MAIN} + g | select(F, method=backward) | weights(w)",
    f"{MAIN} + twin | select(AIC, method=stepwise, start=full)",
    f"{MAIN} | select(EBICc, method=forward)",
    "y ~ quad(x1, x2, x3) | select(AIC)",
    "y ~ (x1 + x2 + g)^2 | select(AIC, method=stepwise)",
    "y ~ quad(x1, x2) | select(AIC, hierarchy=none)",
    "y ~ poly(x1, 3) + x2 | order()",
    "y ~ x1 + x2 + x3 + g | select(PRESS)",
    "y ~ x1 + x2 + x3 + g | select(CV, method=best, folds=3)",
]


@pytest.mark.parametrize(("seed", "formula"), list(enumerate(SEARCHES)))
def test_it_is_the_t_distribution_cut_to_where_the_same_model_is_chosen(seed, formula):
    data = rows(seed)
    result = rs.fit(formula, data)
    table = result.selective()
    assert table.attrs["method"] == "conditional" and list(table) == ["estimate", "p_value", "lower", "upper"]
    name = table.p_value.dropna().index[-1 - seed % 2]
    p, lower, upper, se, margin = by_refits(formula, data, result, name)
    found = table.loc[name]
    assert found.p_value == pytest.approx(p, rel=0.02)
    limits = (found[["lower", "upper"]] - found.estimate) / se
    assert limits.tolist() == pytest.approx([lower, upper], abs=margin * 0.012)


def test_one_candidate_that_must_pass_a_t_test_has_that_tests_p_value_over_its_level():
    data = rows(3)
    textbook = smf.ols("y ~ x3", data).fit().pvalues["x3"]
    for formula in [
        "y ~ x3 | select(F, method=forward, enter=0.5)",
        "y ~ x3 | select(F, method=backward, remove=0.5)",
    ]:
        assert 0.001 < textbook < 0.4
        assert rs.fit(formula, data).selective().p_value["x3"] == pytest.approx(
            textbook / 0.5 / 0.9, rel=1e-3
        )


def test_both_trees_list_the_rivals_that_enumeration_does(monkeypatch):
    data, formula = rows(5, n=200, p=14).drop(columns=["w", "twin"]), "y ~ . | select(AIC)"
    monkeypatch.setattr("regsel_formula.search.exact._is_small", lambda *_: True)
    enumerated = rs.fit(formula, data).selective()
    for way in "_is_small", "_is_easy":  # by the tree in NumPy, and then by the kernel
        monkeypatch.setattr(f"regsel_formula.search.exact.{way}", lambda *_: False)
        pd.testing.assert_frame_equal(rs.fit(formula, data).selective(), enumerated, rtol=1e-6)


@pytest.mark.parametrize("seed", range(12))
def test_limits_hold_the_estimate_and_leave_out_zero_just_when_the_p_value_is_small(seed):
    table = (
        rs.fit(SEARCHES[seed], rows(100 + seed, n=[14, 25, 300][seed % 3] + 8 * (seed > 9)))
        .selective()
        .dropna()
    )
    assert ((table.lower <= table.estimate) & (table.estimate <= table.upper)).all()
    assert ((table.lower > 0) | (table.upper < 0)).tolist() == (table.p_value < 0.05).tolist()


def test_units_and_origins_change_nothing_and_a_huge_t_stays_significant():
    data = rows(1).assign(y=lambda d: d.y + 1e5 * d.x6)
    for formula in (SEARCHES[0], SEARCHES[6]):
        plain = rs.fit(formula, data).selective()[1:]
        other = rs.fit(formula, data.assign(y=data.y * 1e-9 + 5e-3, x1=data.x1 + 1e7)).selective()[1:]
        assert plain.p_value["x6"] < 1e-100
        assert other.p_value.tolist() == pytest.approx(plain.p_value.tolist(), rel=1e-2)
        assert (1e9 * (other.upper - other.lower)).tolist() == pytest.approx(
            (plain.upper - plain.lower).tolist(), 1e-2
        )


def test_a_logistic_model_gets_scheffes_bound():
    data = rows(2, n=300).assign(y=lambda d: (d.y > 0.5) * 1)
    result = rs.fit(f"{MAIN} | family(binomial) | select(AIC)", data)
    peer, table = smf.logit(result.formula.split("|")[0], data).fit(disp=0), result.selective()
    assert table.attrs["method"] == "simultaneous" and "as this is a generalized model" in " ".join(
        str(result).split()
    )
    assert table.p_value["x1"] == pytest.approx(stats.chi2.sf(peer.tvalues["x1"] ** 2, 6), rel=1e-5)
    assert table.upper["x1"] == pytest.approx(
        peer.params["x1"] + np.sqrt(stats.chi2.isf(0.05, 6)) * peer.bse["x1"]
    )


def test_robust_errors_get_the_bound_and_clusters_hotellings():
    data = rows(2, n=200).assign(id=np.arange(200) // 10)
    result = rs.fit(f"{MAIN} | robust(HC3) | select(AIC)", data)
    assert result.selective().p_value["x1"] == pytest.approx(
        stats.f.sf(result.coef_table.t["x1"] ** 2 / 6, 6, 193)
    )
    result = rs.fit(f"{MAIN} | robust(cluster=id) | select(AIC)", data)
    hotelling = result.coef_table.t["x1"] ** 2 * (20 - 6) / (6 * 19)
    assert result.selective().p_value["x1"] == pytest.approx(stats.f.sf(hotelling, 6, 20 - 6))


def test_past_the_counted_work_the_bound_serves_alone(monkeypatch):
    data = rows(4)
    monkeypatch.setattr(selective, "_MOST_WORK", 1.2e7)
    result = rs.fit(SEARCHES[6], data)
    own, full = smf.ols(result.formula, data).fit(), smf.ols(f"{MAIN} + g", data).fit()
    t = own.tvalues["x1"] * np.sqrt(own.scale / full.scale)
    assert result.selective().attrs["method"] == "simultaneous" and "often enough" in " ".join(
        str(result).split()
    )
    assert result.selective().p_value["x1"] == pytest.approx(stats.f.sf(t**2 / 8, 8, full.df_resid))


def test_without_degrees_of_freedom_there_is_no_such_p_value():
    result = rs.fit(
        "y ~ . | select(EBICc, method=forward)", rows(0, n=20, p=30).drop(columns=["g", "w", "twin"])
    )
    with pytest.warns(rs.RegselWarning, match=r"validate\(split="):
        assert result.selective()[["p_value", "lower", "upper"]].isna().all(axis=None)
    assert "p_search" not in str(result) and "validate(split=0.3)" in str(result)


def test_without_a_search_the_textbook_is_right():
    result = rs.fit("y ~ x1 + g", rows(0))
    assert result.selective().p_value.tolist() == pytest.approx(
        smf.ols("y ~ x1 + g", rows(0)).fit().pvalues[result.coef.index].tolist()
    )
    assert "search" not in str(result)


@pytest.mark.parametrize("formula", [SEARCHES[0], SEARCHES[-2], SEARCHES[-1]])
def test_it_waits_until_asked_for_and_is_then_kept_even_in_a_file(formula, tmp_path, monkeypatch):
    data, calls, holes = rows(7), [], selective._holes
    expected = rs.fit(formula, data).selective()
    monkeypatch.setattr(selective, "_holes", lambda *given: calls.append(1) or holes(*given))
    result = rs.fit(formula, data)
    assert list(result.coef_table) == ["estimate", "se", "t", "p_value", "lower", "upper"] and not calls
    data.loc[:, "y"] = 0.0
    result.save(tmp_path / "model.json")
    for each in (result, rs.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(result))):
        pd.testing.assert_frame_equal(each.selective(), expected)
        assert each.selective().attrs == {"method": "conditional"}
        assert "p_value  p_search" in str(each) and "p_search" in each._repr_html_()
    assert len(calls) == 1


def test_each_group_has_its_own():
    data = rows(8, n=150)
    grouped = rs.fit(f"{MAIN} | by(g) | select(AIC)", data)
    pd.testing.assert_frame_equal(
        grouped["b"].selective(), rs.fit(SEARCHES[0], data[data.g == "b"]).selective()
    )


def test_a_file_of_version_1_has_none_unless_it_had_no_search():
    folder = Path(__file__).parents[1] / "report" / "version_1"
    models = [model for path in folder.rglob("*.json") if isinstance(model := rs.load(path), rs.Result)]
    searched = [model for model in models if "Chosen model" in str(model)]
    assert 0 < len(searched) < len(models)
    for model in models:
        with pytest.raises(rs.ModelError, match="Fit it again") if model in searched else nullcontext():
            assert model.selective().attrs["method"] == "textbook"


@pytest.mark.parametrize("search", ["select(AIC)", "select(F, method=forward, enter=0.2)"])
def test_of_terms_chosen_from_pure_noise_few_are_significant(search):
    rng, ordinary, allowed = np.random.default_rng(1), [], []
    for _ in range(150):
        result = rs.fit(f"x0 ~ . | {search}", pd.DataFrame(rng.normal(size=(50, 9))).add_prefix("x"))
        ordinary += list(result.coef_table.p_value[1:] < 0.05)
        allowed += list(result.selective().p_value[1:] < 0.05)
    assert np.mean(ordinary) > 0.2 and 0 < np.mean(allowed) < 0.08


@pytest.mark.parametrize("search", ["AIC, method=forward", "F, method=stepwise", "AIC"])
def test_neither_one_vast_effect_nor_extreme_units_change_the_other_p_values(search):
    data, formula = rows(9), f"{MAIN} | select({search})"
    usual = rs.fit(formula, data.assign(y=data.y + 1e3 * data.x6)).selective().p_value.drop("x6")
    for size, unit in (1e9, 1), (1e3, 1e-100), (1e3, 1e90):
        found = (
            rs.fit(formula, data.assign(y=unit * (data.y + size * data.x6))).selective().p_value.drop("x6")
        )
        assert found.tolist() == pytest.approx(usual.tolist(), rel=0.01)


def test_few_rows_in_enough_clusters_get_numbers_and_an_exact_full_model_none():
    data = rows(3, n=14).assign(id=np.arange(14) % 11)
    assert rs.fit(f"{MAIN} + g | robust(cluster=id) | select(BIC)", data).selective().notna().all(axis=None)
    exact = rs.fit(f"{MAIN} | select(AIC, max_size=2)", data.assign(y=data.x1 + data.x2 + 0.3 * data.x3))
    assert exact.selective().attrs["method"] == "none" and "fits exactly" in " ".join(str(exact).split())


def test_a_wide_factor_is_not_enumerated_again_for_each_of_its_coefficients(monkeypatch):
    data = rows(1, n=1500, p=8).drop(columns=["w", "twin"]).assign(g=lambda d: (d.index % 70).astype(str))
    result = rs.fit("y ~ . | select(AIC, keep=g)", data)
    monkeypatch.setattr("regsel_formula.search.exact._ONCE_LOADED", 1)
    monkeypatch.setattr("regsel_formula.search.exact.enumerate_models", None)
    assert result.selective().attrs["method"] == "conditional"


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_choice_among_models_whose_press_is_infinite_is_never_in_doubt():
    data = rows(0).assign(g=["alone", *"ab" * 29, "a"])

    found = rs.fit("y ~ x1 + g | select(PRESS, method=best, size=2)", data).selective()

    assert found.p_value["x1"] == pytest.approx(
        smf.ols("y ~ x1 + g", data).fit().pvalues["x1"] / 0.9, rel=1e-3
    )
