import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from report.drawn import labels, lines
from report.specimens import data

import regsel_formula as rs

pytestmark = pytest.mark.filterwarnings("ignore::regsel_formula.RegselWarning")
SMALL = {"a": [1, 2, 3, 4, 5, 6], "b": [2, 1, 5, 3, 9, 4], "w": [1, 2, 3, 1, 2, 4], "y": [1, 4, 2, 8, 5, 7]}


def less_others(values, design, name, weights=1.0):
    return sm.WLS(np.asarray(values), design.drop(columns=name), weights).fit().resid.to_numpy()


def test_weighted_points_are_cars():
    # avPlot(lm(y ~ a + b, weights = w), "a")
    expected = [
        [-2.228395, -0.894033, -1.231481, 0.437243, -0.56893, 2.102881],
        [-3.592593, -0.549383, -2.722222, 3.364198, 0.104938, 2.320988],
    ]

    axes = rs.fit("y ~ a + b | weights(w)", SMALL).plot("added").axes[0]

    np.testing.assert_allclose(axes.collections[0].get_offsets().T, expected, atol=1e-5)
    assert np.ptp(axes.collections[0].get_sizes() / SMALL["w"]) < 1e-9


@pytest.mark.parametrize("terms", ["x*z + g", "0 + x + z"])
def test_each_coefficient_has_the_residuals_of_its_column_and_of_the_response(terms):
    theirs = smf.ols(f"I(y - w) ~ {terms}", data()).fit()
    design = pd.DataFrame(theirs.model.exog, columns=theirs.params.index)

    figure = rs.fit(f"y ~ {terms} + offset(w)", data()).plot("added")

    assert len(figure.axes) == len(design.columns.drop("Intercept", errors="ignore"))
    for axes in figure.axes:
        name = axes.get_xlabel().removesuffix(" | others")
        x, y = (less_others(values, design, name) for values in (design[name], theirs.model.endog))
        np.testing.assert_allclose(lines(axes, "o")[0].T, [x, y], atol=1e-8)
        np.testing.assert_allclose(np.polyfit(*lines(axes)[0].T, 1), [theirs.params[name], 0], atol=1e-8)
        assert labels(axes.texts) == [f"row {row}" for row in np.argsort(-np.abs(x * theirs.resid))[:2]]


@pytest.mark.filterwarnings("ignore:The InversePower link")
@pytest.mark.parametrize(
    ("response", "family", "theirs"),
    [
        ("event", "binomial", sm.families.Binomial()),
        ("event", "binomial, link=probit", sm.families.Binomial(sm.families.links.Probit())),
        ("k", "poisson", sm.families.Poisson()),
        ("y", "gamma, link=inverse", sm.families.Gamma()),
    ],
)
def test_a_generalized_model_shows_its_last_weighted_step(response, family, theirs):
    d = data().assign(event=lambda d: (d.x + 3 * d.noise > 5).astype(int), times=lambda d: 1 + d.row % 3)
    design = sm.add_constant(d[["x", "z"]])
    fit = sm.GLM(d[response], design, theirs, var_weights=d.times).fit(tol=1e-13)
    weights = d.times.to_numpy() * theirs.weights(fit.mu)
    working = theirs.link(fit.mu) + fit.resid_working

    axes = rs.fit(f"{response} ~ x + z | family({family}) | weights(times)", d).plot("added").axes[0]

    x, y = lines(axes, "o")[0].T
    expected = [np.sqrt(weights) * less_others(values, design, "x", weights) for values in (d.x, working)]
    np.testing.assert_allclose([x, y], expected, atol=1e-5)
    assert x @ y / (x @ x) == pytest.approx(fit.params.x, rel=1e-4)


def test_aliased_coefficients_are_left_out_and_named():
    design = sm.add_constant(data()[["x", "z"]])

    figure = rs.fit("y ~ x + I(2*x) + z", data()).plot("added")

    (axes,) = figure.axes
    np.testing.assert_allclose(lines(axes, "o")[0][:, 0], less_others(design.z, design, "z"))
    assert "no finite estimate: x," in figure.get_supxlabel()


@pytest.fixture
def many():
    d = pd.DataFrame(np.random.default_rng(0).normal(size=(50_000, 3)), columns=["x", "z", "y"])
    d.loc[4321, ["x", "y"]] = 9, 30
    return d


def test_among_many_rows_the_one_that_pulls_hardest_is_shown(many):
    axes = rs.fit("y ~ x + z", many).plot("added", x="x").axes[0]

    cloud, marked = lines(axes, "o")
    assert len(cloud) < 2100 and labels(axes.texts)[0] == "row 4321"
    assert marked[0] == pytest.approx([9, 30], abs=0.1)


def test_data_that_have_changed_since_the_fit_are_not_drawn(many):
    columns = {name: many[name].to_numpy(copy=True) for name in many}
    result = rs.fit("y ~ x + z", columns)
    columns["y"][:100] = 1000

    assert lines(result.plot("added", x="x").axes[0], "o")[0].max() < 31


def test_it_needs_the_rows_and_an_unshrunken_fit():
    loaded = pickle.loads(pickle.dumps(rs.fit("y ~ x + z", data())))

    for result in loaded, rs.fit("y ~ x + z | lasso(penalty=0.1)", data()):
        with pytest.raises(rs.ModelError, match=r'"added" needs.*This result has.*"forest"'):
            result.plot("added")
