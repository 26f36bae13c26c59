"""Natural splines, against the truncated powers of the textbook and R's rule for the knots."""

import itertools
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from oracle import least_squares, mixed

import regsel_formula as rs
from regsel_formula.design import quantiles
from regsel_formula.tables import parts

pytestmark = pytest.mark.filterwarnings("ignore::regsel_formula.RegselWarning")
close = partial(np.testing.assert_allclose, rtol=1e-7, atol=1e-8)
DATA = mixed(3, 120).assign(y=lambda d: d.y + 2 * np.sin(2 * d.x), k=np.arange(120) % 3)


def knots_of(x, df):
    return np.quantile(x, np.linspace(0, 1, df + 1))


def curve(x, knots):
    """Hastie, Tibshirani and Friedman's equations 5.4 and 5.5."""
    cubes = np.maximum(np.subtract.outer(np.asarray(x, float), knots), 0) ** 3
    d = (cubes[:, :-1] - cubes[:, -1:]) / (knots[-1] - np.asarray(knots[:-1]))
    return d[:, :-1] - d[:, -1:]


def columns(data, knots):
    return np.column_stack([np.ones(len(data)), data.x, curve(data.x, knots)])


@pytest.mark.parametrize("option", ["2", "4", "df=9", "knots=[3.5, 2]"])
def test_a_spline_fits_predicts_and_slopes_as_truncated_powers_do(option):
    knots = [DATA.x.min(), 2, 3.5, DATA.x.max()] if "knots" in option else knots_of(DATA.x, int(option[-1]))
    coef, sse, rank = least_squares(columns(DATA, knots), DATA.y)
    new, line = pd.DataFrame({"x": [-5, 1.5, 3, 20.0]}), least_squares(columns(DATA, knots)[:, :2], DATA.y)[1]

    result = rs.fit(f"y ~ ns(x, {option})", DATA)

    spline = result.terms[1]
    close(result.test(spline).F, (line - sse) / (rank - 2) / (sse / (len(DATA) - rank)))
    slopes = (columns(new + 1e-5, knots) - columns(new - 1e-5, knots)) @ coef / 2e-5
    for model in result, pickle.loads(pickle.dumps(result)), rs.fit(result.formula, DATA):
        close(model.predict(new), columns(new, knots) @ coef)
        close(model.slopes("x", at=list(new.x)).estimate, slopes, rtol=1e-5)
        close(model.model_spec.get_model_matrix(new) @ model.coef, columns(new, knots) @ coef)
    heights = result.predict({"x": knots}) - result.coef["Intercept"] - result.coef["x"] * np.array(knots)
    close(heights, [0, *result.coef[2:], 0])


def test_splines_cross_with_factors_numbers_and_each_other():
    def products(a, b):
        return (a[:, :, None] * b[:, None]).reshape(len(a), -1)

    spline, other = columns(DATA, knots_of(DATA.x, 3)), columns(DATA.assign(x=DATA.z), knots_of(DATA.z, 2))
    for terms, crossed in [
        ("ns(x, 3)*g", pd.get_dummies(DATA.g).to_numpy(float)),
        ("ns(x, 3)*u^2", np.vander(DATA.u, 3)),
        ("ns(x, 3)*ns(z, 2)", other),
        ("(ns(x, 3) + u)^2", np.vander(DATA.u, 2)),
        ("ns(x, 3)*C(g, contrast=sum) | center(.)", pd.get_dummies(DATA.g).to_numpy(float)),
    ]:
        result = rs.fit(f"y ~ {terms}", DATA)
        close(
            [result.criteria["SSE"], len(result.coef)], least_squares(products(spline, crossed), DATA.y)[1:]
        )
        close(rs.fit(result.formula, DATA).coef, result.coef)
        assert result.anova(3).F.dropna().size == len(result.terms) and result.plot("effects").axes


def test_a_search_chooses_among_nothing_a_line_and_a_curve():
    forms = {
        name: {
            (): np.zeros((120, 0)),
            (name,): (own := columns(DATA.assign(x=DATA[name]), knots_of(DATA[name], 4)))[:, 1:2],
            (name, f"ns({name}, 4)"): own[:, 1:],
        }
        for name in "xzu"
    }
    bic = {}
    for chosen in itertools.product(*(own.items() for own in forms.values())):
        _, sse, p = least_squares(np.hstack([np.ones((120, 1)), *(x for _, x in chosen)]), DATA.y)
        bic[frozenset(sum((terms for terms, _ in chosen), ()))] = 120 * np.log(sse / 120) + p * np.log(120)

    result = rs.fit("y ~ ns(., 4) | select(BIC, method=all)", DATA[["y", "x", "z", "u"]])

    assert dict(zip(map(frozenset, result.subsets.terms), result.subsets.BIC, strict=True)) == pytest.approx(
        bic
    )
    assert "ns(x, 4)" in result.terms


def test_the_dot_offers_a_curve_only_where_there_is_room():
    data = DATA[["y", "x", "g"]].assign(
        few=np.arange(120) % 4, flag=DATA.h == "no", rare=DATA.u * (DATA.index < 9)
    )

    assert rs.fit("y ~ ns(., 4)", data).candidates == ["x", "ns(x, 4)", "g", "few", "flag", "rare"]


def test_a_curve_without_its_line_is_written_so():
    result = rs.fit("y ~ ns(x, 3) - x", DATA)

    assert result.terms == rs.fit(result.formula, DATA).terms == ["ns(x, 3)"]


def test_each_fold_and_group_has_its_own_knots():
    squares, groups = 0, rs.fit("y ~ ns(x, 4) | by(k)", DATA)
    for k in range(3):
        train, held = DATA[DATA.k != k], DATA[DATA.k == k]
        knots = knots_of(train.x, 4)
        squares += (
            (held.y - columns(held, knots) @ least_squares(columns(train, knots), train.y)[0]) ** 2
        ).sum()
        close(groups[k].criteria["SSE"], least_squares(columns(held, knots_of(held.x, 4)), held.y)[1])

    close(rs.fit("y ~ ns(x, 4) | validate(folds=k)", DATA).validation.mspr, squares / 120)


def test_a_logistic_model_has_splines_too():
    data = DATA.assign(y=DATA.y > DATA.y.median())
    x = columns(data, knots_of(data.x, 3))
    curved, line = (sm.Logit(data.y * 1, own).fit(disp=0, tol=1e-12) for own in (x, x[:, :2]))

    result = rs.fit("y ~ ns(x, 3) | family(binomial)", data)

    close(result.predict(data), curved.predict())
    close(result.test("ns(x, 3)").chi2, 2 * (curved.llf - line.llf))


@given(seed=st.integers(0, 999), kind=st.sampled_from(["normal", "skewed", "tied"]), df=st.integers(2, 6))
def test_a_streamed_file_has_the_exact_quantiles(tmp_path_factory, seed, kind, df):
    rng = np.random.default_rng(seed)
    x = {
        "normal": rng.normal(size=400),
        "skewed": np.exp(rng.normal(0, 3, 400)),
        "tied": rng.poisson(30, 400) / 2,
    }[kind]
    pd.DataFrame({"x": x, "y": rng.normal(size=400)}).to_parquet(
        path := tmp_path_factory.mktemp("s") / "d.parquet", row_group_size=150
    )

    with pytest.MonkeyPatch.context() as patch:
        for module, name, value in (
            (quantiles, "_MOST_HELD", 9),
            (quantiles, "_BINS", 16),
            (parts, "MEMORY_CELLS", 9),
            (parts, "CHUNK_CELLS", 300),
        ):
            patch.setattr(module, name, value)
        state = rs.fit(f"y ~ ns(x, {df})", path).model_spec.transform_state

    close(state[f"ns(x, {df})"]["knots"], knots_of(x, df), rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize(
    ("terms", "error", "words"),
    [
        ("ns(k, 4)", rs.DataError, "needs 5 distinct values, and the rows used have 3"),
        ("ns(x, knots=[2, 50])", rs.DataError, "1 knot at or past the ends"),
        ("ns(I(x*(x > 4.5)), 3)", rs.DataError, "most rows have one value"),
        ("ns(g, 3)", rs.FormulaError, "categorical"),
        ("ns(x)", rs.FormulaError, r"ns\(x, 4\)"),
        ("ns(x, 1)", rs.FormulaError, "from 2 to 20"),
        ("ns(x, knots=[1, 1])", rs.FormulaError, "different"),
        ("ns(x/2, 3)", rs.FormulaError, r"I\("),
        ("ns(x, 3)^2", rs.FormulaError, "no powers"),
        ("ns(x, 3):x^2", rs.FormulaError, "two powers of x"),
        ("log(ns(x, 3))", rs.FormulaError, "makes terms"),
    ],
)
def test_a_spline_that_cannot_be_is_refused(terms, error, words):
    with pytest.raises(error, match=words):
        rs.fit(f"y ~ {terms}", DATA)
