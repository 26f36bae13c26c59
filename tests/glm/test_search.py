"""Searches among generalized models, against every subset fitted by other means."""

import pickle
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from glm_oracle import outcomes, random_case
from scipy import linalg

import regsel_formula as rs

pytestmark = pytest.mark.filterwarnings("ignore::regsel_formula.RegselWarning")
near = partial(pytest.approx, abs=2e-5)


def check_exact(case, seed):
    rng = np.random.default_rng(seed)
    name, method, top = (
        rng.choice(["AIC", "AICc", "BIC", "EBIC"]),
        rng.choice(["best", "subsets"]),
        rng.integers(1, 4),
    )
    options, models = f"{name}, method={method}, top={top}", case.models()
    if rng.random() < 0.2:
        options, models = f"{options}, keep=[x1]", [m for m in models if "x1" in m]
    if (limit := rng.choice(["", "", "", "size", "max_size"])) and (size := int(rng.integers(2, 5))):
        options, models = (
            f"{options}, {limit}={size}",
            [m for m in models if size * (limit == "size") <= len(m) <= size],
        )
    scored = {model: case.criterion(name, model) for model in models}
    # A model is listed only if no term could leave it for nothing.
    smaller = ((model, model - {term}) for model in models for term in model)
    redundant = {
        model for model, other in smaller if other in scored and scored[other][1] == scored[model][1]
    }
    listed = sorted(scored[model] for model in models if model not in redundant)

    result = rs.fit(f"{case.formula} | select({options})", case.data)

    assert result.proven
    for rank, rows in result.subsets.groupby("p") if method == "subsets" else [(None, result.subsets)]:
        assert rows[name].tolist() == near([value for value, p in listed if rank in (None, p)][:top])
    assert method == "best" or set(result.subsets.p) == {p for _, p in listed}
    assert scored[frozenset(result.terms)][0] == near(listed[0][0])


def check_steps(case, seed):
    method, value = ["forward", "backward", "stepwise"][seed % 3], cache(partial(case.criterion, "AIC"))
    models, here = set(case.models()), frozenset(case.columns if method == "backward" else ())

    def options():
        added = [here | {term} for term in case.columns if method != "backward"]
        moves = added + [here - {term} for term in here if method != "forward"]
        return [m for m in moves if m in models and (len(m) < len(here) or value(m)[1] > value(here)[1])]

    joint = ", joint=false" * (method != "backward")

    result = rs.fit(f"{case.formula} | select(AIC, method={method}{joint})", case.data)

    for step in result.steps.itertuples():
        best, here = min(value(model)[0] for model in options()), here ^ {step.term}
        assert near(value(here)[0]) == step.AIC
        assert step.df == 0 or near(best) == step.AIC
    assert all(value(model)[0] > value(here)[0] - 2e-5 for model in options())


@pytest.mark.parametrize("seed", range(40))
def test_a_proven_model_is_the_optimum(seed):
    check_exact(random_case(seed), seed)


@pytest.mark.parametrize("seed", range(100, 130))
def test_each_step_is_the_best_move(seed):
    check_steps(random_case(seed), seed)


@pytest.mark.parametrize("seed", range(200, 260))
def test_a_search_of_very_few_terms_ends(seed):
    case = random_case(seed, most_terms=3)

    assert rs.fit(f"{case.formula} | select(AIC, time_limit=5)", case.data).proven


@pytest.mark.parametrize("unit", [1e-10, 1e9])
def test_a_quasi_models_choice_does_not_depend_on_the_unit(unit):
    data = outcomes(1)

    for search, column in ("select(F)", "F"), ("select(QAIC, top=3)", "QAIC"):
        results = (
            rs.fit(f"I(count*{u:g}) ~ x + z + g | family(quasipoisson) | {search}", data) for u in (1, unit)
        )
        plain, scaled = (next(iter(result.tables.values()))[column].tolist() for result in results)
        assert len(plain) > 1 and scaled == near(plain)


def test_the_inverse_link_without_an_intercept_passes_over_the_empty_model():
    data, formula = outcomes(1), "amount ~ 0 + g + w | family(gamma, link=inverse)"

    for method in "forward", "all":
        result = rs.fit(f"{formula} | select(AIC, method={method})", data)
        assert "g" in result.terms and result.proven is not False
    assert pickle.loads(pickle.dumps(result)).criteria["null_deviance"] == result.anova().F.iloc[0] == np.inf


@pytest.mark.parametrize("seed", range(4))
def test_every_negative_binomial_model_has_its_own_theta(seed):
    check_exact(case := random_case(seed, ("negbin", "log"), most_terms=4), seed)
    check_steps(case, seed)


@pytest.mark.parametrize("method", ["all", "subsets"])
@pytest.mark.parametrize("terms", ["0 + ones + x + z", "0 + far + x + z", "x*far + z", "x*ones + z"])
def test_a_column_that_is_long_beside_its_spread_leaves_the_deviances_right(terms, method):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal([3, 0, 1e6], size=(60, 3)), columns=["x", "z", "far"]).assign(ones=1.0)
    data["y"] = rng.poisson(np.exp(data.x / 2 + data.z / 2 - 1))

    found = rs.fit(f"y ~ {terms} | family(poisson) | select(method={method}, hierarchy=none)", data).subsets

    for model, deviance in zip(found.terms, found.deviance, strict=True):
        columns = [data[term.split(":")].prod(axis=1) for term in model] + [data.ones] * (terms[0] != "0")
        if columns:
            matrix = np.transpose(columns)
            basis = linalg.orth(matrix / np.linalg.norm(matrix, axis=0), 1e-12)
            assert deviance == near(sm.GLM(data.y, basis, sm.families.Poisson()).fit().deviance), model


def test_several_terms_without_columns_leave_an_exact_search_alone():
    """In each group, h has one level."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=200), "z": rng.normal(size=200), "h": ["a", "b"] * 100})
    data["y"] = rng.poisson(np.exp(data.x / 2 + data.z / 2))

    groups = rs.fit("y ~ (x + z)*h | family(poisson) | select(AIC) | by(h)", data)

    for level, own in data.groupby("h"):
        peer = sm.GLM(own.y, sm.add_constant(own[["x", "z"]]), sm.families.Poisson()).fit()
        assert groups[level].coef.tolist() == near(peer.params.tolist())
