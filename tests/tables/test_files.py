"""Workbooks, Parquet, globs and paths."""

import datetime
import gzip
import os
import re
import zipfile

import openpyxl
import pandas as pd
import pytest
from tables.reading import contents, read, scan

import regsel_formula as rs
from regsel_formula.errors import DataError, RegselWarning
from regsel_formula.tables import open_table

ROWS = [["x", "g", "b"], [0.1, "a", True], [2, 7, False], [None, "c", True]]
EXPECTED = {"x": [0.1, 2, None], "g": ["a", "7", "c"], "b": [True, False, True]}


@pytest.fixture
def workbook(tmp_path):
    def workbook(merge=None, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
            if merge:
                sheet.merge_cells(merge)
        book.save(tmp_path / "book.XLSX")
        return tmp_path / "book.XLSX"

    return workbook


def test_a_sheet_laid_out_for_the_eye(workbook):
    rows = [["Report"], [], *([None, *row] for row in ROWS)]
    scanned = scan(workbook(notes=[["Read me"], ["first"]], data=rows))

    assert contents(scanned) == EXPECTED
    assert scanned.where_is(1).startswith("row 5 of")


def test_the_choice_of_sheet(workbook):
    path = workbook(first=[["x", "y"], [1, 2]], second=ROWS)

    assert read(path, sheet="second") == read(path, sheet=2) == read(path, sheet="2") == EXPECTED
    with pytest.warns(RegselWarning, match="--sheet second"):
        assert read(path) == {"x": [1], "y": [2]}
    with pytest.raises(DataError, match='Did you mean "second"'):
        read(path, sheet="secnd")


def test_a_merged_label_belongs_to_each_of_its_rows(workbook):
    path = workbook(merge="A2:A3", data=[["g", "x"], ["a", 1], [None, 2], ["b", 3]])

    assert read(path)["g"] == ["a", "a", "b"]


def test_a_merged_number_is_one_value_unless_it_is_a_label(workbook):
    path = workbook(merge="A2:A3", data=[["v", "x"], [2020, 1], [None, 2], [2021, 3]])

    assert read(path)["v"] == [2020, None, 2021]
    assert read(path, as_factor="v")["v"] == [2020, 2020, 2021]


@pytest.mark.parametrize("names", ["x", "xy"])
def test_an_empty_row_of_a_sheet_is_a_row(tmp_path, names):
    x = [None, 1, None, 3, None, None]
    pd.DataFrame(dict.fromkeys(names, x)).to_excel(tmp_path / "d.xlsx", index=False, engine="openpyxl")

    assert read(tmp_path / "d.xlsx")["x"] == x


def test_formatting_below_a_table_adds_no_rows(workbook):
    path = workbook(data=ROWS)
    book = openpyxl.load_workbook(path)
    book.active["A50"].number_format = "0.00"
    book.save(path)

    assert read(path) == EXPECTED


@pytest.mark.parametrize("hours", [(1, 2, 3), (12, 24, 36), (48, 72, 96)])
def test_a_duration_is_no_factor(workbook, hours):
    path = workbook(data=[["t", "x"], *([datetime.timedelta(hours=h), 1] for h in hours)])

    with pytest.raises(DataError, match='"t" holds dates or times'):
        read(path)


@pytest.mark.parametrize(
    ("stored", "value"), [("<v />", None), ("", None), ("<v>0</v>", None), ("<v>4</v>", 4)]
)
def test_a_formula_without_a_stored_value_is_named(workbook, tmp_path, stored, value):
    """A writer that cannot compute stores nothing or 0, and asks for all to be computed on opening."""
    written = workbook(notes=[["n"]], data=[["x", "y"], [1, 2], [2, "=A3*2"]])
    path = tmp_path / "edited.xlsx"
    with zipfile.ZipFile(written) as before, zipfile.ZipFile(path, "w") as after:
        for name in before.namelist():
            after.writestr(name, re.sub(rb"<v ?/>|<v></v>", stored.encode(), before.read(name)))

    assert read(path, "x") == {"x": [1, 2]}
    if value:
        assert read(path, "y") == {"y": [2, value]}
    else:
        with pytest.raises(DataError, match='"y" has a formula without a stored value in row 3'):
            read(path, "y")


def test_parquet_named_gz_is_read_however_it_was_compressed(write):
    frame = pd.DataFrame({"x": [1.5, 2]})

    assert read(write(frame.to_parquet(compression="gzip"), "a.parquet.gz")) == {"x": [1.5, 2]}
    assert read(write(gzip.compress(frame.to_parquet()), "b.parquet.gz")) == {"x": [1.5, 2]}


def test_files_with_some_of_the_levels_take_the_order_of_the_fullest(tmp_path, small_pieces):
    for at, levels in enumerate([["lo", "hi"], ["lo", "mid", "hi"]]):
        pd.DataFrame({"g": pd.Categorical(levels * 50, levels)}).to_parquet(tmp_path / f"{at}.parquet")

    orders = {(c.columns["g"].declared, c.columns["g"].levels) for c in scan(tmp_path / "*.parquet").chunks()}
    assert orders == {(True, ("lo", "mid", "hi"))}

    pd.DataFrame({"g": pd.Categorical(["lo"], ["hi", "mid", "lo"])}).to_parquet(tmp_path / "2.parquet")
    with pytest.raises(DataError, match='disagree on the order of the levels of "g"'):
        scan(tmp_path / "*.parquet", compared="g")


@pytest.mark.parametrize("gap", [None, float("nan")])
def test_a_file_that_has_only_gaps_leaves_the_order_of_levels_alone(tmp_path, small_pieces, gap):
    sizes = pd.Categorical(["lo", "hi"] * 50, ["lo", "hi"])
    pd.DataFrame({"g": gap, "y": [10.0, 12] * 50}).to_parquet(tmp_path / "0.parquet")
    pd.DataFrame({"g": sizes, "y": [1.0, 5, 3, 7] * 25}).to_parquet(tmp_path / "1.parquet")

    result = rs.fit('y ~ C(g, missing="none")', tmp_path / "*.parquet")

    assert result.coef.to_dict() == pytest.approx({"Intercept": 2, "C(g)[T.hi]": 4, "C(g)[T.none]": 9})
    assert list(rs.fit("y ~ 1 | by(g)", tmp_path / "*.parquet")) == ["lo", "hi"]


def test_cells_of_a_sheet_are_judged_as_those_of_text(workbook):
    day = datetime.date(2020, 1, 2)
    path = workbook(data=[["x", "day", "v"], [1.5, day, 1.234], ["<5", day, "1,5"], [2, day, 3]])

    with pytest.raises(DataError, match='"<5" in row 3'):
        read(path, "x")
    with pytest.raises(DataError, match="holds dates"):
        read(path, "day")
    assert read(path, "v", decimal=",") == {"v": [1.234, 1.5, 3]}


def test_of_a_sheets_error_values_only_na_is_missing(workbook):
    path = workbook(data=[["x", "y"], ["#N/A", "#DIV/0!"], [1, 2]])

    assert read(path, "x") == {"x": [None, 1]}
    with pytest.raises(DataError, match='"#DIV/0!" in row 2'):
        read(path, "y")


@pytest.mark.parametrize(("name", "message"), [("a.xlsx", "as a workbook"), ("a.parquet", "as Parquet")])
def test_a_file_that_is_not_what_its_name_says(write, name, message):
    with pytest.raises(DataError, match=message):
        read(write("x,y\n1,2\n3,4\n5,6\n", name))


def test_parquet_gives_only_the_columns_asked_for(tmp_path):
    frame = pd.DataFrame({"a": [{"b": 1}, {"b": 2}], "a.b": [3, 4], "x": [1.5, None]}, index=[7, 3])
    frame.to_parquet(tmp_path / "data.parquet")

    assert read(tmp_path / "data.parquet", "x", "a.b") == {"x": [1.5, None], "a.b": [3, 4]}
    assert "__index_level_0__" not in open_table(tmp_path / "data.parquet").names


def test_a_glob_goes_in_natural_order_and_matches_columns_by_name(write, tmp_path):
    write("x,g\n1,\n", "part2.csv")
    write("x,g\n", "part3.csv")
    write("g;x\na;2\n", "part10.csv")
    scanned = scan(tmp_path / "part*.csv")

    assert contents(scanned) == {"x": [1, 2], "g": [None, "a"]}
    assert scanned.where_is(1) == f"line 2 of {tmp_path / 'part10.csv'}"


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("x,Y\n1,2\n", r'b\.csv has a column "Y", but .*a\.csv calls it "y"'),
        ("x,y,z\n1,2,3\n", '"z", but .* has none'),
    ],
)
def test_files_that_disagree_on_a_column_that_is_used(write, tmp_path, second, message):
    write("x,y\n1,2\n", "a.csv")
    write(second, "b.csv")

    assert read(tmp_path / "*.csv", "x") == {"x": [1, 1]}
    with pytest.raises(DataError, match=message):
        read(tmp_path / "*.csv")


def test_files_that_disagree_on_a_type_or_a_format(write, tmp_path):
    pd.DataFrame({"v": [1.0], "w": [float("nan")]}).to_parquet(tmp_path / "a.parquet")
    pd.DataFrame({"v": ["1"], "w": ["b"]}).to_parquet(tmp_path / "b.parquet")
    write("v\n1\n")

    assert read(tmp_path / "*.parquet", "w") == {"w": [None, "b"]}
    with pytest.raises(DataError, match='"v" has numbers in some and text in others'):
        read(tmp_path / "*.parquet")
    with pytest.raises(DataError, match=r"is a Parquet file and .* is a text file"):
        read(tmp_path / "*")


@pytest.mark.parametrize(
    ("first", "second", "kind"),
    [
        ([True, False], ["True", "False"], "booleans"),
        ([True, False], pd.Categorical([0, 1]), "booleans"),
        (pd.Categorical([1, 2]), pd.Categorical(["1", "2"]), "numbers"),
    ],
)
def test_files_that_disagree_on_the_type_of_their_levels(tmp_path, first, second, kind):
    for at, values in enumerate([first, second]):
        pd.DataFrame({"g": values}).to_parquet(tmp_path / f"{at}.parquet")

    with pytest.raises(DataError, match=f'"g" has {kind} in some'):
        read(tmp_path / "*.parquet")


def test_a_name_is_taken_literally_before_it_is_taken_as_a_glob(write):
    write("x\n1\n", "it's 1.csv")

    assert read(write("x\n2\n", "it's [1].csv")) == {"x": [2]}


def test_paths_that_name_no_file(write, tmp_path):
    write("x\n1\n")
    for path, message in [
        (tmp_path / "dta.csv", r'No file is named .*Did you mean ".*data\.csv"'),
        (tmp_path / "*.tsv", "No file matches"),
        (tmp_path, "is a folder"),
        ("file:///data.csv", "is a URL"),
        ("x,y\n1,2", "path of a file"),
    ]:
        with pytest.raises(DataError, match=message):
            read(path)


def test_a_long_text_file_is_parsed_once(write, small_pieces):
    path = write("x,y\n" + "".join(f"{row},1\n" for row in range(300)))
    scanned = scan(path)
    path.unlink()

    assert not scanned.in_memory
    assert contents(scanned)["x"] == list(range(300))
    assert [(chunk.number, chunk.index[0]) for chunk in scanned.chunks()] == [
        (n, n) for n in range(0, 300, 50)
    ]
    assert scanned.where_is(7).startswith("data row 8 of")


def test_a_parquet_file_that_changed_is_refused_by_name(tmp_path, small_pieces):
    path = tmp_path / "data.parquet"
    pd.DataFrame({"x": range(300)}).to_parquet(path)
    os.utime(path, (0, 0))
    scanned = scan(path)
    pd.DataFrame({"x": range(300, 0, -1)}).to_parquet(path)

    with pytest.raises(DataError, match=r"data\.parquet has changed"):
        contents(scanned)
