"""A family, a criterion, a transform and a directive are each one entry, and then work with all the rest."""

import itertools
import pickle
from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from oracle import mixed

import regsel_formula as rs
from regsel_formula.directives import runner
from regsel_formula.directives.analysis import ResultTable
from regsel_formula.directives.study import Procedure
from regsel_formula.language.transforms import TRANSFORMS, Transform
from regsel_formula.models.criteria import CRITERIA, Criterion
from regsel_formula.models.distributions import Distribution
from regsel_formula.models.families import FAMILIES
from regsel_formula.models.losses import Loss

pytestmark = pytest.mark.filterwarnings("ignore::regsel_formula.RegselWarning")


def test_a_new_family_is_a_loss_and_a_variance(monkeypatch):
    """Tweedie's, with the variance mean^1.5."""

    def derivatives(y, eta, theta):
        root = np.exp(eta / 2)
        return 2 * (y / root + root - 2 * np.sqrt(y)), y / root - root, (y / root + root) / 2

    tweedie = Distribution({"log": Loss(derivatives)}, lambda mean, theta: mean**1.5, lambda *_: np.nan)
    monkeypatch.setitem(
        FAMILIES, "tweedie", replace(FAMILIES["quasipoisson"], name="tweedie", distribution=tweedie)
    )
    data = mixed(1, 120)
    data["y"] = np.random.default_rng(0).gamma(2, np.exp(0.5 * data.x - 0.8 * (data.g == "b")))
    fits = {
        terms: smf.glm(f"y ~ {' + '.join(terms) or 1}", data, family=sm.families.Tweedie(var_power=1.5)).fit(
            tol=1e-13
        )
        for size in range(5)
        for terms in itertools.combinations("xzgh", size)
    }
    best = min(fits, key=lambda t: fits[t].deviance / fits[tuple("xzgh")].scale + 2 * len(fits[t].params))

    result = rs.fit("y ~ x + z + g + h | family(tweedie) | select(QAIC) | validate(folds=3)", data)

    for model in result, pickle.loads(pickle.dumps(result)):
        assert model.formula == f"y ~ {' + '.join(best)} | family(tweedie)"
        assert model.coef_table.se.to_dict() == pytest.approx(fits[best].bse.to_dict())
        np.testing.assert_allclose(model.predict(data), fits[best].fittedvalues)


def test_a_new_criterion_drives_every_search(monkeypatch, cement):
    hannan_quinn = Criterion(
        "HQ", "", penalty=lambda c, p, k: 2 * p * np.log(np.log(c.n)), by_likelihood=True
    )
    monkeypatch.setitem(CRITERIA, "HQ", hannan_quinn)
    fit = smf.ols("y ~ x1 + x2 + x4", cement).fit()

    for method in "best", "backward":
        result = rs.fit(f"y ~ . | select(HQ, method={method})", cement)
        (table,) = result.tables.values()
        assert table.HQ.iloc[-1] == pytest.approx(13 * np.log(fit.ssr / 13) + 8 * np.log(np.log(13)))


def test_a_new_transform_is_learned_again_in_every_fold_and_saved(monkeypatch):
    hinge = Transform(lambda x, knot: (x - knot) * (x.real > knot), lambda call, x, is_part: {"knot": x.mean})
    monkeypatch.setitem(TRANSFORMS, "hinge", hinge)
    data, squares = mixed(2).assign(k=np.arange(80) % 4), 0
    for k in range(4):
        bent = data.assign(bent=np.maximum(data.x - data.x[data.k != k].mean(), 0))
        squares += (
            (data.y - smf.ols("y ~ x + bent", bent[data.k != k]).fit().predict(bent))[data.k == k] ** 2
        ).sum()

    result = rs.fit("y ~ x + hinge(x) | validate(folds=k)", data)

    assert result.validation.mspr == pytest.approx(squares / 80)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(result)).predict(data), result.fitted)
    assert result.slopes("x", at=[9]).estimate[0] == pytest.approx(result.coef["x"] + result.coef["hinge(x)"])


def test_a_new_directive_is_printed_and_saved(monkeypatch, cement):
    def describe(study, directive):
        return [
            ResultTable("sizes", "Sizes", {"term": study.fit.names, "size": abs(study.fit.estimate.coef[1:])})
        ]

    monkeypatch.setitem(
        runner.DIRECTIVES, "sizes", Procedure(name="sizes", example="", help="", describe=describe)
    )

    loaded = pickle.loads(pickle.dumps(rs.fit("y ~ . | select(BIC) | sizes()", cement)))

    assert loaded.tables["sizes"]["size"].tolist() == pytest.approx([1.468306, 0.662250], abs=1e-6)
    assert "Sizes" in loaded.summary()
