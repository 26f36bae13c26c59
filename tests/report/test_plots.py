import io
import pickle

import matplotlib
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from matplotlib.text import Text
from report.drawn import labels, lines
from report.specimens import FORMULAS, HOSTILE_LEVELS, data, specimen

import regsel_formula as rs
from regsel_formula.report.plots import KINDS, canvas


@pytest.mark.parametrize("name", FORMULAS)
def test_every_kind_is_drawn_or_says_what_it_needs(name):
    refusals = []
    for kind in KINDS:
        try:
            specimen(name).plot(kind)
        except rs.ModelError as error:
            refusals.append(str(error))

    assert len(refusals) < len(KINDS) or name == "saturated"
    assert all(" needs " in message and "This result has" in message for message in refusals)


@pytest.mark.parametrize(
    ("formula", "title"),
    [
        ("y ~ 1", "Residuals"),
        ("y ~ x1 | select(BIC)", "Effect of x1"),
        ("y ~ . | select(AIC, method=backward)", "Backward selection by AIC"),
        ("y ~ . | select(Cp, method=subsets)", "Cp of the models listed"),
        ("y ~ . | select(AIC, method=forward) | validate(folds=3)", "13 held-out predictions"),
        ("y ~ . | select(AIC) | stability(reps=3)", "How often terms are chosen"),
        ("y ~ x1 | by(x2 > 50)", "Intercept"),
    ],
)
def test_with_no_kind_it_shows_the_last_thing_asked_for(formula, title, cement):
    assert rs.fit(formula, cement).plot().axes[0].get_title("left") == title


def test_steps_show_the_criterion_from_the_start(cement):
    path = ["1", "x4", "x4 + x1", "x4 + x1 + x2"]
    aic = [
        13 * np.log(smf.ols(f"y ~ {terms}", cement).fit().ssr / 13) + 2 * p for p, terms in enumerate(path, 1)
    ]

    (axes,) = rs.fit("y ~ . | select(AIC, method=forward)", cement).plot("steps").axes

    assert labels(axes.get_xticklabels()) == ["start", "+ x4", "+ x1", "+ x2"]
    np.testing.assert_allclose(lines(axes)[0][:, 1], aic)


def test_steps_by_f_show_p_values(cement):
    (axes,) = rs.fit("y ~ . | select(F, method=stepwise)", cement).plot("steps").axes

    assert lines(axes)[0][0, 1] == pytest.approx(smf.ols("y ~ x4", cement).fit().f_pvalue)
    assert lines(axes, "v")[0][0, 1] == pytest.approx(smf.ols("y ~ x1 + x2 + x4", cement).fit().pvalues.x4)


def test_subsets_show_the_best_cp_of_each_size_and_the_line(cement):
    (axes,) = rs.fit("y ~ . | select(Cp, method=all)", cement).plot("subsets").axes

    best, diagonal = lines(axes)
    np.testing.assert_allclose(best[:, 1], [442.9, 138.7, 2.68, 3.02, 5], rtol=1e-3)  # as leaps has them
    np.testing.assert_array_equal(*diagonal.T)
    assert axes.get_ylim()[1] < 30


def test_terms_show_the_best_model_first_also_where_high_is_best(cement):
    (axes,) = rs.fit("y ~ . | select(adjR2, method=subsets)", cement).plot("terms").axes

    names = labels(axes.get_yticklabels())
    assert {names[int(row)] for row in lines(axes, "s")[0][:, 1]} == {"x1", "x2", "x4"}


def test_a_curve_and_its_band_are_in_the_datas_own_units(patients):
    theirs = smf.ols("PCr ~ np.log(age) + I(np.log(age)**2)", patients).fit()

    (axes,) = rs.fit("PCr ~ log(age)^2", patients).plot("effects").axes

    age, curve = lines(axes)[0].T
    expected = theirs.get_prediction(pd.DataFrame({"age": age})).summary_frame()
    band = pd.DataFrame(axes.collections[0].get_paths()[0].vertices).groupby(0)[1].agg(["min", "max"])
    assert (age.min(), age.max()) == (patients.age.min(), patients.age.max())
    np.testing.assert_allclose(curve, expected["mean"])
    np.testing.assert_allclose(band, expected[["mean_ci_lower", "mean_ci_upper"]])
    np.testing.assert_allclose(lines(axes, "o")[0], patients[["age", "PCr"]], atol=1e-3)


def test_an_interaction_has_a_line_for_each_level(patients):
    (axes,) = rs.fit("PCr ~ site*BMI", patients).plot().axes

    assert labels(axes.get_legend().get_texts()) == ["north", "south", "west"]
    for (_, rows), line, dots in zip(patients.groupby("site"), lines(axes), lines(axes, "o"), strict=True):
        np.testing.assert_allclose(np.polyfit(*line.T, 1), np.polyfit(rows.BMI, rows.PCr, 1))
        np.testing.assert_allclose(dots, rows[["BMI", "PCr"]])


def test_two_factors_show_their_cell_means(patients):
    (axes,) = rs.fit("PCr ~ site*F", patients).plot(x="F", by="site").axes

    means = patients.groupby(["site", "F"]).PCr.mean().unstack()
    np.testing.assert_allclose([line[:, 1] for line in lines(axes)], means)


def test_a_curve_is_drawn_beside_a_factor_of_many_levels():
    x = np.random.default_rng(0).normal(size=2400)
    level = np.arange(2400) % 800

    axes = rs.fit("y ~ x + C(g)", {"x": x, "g": level, "y": 2 * x + level}).plot("effects").axes

    np.testing.assert_allclose(np.polyfit(*lines(axes[0])[0].T, 1), [2, 799 / 2])
    assert axes[1].get_xlabel() == "g (30 of 800 levels)"


def test_of_many_effects_the_strongest_are_drawn():
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 13)), columns=list("abcdefghijkly"))
    x["y"] += x.iloc[:, :12] @ np.arange(12)

    figure = rs.fit("y ~ .", x).plot("effects")

    assert [axes.get_xlabel() for axes in figure.axes] == list("lkjihgfed")
    assert figure.get_supxlabel() == "Of 12 effects, only the 9 with the largest sums of squares are shown."


@pytest.mark.parametrize("family", ["normal", "quasipoisson"])
def test_a_factor_is_ranked_by_all_its_levels_together(family):
    rng, names = np.random.default_rng(0), list("abcdefghij")
    d = pd.DataFrame(rng.normal(size=(1000, 10)), columns=names).assign(level=np.arange(1000) % 25)
    d["y"] = rng.poisson(np.exp(3 + d[names] @ np.linspace(0.03, 0.08, 10) + 0.2 * (d.level % 2)))
    theirs = smf.glm(
        f"y ~ {'+'.join(names)} + C(level)", d, family=None if family == "normal" else sm.families.Poisson()
    )
    wald = theirs.fit().wald_test_terms(scalar=True).table.statistic.drop("Intercept")

    figure = rs.fit(f"y ~ {'+'.join(names)} + C(level) | family({family})", d).plot("effects")

    assert [axes.get_xlabel() for axes in figure.axes] == list(
        wald.rename({"C(level)": "level"}).nlargest(9).index
    )


@pytest.mark.filterwarnings("ignore::regsel_formula.RegselWarning")
def test_a_duplicated_column_does_not_disturb_the_ranking():
    d = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 13)), columns=list("abcdefghijkly"))
    d["y"] += d.iloc[:, :12] @ np.arange(12)
    d.insert(1, "twin", d.a)

    assert [axes.get_xlabel() for axes in rs.fit("y ~ .", d).plot("effects").axes] == list("lkjihgfed")


def test_a_strong_main_effect_is_drawn_once_though_its_interactions_are_weak():
    d = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 13)), columns=list("abcdefghijkly"))
    d["y"] += 9 * d.a + 3 * d.l

    first, second, *_ = rs.fit("y ~ a*(b + c + d + e + f + g + h + i + j + k) + l", d).plot("effects").axes

    assert (first.get_xlabel(), second.get_xlabel()) == ("a", "l")


def test_a_loaded_model_draws_its_curves_without_points():
    loaded = pickle.loads(pickle.dumps(specimen("steps")))

    assert not any(len(dots) for axes in loaded.plot("effects").axes for dots in lines(axes, "o"))
    assert len(loaded.validation.plot().axes) == 1
    with pytest.raises(rs.ModelError, match="saved model"):
        loaded.plot("residuals")


def test_residual_plots_agree_with_statsmodels(cement):
    theirs = smf.ols("y ~ x1 + x2", cement).fit()
    measures = theirs.get_influence()

    against_fitted, normal, _, influence = rs.fit("y ~ x1 + x2", cement).plot("residuals").axes

    np.testing.assert_allclose(lines(against_fitted, "o")[0].T, [theirs.fittedvalues, theirs.resid])
    np.testing.assert_allclose(lines(normal, "o")[0][:, 1], np.sort(measures.resid_studentized_external))
    np.testing.assert_allclose(
        lines(influence, "o")[0].T, [measures.hat_matrix_diag, measures.resid_studentized_internal]
    )
    outliers = np.argsort(-np.abs(measures.resid_studentized_external))[:3]
    assert labels(against_fitted.texts) == labels(normal.texts) == [f"row {row}" for row in outliers]
    np.testing.assert_allclose(lines(against_fitted, "o")[1][:, 1], theirs.resid[outliers])
    assert labels(influence.texts)[-3:] == [
        f"row {row}" for row in np.argsort(-measures.cooks_distance[0])[:3]
    ]


def test_an_outlier_in_a_file_is_labelled_by_its_line(tmp_path):
    d = data()[["x", "y"]].assign(x=lambda d: d.x.mask(d.index == 3), y=lambda d: d.y.mask(d.index == 20, 99))
    d.to_csv(tmp_path / "rows.csv", index=False)

    figure = rs.fit("y ~ x", tmp_path / "rows.csv").plot("residuals")

    assert labels(figure.axes[0].texts)[0] == "line 22"
    assert "in rows.csv" in figure.get_supxlabel().replace("\n", " ")


@pytest.mark.parametrize("family", ["normal", "poisson"])
def test_the_contours_are_of_cooks_distance(family):
    theirs = smf.glm("k ~ x", data(), family=sm.families.Poisson() if family == "poisson" else None).fit()

    axes = rs.fit(f"k ~ x | family({family})", data()).plot("residuals").axes[3]

    def cooks(points):
        return points[:, 1] ** 2 * points[:, 0] / (2 * (1 - points[:, 0]))

    np.testing.assert_allclose(
        cooks(lines(axes, "o")[0]), theirs.get_influence().cooks_distance[0], rtol=1e-3
    )
    drawn = {
        f"D = {d:.6g}" for line in axes.lines if line.get_linestyle() == ":" for d in cooks(line.get_xydata())
    }
    assert drawn and drawn == {text for text in labels(axes.texts) if text.startswith("D")}


def test_the_trend_is_lowess_from_end_to_end():
    theirs = smf.ols("y ~ x + z", data()).fit()

    x, y = lines(rs.fit("y ~ x + z", data()).plot("residuals").axes[0])[1].T

    assert (x[0], x[-1]) == pytest.approx((theirs.fittedvalues.min(), theirs.fittedvalues.max()))
    np.testing.assert_allclose(
        y, sm.nonparametric.lowess(theirs.resid, theirs.fittedvalues, it=0, xvals=x), atol=1e-8
    )


def test_the_trend_of_many_rows_follows_a_curve_to_its_ends():
    x = np.linspace(-1, 1, 50_000)

    fitted, y = lines(rs.fit("y ~ x", {"x": x, "y": x + x**2}).plot("residuals").axes[0])[1].T

    assert (fitted[0], fitted[-1]) == pytest.approx((-2 / 3, 4 / 3), abs=1e-3)
    np.testing.assert_allclose(y, (fitted - 1 / 3) ** 2 - 1 / 3, atol=0.04)


def test_many_rows_are_thinned_but_an_outlier_stays():
    x, y = np.random.default_rng(0).normal(size=(2, 100_000))
    y[54_321] = 30
    result = rs.fit("y ~ x | validate(split=0.5)", {"x": x, "y": y})

    figures = [result.plot(kind) for kind in ("residuals", "effects", "validation")]

    assert max(len(line.get_xdata()) for f in figures for axes in f.axes for line in axes.lines) < 6000
    assert lines(figures[0].axes[0], "o")[0][:, 1].max() == pytest.approx(30, abs=0.1)


def test_held_out_rows_stand_against_their_predictions(cement):
    theirs = smf.ols("y ~ x1", cement[:9]).fit()

    axes = rs.fit("y ~ x1", cement[:9]).validate(cement[9:]).plot().axes[0]

    np.testing.assert_allclose(lines(axes, "o")[0].T, [theirs.predict(cement[9:]), cement.y[9:]])


def test_stability_has_a_bar_for_each_share():
    stability = specimen("all subsets").stability

    (axes,) = stability.plot().axes

    bars = zip(labels(axes.get_yticklabels()), axes.patches, strict=True)
    assert {name: bar.get_width() for name, bar in bars} == stability.terms.to_dict()


def test_groups_show_each_coefficient(patients):
    slopes = [np.polyfit(rows.BMI, rows.PCr, 1)[0] for _, rows in patients.groupby("site")]

    _, axes = rs.fit("PCr ~ BMI | by(site)", patients).plot().axes

    np.testing.assert_allclose(lines(axes, "o")[0][:, 0], slopes)


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize("options", [{}, {"x": "$x$"}])
def test_names_stay_text(options):
    figure = specimen("names").plot("effects", **options)

    figure.savefig(io.BytesIO())  # $\frac$ would not typeset

    texts = [text for text in figure.findobj(Text) if text.get_visible()]
    assert {"$x$", "$y$", *HOSTILE_LEVELS} - {HOSTILE_LEVELS[1]} <= set(labels(texts))
    assert not any(text.get_parse_math() for text in texts if "$" in text.get_text())


@pytest.mark.skipif(not canvas._installed_cjk_fonts(), reason="needs a CJK font, such as fonts-noto-cjk")
@pytest.mark.filterwarnings("error")
def test_chinese_names_have_their_glyphs():
    rs.fit("y ~ `_血压`", data()).plot().savefig(io.BytesIO())


def test_a_plot_shows_in_a_notebook_and_leaves_pyplot_alone():
    from matplotlib import pyplot

    settings = {**dict.copy(matplotlib.rcParams), "backend": None}

    assert specimen("steps").plot("steps")._repr_png_().startswith(b"\x89PNG")
    assert {**dict.copy(matplotlib.rcParams), "backend": None} == settings
    assert not pyplot.get_fignums()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "residual"}, 'Did you mean "residuals"'),
        (
            {"kind": "subsets"},
            r'method=subsets.*This result has "validation", "steps", "forest", "effects", "residuals"',
        ),
        ({"x": "zz"}, 'Did you mean "z"'),
        ({"by": "g"}, "needs another column as x="),
        ({"kind": "steps", "x": "x"}, "apply only"),
    ],
)
def test_a_plot_that_cannot_be_is_refused(options, message):
    with pytest.raises(rs.RegselError, match=message):
        specimen("steps").plot(**options)
