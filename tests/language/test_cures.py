"""Each cure is followed: it takes the place of the fault, and the formula must then fit."""

import re

import numpy as np
import pandas as pd
import pytest

import regsel_formula as rs
from regsel_formula.errors import suggest

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "x": RNG.uniform(1, 9, 60),
        "z": RNG.normal(size=60),
        "y": RNG.normal(size=60),
        "g": list("abc") * 20,
        "k": [1, 2] * 30,
        "id": np.arange(60) // 2,
        "CO(GT)": RNG.normal(size=60),
    }
)


def refusal(formula, data=DATA):
    with pytest.raises(rs.FormulaError) as caught:
        rs.fit(formula, data)
    return str(caught.value)


def underlined(message):
    _, line, carets, _ = message.splitlines()
    return line[carets.index("^") : len(carets)]


@pytest.mark.parametrize(
    ("formula", "cure"),
    [
        ('y ~ Q("CO(GT)")', "`CO(GT)`"),
        ('y ~ relevel(g, ref="b")', 'C(g, ref="b")'),
        ("y ~ relevel(factor(k), 2)", "C(k, ref=2)"),
        ('y ~ C(g, Treatment(reference="b"))', 'ref="b"'),
        ("y ~ C(g, Sum)", "contrast=sum"),
        ("y ~ C(g, contr.helmert)", "contrast=helmert"),
        ("y ~ bs(x, df=5)", "ns(x, 4)"),
        ("y ~ s(x)", "ns(x, 4)"),
        ("y ~ rcs(x, 5)", "ns(x, 4)"),
        ("y ~ ln(x)", "log(x)"),
        ("y ~ standardize(x)", "scale(x)"),
        ("y ~ as.numeric(k)", "I(k)"),
        ("y ~ ordered(k)", "C(k)"),
        ("y ~ np.power(x + 1, 2)", "I((x + 1)^2)"),
        ("y ~ interaction(g, k)", "g:k"),
        ("y ~ ifelse(x > 3, 1, 0)", "I(x > 3)"),
        ("y ~ strata(k)", "C(k)"),
        ("y ~ x + (1|g)", "C(g)"),
        ("y ~ x + (1 + x || id)", "C(id)"),
        ("y ~ i.k", "C(k)"),
        ("y ~ ib2.k", "C(k, ref=2)"),
        ("y ~ c.x", "x"),
        ("y ~ x#z", ":"),
        ("y ~ x##z + k", "*"),
        ('y ~ x | where(g.isin(["a", "b"]))', 'g in ["a", "b"]'),
        ("y ~ x | where(inlist(id, 1, 2, 3))", "id in [1, 2, 3]"),
        ("y ~ x | where(inrange(x, 2, 7))", "(x >= 2 and x <= 7)"),
        ("y ~ x + z | select(keep=c(x, z))", "[x, z]"),
        ("y ~ x | cluster(id)", "robust(cluster=id)"),
        ("y ~ x | vce(robust)", "robust(HC1)"),
        ("y ~ x | subset(x > 2)", "where(x > 2)"),
        ("y ~ x | stepAIC()", "select(AIC, method=stepwise)"),
        ("y ~ g | emmeans(g)", "means(g)"),
        ("y ~ x | robust(HC4)", "HC3"),
        ("y ~ x | robust(stata)", "HC1"),
    ],
)
def test_what_people_bring_gets_an_equivalent_that_fits(formula, cure):
    message = refusal(formula)

    assert re.search(rf'[Ww]rite "?{re.escape(cure)}', message) and "Did you mean" not in message
    rs.fit(formula.replace(underlined(message), cure), DATA)


@pytest.mark.parametrize(
    ("formula", "start", "cure"),
    [
        ("y ~ x + cluster(id)", "y ~ x ", "| robust(cluster=id)"),
        ("y ~ x + (1|id)", "y ~ x ", "| robust(cluster=id)"),
        ("y ~ x | robust(HAC)", "y ~ x | ", "robust(cluster=id)"),
        ("y ~ x if z > 0", "y ~ x ", "| where(z > 0)"),
        ("y ~ x | g", "y ~ x + ", "C(g)"),
        ("y ~ x | where(not is.na(g))", "y ~ x | ", "where(g == g)"),
        ("y ~ poly(x, 2, raw=TRUE)", "y ~ ", "x + I(x^2)"),
        ("y ~ center(x)", "y ~ x ", "| center(x)"),
        ("cbind(k, id) ~ x", "k ~ x ", "| family(binomial, trials=k + id)"),
    ],
)
@pytest.mark.filterwarnings("ignore:The counts are overdispersed")
def test_a_cure_that_goes_elsewhere_fits(formula, start, cure):
    assert cure in refusal(formula).splitlines()[-1]
    rs.fit(start + cure, DATA)


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("y ~ x + (1|g)", "Mixed models"),
        ("y ~ x + (x | g/id)", "Mixed models"),
        ("y ~ x + Error(id)", "Mixed models"),
        ("y ~ x | robust(HAC)", "autocorrelation"),
        ("Surv(x, k) ~ z", "Survival"),
        ("y ~ lag(x)", "Lags"),
        ("y ~ L.x", "Lags"),
        ("y ~ sinh(x)", "This function"),
    ],
)
def test_what_has_no_equivalent_is_said_to_be_unsupported(formula, cause):
    assert re.search(f"{cause}.* not supported", refusal(formula))


@pytest.mark.parametrize("formula", ["y ~ I((x > 1) | z)", "y ~ x | where((x > 1 | z))"])
def test_a_bar_in_a_condition_is_no_random_effect(formula):
    assert 'Write "or"' in refusal(formula)


def test_the_name_of_a_package_is_to_be_removed():
    formula = "y ~ splines::ns(x, 3)"

    rs.fit(formula.replace(underlined(refusal(formula)), ""), DATA)


def test_a_comment_may_touch_a_term():
    assert rs.fit("y ~ x#z is left out\n + k #z", DATA).terms == ["x", "k"]


@pytest.mark.parametrize(
    "formula", ["y ~ {}", "{} ~ x", "y ~ x+log({}) + z", "y ~ x | where({} > 2 and z < 9)"]
)
@pytest.mark.parametrize(
    "name",
    [
        "CO(GT)",
        "Humidity(%)",
        "PT08.S1(CO)",
        "Temperature(°C)",
        "Wind speed (m/s)",
        "Visibility (10m)",
        "Solar Radiation (MJ/m2)",
        "price ($)",
        "mass [kg]",
        "2nd dose",
        "fat%",
        "C-reactive protein",
        "C-peptide(ng/ml)",
        "R&D",
        "I(mA)",
        "exp(years)",
    ],
)
def test_a_column_typed_bare_is_shown_in_its_backticks(formula, name):
    data = DATA.assign(**{name: np.linspace(1, 9, 60)})

    message = refusal(formula.format(name), data)

    assert f"`{name}`" in message and "Did you mean" not in message
    rs.fit(formula.format(f"`{name}`"), data)


def test_so_is_one_in_a_directive():
    assert "`CO(GT)`" in refusal("y ~ `CO(GT)` | slopes(CO(GT))")


def test_a_slip_in_such_a_name_is_shown_in_backticks_too():
    assert "Did you mean `CO(GT)`?" in refusal("y ~ `CO(TG)`")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("bakward", "backward"),
        ("aeg", "age"),
        ("lg", "log"),
        ("predict", "prediction"),
        ("hieght", "height"),
        ("sepal_length", "Sepal.Length"),
        ("temprature", "Temperature"),
        ("hemaglobine", "hemoglobin"),
    ],
)
def test_a_slip_of_the_hand_is_corrected(typed, meant):
    assert suggest(typed, ["other", meant]) == f'Did you mean "{meant}"?'


@pytest.mark.parametrize(
    ("typed", "other"),
    [
        ("HAC", "HC3"),
        ("bs", "abs"),
        ("header", "scheduler"),
        ("CO", "cos"),
        ("DIC", "BIC"),
        ("GCV", "CV"),
        ("male", "female"),
        ("sales2021", "sales2020"),
        ("x", "y"),
    ],
)
def test_another_word_is_no_slip(typed, other):
    assert suggest(typed, [other]) == f"The choices are {other}."
