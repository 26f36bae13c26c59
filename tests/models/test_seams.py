"""A family, a criterion, a transform and a directive are each one entry, and then work with all the rest."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from oracle import mixed

import regsel_formula as rs
from regsel_formula.directives import runner
from regsel_formula.directives.analysis import ResultTable
from regsel_formula.directives.study import Procedure
from regsel_formula.language.transforms import TRANSFORMS, Transform
from regsel_formula.linalg.rfactor import compress
from regsel_formula.models.covariance import Covariance
from regsel_formula.models.criteria import CRITERIA, Criterion
from regsel_formula.models.estimate import Estimate
from regsel_formula.models.families import FAMILIES
from regsel_formula.models.family import Family
from regsel_formula.models.fitter import Fitter
from regsel_formula.models.scorer import Neighborhood, Scorer, Subsets

pytestmark = pytest.mark.filterwarnings("ignore::regsel_formula.RegselWarning")


class PoissonFitter(Fitter):
    """Iteratively reweighted least squares, as plainly as can be."""

    def solve(self, terms):
        encoder = self.design.encoder.only(terms)
        values, y, _, _ = encoder.observations(self.design.frame.only_batch)
        ((_, block),) = encoder.blocks(values, y)
        eta = np.log(y + 0.5)
        for _ in range(12):
            block[:, -1] = eta + y / np.exp(eta) - 1
            solution = compress([(block.copy("F"), np.exp(eta))]).solve(encoder.layout.columns)
            eta = block[:, :-1] @ solution.coef
        deviances = [sm.families.Poisson().deviance(y, mean) for mean in (np.exp(eta), y.mean())]
        covariance = Covariance(1.0, np.inf)
        return Estimate(
            encoder, self.family, solution, covariance, len(y), *deviances, 0, np.log(y.mean()), 1
        )

    def scorer(self, terms, hierarchical, error_kind, folds):
        return RefittingScorer(self, np.array(terms))


class RefittingScorer(Scorer):
    def __init__(self, fitter, terms):
        self.fitter, self.terms, self.context = fitter, terms, fitter.context
        self.widths = [len(fitter.design.encoder.layout.term_columns[term]) for term in terms]

    def fit(self, members):
        fits = [self.fitter.solve(self.terms[row].tolist()) for row in members]
        deviance = np.array([fit.deviance for fit in fits])
        return Subsets(members, deviance, np.array([fit.rank for fit in fits], dtype=int), deviance)

    def neighborhood(self, terms):
        return Refitting(self, np.isin(range(len(self.terms)), list(terms)))

    def test(self, smaller, larger):
        return {"df": larger.rank - smaller.rank, "F": smaller.deviance - larger.deviance, "p_value": np.nan}

    prediction_errors = None


class Refitting(Neighborhood):
    def __init__(self, scorer, members):
        self.scorer, self.members = scorer, members

    @property
    def current(self):
        here = self.scorer.fit(self.members[None])
        return int(here.rank[0]), here.deviance[0]

    def deviances(self, moves, adding):
        after = self.scorer.fit(
            np.array([self.members ^ np.isin(range(len(self.members)), m) for m in moves])
        )
        return abs(after.rank - self.current[0]), after.deviance

    def move(self, move, adding):
        self.members[list(move)] = adding

    prediction_errors = log_p_values = None


@pytest.fixture
def counts(monkeypatch):
    poisson = Family(
        "poisson",
        np.exp,
        np.exp,
        lambda mean: mean,
        lambda deviance, n: -deviance / 2,
        ("AIC",),
        (),
        PoissonFitter,
    )
    monkeypatch.setitem(FAMILIES, "poisson", poisson)
    data = mixed(1, 120).assign(k=np.arange(120) % 4)
    return data.assign(y=np.random.default_rng(0).poisson(np.exp(0.5 * data.x - 0.8 * (data.g == "b"))))


def glm(terms, data, **options):
    return smf.glm(f"y ~ {' + '.join(terms) or 1}", data, family=sm.families.Poisson()).fit(
        tol=1e-13, **options
    )


@pytest.mark.parametrize("method", ["best", "subsets", "all", "stepwise", "backward"])
def test_every_search_serves_another_family(counts, method):
    subsets = (terms for size in range(5) for terms in itertools.combinations(["x", "z", "g", "h"], size))
    best = min(subsets, key=lambda terms: glm(terms, counts).aic)

    result = rs.fit(f"y ~ x + z + g + h | family(poisson) | select(AIC, method={method})", counts)

    assert result.formula == f"y ~ {' + '.join(best)} | family(poisson)"
    assert result.coef.to_dict() == pytest.approx(glm(best, counts).params.to_dict())


def test_inference_prediction_and_files_serve_another_family(counts, tmp_path):
    theirs, robust = glm(["x", "g"], counts), glm(["x", "g"], counts, cov_type="HC0")
    cells = pd.DataFrame({"g": list("abc"), "x": counts.x.mean()})

    result = rs.fit("y ~ x + g | family(poisson)", counts)

    for model in result, pickle.loads(pickle.dumps(result)):
        assert model.coef_table.p_value.to_dict() == pytest.approx(theirs.pvalues.to_dict())
        limits = theirs.get_prediction(cells).conf_int()
        np.testing.assert_allclose(model.predict(cells, "confidence")[["lower", "upper"]], limits)
        np.testing.assert_allclose(model.means("g")[["lower", "upper"]], limits)
        assert model.test("g").p_value == pytest.approx(
            theirs.wald_test("g[T.b], g[T.c]", scalar=True).pvalue
        )
    np.testing.assert_allclose(result.influence().cooks, theirs.get_influence().cooks_distance[0], rtol=1e-6)
    se = rs.fit("y ~ x + g | family(poisson) | robust(HC0)", counts).coef_table.se
    assert se.to_dict() == pytest.approx(robust.bse.to_dict())
    assert len(result.plot("effects").axes) == 2


def test_resampling_and_groups_serve_another_family(counts):
    errors = [counts.y[counts.k == k] - glm("x", counts[counts.k != k]).predict(counts) for k in range(4)]

    result = rs.fit("y ~ x | family(poisson) | select(AIC) | validate(folds=k) | stability(reps=2)", counts)
    groups = rs.fit("y ~ x | family(poisson) | by(h)", counts)

    assert result.validation.mspr == pytest.approx((pd.concat(errors) ** 2).mean())
    assert groups.comparison.x.tolist() == pytest.approx(
        [glm("x", rows).params.x for _, rows in counts.groupby("h")]
    )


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
