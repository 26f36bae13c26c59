"""The files of Stata, SPSS and SAS."""

import datetime
import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from tables.reading import read

import regsel_formula as rs
from regsel_formula.tables import parts

pytestmark = pytest.mark.filterwarnings("error::regsel_formula.RegselWarning")

SIZES = {3: "high", 1: "low", 2: "mid"}
# The means of y are 2, 5 and 11.
DATA = pd.DataFrame({"g": [3.0, 1, 2, 1, 2, 3], "y": [10.0, 1, 4, 3, 6, 12]})
BY_LEVEL = {"Intercept": 2, "g[T.mid]": 3, "g[T.high]": 9}


@pytest.fixture(params=["d.dta", "D.SAV", "d.zsav"])
def save(request, tmp_path):
    def save(frame, prefix="", **labels):
        path = tmp_path / (prefix + request.param)
        if path.suffix == ".dta":
            pyreadstat.write_dta(frame, str(path), variable_value_labels=labels)
        else:
            pyreadstat.write_sav(
                frame, str(path), variable_value_labels=labels, compress=path.suffix == ".zsav"
            )
        return path

    return save


def coefficients(formula, path, **options):
    return pytest.approx(rs.fit(formula, path, **options).coef.to_dict())


def test_labels_are_levels_in_the_order_of_their_codes(save):
    path = save(DATA, g=SIZES | {0: "unused"})

    assert list(rs.fit("y ~ .", path).coef.index) == list(BY_LEVEL)
    assert coefficients("y ~ g", path) == BY_LEVEL
    assert coefficients('y ~ 1 | where(g >= "mid")', path) == {"Intercept": 8}
    assert list(rs.fit("y ~ 1 | by(g)", path)) == ["low", "mid", "high"]


def test_arithmetic_and_comparisons_with_numbers_use_the_codes(save):
    path = save(DATA, g=SIZES)

    assert coefficients("y ~ I(g)", path) == {"Intercept": -3, "I(g)": 4.5}
    assert coefficients("y ~ 1 | where(g in [1, 2])", path) == {"Intercept": 3.5}


def test_partly_labelled_numbers_stay_numbers_and_each_cure_works(save):
    path = save(DATA, g={3: "refused"})

    with pytest.warns(rs.RegselWarning, match=r'3 is "refused".*I\(g\).*C\(g\).*missing="refused"'):
        assert coefficients("y ~ g", path) == {"Intercept": -3, "g": 4.5}
    assert coefficients("y ~ I(g)", path) == {"Intercept": -3, "I(g)": 4.5}
    assert coefficients("y ~ C(g)", path) == {"Intercept": 2, "C(g)[T.2]": 3, "C(g)[T.refused]": 9}
    assert coefficients("y ~ g", path, missing="refused") == {"Intercept": -1, "g": 3}
    assert read(path, "g", missing="3") == {"g": [None, 1, 2, 1, 2, None]}


def test_codes_that_share_a_label_stay_apart(save):
    assert read(save(DATA[:3], g={1: "no", 2: "other", 3: "other"}), "g") == {
        "g": ["other (3)", "no", "other (2)"]
    }


def test_the_missing_values_that_spss_declares_are_missing(tmp_path):
    frame = pd.DataFrame({"age": [30.0, 999, 41], "g": [1.0, 2, -8], "s": ["m", "", "x"]})
    labels = {"age": {999: "unknown"}, "g": {-8: "refused", 1: "no", 2: "yes"}, "s": {"m": "male"}}
    ranges = {"age": [999], "g": [{"lo": -9, "hi": -1}], "s": ["x"]}
    pyreadstat.write_sav(frame, str(tmp_path / "d.sav"), variable_value_labels=labels, missing_ranges=ranges)

    assert read(tmp_path / "d.sav") == {
        "age": [30, None, 41],
        "g": ["no", "yes", None],
        "s": ["male", None, None],
    }


def test_statas_lettered_missing_values_are_missing(tmp_path):
    frame = pd.DataFrame({"x": [1.5, "a", 3.0], "g": [1, 2, "a"]})
    labels = {"x": {"a": "refused"}, "g": {1: "no", 2: "yes", "a": "refused"}}
    pyreadstat.write_dta(
        frame,
        str(tmp_path / "d.dta"),
        variable_value_labels=labels,
        missing_user_values={"x": ["a"], "g": ["a"]},
    )

    assert read(tmp_path / "d.dta") == {"x": [1.5, None, 3], "g": ["no", "yes", None]}


def test_what_pandas_writes_for_stata(tmp_path):
    frame = pd.DataFrame(
        {
            "x": np.array([0.3, 0.1, 0.3], np.float32),
            "g": pd.Categorical(["b", None, "a"], ["b", "a"]),
            "s": ["é", "", "b"],
        }
    )
    frame.to_stata(tmp_path / "d.dta", write_index=False, version=118)

    assert read(tmp_path / "d.dta", compared="x") == {
        "x": [0.3, 0.1, 0.3],
        "g": ["b", None, "a"],
        "s": ["é", None, "b"],
    }


@pytest.mark.parametrize(
    ("shown", "unit"), [("%td", 1), ("%tdDD/NN/CCYY", 1), ("%tcCCYY-NN-DD_HH:MM", 86_400_000)]
)
def test_dates_are_dates_in_any_display_format(tmp_path, shown, unit):
    start = (datetime.date(2023, 3, 1) - datetime.date(1960, 1, 1)).days
    frame = pd.DataFrame({"day": (start + np.array([0, 1, 2, 4, np.nan])) * unit, "y": [0.0, 3, 3, 9, 1]})
    pyreadstat.write_dta(frame, str(tmp_path / "d.dta"), variable_format={"day": shown})

    assert coefficients('y ~ 1 | where(day >= "2023-03-03")', tmp_path / "d.dta") == {"Intercept": 6}
    assert rs.fit("y ~ day", tmp_path / "d.dta").coef["day"] == pytest.approx(
        np.polyfit([0, 1, 2, 4], frame.y[:4], 1)[0]
    )


@pytest.mark.parametrize("copies", [16, 17])
def test_a_long_file_is_judged_on_all_its_rows(save, small_pieces, monkeypatch, copies):
    monkeypatch.setattr(parts, "CHUNK_CELLS", 64)
    frame = pd.concat([DATA] * copies).sort_values("g")

    assert coefficients("y ~ g", save(frame, g=SIZES)) == BY_LEVEL
    with pytest.warns(rs.RegselWarning, match="only some"):
        assert read(save(frame, g={1: "low", 2: "mid"})) == frame.to_dict("list")


@pytest.mark.parametrize("rows", [64, 70])
@pytest.mark.parametrize(("name", "writer"), [("d.xpt", "write_xport"), ("d.por", "write_por")])
def test_transport_files_are_read_to_their_end(tmp_path, monkeypatch, name, writer, rows):
    monkeypatch.setattr(parts, "CHUNK_CELLS", 64)
    frame = pd.DataFrame({"X": np.arange(rows) + 1.0, "G": ["a", "b"] * (rows // 2)})
    getattr(pyreadstat, writer)(frame, str(tmp_path / name))

    assert read(tmp_path / name) == frame.to_dict("list")


def test_new_data_is_read_as_the_model_needs(save):
    path, labelled_rows = save(DATA, g=SIZES), save(DATA[:2], "new", g=SIZES)

    assert rs.fit("y ~ g", path).predict(labelled_rows).tolist() == pytest.approx([11, 2])
    assert rs.fit("y ~ C(g)", DATA).predict(labelled_rows).tolist() == pytest.approx([11, 2])
    assert rs.fit("y ~ g", DATA).predict(labelled_rows).tolist() == pytest.approx([10.5, 1.5])
    assert rs.fit("y ~ g", path).validate(path).mspr == pytest.approx(1)


def test_a_response_with_two_labels_is_binary_and_the_higher_code_is_the_event(save):
    path = save(pd.DataFrame({"y": [0.0, 1, 1, 1]}), y={0: "well", 1: "ill"})

    assert coefficients("y ~ 1", path) == {"Intercept": np.log(3)}
    assert rs.fit("y ~ 1", path).validate(path).n == 4


@pytest.mark.parametrize("formula", ["g ~ y", "y ~ g^2"])
def test_a_labelled_column_where_numbers_are_needed_is_refused(save, formula):
    with pytest.raises(rs.RegselError, match=r"text|categor"):
        rs.fit(formula, save(DATA, g=SIZES))


@pytest.mark.parametrize("condition", ["g == 2", "1 < g", "g in [1, 2]"])
def test_a_labelled_term_that_is_compared_with_a_code_is_told_to_take_a_label(save, condition):
    with pytest.raises(rs.DataError, match=r'categories \(low, mid, high\).* label .* g == "low"'):
        rs.fit(f"y ~ g | where({condition})", save(DATA, g=SIZES))


def test_a_glob_keeps_the_order(save):
    path, _ = save(DATA[:2], "1", g=SIZES), save(DATA[2:], "2", g=SIZES)

    assert coefficients("y ~ g", path.with_name(f"*{path.suffix}")) == BY_LEVEL


@pytest.mark.parametrize("catalog", ["d.sas7bcat", "FORMATS.SAS7BCAT"])
def test_sas_keeps_its_labels_in_a_catalog_beside_the_table(write, monkeypatch, catalog):
    """No free program writes a catalog, so an SPSS file stands in for both."""
    path = write(b"", "d.sas7bdat")
    pyreadstat.write_sav(DATA, str(path), variable_value_labels={"g": {1: "a"}})
    (key,) = pyreadstat.read_sav(str(path))[1].value_labels
    about = SimpleNamespace(value_labels={key: SIZES})
    monkeypatch.setattr(pyreadstat, "read_sas7bdat", pyreadstat.read_sav)
    monkeypatch.setattr(pyreadstat, "read_sas7bcat", lambda path: (None, about))
    write(b"", catalog)

    assert coefficients("y ~ g", path) == BY_LEVEL


def test_the_cure_for_another_encoding_works(tmp_path):
    path = tmp_path / "d.dta"
    pd.DataFrame({"g": ["ab"]}).to_stata(path, write_index=False, version=118)
    path.write_bytes(path.read_bytes().replace(b"<data>ab", b"<data>\xe9b"))

    with pytest.raises(rs.DataError) as caught:
        read(path)
    assert read(path, encoding=re.search('encoding="(.*?)"', str(caught.value))[1]) == {"g": ["éb"]}


@pytest.mark.parametrize("suffix", [".dta", ".sav", ".por", ".sas7bdat", ".xpt"])
def test_a_damaged_file_is_refused(write, suffix):
    with pytest.raises(rs.DataError, match=r"Cannot read .* of the kind that its name says"):
        read(write("x,y\n1,2\n", "d" + suffix))


def test_a_file_that_was_cut_short_is_refused(save):
    path = save(pd.DataFrame({"x": np.arange(500) / 7}))
    path.write_bytes(path.read_bytes()[:-900])

    with pytest.raises(rs.DataError, match="whole"):
        read(path)


def test_missing_names_a_code_that_stata_stores_in_single_precision(tmp_path):
    pd.DataFrame({"x": np.float32([1.5, 99.9, 2])}).to_stata(tmp_path / "d.dta", write_index=False)

    assert read(tmp_path / "d.dta", missing="99.9") == {"x": [1.5, None, 2]}


def test_missing_names_a_label_that_several_codes_share(save):
    path = save(DATA[:3], g={1: "no", 2: "refused", 3: "refused"})

    assert read(path, "g", missing="refused") == {"g": [None, "no", None]}
    assert read(path, "g", missing="refused (2)") == {"g": ["refused (3)", "no", None]}


def test_text_is_tidied_as_in_a_text_file(save):
    cells = [" a", "a ", "  ", "e\u0301", "\u00e9", "b\u00a0c", " n/a"]

    assert read(save(pd.DataFrame({"g": cells})), missing="n/a") == {
        "g": ["a", "a", None, "\u00e9", "\u00e9", "b c", None]
    }


def test_a_padded_code_of_text_finds_its_label(tmp_path):
    frame, labels = pd.DataFrame({"g": [" m", "f", "m"]}), {"g": {" m": "male", "f": "female"}}
    pyreadstat.write_sav(frame, str(tmp_path / "d.sav"), variable_value_labels=labels)

    assert read(tmp_path / "d.sav") == {"g": ["male", "female", "male"]}


def test_a_transport_file_that_breaks_off_is_refused(tmp_path):
    path = tmp_path / "d.xpt"
    pyreadstat.write_xport(pd.DataFrame({"X": np.arange(50) + 1.0}), str(path))
    path.write_bytes(path.read_bytes()[:-100])

    with pytest.raises(rs.DataError, match="breaks off"):
        read(path)
