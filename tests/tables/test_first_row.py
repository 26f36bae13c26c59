"""Files without names, mixed tabs and spaces, and files that are no text."""

import gzip
import json
import pickle
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
from click.testing import CliRunner
from tables.reading import read

import regsel_formula as rs
from regsel_formula.frontends.cli import main

COLUMNS = {"V1": [1.5, 2, 30], "V2": [10, 20, 5], "V3": [-3, 4.25, 6]}
# V3 = 1 + 2 V1 + residuals that are orthogonal to 1 and V1.
LINE = "   1  a   4\n   2  b   4\n   3  a   6\n   4  b  10\n"


@pytest.mark.parametrize(
    "text",
    [
        "   1.5   10  -3\n     2   20   4.25\n    30    5   6\n",
        "  1.5  10  -3  \r\n  2  20  4.25\r\n  30  5  6 \r\n\r\n\x1a",
        "1.5\t10 -3\n2 20\t4.25\n\t30 \t 5\t\t6\n",
        "1.5 10\t-3\n2 20\t4.25\n30 5\t6\n",
        "1.5,10,-3\n2,20,4.25\n30,5,6",
        "\ufeff1.5, 10, -3\n2, 20, 4.25\n30, 5, 6\n",
        "1,5;10;-3\n2;20;4,25\n30;5;6\n",
        "  1,5  10  -3\n  2  20  4,25\n  30  5  6\n",
        "1.5\t10\t-3\n2\t20\t4.25\n30\t5\t6\n",
        "Plastic hardness\n\n1.5 10 -3\n2 20 4.25\n30 5 6\n",
        "Hardness,,\n1.5,10,-3\n2,20,4.25\n30,5,6\n",
        "# 3 rows\n1.5 10 -3\n2 20 4.25\n30 5 6\n",
    ],
)
def test_without_names_every_row_is_data(write, text):
    assert read(write(text), header=False) == COLUMNS
    with pytest.raises(rs.RegselError, match="header=False"):
        rs.fit("V3 ~ V1", write(text))


def test_a_first_row_with_gaps_is_no_title(write):
    assert read(write(",,7\n1,a,2\n3,b,4\n"), header=False) == {
        "V1": [None, 1, 3],
        "V2": [None, "a", "b"],
        "V3": [7, 2, 4],
    }
    assert read(write("NA,a\n1,b\n2,c\n"), header=False) == {"V1": [None, 1, 2], "V2": list("abc")}


def test_a_first_row_that_is_odd_is_never_lost(write):
    assert read(write("#N/A 1\n2 3\n4 5\n"), header=False) == {"V1": [None, 2, 4], "V2": [1, 3, 5]}
    with pytest.raises(rs.DataError, match="line 1"):
        read(write("Ohio,<5,\nUtah,6,1\nIowa,7,2\n"), header=False)


def test_the_dot_leaves_out_empty_columns_which_keep_their_numbers(write):
    path = write(",1,4,\n,2,4,\n,3,6,\n,4,10,\n")

    with pytest.warns(rs.RegselWarning, match="values begin at V2"):
        result = rs.fit("V3 ~ .", path, header=False)
    assert result.coef.to_dict() == pytest.approx({"Intercept": 1, "V2": 2})


@pytest.mark.parametrize(
    ("text", "formula"),
    [
        (LINE, "`4` ~ `1`"),
        ("Ohio,3.5,7.2\nUtah,1.5,2.5\nIowa,2.5,4.5\nMaine,4,4\n", "`7.2` ~ ."),
        ("Ohio,3,7\nUtah,1,2\nIowa,2,4\nMaine,4,4\n", "y ~ x"),
        ("yes,NA,1\nno,2,3\nyes,4,5\nno,3,3\n", "yes ~ ."),
        ("a,u\nb,v\n", "V1 ~ V2"),
    ],
)
def test_a_first_row_of_text_and_numbers_is_not_taken_for_names(write, text, formula):
    with pytest.raises(rs.RegselError, match=r"--header false \(header=False\)"):
        rs.fit(formula, write(text))


def test_names_may_be_years_or_wavelengths(write):
    assert read(write("land,2019,2020\na,1,2\nb,3,4\n"), "2020") == {"2020": [2, 4]}
    assert read(write("id,400.5,401,401.5\na,1,2,3\n"), "401") == {"401": [2]}
    assert read(write("2019,2020\n1,2\n"), header=True) == {"2019": [1], "2020": [2]}


@pytest.mark.parametrize("above", ["x g y\n", "Table 1.2\n"])
def test_the_cure_for_a_line_above_the_data_works(write, above):
    path = write(above + LINE)

    with pytest.raises(rs.DataError, match=r"skip=1"):
        read(path, header=False)
    assert read(path, header=False, skip=1)["V3"] == [4, 4, 6, 10]


def test_a_short_first_row_of_numbers_is_refused(write):
    with pytest.raises(rs.DataError, match=r"line 1 .* 2 cells, but the table has 3 columns"):
        read(write("1 2\n3 4 5\n6 7 8\n"), header=False)


def test_a_workbook_without_names(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Hardness"], [], *zip(*COLUMNS.values(), strict=True)]:
        book.active.append(row)
    book.save(tmp_path / "d.xlsx")

    assert read(tmp_path / "d.xlsx", header=False) == COLUMNS
    with pytest.raises(rs.DataError, match="header=False"):
        read(tmp_path / "d.xlsx")


def test_globs_predictions_and_validation_take_the_option(write, tmp_path, small_pieces):
    first, _ = write(LINE * 30, "p1.txt"), write(LINE.replace("  a", "\ta") * 30, "p2.txt")

    result = rs.fit("V3 ~ V1", tmp_path / "p*.txt", header=False)

    assert result.criteria["n"] == 240 and result.coef.tolist() == pytest.approx([1, 2])
    assert result.predict(write("5 a\n"), header=False).tolist() == pytest.approx([11])
    assert result.validate(first, header=False).mspr == pytest.approx(1)
    with pytest.raises(rs.DataError, match="header=False"):
        result.predict(write("5 a\n"))


@pytest.mark.parametrize(
    ("name", "config"),
    [
        ("c.toml", 'data = "d.txt"\nheader = false\n[analyses.a]\nformula = "V3 ~ V1"\n'),
        ("c.yaml", "data: d.txt\nheader: False\nanalyses:\n  a:\n    formula: V3 ~ V1\n"),
    ],
)
def test_the_option_is_a_flag_and_a_key(write, tmp_path, name, config):
    path, model = str(write(LINE, "d.txt")), str(tmp_path / "m.json")

    CliRunner().invoke(main, ["fit", "V3 ~ V1", path, "--header", "false", "--save", model])
    predicted = CliRunner().invoke(main, ["predict", model, path, "--header=false"]).stdout.split()[1:]
    assert CliRunner().invoke(main, ["run", str(write(config, name))]).exit_code == 0

    assert [*map(float, predicted)] == pytest.approx([3, 5, 7, 9])
    assert rs.load(tmp_path / "results" / "a.json").coef.tolist() == pytest.approx([1, 2])
    assert '"header": false' in json.dumps(json.loads((tmp_path / "results" / "a.json").read_text()))


@pytest.mark.parametrize("value", [0, "infer"])
def test_the_option_is_true_or_false(write, value):
    with pytest.raises(rs.RegselError, match="true or false"):
        read(write(LINE), header=value)


def test_tabs_and_spaces_may_be_mixed(write):
    assert read(write('x\tg y\n1   "a b"\t2\n3\tc 4\n')) == {"x": [1, 3], "g": ["a b", "c"], "y": [2, 4]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("g\tx\ty\nNew York\t\t1\nOhio\t2\t3\n", {"g": ["New York", "Ohio"], "x": [None, 2], "y": [1, 3]}),
        ("full name\ty\nAl Li\t1\nBo Wu\t2\n", {"full name": ["Al Li", "Bo Wu"], "y": [1, 2]}),
    ],
)
def test_a_table_of_tabs_keeps_its_spaces_and_gaps(write, text, expected):
    assert read(write(text)) == expected


def test_the_cure_for_spaces_that_begin_far_down_works(write):
    path = write("x\ty\n" + "1\t2\n" * 300 + "3 4\n")

    with pytest.raises(rs.DataError, match="--delimiter space"):
        read(path)
    assert read(path, delimiter="space")["y"] == [2] * 300 + [4]


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(b"X\n\0\0\0\3", mtime=0),
        b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\1\0\0\0\1\0\x08\2",
        b"SQLite format 3\0\x10\0\1\1",
        pickle.dumps(pd.DataFrame({"x": [1.5]})),
        b"%PDF-1.4\n%\xe2\xe3\n" + np.random.default_rng(0).bytes(2000),
    ],
    ids=["rds", "png", "sqlite", "pickle", "pdf"],
)
def test_a_binary_file_is_not_blamed_on_its_encoding(write, content):
    with pytest.raises(rs.DataError, match="is a binary file") as caught:
        read(write(content, "d.bin"))
    assert not re.search("--encoding|UTF", str(caught.value))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_the_encoding_that_is_offered_reads_the_file(write, encoding):
    path = write("x,y\n1,2\n".encode(encoding))

    with pytest.raises(rs.DataError) as caught:
        read(path)
    assert read(path, encoding=re.search('encoding="(.*?)"', str(caught.value))[1]) == {"x": [1], "y": [2]}
