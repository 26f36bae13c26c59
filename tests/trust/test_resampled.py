"""The measures of a validation and the coefficients of stability, against loops over statsmodels."""

import pickle
from functools import partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import special

import regsel_formula as rs
from regsel_formula.resampling import draws

pytestmark = pytest.mark.filterwarnings("ignore::regsel_formula.RegselWarning")
close = partial(np.testing.assert_allclose, rtol=1e-6, atol=1e-9)
RNG = np.random.default_rng(8)
DATA = pd.DataFrame(
    {"x": RNG.normal(3, 1, 120), "z": RNG.normal(size=120), "g": RNG.choice(list("abc"), 120)}
)
DATA = DATA.assign(k=RNG.integers(4, size=120), y=(DATA.x - 3) ** 2 + RNG.normal(size=120))
DATA = DATA.assign(event=RNG.binomial(1, special.expit(DATA.x - 3)), count=RNG.poisson(np.exp(DATA.x / 3)))
DATA.index = DATA.index * 2 + 7


@pytest.mark.parametrize(("left", "family"), [("y", "Gaussian"), ("event", "Binomial"), ("count", "Poisson")])
@pytest.mark.parametrize("holder", [lambda data: data, partial(dd.from_pandas, npartitions=3)])
def test_the_measures_of_a_validation(left, family, holder):
    own, formula = getattr(sm.families, family)(), f"{left} ~ x + z + g"
    parts = (
        smf.glm(formula, DATA[DATA.k != k], family=own).fit().predict(DATA[DATA.k == k]) for k in range(4)
    )
    fit, y = pd.concat(parts).sort_index(), DATA[left]
    null = DATA.k.map(lambda k: y[DATA.k != k].mean())

    found = rs.fit(f"{formula} | family({family}) | validate(folds=k)", holder(DATA)).validation

    assert found.predictions.index.equals(DATA.index)
    close(found.predictions[["observed", "fit"]], np.transpose([y, fit]))
    close([found.rmse, found.mae], [((y - fit) ** 2).mean() ** 0.5, (y - fit).abs().mean()])
    close(found.r2, 1 - ((y - fit) ** 2).sum() / ((y - null) ** 2).sum())
    close(found.slope, sm.GLM(y, sm.add_constant(own.link(fit)), own).fit(tol=1e-12).params.iloc[1])
    loaded = pickle.loads(pickle.dumps(found))
    assert (loaded.slope, loaded.mae) == (found.slope, found.mae)


def test_predictions_are_of_the_held_out_rows_and_outlive_changes_to_the_table():
    data = DATA.assign(y=DATA.y + 1e9)
    split, repeated = (
        rs.fit(f"y ~ x | validate({how})", data).validation for how in ("holdout=k == 0", "repeats=2")
    )
    line = np.polyfit(DATA.x[DATA.k != 0], DATA.y[DATA.k != 0], 1)
    fit = np.polyval(line, DATA.x[DATA.k == 0])
    data.loc[:, "x"] = 0.0

    close(split.predictions.fit - 1e9, fit, atol=1e-5)
    close(split.slope, np.polyfit(fit, DATA.y[DATA.k == 0], 1)[0], rtol=1e-4)
    assert repeated.predictions.index.tolist() == 2 * DATA.index.tolist()
    assert rs.fit("y ~ x", DATA).validate(DATA[:9]).predictions.index.equals(DATA.index[:9])


def test_a_slope_without_an_estimate_is_nan():
    assert np.isnan(rs.fit("y ~ 1 | validate(split=0.3)", DATA).validation.slope)
    apart = pd.DataFrame({"x": [1, 2, 4, 5], "event": [0, 0, 1, 1]})
    assert np.isnan(rs.fit("event ~ x | family(binomial)", DATA).validate(apart).slope)


@pytest.mark.parametrize("sample", ["bootstrap", "half"])
def test_the_coefficients_of_stability_are_those_of_each_samples_own_search(sample, monkeypatch):
    samples, formula, repeat = [], "y ~ x^2 + z + g | select(AIC, keep=g)", getattr(draws, sample)

    def spied(*arguments):
        def sampler(batch):
            samples.append((taken := repeat(*arguments)(batch)).index)
            return taken

        return sampler

    monkeypatch.setitem(rs.directives.stability._SAMPLES, sample, (spied, "sample"))
    result = rs.fit(f"{formula} | stability(reps=25, sample={sample})", DATA)
    data = DATA.assign(square=(DATA.x - DATA.x.mean()) ** 2, x=DATA.x - DATA.x.mean())
    chosen = (" + ".join(rs.fit(formula, DATA.loc[rows]).terms).replace("x^2", "square") for rows in samples)
    fits = [
        smf.ols(f"y ~ {terms}", data.loc[rows]).fit().params
        for terms, rows in zip(chosen, samples, strict=True)
    ]
    table, full = pd.DataFrame(fits), smf.ols("y ~ x + square + z + g", data).fit()

    for found in result.stability, pickle.loads(pickle.dumps(result)).stability:
        coef = found.coef.rename({"x^2": "square"}).loc[table.columns]
        close(found.draws.rename(columns={"x^2": "square"})[table.columns], table.fillna(0))
        close(coef[["full", "full_se"]], np.transpose([full.params[table.columns], full.bse[table.columns]]))
        close(coef[["median", "lower", "upper"]].T, table.fillna(0).quantile([0.5, 0.025, 0.975]))
        close(coef.share, table.notna().mean())
        close(coef.bias, table.mean() / coef.full - 1)
        close(coef.rmsd_ratio, ((table.fillna(0) - coef.full) ** 2).mean() ** 0.5 / coef.full_se)
        assert coef.index[coef.kept].tolist() == ["Intercept", "g[T.b]", "g[T.c]"]
    assert 0 < coef.share["z"] < 1 and result.plot("draws").axes
    assert all(
        len(rows) == 120 if sample == "bootstrap" else rows.nunique() == len(rows) == 60 for rows in samples
    )


@pytest.mark.parametrize(("criterion", "is_flagged"), [("CV", True), ("press", True), ("BIC", False)])
def test_a_minimized_error_is_not_passed_off_as_an_honest_one(criterion, is_flagged):
    assert ("understates" in rs.fit(f"y ~ x + z | select({criterion})", DATA).summary()) == is_flagged


def test_a_sample_whose_factors_are_coded_otherwise_gives_no_draw():
    data = DATA.assign(y=10 + 3 * DATA.event + DATA.z)

    found = rs.fit("y ~ 0 + g + C(event) | select(BIC) | stability(reps=9)", data).stability

    assert found.draws.isna().all(axis=1).sum() == round(9 * (1 - found.terms["g"])) > 0
    assert "rest on fewer" in " ".join(found.summary().split())
