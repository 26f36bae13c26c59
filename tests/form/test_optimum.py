"""The stationary point of surfaces whose own is known."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import special

import regsel_formula as rs

pytestmark = pytest.mark.filterwarnings("ignore::regsel_formula.RegselWarning")
close = partial(np.testing.assert_allclose, rtol=1e-6, atol=1e-8)


def surface(second, at, seed=0, n=60):
    """The noise is orthogonal to every term, so the fitted surface is the true one."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(1, 5, (n, len(at)))
    data = pd.DataFrame(x, columns=list("abc"[: len(at)])).assign(
        g=np.resize(["p", "q"], n), z=rng.normal(size=n)
    )
    terms = np.column_stack(
        [np.ones(n), x, (x[:, :, None] * x[:, None]).reshape(n, -1), data.g == "q", data.z]
    )
    noise = rng.normal(size=n)
    noise -= terms @ np.linalg.lstsq(terms, noise, rcond=1e-10)[0]
    return data.assign(y=7 + np.einsum("ni,ij,nj->n", x - at, second, x - at) + noise)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("terms", ["quad(a, b, c)", "(a + b + c)^2 + I(a^2) + I(b^2) + I(c^2) + g + z"])
def test_it_finds_the_point_and_the_eigenvalues(seed, terms):
    rng = np.random.default_rng(seed)
    values, rotation = (
        rng.uniform(0.5, 2, 3) * [[1, 1, 1], [-1, -1, -1], [1, -1, 1]][seed % 3],
        np.linalg.qr(rng.normal(size=(3, 3)))[0],
    )
    at = rng.uniform(2.5, 3.5, 3) + 6 * (seed > 5)

    result = rs.fit(f"y ~ {terms} | optimum()", surface(rotation * values @ rotation.T, at, seed))

    for found in result.optimum(), pickle.loads(pickle.dumps(result)).optimum():
        close(found.point[list("abc")], at)
        close([found.fit, *found.eigenvalues], [7, *sorted(values, reverse=True)])
        assert found.kind == ["minimum", "maximum", "saddle"][seed % 3]
    assert result.optimum().inside is (seed <= 5)
    close(result.tables["optimum"].point, at)
    if "z" not in terms:
        limits = result.predict(dict(zip("abc", at[:, None], strict=True)), "confidence")
        close([found.lower, found.upper], limits.iloc[0, 1:])


def test_the_point_is_in_the_datas_units_and_the_fit_on_either_scale():
    data = surface(-np.eye(2) / 9, [2, 3])
    data = data.assign(dose=np.exp(data.a), heat=data.b * 1e3 + 1e6, size=np.exp(data.y))

    result = rs.fit("log(size) ~ quad(log(dose), heat)", data)

    close(result.optimum().point, [np.exp(2), 1_003_000])
    close(result.optimum(scale="response").fit, np.exp(7) * np.exp(result.residuals).mean())
    shares = rs.fit(
        "I(1/(1 + exp(-top))) ~ quad(a, b) | family(quasibinomial)", data.assign(top=result.fitted - 6)
    )
    close([*shares.optimum().point, shares.optimum().fit], [2, 3, special.expit(1)])


def test_a_point_within_each_range_can_still_be_outside_the_data():
    data = surface(np.eye(2), [4.2, 1.8], n=400)

    assert rs.fit("y ~ quad(a, b)", data).optimum().inside
    band = data.assign(y=(data.a - 4.2) ** 2 + (data.b - 1.8) ** 2)[(data.a - data.b).abs() < 1]
    assert rs.fit("y ~ quad(a, b)", band).optimum().inside is False


def test_the_contour_plot_marks_the_point(tmp_path):
    result = rs.fit("y ~ quad(a, b) | optimum()", surface(np.eye(2), [2, 3]))

    (axes,) = result.plot().axes
    result.report(tmp_path / "r.html")

    close(np.ravel(axes.lines[-1].get_data()), [2, 3])
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("a", "b")
    assert result.plot("contour", x="b").axes[0].get_ylabel() == "a"
    assert 'alt="Fitted y"' in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    ("terms", "words"),
    [
        ("a*b", "no square"),
        ("a^3", r"a\^3 is not"),
        ("a^2*b", "is not"),
        ("ns(a, 3) + b^2", r"ns\(a, 3\) is not"),
        ("a^2 + log(a)", "comes in as"),
        ("quad(a, b) + I(a*b*b)", "comes in as"),
    ],
)
def test_a_model_that_is_not_of_second_order_is_refused(terms, words):
    with pytest.raises(rs.ModelError, match=words):
        rs.fit(f"y ~ {terms}", surface(np.eye(2), [2, 3])).optimum()


def test_a_ridge_has_no_single_point():
    with pytest.raises(rs.ModelError, match="ridge"):
        rs.fit("y ~ quad(a, b)", surface(np.ones((2, 2)), [2, 3])).optimum()


@pytest.mark.parametrize("left", ["I(-y)", "I(1/y)", "log(20 - y)"])
def test_the_kind_is_that_of_the_scale_asked_for(left):
    x = np.linspace(0, 6, 30)
    result = rs.fit(f"{left} ~ x^2", {"x": x, "y": 9 - (x - 3) ** 2 / 9 + np.sin(9 * x) / 99})

    assert (result.optimum().kind, result.optimum(scale="response").kind) == ("minimum", "maximum")
    with pytest.raises(rs.ModelError, match="second order"):
        rs.fit("y ~ x^2 + offset(sin(x))", {"x": x, "y": np.cos(x)}).optimum()
