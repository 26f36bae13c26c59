"""Inference agrees with itself, and no answer turns on an arbitrary order, coding or reference."""

import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import least_squares, matrix, mixed

import regsel_formula as rs

pytestmark = pytest.mark.filterwarnings("ignore::regsel_formula.RegselWarning")


def uneven(seed):
    return mixed(seed).assign(y=lambda d: d.y + 3 * (d.x - 3) ** 2 * np.sin(99 * d.u))


def wald(data, given, tested, kind="HC3"):
    """statsmodels' robust F test of the terms `tested`, in the model of those and the terms `given`."""
    x, before, root = matrix([*given, *tested], data), matrix(given, data), np.sqrt(data.w.to_numpy())
    added = [column for column in x.T if not (column == before.T).all(axis=1).any()]
    x = np.column_stack([before, *added])
    fit = sm.OLS(data.y * root, x * root[:, None]).fit(cov_type=kind, use_t=True)
    return fit.f_test(np.eye(x.shape[1])[before.shape[1] :])


@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC2", "HC3"])
@pytest.mark.parametrize(
    "search", ["F, method=forward, enter=0.9", "F, method=backward, remove=1e-6", "AIC, method=backward"]
)
def test_under_robust_each_step_is_a_wald_test_and_f_takes_the_best(search, kind):
    data, candidates = uneven(1), ["x", "z", "u", "g", "h"]

    steps = rs.fit(f"y ~ x + z + u + g + h | weights(w) | robust({kind}) | select({search})", data).steps

    model = set() if "forward" in search else set(candidates)
    assert len(steps)
    for step in steps.itertuples():
        movable = set(candidates) - model if step.action == "add" else model
        tests = {term: wald(data, sorted(model - {term}), [term], kind) for term in movable}
        assert (step.F, step.p_value) == pytest.approx((tests[step.term].fvalue, tests[step.term].pvalue))
        best = (min if step.action == "add" else max)(tests, key=lambda term: tests[term].pvalue)
        assert step.term == best or "AIC" in search
        model ^= {step.term}


def test_under_robust_order_and_every_type_of_anova_agree_with_the_table():
    data = uneven(2)
    result = rs.fit("y ~ z + g + x^2 | weights(w) | robust() | order(alpha=1e-9)", data)
    linear = rs.fit("y ~ z + g + x | weights(w) | robust()", data)

    assert result.tests.F[0] == pytest.approx(wald(data, ["z", "g", "x"], ["x^2"]).fvalue)
    for type in 1, 2, 3:
        assert linear.anova(type).p_value["x"] == pytest.approx(linear.coef_table.p_value["x"])
    assert linear.anova(2).F["g"] == pytest.approx(wald(data, ["z", "x"], ["g"]).fvalue)
    # As in car, a term's sequential statistic is that of it and the later ones, less that of the later ones.
    expected = (3 * wald(data, ["z"], ["g", "x"]).fvalue - wald(data, ["z", "g"], ["x"]).fvalue) / 2
    assert linear.anova(1).F["g"] == pytest.approx(expected)


@pytest.mark.parametrize("values", [(0, 1), (1, 0), (1, 2), (-7, 1e6)])
@pytest.mark.parametrize("terms", ["two*g + x", "two*x*g"])
def test_in_type_3_a_number_with_two_values_is_a_factor(values, terms):
    data = mixed(3).assign(two=lambda d: np.where(d.w > 1.2, *values))
    summed = terms.replace("two", "C(two, Sum)").replace("g", "C(g, Sum)")

    ours = rs.fit(f"y ~ {terms}", data).anova(3).F.dropna()

    theirs = sm.stats.anova_lm(smf.ols(f"y ~ {summed}", data).fit(), typ=3).F.drop("Intercept").dropna()
    np.testing.assert_allclose(np.sort(ours), np.sort(theirs), rtol=1e-6)


def test_a_coefficient_that_cannot_be_estimated_has_no_test_and_is_named_first():
    data = mixed(4).assign(school=lambda d: d.g.map({"a": 9, "b": 12, "c": 16}))

    with pytest.warns(rs.RegselWarning, match=r"^school, g\[T.b\], Intercept cannot be estimated"):
        table = rs.fit("y ~ x + school + g", data).coef_table

    assert table[["t", "p_value", "lower", "upper"]].notna().any(axis=1).tolist() == [
        False,
        True,
        False,
        False,
        False,
    ]
    assert table.p_value["x"] == pytest.approx(smf.ols("y ~ x + g", data).fit().pvalues["x"])


@pytest.mark.parametrize("rows", [90, 150_000])
def test_replicates_agree_on_all_the_formulas_variables_or_on_those_given(rows):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.integers(4, size=rows), "g": rng.choice(list("abc"), rows)})
    data = data.assign(
        z=rng.integers(2, size=rows), day=rng.integers(3, size=rows), y=5 * data.x + rng.normal(size=rows)
    )
    formula, line = "y ~ x + g + z | select(BIC, max_size=1)", smf.ols("y ~ x", data).fit()

    def expected(*names):
        cells = data.groupby(list(names)).y
        pure, df = ((data.y - cells.transform("mean")) ** 2).sum(), cells.ngroups - 2
        return pytest.approx((line.ssr - pure) / df / (pure / (rows - cells.ngroups)))

    result = rs.fit(f"{formula} | lack_of_fit() | lack_of_fit(g) | lack_of_fit(x, day)", data)

    assert result.tests.F.tolist() == [expected("x", "g", "z"), expected("x", "g"), expected("x", "day")]
    assert (expected("x", "g", "z"), expected("x")) == (result.lack_of_fit().F, result.lack_of_fit("x").F)
    if rows < 1000:
        assert expected("x", "g") == result.lack_of_fit("g").F
    else:
        with pytest.raises(rs.ModelError, match=r"lack_of_fit\(g\)"):
            result.lack_of_fit("g")


def test_rows_that_differ_in_a_dropped_variable_are_no_replicates():
    data = mixed(5).assign(x=lambda d: d.x.round(), y=lambda d: 9 * d.x + np.sin(99 * d.u))

    with pytest.raises(rs.ModelError, match="no two rows agree on x, z"):
        rs.fit("y ~ x + z | select(BIC, max_size=1)", data).lack_of_fit()


def test_groups_are_compared_at_the_centers_and_scales_of_all_the_rows():
    data = mixed(6).assign(x=lambda d: d.x + 3 * (d.h == "no"), u=lambda d: d.u * np.where(d.h == "no", 5, 1))
    common = data.assign(x=data.x - data.x.mean(), u=(data.u - data.u.mean()) / data.u.std())

    for ours, theirs in [("x^2", "x + I(x**2)"), ("x^2 + scale(u)", "x + I(x**2) + u")]:
        groups = rs.fit(f"y ~ {ours} | by(h)", data)
        for level, rows in common.groupby("h"):
            np.testing.assert_allclose(
                groups.comparison.loc[level]["Intercept":], smf.ols(f"y ~ {theirs}", rows).fit().params
            )
            assert groups[level].centers["x"] == pytest.approx(data.x[rows.index].mean())


def test_a_group_without_the_reference_level_has_only_what_does_not_depend_on_it():
    data = mixed(7).query("g != 'a' or h != 'yes'")

    comparison = rs.fit("y ~ x*g + z | by(h)", data).comparison.loc[:, "Intercept":]

    theirs = {level: smf.ols("y ~ x*g + z", rows).fit().params for level, rows in data.groupby("h")}
    assert comparison.loc["no"].to_dict() == pytest.approx(theirs["no"].to_dict())
    assert comparison.loc["yes"].dropna().to_dict() == pytest.approx({"z": theirs["yes"]["z"]})


def test_an_order_of_levels_routes_new_rows_to_their_group():
    data = mixed(8).assign(g=lambda d: pd.Categorical(d.g, ["c", "a", "b"], ordered=True))

    groups = rs.fit('y ~ 1 | by(g >= "a")', data)

    expected = [data.y[data.g == "c"].mean(), data.y[data.g != "c"].mean()]
    np.testing.assert_allclose(groups.predict({"g": ["c", "b"]}), expected)


@settings(max_examples=40)
@given(
    st.integers(0, 10**6),
    st.sampled_from(
        [("0", "g h k x"), ("0", "g h g:h k"), ("1", "x:g x:h k"), ("1", "g:h g:k x"), ("0", "h:k g:x k:x")]
    ),
    st.sampled_from(["BIC", "PRESS"]),
    st.randoms(use_true_random=False),
)
def test_the_optimum_does_not_depend_on_the_order_of_terms(seed, formula, criterion, random):
    (intercept, terms), data = formula, mixed(seed, 120)
    data["k"] = data.groupby(["g", "h"]).cumcount().map(lambda row: "pqrsp"[row % 5])  # no cell has one row
    terms = random.sample(terms.split(), len(terms.split()))

    def loss(model):
        x = matrix(list(model), data, intercept == "1").reshape(120, -1)
        coef, sse, rank = least_squares(x, data.y)
        if criterion == "BIC":
            return 120 * np.log(sse / 120) + rank * np.log(120)
        return np.sum(((data.y - x @ coef) / (1 - np.diag(x @ np.linalg.pinv(x)))) ** 2)

    models = (model for size in range(intercept == "0", 5) for model in itertools.combinations(terms, size))
    result = rs.fit(f"y ~ {intercept} + {' + '.join(terms)} | select({criterion}, method=best)", data)

    assert result.criteria[criterion] <= min(map(loss, models)) + 1e-7
    assert not result.terms or result.criteria[criterion] == pytest.approx(loss(result.terms))
    pd.testing.assert_series_equal(rs.fit(result.formula, data).coef, result.coef)


def noise(n, p, seed):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(n, p + 1))).add_prefix("x")


@pytest.mark.parametrize(
    ("n", "p"), [(200, 1000), (100, 90), (30, 27), (20, 50), (200, 60), (60, 25), (400, 12)]
)
def test_the_default_search_finds_next_to_nothing_in_noise(n, p):
    for method in ["", *["method=backward", "method=stepwise, start=full"] * (p < n)]:
        counts = [len(rs.fit(f"x0 ~ . | select({method})", noise(n, p, seed)).terms) for seed in range(10)]
        assert np.mean(counts) <= 1


def test_the_default_search_finds_the_active_effects_of_a_small_factorial():
    """The filtration rates of Montgomery's Design and Analysis of Experiments, example 6.2."""
    data = pd.DataFrame(itertools.product([-1, 1], repeat=4), columns=list("DCBA"))
    data["y"] = [45, 71, 48, 65, 68, 60, 80, 65, 43, 100, 45, 104, 75, 86, 70, 96]

    assert rs.fit("y ~ (A + B + C + D)^2 | select()", data).terms == ["A", "C", "D", "A:C", "A:D"]


def test_the_default_criterion_still_finds_signals_and_says_what_it_is():
    data = noise(200, 60, 0)

    for count, method in itertools.product([3, 45], ["forward", "stepwise", "backward"]):
        signal = data.assign(x0=data.x0 + 2 * data.iloc[:, 1 : count + 1].sum(axis=1))
        result = rs.fit(f"x0 ~ . | select(method={method})", signal)
        assert "EBICc is used" in result.summary()
        assert set(result.terms) >= set(data.columns[1 : count + 1]) and len(result.terms) <= 1.1 * count + 1
    assert "so BIC is used" in rs.fit("x0 ~ x1 + x2 | select()", data).summary()


@pytest.mark.parametrize("method", ["forward", "best"])
def test_press_in_a_bootstrap_sample_leaves_out_all_copies_of_a_row(method):
    """Leaving out every copy is cross-validation with a fold for each of the original rows."""
    data = noise(30, 6, 1).assign(row=range(30))

    press, by_row, random = (
        rs.fit(
            f"x0 ~ . - row | select({criterion}, method={method}) | stability(reps=12)", data
        ).stability.terms
        for criterion in ("PRESS", "CV, folds=row", "CV, folds=15")
    )

    pd.testing.assert_series_equal(press, by_row)
    assert random.sum() < 1.3 * by_row.sum()


def test_by_applies_the_checks_of_the_whole_table():
    with pytest.raises(rs.RegselError, match="typo"):
        rs.fit('y ~ C(g, ref="typo") | by(h)', mixed(0))
