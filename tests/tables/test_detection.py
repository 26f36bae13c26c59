"""What a column of text is taken for, in a file and in memory."""

import numpy as np
import pandas as pd
import pytest
from tables.reading import first_column, read

from regsel_formula.errors import DataError


@pytest.fixture(params=["file", "long file", "memory", "parquet"])
def table_of(request, write, tmp_path):
    if request.param == "long file":
        request.getfixturevalue("small_pieces")

    def table_of(cells):
        frame = pd.DataFrame({"v": cells, "y": 1.0})
        if request.param == "parquet":
            frame.to_parquet(tmp_path / "data.parquet", row_group_size=100)
            return tmp_path / "data.parquet"
        return frame if request.param == "memory" else write(frame.to_csv(index=False))

    table_of.row = lambda at: {"memory": f"row {at}\\.", "parquet": f"row {at + 1} of"}.get(
        request.param, f"line {at + 2} of"
    )
    return table_of


@pytest.mark.parametrize("at", [0, 250, 499])
@pytest.mark.parametrize("stray", ["2.8x5", "<5"])
def test_a_stray_cell_is_named_wherever_it_is(table_of, at, stray):
    cells = [f"{row % 100}.5" for row in range(500)]
    cells[at] = stray
    table = table_of(cells)

    with pytest.raises(DataError, match=f'Column "v" .* "{stray}" in {table_of.row(at)}.*C\\(v\\)'):
        read(table)
    assert read(table, as_factor="v")["v"] == cells
    assert read(table, "y") == {"y": [1] * 500}


@pytest.mark.parametrize(
    "cells",
    [
        ["<5"] * 40 + ["5.1", "6.2", "7.3"],
        ["0", "1"] * 20 + ["?", "x", "unknown"],
        [f"{row} kg" for row in range(20)],
        [f"${row}.50" for row in range(20)],
        [f"{row}%" for row in range(20)],
    ],
)
def test_measurements_in_disguise_are_refused(table_of, cells):
    with pytest.raises(DataError, match="looks like numbers"):
        read(table_of(cells))


@pytest.mark.parametrize(
    "cells",
    [["5 mg", "10 mg", "20 mg"] * 5, ["0"] * 200 + ["1-5", "6-10", ">10"] * 100, ["true", "false", "maybe"]],
)
def test_categories_with_digits_are_categories(table_of, cells):
    assert read(table_of(cells))["v"] == cells


@pytest.mark.parametrize("date", ["2020-03-0{}", "0{}/03/2020", "{} Mar 2020", "2020-03-0{}T10:00:00Z"])
def test_dates_as_text_are_refused_in_the_dot(table_of, date):
    cells = [date.format(day) for day in (1, 2, 1, 2)]

    with pytest.raises(DataError, match=r'holds dates.*"- v"'):
        read(table_of(cells), dot=True)
    assert len(set(read(table_of(cells), as_factor="v")["v"])) == 2


def test_a_stray_among_python_numbers():
    with pytest.raises(DataError, match='"<5" in row b'):
        read(pd.DataFrame({"v": [1.5, "<5", 3]}, index=list("abc")))
    assert read({"v": [1.5, "2.5", None]}) == {"v": [1.5, 2.5, None]}


def test_numbers_typed_as_text_are_categories_only_if_they_could_be():
    assert read({"v": ["4", "6", "8"]}) == {"v": ["4", "6", "8"]}
    with pytest.raises(DataError, match="numbers stored as text"):
        read({"v": [f"{row}.5" for row in range(20)]})


@pytest.mark.parametrize(
    "cells", [["01", "1", "10"], ["1.1", "1.10"], ["1E2", "10E1"], ["1E2", "3"], ["+5", "5"]]
)
def test_a_factor_keeps_its_text_where_numbers_would_lose_it(write, cells):
    assert read(write("\n".join(["v", *cells])), as_factor="v") == {"v": cells}


def test_long_whole_numbers_in_a_file_keep_every_digit_as_levels(write):
    ids = [2**53, 2**53 + 1, -(2**53) - 1, 10**30 + 1, 7]

    assert read(write("\n".join(map(str, ["v", *ids]))), as_factor="v") == {"v": ids}


def test_codes_among_python_numbers_stay_apart():
    assert read({"v": [100, "1E2", "10E1"]}, as_factor="v") == {"v": ["100", "1E2", "10E1"]}


@pytest.mark.parametrize("error", ["#REF!", "#VALUE!", "#NAME?"])
@pytest.mark.parametrize("as_factor", ["", "v"])
def test_a_spreadsheets_error_is_no_level(write, error, as_factor):
    path = write(f"v,y\na,1\n#1,2\n{error},3\n")

    with pytest.raises(DataError, match=r"error value .* in line 4 .*--missing"):
        read(path, as_factor=as_factor)
    assert read(path, as_factor=as_factor, missing=error)["v"] == ["a", "#1", None]


def test_na_among_codes_like_it_is_asked_about(write, small_pieces):
    path = write("v,y\n" + "NA,NA\n" * 30 + "ZA,1\nBW,2\n,3\n")
    y = [None] * 30 + [1, 2, 3]

    with pytest.raises(DataError, match=r'"NA" in line 2 .*--na level.*--na missing'):
        read(path, as_factor="v")
    assert read(path, na="level") == {"v": ["NA"] * 30 + ["ZA", "BW", None], "y": y}
    assert read(path, na="missing") == {"v": [None] * 30 + ["ZA", "BW", None], "y": y}


def test_a_factor_of_plain_numbers_is_numbers(write):
    assert isinstance(first_column(write("v\n10\n2\n2.0\n"), as_factor="v"), np.ndarray)


def test_levels_that_differ_only_in_unicode_form_are_one(write):
    assert first_column(write("v,y\nle caf\u00e9,1\nle\u00a0cafe\u0301\0,2\n")).levels == ("le caf\u00e9",)
