"""A large factor is absorbed, and gives what its dummies would."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import regsel_formula as rs
from regsel_formula.design import encoder
from regsel_formula.linalg.absorbed_solution import AbsorbedSolution
from regsel_formula.models.least_squares import fitter
from regsel_formula.search import exact
from regsel_formula.tables import parts

pytestmark = pytest.mark.filterwarnings("ignore::regsel_formula.RegselWarning")


def panel(levels=72, n=500, seed=0, singletons=0):
    """z, late and state are constant in each level of g. state nests g, period crosses it, and part lies within it."""
    rng = np.random.default_rng(seed)
    shared = levels - singletons
    g = np.concatenate([np.arange(levels), np.arange(2 * shared) // 2, rng.integers(shared, size=n)])[:n]
    x, u = rng.normal(size=(2, n)) + np.array([[5], [-2]]) + rng.normal(size=levels)[g]
    data = pd.DataFrame({"x": x, "u": u, "z": rng.normal(size=levels)[g], "late": (g < levels // 2) * 3.0})
    data["g"], data["h"] = [f"g{level:06}" for level in g], rng.choice(list("abc"), n)
    data["state"], data["period"] = [f"s{level % 7}" for level in g // 3], rng.integers(n // 4, size=n)
    data["part"], data["w"], data["o"] = (
        3 * g + rng.integers(3, size=n),
        rng.uniform(0.2, 4, n),
        rng.normal(size=n),
    )
    data["d"] = rng.integers(2, size=n)
    data["y"] = 20 + 0.3 * x - 0.1 * u + rng.normal(size=levels)[g] + rng.normal(size=n) * (1 + data.d)
    return data


def both(monkeypatch, formula, data, ask):
    """What `ask` finds in the absorbed fit, and in the one that writes the dummies out."""
    absorbed = rs.fit(formula, data)
    assert isinstance(absorbed._outcome.estimate.solution, AbsorbedSolution)
    found = ask(absorbed)
    with monkeypatch.context() as patch:
        patch.setattr(encoder, "_MANY_LEVELS", np.inf)
        return found, ask(rs.fit(formula, data))


def assert_alike(found, expected, rtol=1e-6):
    for name, own in expected.items():
        if isinstance(own, str):
            assert found[name] == own, name
        else:
            ours, theirs = pd.DataFrame(found[name]), pd.DataFrame(own)
            pd.testing.assert_frame_equal(ours, theirs, rtol=rtol, atol=1e-8, check_dtype=False, obj=name)


def attempt(work, *arguments, **options):
    try:
        return work(*arguments, **options)
    except rs.RegselError as error:
        return str(error)


def without_rows(result, new):
    found = {name: getattr(result, name) for name in ("coef_table", "raw_coef", "vcov")}
    found |= {f"anova {type}": result.anova(type) for type in (1, 2, 3)}
    hypotheses = [*result.terms, ", ".join(result.terms[:2]), "`g[T.g000003]` == `g[T.g000009]`, x == 0.2"]
    found |= {f"test {text}": attempt(result.test, text) for text in hypotheses}
    found |= {kind: result.predict(new, interval=kind) for kind in ("confidence", "prediction")}
    found |= {f"means {name}": attempt(result.means, name) for name in ("g", "h", "state", "x")}
    found |= {f"differences {name}": attempt(result.differences, name) for name in ("g", "h", "state")}
    overall = result.to_dict()["overall"] or {}
    return found | {"vif": result.vif(), "slopes": attempt(result.slopes, "x"), "overall": pd.Series(overall)}


RIGHT_SIDES = [
    "x + u + g",
    "g",
    "0 + g",
    "g + x*u + h + offset(o) | weights(w)",
    "x + g + x^2 + h*d",
    "0 + x + g + u + h",
    "0 + g + x*u + h | weights(w)",
    "0 + h + g + x",
    "x + g + z + state",
    "z + late + x + g + u | weights(w)",
    "state + x + g",
    "0 + state + z + g + x + I(2*x)",
    "x + I(x + z) + g + late",
    'ns(x, 3) + C(h, contrast=sum) + C(g, ref="g000020")',
]
COVARIANCES = ["", "HC0", "HC3", "cluster=g", "cluster=state", "cluster=period", "cluster=part"]


@pytest.mark.parametrize("right_side", RIGHT_SIDES)
@pytest.mark.parametrize("robust", COVARIANCES)
def test_it_gives_what_its_dummies_would(monkeypatch, right_side, robust):
    seed = RIGHT_SIDES.index(right_side) + COVARIANCES.index(robust)
    data = panel(seed=seed, singletons=3 * (seed % 3 == 0))
    new = pd.concat([data[:30], data[:5].assign(z=0.5, state="s3")], ignore_index=True)

    def ask(result):
        found = {"criteria": pd.Series(result.criteria), "breusch_pagan": result.breusch_pagan()}
        found |= {"influence": result.influence(dfbetas=True), "residuals": result.residuals}
        return found | without_rows(result, new)

    assert_alike(*both(monkeypatch, f"y ~ {right_side}" + f" | robust({robust})" * bool(robust), data, ask))


@pytest.mark.parametrize("robust", ["nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster"])
def test_it_agrees_with_statsmodels(robust):
    data = panel()
    options = {"cov_kwds": {"groups": data.period}} if robust == "cluster" else {}
    theirs = smf.wls("y ~ g + x + u", data, weights=data.w).fit(cov_type=robust, use_t=True, **options)
    directive = {"nonrobust": "", "cluster": "| robust(cluster=period)"}.get(robust, f"| robust({robust})")

    ours = rs.fit(f"y ~ g + x + u | weights(w) {directive}", data)

    np.testing.assert_allclose(ours.coef, theirs.params, rtol=1e-9)
    np.testing.assert_allclose(ours.vcov, theirs.cov_params(), rtol=1e-7, atol=1e-12)
    assert ours.test("g")["F"] == pytest.approx(theirs.f_test(np.eye(74)[1:72]).fvalue)
    rows, df = theirs.get_prediction(data[:9]), data.period.nunique() - 1 if options else theirs.df_resid
    limits = np.transpose(stats.t.interval(0.95, df, rows.predicted_mean, rows.se_mean))
    np.testing.assert_allclose(ours.predict(data[:9], interval="confidence")[["lower", "upper"]], limits)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x*u + g | validate(folds=4)",
        "y ~ 0 + g + x*u | validate(folds=4)",
        "y ~ state + x + g | validate(folds=3)",
        "log(y) ~ x + g + z + h | validate(split=0.4)",
        "y ~ z + x + g | robust(HC1) | validate(split=0.4)",
        "y ~ x + u + o + h + g | select(AIC)",
        "y ~ x*u + o + g + z | select(BIC, keep=g) | validate(folds=3)",
        "y ~ x + o + g | robust(HC1) | select(F, method=backward)",
        "y ~ x^3 + g | order() | influence(top=4) | vif()",
        "boxcox(y) ~ x + g",
        "boxcox(y) ~ 0 + z + g + x | weights(w)",
    ],
)
def test_directives_give_what_its_dummies_would(monkeypatch, formula):
    def ask(result):
        return {**result.tables, "coef": result.coef_table, "selective": result.selective()}

    assert_alike(*both(monkeypatch, formula, panel(singletons=6), ask))


@pytest.mark.parametrize(
    "right_side", ["x*u + o + g + z + h", "0 + h + x + o + g + late", "state + g + x^2 + o | weights(w)"]
)
@pytest.mark.parametrize(
    "search",
    [
        "select(AIC)",
        "select(BIC, top=5)",
        "select(EBICc, method=subsets, top=2)",
        "select(SSE, size=3, top=20)",
        "select(AICc, max_size=1, top=3)",
        "select(Cp, method=all, hierarchy=none)",
        "select(adjR2, method=subsets, keep=g)",
        "select(AICc, method=stepwise)",
        "select(F, method=backward)",
        "robust(HC3) | select(F)",
        "robust(cluster=part) | select(F, keep=g)",
        "select(AIC, keep=g) | validate(folds=3)",
        "select(BIC) | select(CV)",
        "select(PRESS, method=all)",
        "select(PRESS, keep=g)",
        "select(CV, method=all, folds=25)",
        "select(CV, rule=one_se, folds=25)",
        "average(AIC)",
    ],
)
def test_a_search_without_the_dummies_takes_the_same_course(monkeypatch, right_side, search):
    formula, data = f"y ~ {right_side} | {search}", panel(singletons=2 * ("h" not in right_side))
    expected = rs.fit(formula, data)
    monkeypatch.setattr(fitter, "_TOO_MANY_TO_SEARCH", 0)

    found = rs.fit(formula, data)

    assert_alike(*({**own.tables, "coef": own.coef, "formula": own.formula} for own in (found, expected)))


@pytest.mark.parametrize("right_side", ["x*u + g", "0 + g", "z + x + g + state"])
@pytest.mark.parametrize("robust", ["", "| robust(HC2)", "| robust(cluster=period)"])
def test_a_saved_model_keeps_its_numbers(tmp_path, right_side, robust):
    data = panel(singletons=2)
    result = rs.fit(f"y ~ {right_side} {robust}", data)

    result.save(tmp_path / "model.json")
    loaded = rs.load(tmp_path / "model.json")

    assert loaded.summary() == result.summary()
    assert_alike(without_rows(loaded, data), without_rows(result, data), rtol=1e-12)


def test_a_level_whose_rows_agree_has_robust_limits_of_no_width():
    data = panel()
    data["y"] = data.d.where(data.g > "g000030", 1)

    limits = rs.fit("y ~ g | robust(HC1)", data).predict(data[:31], interval="confidence")

    np.testing.assert_allclose(limits, 1, atol=1e-6)


def test_values_far_from_zero_keep_their_digits():
    data = panel().round(3)
    near, far = (rs.fit("y ~ x*u + g", own) for own in (data, data.assign(x=data.x + 1e8, y=data.y + 1e8)))

    np.testing.assert_allclose(
        far.coef_table.iloc[3:, :2].drop("x:u"), near.coef_table.iloc[3:, :2].drop("x:u"), atol=1e-6
    )
    np.testing.assert_allclose(far.residuals, near.residuals, atol=1e-6)


@pytest.fixture(scope="module")
def wide():
    """Past the limit on columns. One matrix of the levels by themselves would take 5 GB."""
    return panel(levels=25_000, n=100_000, singletons=500)


@pytest.mark.parametrize("robust", ["", "| robust(HC3)", "| robust(cluster=g)", "| robust(cluster=period)"])
def test_memory_is_linear_in_the_levels(wide, robust):
    tracemalloc.start()
    try:
        result = rs.fit(f"y ~ x*u + g + h {robust}", wide)
        result.anova(2), result.vif(), result.predict(wide, interval="prediction")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert peak < 150e6
    columns = pd.concat([wide[["y", "x", "u"]], wide.x * wide.u, pd.get_dummies(wide.h, dtype=float)], axis=1)
    within = (columns - columns.groupby(wide.g).transform("mean")).to_numpy()
    expected = np.linalg.lstsq(within[:, 1:-1], within[:, 0], rcond=None)[0]
    np.testing.assert_allclose(result.coef[["x", "u", "x:u"]], expected[:3], rtol=1e-8)


@pytest.mark.parametrize("criterion", ["AIC", "BIC", "Cp", "adjR2", "AICc, keep=g"])
def test_branch_and_bound_beside_the_factor_finds_the_best_of_all(monkeypatch, criterion):
    monkeypatch.setattr(fitter, "_TOO_MANY_TO_SEARCH", 0)
    monkeypatch.setattr(exact, "_SMALL", 0)
    data, rng = panel(), np.random.default_rng(1)
    noise = pd.DataFrame(rng.normal(size=(len(data), 9)) + data[["o"]].to_numpy()).add_prefix("v")
    data = pd.concat([data[["x", "g", "z"]], noise], axis=1).assign(y=data.y + noise @ rng.normal(0, 0.15, 9))

    best, every = (rs.fit(f"y ~ . | select({criterion}, {how})", data) for how in ("top=4", "method=all"))

    assert best.proven
    # Beside g, z adds nothing, and only the list of all the models has such a term.
    assert list(best.subsets.terms) == [own for own in every.subsets.terms if not {"g", "z"} <= set(own)][:4]


def test_a_search_chooses_among_many_levels(wide):
    result = rs.fit("y ~ x + o + g + h + u | select(AIC, method=all)", wide)

    within = wide[["y", "x", "u"]] - wide.groupby("g")[["y", "x", "u"]].transform("mean")
    sse = np.linalg.lstsq(within[["x", "u"]], within.y, rcond=None)[1][0]
    assert {"x", "u", "g"} <= set(result.terms)
    assert len(result.subsets) == 2**5
    assert result.subsets.query("p == 25_002").SSE.min() == pytest.approx(sse)


def test_a_streamed_file_and_its_saved_model_serve_many_levels(wide, tmp_path, monkeypatch):
    wide.to_parquet(tmp_path / "rows.parquet", row_group_size=30_000)
    formula = "y ~ x + g | robust(cluster=period)"
    expected = rs.fit(formula, wide)
    monkeypatch.setattr(parts, "CHUNK_CELLS", 120_000)
    monkeypatch.setattr(parts, "MEMORY_CELLS", 100)

    rs.fit(formula, tmp_path / "rows.parquet").save(tmp_path / "model.json")
    loaded = rs.load(tmp_path / "model.json")

    pd.testing.assert_frame_equal(loaded.coef_table, expected.coef_table, rtol=1e-6)
    assert (tmp_path / "model.json").stat().st_size < 700 * 25_000
    means = loaded.means("g")["estimate"]
    assert (
        loaded.means("x", at=[1])["combination"][0] == "Intercept + x + the levels of g, each times its share"
    )
    by_level = wide.groupby("g")[["y", "x"]].mean()
    np.testing.assert_allclose(means, by_level.y + loaded.coef["x"] * (wide.x.mean() - by_level.x))


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x + g | average()",
        "y ~ x + g | lasso()",
        "d ~ x + g | family(binomial)",
        "y ~ x*g",
        "y ~ g + C(part)",
    ],
)
def test_what_needs_the_dummies_written_out_is_refused(wide, formula):
    with pytest.raises(rs.DataError, match="20,000"):
        rs.fit(formula, wide)


def test_a_table_of_levels_by_levels_is_refused_if_it_cannot_fit(wide, monkeypatch):
    import psutil

    result, memory = rs.fit("y ~ x + g", wide), psutil.virtual_memory()
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory._replace(available=2e9))

    for ask in (
        lambda: result.vcov,
        lambda: result.design_matrix(wide),
        lambda: result.influence(dfbetas=True),
        lambda: result.test("g, x == 1"),
    ):
        with pytest.raises(rs.DataError, match=r"needs about .* GB of memory"):
            ask()
