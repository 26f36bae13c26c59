import io
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from report.drawn import labels, lines
from report.specimens import data, specimen

import regsel_formula as rs

pytestmark = pytest.mark.filterwarnings("ignore::regsel_formula.RegselWarning")


def points(axes):
    return lines(axes, "o")[0][:, 0]


def limits(axes, which=0):
    return np.array([segment[:, 0] for segment in axes.collections[which].get_segments() if len(segment)])


def events():
    return data().assign(event=lambda d: (d.x + 3 * d.noise > 5).astype(int), dose=lambda d: 100 * d.x)


def test_each_number_is_shown_per_the_power_of_ten_nearest_its_spread():
    d = data().assign(grams=lambda d: 1000 * d.x, tonnes=lambda d: d.z / 1000, rare=lambda d: 1 * (d.row < 3))
    theirs = smf.ols("y ~ grams*tonnes + rare + g", d).fit()
    names = ["grams", "tonnes", "rare", "g[T.b]", "g[T.c]", "grams:tonnes"]
    steps = np.array([1000, 0.001, 1, 1, 1, 1])

    figure = rs.fit("y ~ grams + tonnes + rare + g + grams:tonnes", d).plot("forest")

    (axes,) = figure.axes
    assert labels(axes.get_yticklabels()) == ["grams, per 1000", "tonnes, per 0.001", *names[2:]]
    np.testing.assert_allclose(points(axes), theirs.params[names] * steps, rtol=1e-6)
    np.testing.assert_allclose(limits(axes), theirs.conf_int().loc[names] * steps[:, None], rtol=1e-6)
    assert "Reference level: g = a." in figure.get_supxlabel().replace("\n", " ")


def test_odds_ratios_stand_on_a_log_axis_and_a_loaded_model_has_them_too():
    theirs = smf.glm("event ~ dose + z", events(), family=sm.families.Binomial()).fit(tol=1e-12)
    expected = np.column_stack([theirs.params, theirs.conf_int()])[1:] * [[100], [1]]
    result = rs.fit("event ~ dose + z | family(binomial)", events())

    for own in result, pickle.loads(pickle.dumps(result)):
        (axes,) = own.plot("forest").axes
        assert axes.get_xscale() == "log" and list(lines(axes)[0][:, 0]) == [1, 1]
        np.testing.assert_allclose(np.column_stack([points(axes), limits(axes)]), np.exp(expected), rtol=1e-5)
        assert axes.texts[0].get_text() == "{:.2f} ({:.2f} to {:.2f})".format(*np.exp(expected[0]))
    np.testing.assert_allclose(points(result.plot("forest", scale="link").axes[0]), expected[:, 0], rtol=1e-5)


def test_after_a_search_the_limits_allow_for_it():
    theirs = smf.glm("event ~ x", events(), family=sm.families.Binomial()).fit(tol=1e-12)
    scheffe = np.sqrt(-2 * np.log(0.05))  # for two candidates

    (axes,) = rs.fit("event ~ x + w | family(binomial) | select(AIC, size=1)", events()).plot("forest").axes

    expected = theirs.params.x + np.array([-scheffe, scheffe]) * theirs.bse.x
    np.testing.assert_allclose(np.log(limits(axes)[0]), expected, rtol=1e-4)
    np.testing.assert_allclose(np.log(limits(axes, 1)[0]), theirs.conf_int().loc["x"], rtol=1e-4)


def test_a_search_that_nothing_allows_for_is_admitted():
    figure = rs.fit("y ~ x + z + w + noise | where(row < 5) | select(R2, size=2, method=all)", data()).plot(
        "forest"
    )

    assert "ignore the search" in figure.get_supxlabel()


def test_a_lasso_has_points_without_limits():
    x = np.array([[1, 1, -1, -1] * 2, [1, -1] * 4, [1] * 4 + [-1] * 4], float)
    d = {"a": x[0], "b": x[1], "c": x[2], "y": [3, -2, 0.1] @ x}

    figure = rs.fit("y ~ a + b + c | lasso(penalty=0.5)", d).plot("forest")

    np.testing.assert_allclose(points(figure.axes[0]), [2.5, -1.5], rtol=1e-5)
    assert not len(limits(figure.axes[0]))
    assert "no limits" in figure.get_supxlabel() and "1 other term" in figure.get_supxlabel()


def test_an_average_is_of_the_models_coefficients():
    fits = [smf.ols(f"y ~ {terms}", data()).fit() for terms in ("1", "noise")]
    weight = 1 / (1 + np.exp((fits[1].aic - fits[0].aic) / 2))

    figure = rs.fit("y ~ noise | average(AIC)", data()).plot("forest")

    assert points(figure.axes[0]) == pytest.approx([weight * fits[1].params.noise])
    assert "approximate" in figure.get_supxlabel()


@pytest.mark.parametrize(
    ("event", "marker", "text"), [(1, ">", "∞ (separation)"), (0, "<", "0 (separation)")]
)
def test_a_ratio_that_runs_away_is_an_arrow(event, marker, text):
    d = events().assign(event=lambda d: d.event.mask(d.g == "c", event))

    (axes,) = rs.fit("event ~ g | family(binomial)", d).plot("forest").axes

    assert np.isnan(points(axes)[1]) and lines(axes, marker)[0][:, 1].tolist() == [1]
    assert axes.texts[1].get_text() == text


def test_what_aliasing_spoils_has_no_point():
    (axes,) = rs.fit("y ~ x + z + I(2*x)", data()).plot("forest").axes

    assert np.isnan(points(axes)).tolist() == [True, False, True]
    assert labels(axes.texts)[::2] == ["not estimable"] * 2


def test_of_hundreds_the_largest_t_are_shown_in_order_and_any_other_on_request():
    d = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 201))).add_prefix("x")
    theirs = sm.OLS(d.x0, sm.add_constant(d.iloc[:, 1:])).fit()
    t, result = theirs.tvalues.iloc[1:].abs(), rs.fit("x0 ~ .", d)

    figure = result.plot("forest")

    assert labels(figure.axes[0].get_yticklabels()) == list(t.index[t.rank(ascending=False) <= 40])
    assert "200 coefficients" in figure.get_supxlabel()
    assert points(result.plot("forest", x=t.idxmin()).axes[0]) == pytest.approx([theirs.params[t.idxmin()]])


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize("kind", ["forest", "added"])
def test_names_stay_text(kind):
    figure = specimen("names").plot(kind)

    figure.savefig(io.BytesIO())  # $\frac$ would not typeset

    assert not any(text.get_parse_math() for text in figure.findobj(lambda a: "$" in getattr(a, "_text", "")))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": "zz"}, 'Did you mean "z"'),
        ({"by": "z"}, "apply only"),
        ({"scale": "response"}, 'only scale="link"'),
    ],
)
def test_an_option_that_cannot_be_is_refused(options, message):
    with pytest.raises(rs.RegselError, match=message):
        rs.fit("y ~ x + z", data()).plot("forest", **options)


def test_the_center_of_a_power_is_stated():
    d = {"x": [1, 2, 3, 4, 5, 6, 14], "y": [1, 4, 2, 8, 5, 7, 3]}

    assert "Centered: x at 5." in rs.fit("y ~ x^3", d).plot("forest").get_supxlabel().replace("\n", " ")
    assert "Centered" not in rs.fit("y ~ x + I(x^2)", d).plot("forest").get_supxlabel()
