import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import regsel_formula as rs
from regsel_formula.directives.runner import DIRECTIVES


def refusal(formula):
    with pytest.raises(rs.FormulaError) as caught:
        rs.parse(formula)
    return str(caught.value)


def test_an_error_gives_the_cause_the_place_and_the_cure():
    assert refusal("y ~ (x1+x2+x3)^2 | select(Cp, method=bakward)").splitlines() == [
        'select has no method "bakward".',
        "    y ~ (x1+x2+x3)^2 | select(Cp, method=bakward)",
        "                                         ^^^^^^^",
        'Did you mean "backward"?',
    ]


def test_carets_line_up_under_wide_letters_on_the_line_at_fault():
    assert refusal("y ~ a +\n  血压 + 对数(x)").splitlines()[1:3] == [
        "    血压 + 对数(x)",
        "           ^^^^^^^",
    ]


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("", "response"),
        ("y x", "operator is missing"),
        ("y = x", '"~"'),
        ("y ~ x +", "ends too soon"),
        ("y ~ (x + z", "never closed"),
        ("y ~ x)", "closes nothing"),
        ("y ~ `x", "never closed"),
        ("y ~ x ~ z", "cannot stand here"),
        ("y ～ x", 'plain "~"'),
        ("y ~ x$z", "backticks"),
        ("y ~ and", "`and`"),
        ("y ~ x | where(a > 1 | b > 1)", '"or"'),
        ("y ~ x | where(a > 1 & b > 1)", '"and"'),
        ("y ~ x | where(1 < a < 5)", '"and"'),
        ("y ~ x | where(a = 1)", '"=="'),
        ("y ~ x | where(scale(a) > 1)", "scale"),
        ("y ~ (x)^2", "I(x^2)"),
        ("y ~ (x^2 + z)^2", "quad"),
        ("y ~ x:x^2", "x^3"),
        ("y ~ x^0.5", "I(x^0.5)"),
        ("y ~ C(g)^2", "categorical"),
        ("y ~ 2*x", "I(2*x)"),
        ("y ~ x > 5", "I(x > 5)"),
        ("y ~ .^2 - id", "(. - id)^2"),
        ("y ~ quad(.) - id", "quad(. - id)"),
        ("y ~ lg(x)", '"log"'),
        ("y ~ log(x, 2)", "one argument"),
        ("y ~ poly(x)", "degree"),
        ("y ~ quad(a:b)", "single variables"),
        ("y ~ x:offset(z)", "offset"),
        ('y ~ "x"', "For a column"),
        ('y ~ C(g, ref="a") + C(g):x', "different options"),
        ("y ~ x + select(AIC)", "| select(AIC)"),
        ("y ~ I(__import__('os').getpid())", "^"),
        ("y ~ I(eval(x))", 'no function "eval"'),
        ("y ~ x | select", "select()"),
        ("y ~ x | selct()", '"select"'),
        ("y ~ x | select(AICC2)", '"AICc"'),
        ("y ~ x | select(methd=best)", '"method"'),
        ("y ~ x | select(AIC, backward)", "needs its name"),
        ("y ~ x | select(method=best, METHOD=all)", "twice"),
        ("y ~ x | select(AIC, enter=0.1)", "does not apply"),
        ("y ~ x | select(F, method=forward, remove=0.1)", "does not apply"),
        ("y ~ x | select(F, method=best)", "forward"),
        ("y ~ x | select(F, enter=0.2, remove=0.1)", "for ever"),
        ("y ~ x | select(method=stepwise, size=1)", "does not apply"),
        ("y ~ x | select(method=backward, joint=false)", "does not apply"),
        ("y ~ x | select(method=all, top=2)", "does not apply"),
        ("y ~ x | select(CV, folds=k, seed=1)", "does not apply"),
        ("y ~ x | select(R2)", "size="),
        ("y ~ x1 | select(keep=[x10])", '"x1"'),
        ("y ~ x | order(alpha=5)", "between 0 and 1"),
        ("y ~ x | anova(type=4)", "1 to 3"),
        ("y ~ x + z | test(x*z == 0)", "linear"),
        ("y ~ x | test(x = 1)", "=="),
        ("y ~ x | means(g)", 'do not use "g"'),
        ("y ~ x | validate(folds=5, split=0.3)", "one way"),
        ("y ~ x | validate(split=0.3, repeats=2)", "number of folds"),
        ("y ~ x | stability()", "select"),
        ("y ~ x | weights(a) | weights(b)", "twice"),
    ],
)
def test_a_fault_is_named_with_its_cure(formula, words):
    message = refusal(formula)

    assert words in message.replace(formula, "", 1 if formula else 0)
    assert "^" in message


def names(count):
    return [f"x{i}" for i in range(count)]


@pytest.mark.parametrize(
    ("right_side", "words"),
    [
        pytest.param("x" + " " * 200_000, "200,000", id="characters"),
        pytest.param("(" * 101 + "x" + ")" * 101, "100 deep", id="brackets"),
        pytest.param("I(" + "-" * 5000 + "x)", "deep", id="signs"),
        pytest.param("I(" + "^".join("x" * 5000) + ")", "deep", id="towers"),
        pytest.param("x^21", "limit of 20", id="power"),
        pytest.param("poly(x, 1e300)", "limit of 20", id="degree"),
        pytest.param(":".join(names(9)), "8 variables", id="interaction"),
        pytest.param("*".join(names(60)), "8 variables", id="product"),
        pytest.param(f"({'+'.join(names(200))})^2", "20,100", id="crossing"),
        pytest.param(f"poly({','.join(names(100))}, degree=8)", "20,000", id="polynomial"),
        pytest.param("a^20:b^20:c^20:d^20:e^20", "20,000", id="powers"),
        pytest.param("+".join(names(20_001)), "20,000", id="sum"),
    ],
)
def test_past_a_stated_limit_comes_a_refusal(right_side, words):
    assert words in refusal(f"y ~ {right_side}")


def test_at_the_stated_limits_a_formula_is_accepted():
    assert rs.parse("y ~ " + "(a + " * 100 + "x" + ")" * 100).terms == ["a", "x"]
    assert len(rs.parse("y ~ " + "log(1 + " * 100 + "x" + ")" * 100).terms) == 1
    assert len(rs.parse(f"y ~ x^20 + {':'.join(names(8))}").terms) == 21
    assert len(rs.parse(f"y ~ ({'+'.join(names(199))})^2").terms) == 19_900


@given(st.text())
def test_any_text_parses_or_raises_a_formula_error(text):
    with contextlib.suppress(rs.FormulaError):
        assert rs.parse(text).text == text


OPTIONS = sorted({option.name for signature in DIRECTIVES.values() for option in signature.options})
ATOMS = [
    "x",
    "z",
    "g",
    "y",
    ".",
    "0",
    "1",
    "2",
    "0.5",
    '"a"',
    "`a b`",
    "true",
    "full",
    "F",
    "CV",
    "best",
    "none",
]
OPERATORS = ["+", "-", "*", "/", ":", "^", " %in% ", "==", "<", " and ", " or "]
CALLS = ["log", "scale", "I", "C", "poly", "quad", "offset", ""]


def calls(names, inner):
    argument = inner | st.builds("{}={}".format, st.sampled_from([*OPTIONS, "ref", "degree", "x"]), inner)
    return st.builds("{}({})".format, st.sampled_from(names), st.lists(argument, max_size=3).map(", ".join))


expressions = st.recursive(
    st.sampled_from(ATOMS),
    lambda inner: (
        st.builds("{}{}{}".format, inner, st.sampled_from(OPERATORS), inner)
        | st.builds("{}{}".format, st.sampled_from(["-", "not "]), inner)
        | st.lists(inner, max_size=2).map(lambda items: f"[{', '.join(items)}]")
        | calls(CALLS, inner)
    ),
    max_leaves=6,
)
formulas = st.builds(
    lambda left, right, directives: " | ".join([f"{left} ~ {right}", *directives]),
    st.just("y") | expressions,
    st.just("x*g + z^2") | expressions,
    st.lists(calls(list(DIRECTIVES), expressions), max_size=2),
)


@settings(max_examples=1000)
@given(formulas)
def test_anything_shaped_like_a_formula_parses_or_raises_a_formula_error(text):
    with contextlib.suppress(rs.FormulaError):
        assert rs.parse(text).text == text
