"""Clustered errors against statsmodels, and draws of whole clusters."""

import pickle
from functools import partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats

import regsel_formula as rs
from regsel_formula.directives import study

pytestmark = pytest.mark.filterwarnings("ignore::regsel_formula.RegselWarning", "ignore:cov_type not fully")
close = partial(np.testing.assert_allclose, rtol=1e-6, atol=1e-10)


def panel(seed, n=240):
    rng = np.random.default_rng(seed)
    ids = rng.permutation(np.arange(n) % 30)
    own = rng.normal(size=(3, 30))[:, ids]
    data = pd.DataFrame(
        {"id": ids, "x": own[0] + rng.normal(size=n), "z": own[1], "g": rng.choice(list("abc"), n)}
    )
    y = 0.4 * data.x + own[2] + rng.normal(size=n)
    return data.assign(y=y, event=(y > 0).astype(int), w=rng.uniform(0.5, 2, n))


DATA = panel(0)


def clustered(formula, data, **options):
    model = smf.wls(formula, data, **options)
    return model.fit(cov_type="cluster", cov_kwds={"groups": data.id}, use_t=True)


@pytest.mark.parametrize("seed", range(3))
def test_errors_and_tests_are_statsmodels_from_any_source(seed, tmp_path):
    data = panel(seed)
    other = clustered("y ~ g + x*z", data, weights=data.w)
    data.assign(id="p" + data.id.astype(str)).to_csv(path := tmp_path / "d.csv", index=False)

    for holder in data, dd.from_pandas(data, npartitions=5), path:
        result = rs.fit("y ~ g + x*z | weights(w) | robust(cluster=id)", holder)
        for own in result, pickle.loads(pickle.dumps(result)), rs.fit(result.formula, holder):
            close(
                own.coef_table[["se", "p_value", "lower"]].T, [other.bse, other.pvalues, other.conf_int()[0]]
            )
            close(own.test("g").p_value, other.f_test(np.eye(6)[1:3]).pvalue)


def test_a_logistic_model_has_them_too():
    other = smf.glm("event ~ x + z", DATA, family=sm.families.Binomial())
    other = other.fit(cov_type="cluster", cov_kwds={"groups": DATA.id}, tol=1e-12)

    table = rs.fit("event ~ x + z | family(binomial) | robust(cluster=id)", DATA).coef_table

    close(table.se, other.bse)
    close(table.p_value, 2 * stats.t.sf(other.tvalues.abs(), 29))


@pytest.mark.parametrize("seed", range(4))
def test_a_search_by_f_makes_clustered_tests(seed):
    data, terms = panel(seed), ["x", "z", "w"]
    result = rs.fit("y ~ x + z + w | robust(cluster=id) | select(F, method=backward, remove=0.01)", data)

    for step in result.steps.itertuples():
        p_values = clustered(f"y ~ {' + '.join(terms)}", data).pvalues.drop("Intercept")
        assert step.term == p_values.idxmax()
        close(step.p_value, p_values.max())
        terms.remove(step.term)
    assert len(terms) < 3 and (clustered(f"y ~ {' + '.join(['1', *terms])}", data).pvalues[1:] < 0.01).all()


@pytest.mark.parametrize(
    "directive",
    ["validate(folds=4)", "validate(split=0.3)", "stability(reps=3)", "stability(reps=3, sample=half)"],
)
def test_draws_take_whole_clusters(directive, monkeypatch):
    seen, repeat_on = [], study.Study.repeat_on

    def spied(self, make_fitter):
        fitter = make_fitter()
        seen.append((fitter.design.frame.only_batch.index, fitter.fit(fitter.all_terms).estimate))
        return repeat_on(self, make_fitter)

    monkeypatch.setattr(study.Study, "repeat_on", spied)
    result = rs.fit(f"y ~ . - w - event | robust(cluster=id) | select(CV, folds=3) | {directive}", DATA)

    assert "id" not in result.candidates and seen
    for rows, estimate in seen:
        times = pd.Series(rows).value_counts().reindex(DATA.index, fill_value=0).groupby(DATA.id)
        assert (times.nunique() == 1).all() and times.first().min() == 0
        assert estimate.covariance.df == times.first().sum() - 1


def test_new_rows_are_refitted_by_their_own_clusters_if_they_have_any():
    result, new = rs.fit("y ~ x | robust(cluster=id)", DATA), panel(1)

    close(result.validate(new).refit.coef_table.se, clustered("y ~ x", new).bse)
    close(result.validate(new[["y", "x"]]).refit.coef_table.se, smf.ols("y ~ x", new).fit(cov_type="HC1").bse)
    close(result.predict(new[["x"]]), np.polyval(np.polyfit(DATA.x, DATA.y, 1), new.x))


def test_what_cannot_be_clustered():
    assert (
        rs.fit("y ~ x | robust(cluster=id)", DATA.assign(id=DATA.id.where(DATA.id > 0))).criteria["n"] == 232
    )
    assert np.isnan(rs.fit("y ~ x + z + w | robust(cluster=g)", DATA).test("x, z, w").p_value)
    for rest, words in (
        ("robust(HC3, cluster=id)", "HC1 only"),
        ("robust(cluster=id) | where(id == 3)", "one cluster"),
        ("robust(cluster=g) | validate(folds=5)", "than clusters"),
        ("robust(cluster=nobody)", "no column"),
    ):
        with pytest.raises(rs.RegselError, match=words):
            rs.fit(f"y ~ x | {rest}", DATA)


@pytest.mark.parametrize(
    "label", [lambda ids: ids, lambda ids: ids + 2**60, lambda ids: "p" + ids.astype(str)]
)
def test_clusters_may_be_more_than_a_factors_levels_and_are_drawn_alike_from_any_source(label, tmp_path):
    data = pd.concat([DATA] * 200, ignore_index=True).assign(id=np.arange(48_000) // 2)
    data.assign(id=label(data.id)).to_csv(path := tmp_path / "d.csv", index=False)
    formula = "y ~ x | robust(cluster=id) | validate(folds=3)"

    first, second = rs.fit(formula, data.assign(id=label(data.id))), rs.fit(formula, path)

    close([first.coef_table.se, second.coef_table.se], [clustered("y ~ x", data).bse] * 2)
    close(first.validation.predictions.fit, second.validation.predictions.fit)


def test_a_sequential_test_is_that_of_the_terms_own_contrast():
    x = np.column_stack([np.ones(240), DATA.x, DATA.w, pd.get_dummies(DATA.id).iloc[:, 1:]]).astype(float)
    other = sm.OLS(DATA.y, np.linalg.qr(x)[0]).fit(cov_type="cluster", cov_kwds={"groups": DATA.id})

    table = rs.fit("y ~ x + w + C(id) | robust(cluster=id)", DATA).anova()

    close(table.F[:2], other.tvalues[1:3] ** 2)
    assert np.isnan(table.F["C(id)"])


def test_a_variance_that_is_zero_by_construction_gives_no_error():
    assert rs.fit("y ~ g | robust(cluster=g)", DATA).coef_table.p_value.isna().all()


@pytest.mark.parametrize(
    "rest", ["quad(x, z) | order()", "x + C(id) | select(F, method=backward)", "C(id) | select(F)"]
)
def test_no_choice_rests_on_a_test_that_cannot_be_made(rest):
    with pytest.raises(rs.ModelError, match="too few to test"):
        rs.fit(f"y ~ {rest} | robust(cluster=g)", DATA)


def test_held_out_rows_are_scored_whatever_their_clusters():
    result = rs.fit("y ~ x | robust(cluster=id) | validate(holdout=id == 3)", DATA)

    assert result.validation.n == 8 and result.validation.refit.coef_table.se.isna().all()
    assert "one cluster" in result.validation.refit.summary()
    assert result.validate(DATA.assign(id=DATA.id.where(DATA.id > 3))).n == 240
