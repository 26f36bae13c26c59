"""Box-Cox powers and predictions in the response's own units, against their definitions."""

import io
import pickle
from functools import partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from oracle import least_squares, matrix, mixed
from scipy import optimize, special, stats

import regsel_formula as rs
from regsel_formula.frontends.cli import main
from regsel_formula.linalg.quadrature import Quadrature

pytestmark = pytest.mark.filterwarnings("ignore::regsel_formula.RegselWarning")
close = partial(np.testing.assert_allclose, rtol=1e-6)


def prices(seed, n=90, power=0.3):
    data, rng = mixed(seed, n), np.random.default_rng(seed)
    z = 0.4 * data.x + 0.3 * (data.g == "b") + rng.normal(0, 0.2, n)
    return data.assign(y=50 * special.inv_boxcox(z / 2, power), k=np.arange(n) % 3, o=rng.normal(0, 0.1, n))


DATA = prices(0)


def profile(x, y, weights=None, offset=0):
    def log_likelihood(power):
        sse = least_squares(x, special.boxcox(y, power) - offset, weights)[1]
        return -len(y) / 2 * np.log(sse) + (power - 1) * np.log(y).sum()

    return log_likelihood, optimize.minimize_scalar(
        lambda p: -log_likelihood(p), bounds=(-3, 3), options={"xatol": 1e-9}
    ).x


@pytest.mark.parametrize(("seed", "n", "power"), [(0, 90, 0.3), (1, 25, 0), (2, 5000, -0.4), (3, 60, 1)])
@pytest.mark.parametrize("rest", ["", "+ offset(o)", "| weights(w)", "+ 0 - g"])
def test_the_power_maximizes_the_likelihood_of_all_the_candidates(seed, n, power, rest):
    data = prices(seed, n, power)
    x = matrix(["x", "z"] + ["g"] * ("0" not in rest), data, intercept="0" not in rest)
    likelihood, best = profile(x, data.y, data.w if "w" in rest else None, data.o * ("offset" in rest))

    result = rs.fit(f"boxcox(y) ~ x + z + g {rest} | select(BIC)", data)

    found = result.boxcox
    close(found.power, best, atol=1e-5)
    for limit in found.lower, found.upper:
        excess = likelihood(best) - likelihood(np.clip(limit, -3, 3)) - stats.chi2.isf(0.05, 1) / 2
        assert excess < 0 if np.isinf(limit) else abs(excess) < 2e-5
    close(rs.fit(result.formula, data).coef, result.coef)
    loaded = pickle.loads(pickle.dumps(result))
    assert loaded.summary() == result.summary() and loaded.plot("boxcox").axes


def test_a_fixed_power_is_not_estimated():
    result = rs.fit("boxcox(y, 0.5) ~ boxcox(u, -1)", DATA)

    close(result.coef, np.polyfit(1 - 1 / DATA.u, 2 * np.sqrt(DATA.y) - 2, 1)[::-1])
    assert result.boxcox is None


LEFT_SIDES = {
    "log(y)": np.exp,
    "log10(y + 2)": lambda z: 10**z - 2,
    "log1p(y)": np.expm1,
    "sqrt(y)": np.square,
    "boxcox(y, -0.5)": lambda z: special.inv_boxcox(z, -0.5),
    "I(-100/y)": lambda z: -100 / z,
    "I(1/sqrt(y))": lambda z: z**-2.0,
    "I((y/10)^2.5 - 1)": lambda z: 10 * np.maximum(z + 1, 0) ** 0.4,
    "scale(log2(y))": lambda z: 2 ** (np.log2(DATA.y).mean() + np.log2(DATA.y).std() * z),
}


@pytest.mark.parametrize("left", LEFT_SIDES)
def test_the_mean_is_smeared_and_a_rows_limits_are_inverted(left):
    result, inverse, new = rs.fit(f"{left} ~ x + g", DATA), LEFT_SIDES[left], DATA[DATA.x.between(3.5, 4)]

    def smeared(values):
        return inverse(np.add.outer(np.asarray(values), result.residuals.to_numpy())).mean(axis=-1)

    for model in result, pickle.loads(pickle.dumps(result)):
        close(model.predict(new, scale="response"), smeared(result.predict(new)))
        mean, row = (result.predict(new, interval).to_numpy() for interval in ("confidence", "prediction"))
        close(model.predict(new, "confidence", scale="response").iloc[:, 1:], np.sort(smeared(mean[:, 1:])))
        close(model.predict(new, "prediction", scale="response").iloc[:, 1:], np.sort(inverse(row[:, 1:])))
        at = {"x": 3.7}
        cells = model.means("g", at=at, scale="response").estimate.to_numpy()
        close(cells, smeared(result.means("g", at=at).estimate))
        close(model.differences("g", at=at, scale="response").estimate, cells[1:] - cells[0])
    assert result.predict(new).name == result.means("g").columns.name == left
    assert result.predict(new, scale="response").name == "fit"
    assert result.plot("effects", scale="response").axes[0].get_ylabel() == "y"


def test_a_small_weight_makes_no_absurd_mean():
    data = DATA.assign(w=DATA.w.mask(DATA.index == 0, 1e-4))
    result = rs.fit("log(y) ~ x | weights(w)", data)
    means = np.exp(result.fitted) * np.exp(result.residuals).mean()

    close(result.predict(data[["x"]], scale="response"), means)
    close(rs.RegselRegressor("log(y) ~ x").fit(data[["x"]], data.y, data.w).predict(data[["x"]]), means)


@pytest.mark.parametrize(
    ("terms", "have_percents"),
    [
        ("ns(x, 3) + z", ["z"]),
        ("log(u)^2 + z + I(z^2) + x", ["x"]),
        ("0 + g + x", ["x"]),
        ("C(g, contrast=poly) + log(u)*x", ["log(u)", "x"]),
        ("g", ["g[T.b]", "g[T.c]"]),
    ],
)
def test_only_an_effect_has_a_percent(terms, have_percents):
    result = rs.fit(f"log(y) ~ {terms}", DATA)
    lines = result.summary().partition("percent\n")[2].splitlines()
    cells = {
        name: line.removeprefix(f"  {name}").split()
        for name, line in zip(result.coef.index, lines, strict=False)
    }

    assert [name for name, own in cells.items() if len(own) == 7] == have_percents


@pytest.mark.parametrize("power", [-2.5, -4])
def test_a_fixed_power_that_leaves_no_digits_is_refused(power):
    with pytest.raises(rs.DataError, match="Change its unit"):
        rs.fit(f"boxcox(y, {power}) ~ x", DATA.assign(y=DATA.y * 1e5))


def test_groups_with_their_own_powers_predict_only_in_the_responses_units():
    groups = rs.fit("boxcox(y) ~ x | by(k)", DATA)

    close(groups.predict(DATA[:1], scale="response"), groups[0].predict(DATA[:1], scale="response"))
    with pytest.raises(rs.ModelError, match="own power"):
        groups.predict(DATA)


@pytest.mark.parametrize("seed", range(5))
def test_a_quadrature_keeps_the_means_of_smooth_functions_through_mergers(seed):
    values = np.random.default_rng(seed).standard_t(4, 3000).round(seed)

    points, weights = Quadrature.of(values[:7]).merge(Quadrature.of(values[7:]))

    for function in np.exp, np.square, lambda v: np.cos(v / 2):
        close(weights @ function(points), function(values).sum())


@pytest.mark.parametrize("left", ["log(y)", "boxcox(y)"])
def test_validation_learns_the_power_and_the_smearing_in_each_fold(left):
    squares, x = np.zeros(2), matrix(["x", "g"], DATA)
    for held in (DATA.k == k for k in range(3)):
        power = profile(x[~held], DATA.y[~held])[1] if "boxcox" in left else 0
        z = special.boxcox(DATA.y.to_numpy(), power)
        fitted = x @ least_squares(x[~held], z[~held])[0]
        means = special.inv_boxcox(np.add.outer(fitted[held], (z - fitted)[~held]), power).mean(axis=1)
        squares += [((DATA.y[held] - means) ** 2).sum(), ((z - fitted)[held] ** 2).sum()]

    for data in DATA, dd.from_pandas(DATA, npartitions=3):
        found = rs.fit(f"{left} ~ x + g | validate(folds=k)", data).validation
        close([found.mspr_response, found.mspr], squares[[0, "log" in left]] / len(DATA), rtol=1e-5)
        assert "in units of y" in found.summary()


def test_held_out_rows_change_nothing_that_their_training_part_learns():
    formula = (
        "boxcox(y) ~ ns(x, 3) + g + z | levels(min=15, ref=largest) | select(AIC) | validate(holdout=k == 0)"
    )
    data = DATA.assign(g=np.where(DATA.index % 7 == 1, "d", DATA.g))
    changed = data.copy()
    changed.loc[data.k == 0, ["y", "x", "g"]] = data.assign(y=data.y**2, x=data.x * 3, g="d")[["y", "x", "g"]]

    first, second = (rs.fit(formula, rows).validation.model for rows in (data, changed))

    assert first.model_spec.transform_state == second.model_spec.transform_state
    counts = data.g[data.k != 0].value_counts()
    assert first.model_spec.transform_state["levels(g)"]["kept"] == sorted(counts.index[counts >= 15])
    assert first.predict(data, scale="response").equals(second.predict(data, scale="response"))
    close(first.coef, rs.fit(formula.rpartition("|")[0], data[data.k != 0]).coef)


def test_after_a_logarithm_the_summary_gives_percents():
    result = rs.fit("log10(y) ~ x + log(u)", DATA)
    rows = {
        line.split()[0]: line.split()[-1] for line in result.summary().splitlines() if line.startswith("  ")
    }
    base = result.predict({"x": [1, 2, 1], "u": [10, 10, 10.1]}, scale="response")

    assert [rows["x"], rows["log(u)"]] == [f"{100 * (base[i] / base[0] - 1):z.2f}" for i in (1, 2)]


def test_the_command_line_and_the_estimator_predict_in_own_units(tmp_path):
    result = rs.fit("log(y) ~ x", DATA)
    result.save(model := str(tmp_path / "m.json"))
    DATA.to_csv(data := str(tmp_path / "d.csv"), index=False)
    means = np.exp(result.fitted) * np.exp(result.residuals).mean()

    own, logged = (
        CliRunner().invoke(main, ["predict", model, data, *more]) for more in (["--scale", "response"], [])
    )

    close(pd.read_csv(io.StringIO(own.stdout)).fit, means)
    assert "of log(y)" in logged.stderr and not own.stderr
    close(rs.RegselRegressor("log(price) ~ x").fit(DATA[["x"]], DATA.y).predict(DATA[["x"]]), means)


@pytest.mark.parametrize(
    ("formula", "error", "words"),
    [
        ("boxcox(z) ~ x", rs.DataError, "z = -.* in row .*above 0"),
        ("boxcox(k, 0.5) ~ x", rs.DataError, "k = 0 in row 0"),
        ("y ~ boxcox(u)", rs.FormulaError, "whole left side"),
        ("boxcox(y, x) ~ u", rs.FormulaError, "may take a number"),
        ("boxcox(y) ~ x | family(gamma)", rs.FormulaError, "normal errors"),
        ("boxcox(y) ~ C(x)", rs.ModelError, "cannot be estimated"),
        ("abs(y) ~ x", rs.ModelError, "no inverse"),
        ("I(z^2) ~ x", rs.ModelError, "no inverse"),
    ],
)
def test_a_transformation_that_cannot_be_is_refused(formula, error, words):
    with pytest.raises(error, match=words):
        rs.fit(formula, DATA).means("x", scale="response")
