"""The package as a user meets it at a prompt."""

import copy
import doctest
import importlib
import inspect
import pkgutil
import pydoc
import rlcompleter
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from frontends.command import CEMENT, refusal

import regsel_formula as rs

SOURCES = {
    ".".join(path.relative_to(Path(rs.__path__[0]).parent).with_suffix("").parts).removesuffix(
        ".__init__"
    ): path
    for path in Path(rs.__path__[0]).rglob("*.py")
}
WITH_EXAMPLES = sorted(name for name, path in SOURCES.items() if ">>> " in path.read_text(encoding="utf-8"))
OPTIONAL = {"matplotlib", "sklearn", "yaml", "dask", "distributed", "python_calamine"}


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_the_examples_in_docstrings_are_true(module, cement):
    failed, tried = doctest.testmod(importlib.import_module(module), extraglobs={"rs": rs, "cement": cement})

    assert tried and not failed


@pytest.mark.parametrize("name", [name for name in dir(rs) if not name.startswith("_")])
def test_everything_public_has_a_docstring_and_every_method_an_example(name):
    thing = getattr(rs, name)

    assert thing.__doc__
    if not (inspect.isclass(thing) and issubclass(thing, Exception)):
        assert ">>>" in thing.__doc__
    for member_name, member in inspect.getmembers(thing) if hasattr(thing, "summary") else ():
        if not member_name.startswith("_") and member_name not in ("get", "keys", "items", "values"):
            assert member.__doc__ and (isinstance(member, property) or ">>>" in member.__doc__), member_name


@pytest.mark.parametrize("name", [name for name in dir(rs) if not name.startswith("_")])
def test_every_public_signature_can_be_read(name):
    """Reading one evaluates its annotations, which fails on a name that is imported only for type checking."""
    thing = getattr(rs, name)
    functions = (
        dict(inspect.getmembers(thing, inspect.isfunction)) if inspect.isclass(thing) else {name: thing}
    )

    for own in (own for key, own in functions.items() if not key.startswith("_")):
        assert inspect.signature(own).parameters


def test_tab_completes_the_package_and_a_result(cement):
    completer = rlcompleter.Completer({"rs": rs, "result": rs.fit("y ~ x1", cement)})

    assert completer.attr_matches("rs.RegselR") == ["rs.RegselRegressor("]
    assert completer.attr_matches("result.coef") == ["result.coef", "result.coef_table"]
    assert "Choose and fit a model" in pydoc.render_doc(rs)


def test_the_package_says_that_it_is_typed():
    assert pkgutil.get_data("regsel_formula", "py.typed") == b""


def loaded_by(code):
    program = f"import sys\ntry: {code}\nfinally: print(*sys.modules)"
    printed = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    return set(printed.splitlines()[-1].split())


def test_fitting_and_printing_load_no_optional_library():
    loaded = loaded_by(
        f"import regsel_formula as rs; dir(rs); rs.fit('y ~ .', {str(CEMENT)!r})._repr_html_()"
    )

    assert "numpy" in loaded and not loaded & OPTIONAL


def test_the_commands_help_loads_no_numerical_library():
    loaded = loaded_by("from regsel_formula.frontends.cli import main; main(['--help'])")

    assert "click" in loaded and not loaded & {"numpy", "pandas", "scipy", "pyarrow", *OPTIONAL}


def test_a_missing_library_gives_its_install_command(cement, monkeypatch):
    for name in OPTIONAL:
        monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.delitem(sys.modules, "regsel_formula.frontends.estimator", raising=False)
    monkeypatch.delitem(vars(rs), "RegselRegressor", raising=False)
    result = rs.fit("y ~ x1", cement)
    Path("s.yaml").write_text("data: d.csv")

    with pytest.raises(rs.RegselError, match=r'pip install "\.\[plot\]"'):
        result.plot()
    with pytest.warns(rs.RegselWarning, match=r'no plots.*pip install "\.\[plot\]"'):
        result.report("report.html")
    with pytest.raises(rs.RegselError, match=r'pip install "\.\[sklearn\]"'):
        rs.RegselRegressor()
    assert 'pip install ".[yaml]"' in refusal("run", "s.yaml")
    assert "Intercept" in Path("report.html").read_text(encoding="utf-8")
    assert "Choose and fit a model" in pydoc.render_doc(rs)


def test_a_copy_keeps_the_rows(cement):
    assert len(copy.deepcopy(rs.fit("y ~ x1", cement)).residuals) == 13


def test_groups_predict_each_row_by_its_own_model(patients):
    new = patients.sample(40, random_state=0)
    expected = pd.concat(
        smf.ols("PCr ~ BMI + site", patients[f == patients.F])
        .fit()
        .get_prediction(rows)
        .summary_frame()[["mean", "obs_ci_lower", "obs_ci_upper"]]
        .set_axis(rows.index)
        for f, rows in new.groupby("F")
    )

    predicted = rs.fit("PCr ~ BMI + site | by(F)", patients).predict(new, interval="prediction")

    assert predicted.index.equals(new.index)
    np.testing.assert_allclose(predicted, expected.loc[new.index])


@pytest.mark.filterwarnings("ignore::regsel_formula.RegselWarning")
def test_a_row_whose_group_has_no_model_is_an_error_or_nan():
    groups = rs.fit("y ~ 1 | by(g)", {"g": ["east", "east", "tiny"], "y": [1, 3, 9]})

    with pytest.raises(rs.DataError, match=r'level "eastt".* in row 1. Did you mean "east"'):
        groups.predict({"g": ["east", "eastt"]})
    with pytest.raises(rs.DataError, match="That group could not be fitted"):
        groups.predict({"g": ["tiny"]})
    with pytest.raises(KeyError, match="The groups are 'east'"):
        groups["west"]
    predicted = groups.predict({"g": ["tiny", None, "east", "west"]}, unseen="nan")
    np.testing.assert_allclose(predicted, [np.nan, np.nan, 2, np.nan])


def test_a_keyword_of_r_is_answered_with_its_place_in_the_formula(cement):
    with pytest.raises(rs.RegselError, match=r"in the formula: y ~ x \| family\(binomial\)"):
        rs.fit("y ~ x1", cement, family="binomial")


def test_a_response_of_three_classes_gets_a_cure_for_comparing_two():
    data = {"vote": ["no", "yes", "yes", "yes", "zero"]}

    with pytest.raises(rs.DataError, match="keep their rows") as caught:
        rs.fit("vote ~ 1", data)
    cure = str(caught.value).rpartition(": ")[2].rstrip(".")
    assert rs.fit(f"vote ~ 1 | {cure}", data).coef["Intercept"] == pytest.approx(np.log(3))
