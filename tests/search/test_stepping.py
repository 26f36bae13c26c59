from functools import cache
from math import comb, log

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import held_out_squares, least_squares, matrix, mixed
from scipy import stats

import regsel_formula as rs

pytestmark = pytest.mark.filterwarnings("ignore::regsel_formula.RegselWarning")
seeds = st.integers(0, 10**6)
methods = st.sampled_from(["forward", "backward", "stepwise"])

FORMULA = "y ~ x^2 + z + u + g + h + x:z + z:h + g:h"
NEEDS = {"x": "", "x^2": "x", "z": "", "u": "", "g": "", "h": "", "x:z": "x z", "z:h": "z h", "g:h": "g h"}
NEEDS = {term: frozenset(needed.split()) for term, needed in NEEDS.items()}


def slow_search(data, criterion, method):
    """Refits every neighbour from the rows. Gives the terms of each move."""
    n = len(data)

    @cache
    def fit(model):
        x = matrix([term for term in NEEDS if term in model], data)
        return x, *least_squares(x, data.y, data.w)[1:]

    @cache
    def loss(model):
        (x, sse, p), (_, full, rank) = fit(model), fit(frozenset(NEEDS))
        if criterion in ("PRESS", "CV"):
            return held_out_squares(x, data.y, data.k if criterion == "CV" else np.arange(n), data.w)
        return {
            "Cp": sse / (full / (n - rank)) + 2 * p,
            "AIC": n * log(sse) + 2 * p,
            "AICc": n * log(sse) + 2 * p + 2 * (p + 1) * (p + 2) / (n - p - 2),
            "BIC": n * log(sse) + p * log(n),
            "EBIC": n * log(sse) + p * log(n) + 2 * log(comb(len(NEEDS), len(model))),
            "adjR2": sse / (n - p),
        }[criterion]

    def p_value(other):
        (_, large, p), (_, small, q) = fit(other | model), fit(other & model)
        return stats.f.sf((small - large) / (p - q) / (large / (n - p)), p - q, n - p)

    def best(drops, adds):
        if criterion != "F":
            return min((m for m in drops + adds if loss(m) < loss(model)), key=loss, default=None)
        leaving = max((m for m in drops if p_value(m) > 0.15), key=p_value, default=None)
        return (
            min((m for m in adds if p_value(m) < 0.10), key=p_value, default=None)
            if leaving is None
            else leaving
        )

    model, moves = frozenset(NEEDS if method == "backward" else ()), []
    seen = {model}
    while True:
        drops = [model - {t} for t in model if method != "forward" and not any(t in NEEDS[u] for u in model)]
        adds = [model | {t} | NEEDS[t] for t in NEEDS if t not in model and method != "backward"]
        after = best(drops, [m for m in adds if len(m) == len(model) + 1])
        after = best([], adds) if after is None else after
        if after is None or after in seen:
            return moves
        moves.append(" + ".join(term for term in NEEDS if term in after ^ model))
        model = after
        seen.add(model)


@settings(max_examples=6)
@given(seeds, methods)
@pytest.mark.parametrize("criterion", ["Cp", "AIC", "AICc", "BIC", "EBIC", "adjR2", "PRESS", "CV", "F"])
def test_each_move_is_the_one_that_refitting_everything_would_make(criterion, seed, method):
    data = mixed(seed, n=60).assign(k=np.arange(60) % 5)
    options = ", folds=k" if criterion == "CV" else ""

    result = rs.fit(f"{FORMULA} | weights(w) | select({criterion}, method={method}{options})", data)

    assert result.steps.term.tolist() == slow_search(data, criterion, method)
    if len(result.steps) and criterion in result.criteria:
        assert result.steps[criterion].iloc[-1] == pytest.approx(result.criteria[criterion])


right_sides = st.sampled_from(
    [
        "quad(x, z, g)",
        "(x + z + g + h)^2",
        "x^3*h + u",
        "0 + g + x^2 + g:z",
        "g:h + g:x + x^2:z",
        "poly(x, z, degree=3)",
        "g/x^2 + I(z^2) + z",
        'C(g, ref="c")*log(w)^2 + offset(u)',
    ]
)
searches = st.sampled_from(
    [
        "select(AIC, method=backward",
        "select(F",
        "select(BIC, method=forward",
        "select(PRESS",
        "order() | select(Cp, method=best",
    ]
)


@settings(max_examples=150)
@given(
    seeds,
    right_sides,
    searches,
    st.sampled_from(["strong", "none"]),
    st.sampled_from(["", "| center(.)", "| weights(w) | where(u > 6)"]),
)
def test_the_chosen_formula_refits_to_the_same_coefficients(seed, right_side, search, hierarchy, more):
    data = mixed(seed)
    result = rs.fit(f"y ~ {right_side} {more} | {search}, hierarchy={hierarchy})", data)

    again = rs.fit(result.formula, data)

    pd.testing.assert_frame_equal(again.coef_table, result.coef_table, rtol=1e-7)
    assert again.formula == result.formula


@settings(max_examples=60)
@given(seeds, st.sampled_from(["quad(x, z, g)", "(x + z + g + h)^2", "x^3*h + u"]), searches)
def test_units_origins_reference_levels_and_row_order_change_nothing(seed, right_side, search):
    data, rng = mixed(seed), np.random.default_rng(seed)
    other = data.sample(frac=1, random_state=rng).assign(g=lambda d: pd.Categorical(d.g, ["c", "a", "b"]))
    for name in "xzu":
        other[name] = (other[name] + rng.uniform(-1e5, 1e5)) * rng.choice([-1, 1]) * 10 ** rng.uniform(-8, 8)

    one, two = (rs.fit(f"y ~ {right_side} | {search})", table) for table in (data, other))

    assert one.terms == two.terms
    np.testing.assert_allclose(two.fitted.sort_index(), one.fitted, atol=1e-7)


def moves(formula, data):
    steps = rs.fit(formula, data).steps
    return [f"{action} {term}" for action, term in zip(steps.action, steps.term, strict=True)]


def test_halds_cement_follows_the_published_stepwise_path(cement):
    steps = rs.fit("y ~ . | select(F)", cement).steps

    assert steps.term.tolist() == ["x4", "x1", "x2", "x4"]
    assert steps.F.tolist() == pytest.approx([22.80, 108.22, 5.03, 1.86], abs=0.005)


def test_a_threshold_given_alone_takes_the_default_one_along(cement):
    # x2 would enter with p = 0.052, and x4 leave with p = 0.205.
    assert moves("y ~ . | select(F, remove=0.05)", cement) == ["add x4", "add x1"]
    assert moves("y ~ . | select(F, enter=0.25)", cement) == ["add x4", "add x1", "add x2"]


def test_a_symmetric_u_needs_a_joint_move():
    x = np.linspace(-3, 3, 25)
    data = {"x": x, "y": x**2 + np.cos(40 * x) / 3}

    assert moves("y ~ x^2 | select(BIC, method=forward)", data) == ["add x + x^2"]
    assert moves("y ~ x^2 | select(BIC, method=forward, joint=false)", data) == []


def test_ties_go_to_the_earlier_term_and_a_term_without_rank_leaves_first():
    data = mixed(0).assign(y=lambda d: d.x + np.sin(d.u * 99) / 9, twin=lambda d: 3 * d.x + 1, c=7)

    assert moves("y ~ c + twin + x | select(AIC, method=forward)", data) == ["add twin"]
    assert moves("y ~ x + twin + c + z | select(F, method=backward)", data)[:2] == ["drop c", "drop twin"]


def test_ties_go_to_fewer_coefficients():
    data = mixed(0).assign(b=lambda d: 1.0 * (d.g == "b")).assign(y=lambda d: 2 * d.b)

    assert moves("y ~ g + b | select(adjR2, method=forward)", data) == ["add b"]


@pytest.mark.parametrize("search", ["AIC, method=forward", "F", "PRESS", "Cp, method=backward", "CV", "BIC"])
def test_once_the_fit_is_exact_nothing_more_is_in(search):
    data = mixed(1).assign(y=lambda d: 0.1 + d.x / 3 - d.u / 7)

    result = rs.fit(f"y ~ x + z + u + g + w | select({search})", data)

    assert result.terms == ["x", "u"]
    assert np.isnan(result.criteria["Cp"])
    assert "exact to rounding" in result.summary()


def test_a_constant_response_chooses_the_empty_model():
    assert rs.fit("y ~ x + g | select(adjR2, method=backward)", mixed(1).assign(y=0.3)).formula == "y ~ 1"


def test_p_values_that_underflow_are_still_ranked():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(20_000, 2)), columns=["weak", "strong"])

    assert (
        moves("y ~ . | select(F)", data.assign(y=data.weak + 1.2 * data.strong + rng.normal(size=20_000)))[0]
        == "add strong"
    )


def test_keep_start_and_max_size(cement):
    assert rs.fit("y ~ x1*x3 + x2 | select(BIC, method=backward, keep=x1:x3)", cement).terms == [
        "x1",
        "x3",
        "x2",
        "x1:x3",
    ]
    assert moves("y ~ . | select(BIC, method=stepwise, start=full)", cement) == ["drop x3", "drop x4"]
    assert moves("y ~ . | select(BIC, method=stepwise, start=[x1])", cement) == ["add x2"]
    assert rs.fit("y ~ . | select(AIC, method=forward, max_size=1)", cement).terms == ["x4"]
    assert rs.fit("y ~ . | select(AIC, method=backward, max_size=1)", cement).terms == ["x2"]
    with pytest.raises(rs.FormulaError, match="3 terms must be kept"):
        rs.fit("y ~ x1*x2 | select(keep=[x1:x2], max_size=2)", cement)


def test_a_term_needs_its_lower_powers_and_what_its_coding_leans_on():
    data = mixed(2).assign(y=lambda d: (d.x - 3) * np.where(d.h == "yes", 5, -5) + np.sin(d.u * 99))

    assert rs.fit("y ~ x + I(x^2) | select(method=forward, keep=[I(x^2)])", data).terms == ["x", "I(x^2)"]
    assert rs.fit("y ~ x*h | center(x=3) | select(method=backward, hierarchy=none)", data).terms == [
        "x",
        "x:h",
    ]


@pytest.mark.parametrize("criterion", ["PRESS", "CV"])
def test_backward_sheds_the_factors_that_make_prediction_errors_infinite(criterion):
    data = mixed(3).assign(y=lambda d: d.x + np.sin(d.u * 99) / 9)
    data.loc[0, "g"], data.loc[1, "h"] = "once", "once"

    assert rs.fit(f"y ~ x + g + h | select({criterion}, method=backward)", data).terms == ["x"]


def test_with_more_candidates_than_rows_a_search_stops_at_half_the_rows():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 200))).add_prefix("x")

    result = rs.fit("x0 ~ . | select(AIC)", data)

    assert result.criteria["p"] == 6
    assert all(words in result.summary() for words in ["stepwise", "half the rows", "overfit"])
    assert rs.fit("x0 ~ . | select(AIC, max_size=7)", data).criteria["p"] == 8
    for search in ["AIC, method=backward", "Cp", "AIC, start=full"]:
        with pytest.raises(rs.ModelError, match="forward"):
            rs.fit(f"x0 ~ . | select({search})", data)


def test_an_option_of_another_method_is_refused_once_the_default_is_known(cement):
    with pytest.raises(rs.FormulaError, match="method=best, which is the default here"):
        rs.fit("y ~ . | select(start=full)", cement)


@pytest.mark.parametrize("criterion", ["PRESS", "CV"])
def test_a_factor_that_prediction_errors_can_never_choose_is_named(criterion):
    data = mixed(4).assign(y=lambda d: d.x + np.sin(99 * d.u))
    data.loc[0, "g"] = "once"

    with pytest.warns(rs.RegselWarning, match=f"{criterion} is infinite for any model with g, so"):
        rs.fit(f"y ~ x*g + h | select({criterion})", data)
    with pytest.raises(rs.ModelError, match="every model"):
        rs.fit(f"y ~ x + g | select({criterion}, keep=g)", data)
