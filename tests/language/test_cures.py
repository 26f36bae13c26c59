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
        ('y ~ C(g, Treatment(reference="b"))', 'ref="b"'),
        ("y ~ C(g, Sum)", "contrast=sum"),
        ("y ~ C(g, contr.helmert)", "contrast=helmert"),
        ("y ~ ln(x)", "log(x)"),
        ("y ~ standardize(x)", "scale(x)"),
        ("y ~ ordered(k)", "C(k, contrast=poly)"),
        ("y ~ np.power(x + 1, 2)", "I((x + 1)^2)"),
        ("y ~ strata(k)", "C(k)"),
        ("y ~ x + (1|g)", "C(g)"),
        ("y ~ x + (1 + x || id)", "C(id)"),
        ("y ~ i.k", "C(k)"),
        ("y ~ ib2.k", "C(k, ref=2)"),
        ("y ~ c.x", "x"),
        ("y ~ g#k", "C(g):C(k)"),
        ("y ~ c.x##c.z + k", "x*z"),
        ("y ~ ib2.k##c.x", "C(k, ref=2)*x"),
        ('y ~ relevel(factor(k), "2")', 'C(k, ref="2")'),
        ('y ~ x | where(g.isin(["a", "b"]))', 'g in ["a", "b"]'),
        ("y ~ x | where(inlist(id, 1, 2, 3))", "id in [1, 2, 3]"),
        ("y ~ x | where(inrange(x, 2, 7))", "(x >= 2 and x <= 7)"),
        ("y ~ x + z | select(keep=c(x, z))", "[x, z]"),
        ("y ~ x | cluster(id)", "robust(cluster=id)"),
        ("y ~ x | vce(robust)", "robust(HC1)"),
        ("y ~ x | subset(x > 2)", "where(x > 2)"),
        ("y ~ x | stepAIC()", "select(AIC, method=backward)"),
        ('y ~ x | step(direction="backward", k=log(n))', "select(BIC, method=backward)"),
        ('y ~ x | step(direction="both")', "select(AIC, method=stepwise, start=full, joint=false)"),
        ('y ~ x | step(direction="forward")', "select(AIC, method=forward, joint=false)"),
        ("y ~ g | emmeans(g)", "means(g, weights=equal)"),
        ('y ~ x | cov_type("HC3")', "robust(HC3)"),
        ('y ~ x | query("x > 2")', "where(x > 2)"),
        ("y ~ x | filter(x > 2 or k == 1, z < 1)", "where((x > 2 or k == 1) and (z < 1))"),
        ("y ~ x + z | glmnet(alpha=0, lambda=0.1)", "lasso(mix=0, penalty=0.1)"),
        ("y ~ x | bptest()", "breusch_pagan()"),
        ("y ~ x | bptest(studentize=FALSE)", "breusch_pagan(studentize=false)"),
        ("I(k - 1) ~ x | logit", "family(binomial)"),
        ("I(k - 1) ~ x | probit", "family(binomial, link=probit)"),
        ("k ~ x | poisson", "family(poisson)"),
        ("y ~ x | robust(HC4)", "HC3"),
        ("y ~ x | robust(stata)", "HC1"),
    ],
)
def test_what_people_bring_gets_an_equivalent_that_fits(formula, cure):
    message = refusal(formula)

    assert re.search(rf'[Ww]rite "?{re.escape(cure)}', message) and "Did you mean" not in message
    rs.fit(formula.replace(underlined(message), cure), DATA)


X, Z, K = DATA.x, DATA.z, DATA.k


@pytest.mark.parametrize(
    ("terms", "columns"),
    [
        ("c.x#c.x", [X**2]),
        ("c.x##c.x", [X, X**2]),
        ("c.x##c.x##c.x + z", [X, X**2, X**3, Z]),
        ("z + c.x#c.x#c.z", [Z, X**2 * Z]),
        ("ifelse(x > 3, 1, 0)", [X > 3]),
        ("ifelse(x > 3, 0, 1)", [X <= 3]),
        ("ifelse(x > 3, x, 3)", [np.maximum(X, 3)]),
        ("ifelse(x > 3 or z > 1, -2, -5)", [np.where((X > 3) | (Z > 1), -2, -5)]),
        ("z:np.where(x > 3, 1, 0)", [Z * (X > 3)]),
        ("z:as.numeric(x > 3)", [Z * (X > 3)]),
        ("power(x, 1/2)", [np.sqrt(X)]),
        ("log(x, base=3)", [np.log(X) / np.log(3)]),
        ("scale(x, center=TRUE)", [(X - X.mean()) / X.std()]),
    ],
)
def test_a_cure_gives_the_coefficients_that_were_meant(terms, columns):
    message = refusal(f"y ~ {terms}")
    cure = re.search(r"Write (.*?)\.( |$)", message)[1]

    result = rs.fit(f"y ~ {terms}".replace(underlined(message), cure), DATA)

    expected = np.linalg.lstsq(np.column_stack([np.ones(60), *columns]), DATA.y)[0]
    np.testing.assert_allclose(result.coef, expected, rtol=1e-7)


@pytest.mark.parametrize("terms", ["interaction(g, k)", "g#k", "i.g##i.k"])
def test_crossed_codes_get_a_mean_for_each_cell(terms):
    data = DATA.assign(k=np.arange(60) // 15)
    cure = re.search(r"Write (.*?)\.( |$)", refusal(f"y ~ {terms}", data))[1]

    np.testing.assert_allclose(
        rs.fit(f"y ~ {cure}", data).fitted, data.groupby(["g", "k"]).y.transform("mean")
    )


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ as.numeric(g)", "levels into numbers is not supported"),
        ("y ~ as.numeric(factor(k))", "levels into numbers is not supported"),
        ("y ~ ifelse(x > 3, z, 0)", "Compute the column first"),
        ("y ~ I(x/np.std(x))", "Summaries"),
        ("y ~ x | where(is.na(z))", "keeps only those that have a value of z"),
        ("y ~ relevel(factor(k), 2)", "not its position"),
        ("y ~ C(g, contr.treatment(3, base=2))", "not its position"),
        ("y ~ C(k, Treatment(1))", "If 1 is itself a level"),
        ("y ~ scale(x, center=FALSE)", "Other numbers go in I()"),
        ("y ~ rcs(x, c(2, 4, 6))", "Natural cubic splines are supported"),
        ("y ~ x | step(k=3)", "Searches are made by select()"),
        ("y ~ x | no_such_thing()", "breusch_pagan, validate, stability."),
    ],
)
def test_without_a_sure_equivalent_none_is_given(formula, words):
    message = refusal(formula)

    assert words in message and "Write" not in message


def test_a_cure_owns_up_to_the_arguments_that_it_drops():
    assert "leaves out k," in refusal("y ~ x | cluster(id, k)")
    assert "leaves out nvmax=3," in refusal("y ~ x | regsubsets(nvmax=3)")
    assert "leaves out" not in refusal("y ~ x | cluster(id)")


def test_a_code_is_said_to_be_no_reference_where_levels_have_labels():
    assert "name or label" in refusal("y ~ ib2.g")
    with pytest.raises(rs.DataError, match="name or label"):
        rs.fit("y ~ C(g, ref=2)", DATA)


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
        ("y ~ poly(x, 3, raw=TRUE)", "y ~ ", "x + I(x^2) + I(x^3)"),
        ("y ~ scale(x, scale=FALSE)", "y ~ x ", "| center(x)"),
        ("y ~ scale(x, TRUE, F)", "y ~ x ", "| center(x)"),
        ("y ~ rcs(x, 3)", "y ~ ", "ns(x, 2)"),
        ("y ~ rcs(x)", "y ~ ", "ns(x, 4)"),
        ("y ~ bs(x, df=5)", "y ~ ", "ns(x, 5)"),
        ("y ~ bs(x)", "y ~ ", "poly(x, 3)"),
        ("y ~ s(x)", "y ~ ", "ns(x, 4)"),
        ("y ~ x | hettest()", "y ~ x | ", "breusch_pagan(studentize=false)"),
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
