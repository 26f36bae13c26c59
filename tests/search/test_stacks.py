"""Searches that are stacked take the steps that each would take by itself, and that refitting every model gives."""

import gc
import weakref

import numpy as np
import pandas as pd
import pytest

import regsel_formula as rs
from regsel_formula.models.fitter import Fitter
from regsel_formula.search import lockstep

pytestmark = pytest.mark.filterwarnings("ignore::regsel_formula.RegselWarning")

TERMS = [
    "a + b + c + d + e",
    "0 + a + b + c + d",
    "quad(a, b, c)",
    "a*f + b*h + c",
    "(a + b + f)^2 + ns(c, 3)",
]
SEARCHES = [
    "AIC, method=backward",
    "AIC, method=stepwise, start=full",
    "BIC, method=stepwise",
    "AICc, method=forward, max_size=3",
    "Cp, method=stepwise, hierarchy=none",
    "adjR2, method=stepwise, start=[b], keep=[a]",
    "EBICc, method=stepwise",
    "EBICc, method=backward",
    "F",
    "F, method=backward, remove=0.05",
    "SSE, method=backward, size=2",
    "R2, method=forward, size=3",
    "AIC, method=stepwise, joint=false) | select(BIC, method=backward",
]


def groups_of(seed, count=6):
    """Of unequal sizes. One has a copy of a column, one nearly so, and one is fitted exactly."""
    random = np.random.default_rng(seed)
    g = np.repeat(np.arange(count), random.integers(35, 70, count))
    data = pd.DataFrame(random.normal(size=(len(g), 5)), columns=list("abcde"))
    data["b"] += 2 * data.a + 100
    data.loc[g == 0, "c"] = data.a
    data.loc[g == 1, "c"] = data.a + 1e-5 * data.c
    data["f"], data["h"] = random.choice(list("pqr"), len(g)), random.choice(list("uv"), len(g))
    signal = 0.4 * data.a + 0.6 * data.a * data.c + 0.3 * data.d + 0.5 * (data.f == "q")
    y = (
        np.where(g == 2, data.a, signal + random.normal(size=len(g)))
        * 10.0 ** random.integers(-6, 7, count)[g]
    )
    return data.assign(y=y, g=g, w=random.uniform(0.5, 2, len(g)))


@pytest.fixture
def stacked(monkeypatch):
    """How many searches each stack has held."""
    sizes, paths = [], lockstep._paths
    monkeypatch.setattr(lockstep, "_paths", lambda walks: sizes.append(len(found := paths(walks))) or found)
    return sizes


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("terms", TERMS)
def test_each_group_steps_as_it_would_alone(terms, search, stacked):
    seed = TERMS.index(terms) * len(SEARCHES) + SEARCHES.index(search)
    data, formula = groups_of(seed), f"y ~ {terms}{' | weights(w)' * (seed % 2)} | select({search})"
    groups = rs.fit(f"{formula} | by(g)", data)

    assert stacked[0] >= 3
    for level, found in groups.items():
        expected = rs.fit(formula, data[data.g == level])
        pd.testing.assert_frame_equal(found.steps, expected.steps, rtol=1e-7, atol=0)
        assert found.terms == expected.terms


def test_backward_steps_are_those_of_refitting(stacked):
    data = groups_of(0, 40).query("g > 2")
    groups = rs.fit("y ~ a + b + c + d + e | select(AIC, method=backward) | by(g)", data)

    assert sum(stacked) == 37
    for level, rows in data.groupby("g"):

        def aic(terms, rows=rows):
            x = np.column_stack([np.ones(len(rows)), rows[terms]])
            sse = np.sum((rows.y - x @ np.linalg.lstsq(x, rows.y)[0]) ** 2)
            return len(rows) * np.log(sse / len(rows)) + 2 * x.shape[1]

        terms, path = list("abcde"), []
        while terms and aic(best := min(([t for t in terms if t != out] for out in terms), key=aic)) < aic(
            terms
        ):
            terms, path = best, [*path, aic(best)]
        assert groups[level].terms == terms
        assert groups[level].steps.AIC.tolist() == pytest.approx(path, abs=1e-8)


@pytest.mark.parametrize("search", ["AIC, method=stepwise, start=full", "AIC, method=forward"])
def test_ties_in_a_balanced_design_go_to_the_earlier_term(search, stacked):
    runs = pd.DataFrame([(a, b, c) for a in (-1, 1) for b in (-1, 1) for c in (-1, 1)], columns=list("abc"))
    runs["y"] = 0.3 * (runs.a + runs.b + runs.c) + runs.a * runs.b * runs.c * (
        0.9 if "full" in search else 0.1
    )
    data = pd.concat(runs.assign(y=runs.y * 1.1**g + g, g=g) for g in range(8))
    groups = rs.fit(f"y ~ a + b + c | select({search}) | by(g)", data)

    assert stacked == [8]
    assert {tuple(own.steps.term) for own in groups.values()} == {tuple("cba" if "full" in search else "abc")}


@pytest.mark.parametrize("resampling", ["stability(reps=25)", "stability(reps=9, sample=half)", "validate()"])
def test_samples_and_folds_choose_as_they_would_alone(resampling, stacked, monkeypatch):
    data = groups_of(3).query("g == 4")
    data.loc[data.index[:2], "f"] = "s"  # which some samples lose
    formula = f"y ~ a*c + b + d + f | select(AIC, method=stepwise, start=full) | {resampling}"
    found, count = rs.fit(formula, data), sum(stacked)
    monkeypatch.setattr(lockstep, "shape_of", lambda problem: None)
    expected = rs.fit(formula, data)

    assert sum(stacked) == count >= 5
    for name, table in expected.tables.items():
        pd.testing.assert_frame_equal(found.tables[name], table)


def test_a_group_keeps_what_it_shows_when_the_table_changes():
    data = groups_of(1).query("g > 2").reset_index(drop=True)
    data.loc[::7, "e"] = np.nan
    formula = "y ~ a + b + c + d + e | select(BIC, method=backward) | by(g)"
    columns = {name: data[name].to_numpy(copy=True) for name in "abcdeyg"}
    found, expected = rs.fit(formula, columns), rs.fit(formula, data)
    for column in columns.values():
        column[:] = 1

    assert str(found) == str(expected)
    assert found[4].residuals.tolist() == expected[4].residuals.tolist()


def test_the_garbage_collector_is_left_as_it_was():
    before, data = gc.get_threshold(), groups_of(2)
    rs.fit("y ~ a + b | select(AIC, method=backward) | by(g)", data)
    with pytest.raises(rs.ModelError, match="Fold"):
        rs.fit("y ~ a + b + c | select(Cp, method=backward) | validate(folds=2)", data[-8:])

    assert gc.get_threshold() == before


@pytest.mark.parametrize(
    "choice", ["select(AIC, method=backward)", "select(BIC)", "average()", "lasso(folds=2)"]
)
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_samples_are_freed_without_the_garbage_collector(family, choice, monkeypatch):
    data, alive, on = groups_of(2).eval("event = d + e > 0"), weakref.WeakSet(), Fitter.on
    monkeypatch.setattr(Fitter, "on", lambda *given: alive.add(fitter := on(*given)) or fitter)
    gc.disable()
    try:
        result = rs.fit(f"I(1 * event) ~ a + d | family({family}) | {choice} | stability(reps=3)", data)
        assert len(result.stability.draws) == 3 and not alive
    finally:
        gc.enable()
