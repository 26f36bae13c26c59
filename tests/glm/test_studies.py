"""Responses as they come, refusals, held-out rows, and every holder of the data."""

import itertools
from functools import partial
from importlib.metadata import version

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from glm_oracle import MODELS, outcomes, theirs
from scipy import stats
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import check_estimator

import regsel_formula as rs
from regsel_formula.frontends.cli import main
from regsel_formula.models.glm import rows
from regsel_formula.resampling import discrimination
from regsel_formula.tables import parts

pytestmark = pytest.mark.filterwarnings("ignore::regsel_formula.RegselWarning")
close = partial(np.testing.assert_allclose, rtol=1e-6, atol=1e-9)
DATA = outcomes(5)
SAID = np.where(DATA.event, "yes", "no")


@pytest.mark.parametrize(
    ("left", "column", "event", "sign"),
    [
        ("y", SAID, "yes", 1),
        ("y", pd.Categorical(SAID, ["yes", "unused", "no"]), "no", -1),
        ("y", pd.Categorical(DATA.event), 1, 1),
        ("y", np.where(DATA.event, "Yes", "no"), "Yes", 1),
        ("C(y)", DATA.event + 1, 2, 1),
        ('C(y, ref="yes")', SAID, "no", -1),
    ],
)
def test_two_classes_are_binomial_unasked(left, column, event, sign):
    data = DATA.assign(y=column)

    result = rs.fit(f"{left} ~ x", data)

    close(result.coef, sign * theirs("binomial", "x", DATA).params)
    assert result.event == event and f'= "{event}"' in result.summary()
    close(result.validate(data).deviance, result.criteria["deviance"] / len(data))


def test_zeros_and_ones_stay_least_squares_and_the_summary_says_so():
    for left, column in ("y", DATA.event), ("y", DATA.event == 1), ("I(y > 0)", DATA.event):
        result = rs.fit(f"{left} ~ x", DATA.assign(y=column))
        close(result.coef, np.polyfit(DATA.x, DATA.event, 1)[::-1])
        assert "linear probability model" in result.summary()
    declared = rs.fit("y ~ x | family(gaussian)", DATA.assign(y=pd.Categorical(DATA.event)))
    assert declared.formula == "y ~ x | family(gaussian)" and "SSE" in declared.criteria
    assert "linear probability" not in rs.fit("count ~ x", DATA).summary()


@pytest.mark.parametrize(
    ("formula", "error", "words"),
    [
        ("y ~ x | family(binomial)", rs.DataError, "0 or 1, and y is -1 in row 2"),
        ("I(y + 1) ~ x | family(binomial, trials=3)", rs.DataError, "is 4 of 3 in row 3"),
        ("I(abs(y)/4) ~ x | family(binomial)", rs.DataError, "quasibinomial"),
        ("y ~ x | family(poisson)", rs.DataError, "0 or more, and y is -1 in row 2"),
        ("I(abs(y)/2) ~ x | family(negbin)", rs.DataError, "whole number"),
        ("y ~ x | family(gamma)", rs.DataError, "above 0, and y is 0 in row 0"),
        ("abs(y) ~ 1 | family(binomial, trials=x)", rs.DataError, "row 3"),
        ("g ~ x", rs.DataError, r"\(a, b, c\)"),
        ('g ~ x | where(g != "c") | family(poisson)', rs.DataError, "needs numbers"),
        ('g ~ x | where(g == "a")', rs.DataError, '"a" in all the rows'),
        ('g ~ x | where(g != "c") | select(Cp)', rs.FormulaError, "nearest equivalent is AIC"),
        ("x ~ y | family(quasipoisson) | select(BIC)", rs.FormulaError, "QBIC"),
        ("x ~ y | family(poisson) | select(PRESS)", rs.FormulaError, "is CV"),
        ("x ~ y | select(QAIC)", rs.FormulaError, "is AIC"),
        ("x ~ y | family(poisson) | lack_of_fit()", rs.FormulaError, "sums of squares"),
        ("x ~ y | family(poisson, link=logit)", rs.FormulaError, "links are: log"),
        ("x ~ y | family(poisson, firth=true)", rs.FormulaError, "only to family"),
        ("x ~ y | family(poisson, trials=x)", rs.FormulaError, "offset"),
    ],
)
def test_a_refusal_names_its_cause(formula, error, words):
    with pytest.raises(error, match=words):
        rs.fit(formula, {"y": [0, 1, -1, 3], "x": [1, 2, 3, 2], "g": list("abca")})


def test_new_rows_and_options_that_do_not_suit_the_model_are_refused():
    result = rs.fit("y ~ x", DATA.assign(y=SAID))

    with pytest.raises(rs.DataError, match='"Yes" in row 1'):
        result.validate({"y": ["no", "Yes"], "x": [1, 2]})
    with pytest.raises(rs.ModelError, match="confidence"):
        result.predict(DATA, interval="prediction")


def held_out(family, terms):
    parts = [theirs(family, terms, DATA[DATA.k != k]).predict(DATA[DATA.k == k]) for k in range(4)]
    return pd.concat(parts).sort_index()


def mean_deviance(family, predicted):
    response, distribution, _ = MODELS[family]
    trials = DATA.m if "trials" in family else 1.0
    return distribution.deviance(DATA[response] / trials, predicted, var_weights=trials) / len(DATA)


@pytest.mark.parametrize("family", MODELS)
def test_validation_and_cv_score_the_held_out_deviance(family):
    formula = f"{MODELS[family].response} ~ x + z + g | family({family})"
    sets = [terms for size in range(4) for terms in itertools.combinations("xzg", size)]
    scores = {terms: mean_deviance(family, held_out(family, " + ".join(terms) or "1")) for terms in sets}

    validation = rs.fit(f"{formula} | validate(folds=k)", DATA).validation
    best = rs.fit(f"{formula} | select(CV, folds=k, method=best, top=3)", DATA)
    steps = rs.fit(f"{formula} | select(CV, folds=k, method=forward)", DATA).steps

    close([validation.deviance, validation.deviance_null], [scores["x", "z", "g"], scores[()]])
    close(best.subsets.CV, sorted(scores.values())[:3])
    close(steps.CV[0], min(scores[term,] for term in "xzg"))


@pytest.mark.parametrize("most_kept", [10**6, 20])
def test_a_binary_outcome_gets_its_brier_score_auc_and_calibration(monkeypatch, most_kept):
    monkeypatch.setattr(discrimination, "_MOST_KEPT", most_kept)
    p = held_out("binomial", "g").round(10)

    result = rs.fit("event ~ g | family(binomial) | validate(folds=k)", DATA)

    found, bins = result.validation, result.validation.calibration
    close(
        [found.mspr, found.auc],
        [metrics.brier_score_loss(DATA.event, p), metrics.roc_auc_score(DATA.event, p)],
    )
    close(
        [bins.n.sum(), bins.n @ bins.observed, bins.n @ bins.predicted], [len(p), DATA.event.sum(), p.sum()]
    )
    assert result.plot("calibration").axes[0].lines[1].get_ydata().tolist() == bins.observed.tolist()


@pytest.mark.parametrize("family", ["binomial", "quasipoisson"])
@pytest.mark.parametrize("method", ["forward", "backward"])
@pytest.mark.parametrize("robust", [False, True])
def test_steps_by_tests_take_the_most_telling_move(family, method, robust):
    def p_value(terms, term):
        large, small = (theirs(family, " + ".join(own) or "1", DATA) for own in (terms, terms - {term}))
        df = small.df_resid - large.df_resid
        chi2 = (small.deviance - large.deviance) / large.scale
        if robust:
            names = [name for name in large.params.index if name.startswith(term)]
            vcov = large.model.fit(cov_type="HC0", tol=1e-13).cov_params().loc[names, names]
            chi2 = large.params[names] @ np.linalg.solve(vcov, large.params[names])
        return stats.chi2.sf(chi2, df) if family == "binomial" else stats.f.sf(chi2 / df, df, large.df_resid)

    limit, here = ("enter=1", set()) if method == "forward" else ("remove=1e-300", set("xzgw"))
    formula = f"{MODELS[family].response} ~ x + z + g + w | family({family})" + " | robust(HC0)" * robust

    steps = rs.fit(f"{formula} | select(F, method={method}, {limit})", DATA).steps

    assert len(steps) == 4
    for step in steps.itertuples():
        found = {t: p_value(here | {t}, t) for t in "xzgw" if (t in here) == (method == "backward")}
        assert step.term == (min if method == "forward" else max)(found, key=found.get)
        close(step.p_value, found[step.term])
        here ^= {step.term}


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x*g + z + offset(o) | weights(w) | select(AIC) | validate(folds=3) | anova(2)",
        "count ~ x + z + g | family(negbin) | select(BIC, method=backward) | robust(HC3)",
        "hits ~ x + z + g | family(binomial, trials=m, firth=true) | test(g) | validate(split=0.4)",
        "amount ~ x + z | family(gamma) | select(CV, folds=k) | stability(reps=2)",
    ],
)
def test_streamed_files_and_dask_give_the_result_of_memory(formula, monkeypatch, tmp_path):
    data = DATA.assign(y=SAID).sort_values("y", ignore_index=True)
    data.to_parquet(tmp_path / "d.parquet", row_group_size=50)
    whole = rs.fit(formula, data)
    monkeypatch.setattr(rows, "_MOST_CELLS_KEPT_OF_A_FILE", 0)
    monkeypatch.setattr(parts, "CHUNK_CELLS", 400)
    monkeypatch.setattr(parts, "MEMORY_CELLS", 100)

    for holder in tmp_path / "d.parquet", dd.from_pandas(data, npartitions=2), pl.from_pandas(data):
        result = rs.fit(formula, holder)
        assert result.summary() == whole.summary()
        close(result.test("x").p_value, whole.test("x").p_value)


def test_the_command_line_saves_reports_and_predicts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATA.assign(y=SAID).to_csv("d.csv", index=False)

    fitted = CliRunner().invoke(
        main, ["fit", "y ~ x | validate()", "d.csv", "--save", "m.json", "--report", "r.html"]
    )
    predicted = CliRunner().invoke(main, ["predict", "m.json", "d.csv", "--scale", "link", "-o", "p.csv"])

    assert fitted.exit_code == predicted.exit_code == 0
    assert all(words in (tmp_path / "r.html").read_text() for words in ("Odds ratios", 'alt="Calibration"'))
    close(stats.logistic.cdf(pd.read_csv("p.csv").fit), theirs("binomial", "x", DATA).fittedvalues)


@pytest.mark.parametrize("formula", [".", ". | select(BIC)"])
def test_the_classifier_passes_scikit_learns_checks(formula):
    excused = {"check_sample_weight_equivalence_on_dense_data": "It gives its two fits different classes."}
    excused = excused if version("scikit-learn").startswith("1.6.") else None
    check_estimator(rs.RegselClassifier(formula), on_skip=None, expected_failed_checks=excused)


def test_the_classifier_is_logistic_regression():
    x, other = DATA[["x", "z"]], LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-12)
    other.fit(x, SAID, DATA.w)

    ours = rs.RegselClassifier().fit(x, SAID, DATA.w)

    close(ours.predict_proba(x), other.predict_proba(x))
    assert ours.predict(x).tolist() == other.predict(x).tolist()
    with pytest.raises(rs.DataError, match="no class"):
        ours.predict(x.assign(z=np.nan))
