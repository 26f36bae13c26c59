"""A fit's design is a formulaic ModelSpec, and our materializer agrees with formulaic's own."""

import pickle
import subprocess
import sys

import formulaic
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import mixed

import regsel_formula as rs

pytestmark = pytest.mark.filterwarnings("ignore::regsel_formula.RegselWarning")
parts = st.lists(st.sampled_from(["x", "z", "g", "h"]), min_size=1, max_size=3, unique=True)
terms = st.tuples(parts, st.integers(1, 3)).map(
    lambda t: ":".join(f"x^{t[1]}" if v == "x" else v for v in t[0])
)


def for_formulaic(term, centers):
    """With formulaic's own center(), which learns from the same rows."""
    powers = (part.partition("^") for part in term.split(":"))
    base = lambda name: f"center({name})" if name in centers else name  # noqa: E731
    return ":".join(f"I({base(name)}**{power})" if power else base(name) for name, _, power in powers)


@given(st.lists(terms, min_size=1, max_size=4), st.booleans(), st.sampled_from(["", "| center(.)"]))
def test_our_matrix_is_that_of_the_stock_materializer(terms, intercept, centering):
    data, new = mixed(1), mixed(2, 20)
    result = rs.fit(f"y ~ {int(intercept)} + {' + '.join(terms)} {centering}", data)
    text = " + ".join([str(int(intercept)), *(for_formulaic(term, result.centers) for term in result.terms)])
    theirs = formulaic.model_matrix(text, data, materializer="pandas")

    for ours in result.design_matrix(new), result.model_spec.get_model_matrix(new):
        np.testing.assert_allclose(ours, theirs.model_spec.get_model_matrix(new), atol=1e-11)
        assert list(ours.columns) == list(result.coef.index)
    plain = (name.replace("center(x)", "x").replace("center(z)", "z") for name in theirs.columns)
    assert list(result.coef.index) == [
        n.replace("I(x ** 2)", "x^2").replace("I(x ** 3)", "x^3") for n in plain
    ]


def test_the_spec_holds_the_terms_levels_contrasts_and_learned_state():
    data = mixed(3)

    spec = rs.fit(
        'y ~ x^2 + scale(u) + C(g, ref="b") + h | select(BIC, keep=[x^2, scale(u), g], size=4)', data
    ).model_spec

    assert [str(term) for term in spec.terms] == ["1", "x", "x^2", "scale(u)", "C(g)"]
    assert spec.term_indices["C(g)"] == [4, 5] and spec.required_variables == {"x", "u", "g"}
    assert spec.factor_contrasts["C(g)"].get_coding_matrix().to_dict("list") == {
        "a": [0, 1, 0],
        "c": [0, 0, 1],
    }
    assert spec.transform_state["center(x)"] == pytest.approx({"center": data.x.mean()})
    assert spec.transform_state["scale(u)"] == pytest.approx({"mean": data.u.mean(), "sd": data.u.std()})


def test_the_matrix_times_the_coefficients_gives_the_fitted_values(tmp_path):
    data = mixed(4).assign(x=lambda d: d.x + 100).set_axis(range(5, 85))
    result = rs.fit("y ~ x*z + u^2*g + offset(w)", data)
    result.save(tmp_path / "model.json")

    for model in result, rs.load(tmp_path / "model.json"):
        pd.testing.assert_series_equal(
            model.design_matrix(data) @ model.coef + data.w, result.fitted, check_names=False
        )


def test_formulaics_options_work_on_the_spec():
    data = mixed(5)
    spec = rs.fit("y ~ x^2 + g", data).model_spec
    new = data[:4].assign(g=["a", None, "b", "c"])

    assert spec.get_model_matrix(new).isna().all(axis=1).tolist() == [False, True, False, False]
    assert spec.get_model_matrix(new, na_action="drop").index.tolist() == [0, 2, 3]
    assert spec.get_model_matrix(new, drop_rows={0}).index.tolist() == [1, 2, 3]
    assert spec.subset("0 + g").get_model_matrix(new[2:], output="numpy").tolist() == [[1, 0], [0, 1]]
    with pytest.raises(rs.DataError, match="missing value"):
        spec.get_model_matrix(new, na_action="raise")
    with pytest.raises(rs.DataError, match='the level "d"'):
        spec.get_model_matrix(new.assign(g="d"))


def test_changing_the_spec_changes_its_matrix_and_not_the_result():
    data = mixed(6)
    result = rs.fit("y ~ x^2", data)
    spec = result.model_spec

    spec.transform_state["center(x)"]["center"] = 1.0

    np.testing.assert_allclose(spec.get_model_matrix(data)["x^2"], (data.x - 1) ** 2)
    np.testing.assert_allclose(result.design_matrix(data)["x"], data.x - data.x.mean())


def test_names_that_formulaic_reserves_are_ordinary_columns_and_levels():
    data = mixed(7).rename(columns={"x": "1", "z": "Intercept"}).replace({"g": {"b": "__b"}})

    matrix = rs.fit("y ~ `1` + Intercept + g", data).model_spec.get_model_matrix(data)

    assert list(matrix.columns) == ["Intercept", "1", "`Intercept`", "g[T.a]", "g[T.c]"]
    np.testing.assert_array_equal(
        matrix.iloc[:, :3], np.column_stack([np.ones(80), data["1"], data.Intercept])
    )


def test_even_the_stock_materializer_never_runs_a_name(tmp_path):
    name = f"open({str(tmp_path / 'ran')!r}, 'w')"
    data = mixed(8).rename(columns={"x": name})
    spec = rs.fit(f"y ~ `{name}`", data).model_spec

    np.testing.assert_array_equal(spec.formula.get_model_matrix(data).iloc[:, 1], data[name])
    assert not list(tmp_path.iterdir())


def test_a_pickled_spec_encodes_rows_in_another_process():
    spec = rs.fit("y ~ x^2", {"x": [1, 2, 6], "y": [0, 1, 5]}).model_spec
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer).get_model_matrix({'x': [5]}).values.tolist())"

    done = subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps(spec), capture_output=True, check=True
    )

    assert done.stdout.decode().strip() == "[[1.0, 2.0, 4.0]]"


def test_an_unseen_level_is_refused_or_gives_a_blank_row():
    result, new = rs.fit("y ~ x + g", mixed(0)), {"x": [1.0, 2.0], "g": ["b", "new"]}

    with pytest.raises(rs.DataError, match="unseen"):
        result.design_matrix(new)
    np.testing.assert_array_equal(result.design_matrix(new, unseen="nan"), [[1, 1, 1, 0], [np.nan] * 4])


def test_a_spec_whose_terms_were_altered_is_refused():
    data = mixed(0)
    spec = rs.fit("y ~ x + g", data).model_spec

    with pytest.raises(rs.RegselError):
        spec.update(formula="x + z", structure=None).get_model_matrix(data)
