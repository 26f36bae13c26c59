import json
import os
import pickle
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from report.specimens import FORMULAS, data, specimen

import regsel_formula as rs

# Written by releases 0.1.0 and 0.2.0. Every later release must read them, so they are never written again.
VERSION_1, VERSION_2 = (Path(__file__).with_name(f"version_{number}") for number in (1, 2))

pytestmark = pytest.mark.filterwarnings("ignore::regsel_formula.RegselWarning")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


@pytest.fixture
def kilns(cement):
    return cement.assign(**{"kiln no": np.resize(["a", "b"], 13)})


@pytest.mark.parametrize("name", FORMULAS)
def test_a_loaded_model_prints_and_predicts_to_the_last_digit(name, path):
    result = specimen(name)
    result.save(path)

    document = json.loads(path.read_text(encoding="ascii"), parse_constant=pytest.fail)
    loaded = rs.load(path)

    assert loaded.summary() == result.summary()
    assert loaded.to_dict() == result.to_dict() == document
    for interval in ("confidence", "prediction"):
        ours, theirs = (model.predict(data(), interval, 0.9, unseen="nan") for model in (loaded, result))
        pd.testing.assert_frame_equal(ours, theirs, check_exact=True)


def test_a_loaded_model_answers_what_needs_no_rows(path):
    result = specimen("robust")
    result.save(path)
    loaded = rs.load(path)

    for ask in [
        lambda r: r.coef_table,
        lambda r: r.anova(type=3),
        lambda r: r.slopes("x", by="z"),
        lambda r: r.test("x:z").to_frame(),
        lambda r: r.vif().to_frame(),
        lambda r: r.validate(data()).refit.coef_table,
    ]:
        pd.testing.assert_frame_equal(ask(loaded), ask(result))
    with pytest.raises(rs.ModelError, match="holds no rows"):
        loaded.influence()


@pytest.mark.parametrize(("rows", "models"), [(40, 1000), (250_000, 20)])
def test_a_long_table_of_models_is_cut_sooner_where_each_is_dear(rows, models):
    columns = np.random.default_rng(0).normal(size=(11, rows))
    result = rs.fit("k ~ . | select(BIC, method=all)", dict(zip("abcdefghijk", columns, strict=True)))

    loaded = pickle.loads(pickle.dumps(result))

    assert len(loaded.subsets) == models
    assert "The first 20 of 1,024 rows." in loaded.summary()


def test_results_and_their_parts_pickle():
    result = specimen("all subsets")

    for part in (result, result.validation, result.stability, specimen("groups")):
        again = pickle.loads(pickle.dumps(part))
        assert (type(again), again.summary()) == (type(part), part.summary())


def test_a_saved_model_holds_no_value_of_any_row(path):
    specimen("steps").save(path)
    numbers = []

    json.loads(path.read_text(), parse_float=lambda text: numbers.append(float(text)))

    assert len(numbers) > 50 and not set(numbers) & set(data()[["x", "z", "y"]].to_numpy().flat)


def test_a_version_1_model_still_predicts(kilns):
    used = kilns[kilns.x4 > 10]

    def columns(d):
        a = (d["kiln no"] == "a") * 1.0
        return sm.add_constant(np.column_stack([d.x1, d.x1**2, d.x2, a, a * d.x2]))

    theirs = sm.WLS(np.log(used.y) - used.x3 / 100, columns(used), used.x4).fit(cov_type="HC1", use_t=True)
    expected = theirs.get_prediction(columns(kilns)).conf_int() + kilns[["x3"]].to_numpy() / 100

    model = rs.load(VERSION_1 / "model.json")

    np.testing.assert_allclose(model.predict(kilns, "confidence")[["lower", "upper"]], expected)
    assert model.tables["anova"].SS.iloc[-1] == pytest.approx(theirs.ssr)
    assert f"{len(used)} used of 13" in model.summary()


def test_version_1_groups_still_predict(kilns):
    groups = rs.load(VERSION_1 / "groups.json")

    for level, rows in kilns.groupby("kiln no"):
        theirs = smf.ols("y ~ x1 + x2", rows).fit()
        np.testing.assert_allclose(groups.predict(kilns)[rows.index], theirs.fittedvalues)
        assert groups[level].subsets.SSE.min() == pytest.approx(theirs.ssr)
        assert groups[level].validation.n == (rows.x3 > 17).sum()


def assert_alike(new, old):
    pd.testing.assert_series_equal(pd.Series(new, dtype=float), pd.Series(old, dtype=float), rtol=1e-10)


@pytest.mark.parametrize("name", ["transformed", "factors", "aliased", "no intercept"])
def test_a_version_1_file_predicts_as_its_formula_does(name):
    loaded = rs.load(VERSION_1 / f"{name.replace(' ', '_')}.json")

    pd.testing.assert_frame_equal(
        *(model.predict(data(), "prediction") for model in (loaded, specimen(name)))
    )


@pytest.mark.parametrize("path", sorted(VERSION_2.glob("*.json")), ids=lambda path: path.stem)
def test_a_version_2_file_predicts_as_its_release_did(path):
    then = pd.read_csv(VERSION_2 / "predictions.csv", index_col=["model", "row"]).loc[path.stem]
    model, interval = rs.load(path), None if path.stem == "lasso" else "confidence"

    now = pd.DataFrame(model.predict(VERSION_2 / "rows.csv", interval, scale="response")).loc[then.index]

    np.testing.assert_allclose(now, then.iloc[:, : now.shape[1]], rtol=1e-9)
    assert json.loads(path.read_text())["source"] in " ".join(model.summary().split())


def test_a_version_2_file_holds_a_large_factor_and_its_clustered_errors():
    rows, model = pd.read_csv(VERSION_2 / "rows.csv"), rs.load(VERSION_2 / "large_factor.json")
    theirs = smf.ols("y ~ x + firm", rows).fit(cov_type="cluster", cov_kwds={"groups": rows.site})

    assert model.to_dict()["model"]["absorbed"]
    np.testing.assert_allclose(
        model.vcov, theirs.cov_params().loc[model.coef.index, model.coef.index], atol=1e-10
    )


@pytest.mark.parametrize(
    "path",
    sorted([*VERSION_1.glob("*.json"), *VERSION_2.glob("*.json")]),
    ids=lambda path: f"{path.parent.name}/{path.stem}",
)
def test_a_released_file_opens_with_the_numbers_that_it_holds(path):
    then, now = json.loads(path.read_text()), rs.load(path).to_dict()

    for old, new in zip(then.get("groups", [then]), now.get("groups", [now]), strict=True):
        assert new.keys() >= old.keys() - {"run"}
        for key in ("formula", "terms", "centers", "criteria", "rows", "validation", "notes"):
            assert new[key] == old[key]
        for key in ("coef", "raw_coef"):
            assert_alike(new[key], old[key])
        for column, values in old["coef_table"].items():
            assert_alike(new["coef_table"][column], values)
        assert new["selective"] == old.get("selective")
        assert [table["columns"] for table in new["findings"]] == [
            table["columns"] for table in old["findings"]
        ]


@pytest.mark.parametrize("name", ["transformed", "all subsets", "missing", "groups"])
@pytest.mark.parametrize(
    "numbers",
    [
        {"parse_int": float},
        {"parse_float": lambda text: int(text[:-2]) if text[-2:] == ".0" else float(text)},
    ],
)
def test_another_tool_may_reformat_the_file(path, name, numbers):
    result = specimen(name)
    document = json.loads(json.dumps(result.to_dict()), **numbers)
    path.write_text(json.dumps(document, indent=1, sort_keys=True), "utf-8-sig", newline="\r\n")

    loaded = rs.load(path)

    assert loaded.summary() == result.summary()
    np.testing.assert_array_equal(loaded.predict(data(), "prediction"), result.predict(data(), "prediction"))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "not whole JSON"),
        (lambda text: "", "not whole JSON"),
        (lambda text: "[" * 100_000, "not whole JSON"),
        (lambda text: "[1]", "not a saved model"),
        (
            lambda text: text.replace('"format_version": 1', '"format_version": 3'),
            "version 3, which is newer",
        ),
        (lambda text: text.replace('"format_version": 1,', ""), "damaged"),
        (lambda text: text.replace('"effects": [', '"effects": [1.5, '), "checksum"),
        (lambda text: text.replace('"n_rows": ', '"n_rows": 1'), "checksum"),
        (lambda text: text.replace('"n_rows": ', '"n_rows": ' + "1" * 400), "damaged"),
        (lambda text: text.replace('"model":', '"modle":'), "checksum"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(path, damage, message):
    path.write_text(damage((VERSION_1 / "model.json").read_text()))

    with pytest.raises(rs.DataError, match=message):
        rs.load(path)


def test_saving_where_there_is_no_folder_is_refused(tmp_path):
    with pytest.raises(rs.DataError, match="Cannot write"):
        specimen("mean alone").save(tmp_path / "none" / "model.json")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_saving_to_a_pipe_does_not_replace_the_pipe(path):
    os.mkfifo(path)
    received = []
    reader = threading.Thread(target=lambda: received.append(path.read_text()), daemon=True)
    reader.start()

    specimen("mean alone").save(path)
    reader.join(5)

    assert path.is_fifo() and json.loads(received[0])["formula"] == "y ~ 1"
