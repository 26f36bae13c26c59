import bz2
import csv
import gzip
import io
import lzma
import os
import sys
import threading
from unittest import mock

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from tables.reading import contents, read, scan

from regsel_formula.errors import DataError, RegselError
from regsel_formula.tables import ReadOptions, open_table, text

CLEAN = "x,y,g\n1,2.5,a\n2,-3.25,None\n3,40.5,a\n4,1.5,b c\n"
EXPECTED = {"x": [1, 2, 3, 4], "y": [2.5, -3.25, 40.5, 1.5], "g": ["a", "None", "a", "b c"]}
LINES = CLEAN.splitlines()


def each_line(change):
    return "".join(f"{change(line)}\n" for line in LINES)


def quoted(line, between=","):
    return between.join(f'"{cell}"' for cell in line.split(","))


FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "bars": CLEAN.replace(",", "|"),
    "aligned": 'x      y  g\n1   2.50  a\n2  -3.25  None\n3  40.50  a \n4   1.50  "b c"\n',
    "byte order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.rstrip(),
    "quoted": each_line(quoted),
    "spaces": each_line(lambda line: f" {line.replace(',', ' , ')}\u00a0"),
    "spaces around quotes": each_line(lambda line: quoted(line, " , ")),
    "title": "Yields, 2020\n\n" + CLEAN,
    "padded title": "Yields,,\n,,\n" + CLEAN,
    "groups above the names": "Inputs,,Kind\n" + CLEAN,
    "comments": "# made by, for, and with\n# us\n" + CLEAN.replace("\n3", "\n# later\n3"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "blank lines": CLEAN.replace("\n2", "\n\n  \n2") + "\n \n\x1a",
    "empty columns": each_line(lambda line: f",{line},,"),
    "delimiter after the data only": CLEAN.replace("\n", ",\n").replace("g,", "g"),
    "pandas index": ",x,y,g\n" + "".join(f"{row},{line}\n" for row, line in enumerate(LINES[1:])),
    "R write.csv": '"","x","y","g"\n' + "".join(f'"r{row}",{line}\n' for row, line in enumerate(LINES[1:])),
    "R write.table": '"x" "y" "g"\n"1" 1 2.5 "a"\n"2" 2 -3.25 "None"\n"5" 3 40.5 "a"\n"7" 4 1.5 "b c"\n',
    "other spellings": CLEAN.replace("-", "−").replace("40.5", "+4.05E+1").replace("\n3,", "\n3.,"),
}


@pytest.fixture(params=["one block", "many blocks"])
def blocks(request):
    if request.param == "many blocks":
        request.getfixturevalue("small_pieces")


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_reads_as_the_clean_one(write, form, blocks):
    assert read(write(FORMS[form])) == EXPECTED


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_text(write, suffix, module):
    assert read(write(module.compress(CLEAN.encode()), f"DATA.CSV.{suffix}")) == EXPECTED


def test_a_cut_off_gzip_file_is_refused(write):
    with pytest.raises(DataError, match=r"Cannot read .*ended before"):
        read(write(gzip.compress(CLEAN.encode())[:-10], "data.csv.gz"))


def test_standard_input(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))

    scanned = scan("-")

    assert contents(scanned) == EXPECTED
    assert scanned.where_is(1) == "line 3 of standard input"
    del scanned
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes")
def test_a_named_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_text, args=[CLEAN], daemon=True).start()

    assert read(tmp_path / "pipe") == EXPECTED


def test_spellings_of_missing_and_of_truth(write, blocks):
    path = write("x,g,b\nNA,NA,TRUE\nNaN,a,true\n#N/A,#N/A,False\n,,FALSE\n 5 , NA ,\n")

    assert read(path) == {
        "x": [None, None, None, None, 5],
        "g": [None, "a", None, None, None],
        "b": [True, True, False, False, None],
    }


def test_more_spellings_of_missing(write):
    path = write("x,y\nn/a,-999.0\n1,NA\n2,3\n")

    with pytest.raises(DataError, match=r'"n/a" in line 2 .*--missing "n/a" \(missing="n/a"\)'):
        read(path)
    assert read(path, missing="n/a, -999") == {"x": [None, 1, 2], "y": [None, None, 3]}
    assert read(path, missing=["n/a", -999]) == {"x": [None, 1, 2], "y": [None, None, 3]}
    assert read(path, "y", missing=-999) == {"y": [None, None, 3]}


@pytest.mark.parametrize("missing", ["99,9", ["99,9"], "n/a,99,9"])
def test_a_missing_code_with_a_decimal_comma_is_not_taken_for_two(write, missing):
    path = write("x;y\n99,9;1\n99;2\n9;3\n")

    with pytest.raises(RegselError, match=r'"99\.9" for one, or "99, 9" for two'):
        read(path, missing=missing)
    assert read(path, "x", missing="99.9") == {"x": [None, 99, 9]}
    assert read(path, "x", missing="99, 9") == read(path, "x", missing=[99, 9]) == {"x": [99.9, None, None]}


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("end", ["", "\n", "\n\n"])
def test_a_row_of_empty_cells_is_a_row_wherever_it_is(write, blocks, delimiter, end):
    path = write(("x,y\n,\n1,2\n,\n3,4\n" + ",\n" * 30 + "," + end).replace(",", delimiter))

    assert read(path)["x"] == [None, 1, None, 3, *[None] * 31]


@pytest.mark.parametrize("gap", ["", '""', " "])
def test_in_a_file_of_one_column_a_blank_line_is_a_row(write, blocks, gap):
    assert read(write(f"x\n{gap}\n1\n{gap}\n3\n{gap}\n")) == {"x": [None, 1, None, 3, None]}


@pytest.mark.parametrize("encoding", ["gbk", "utf-16"])
def test_another_encoding_is_named_and_then_works(write, encoding):
    path = write("血压,组\n1,甲\n2,乙\n".encode(encoding))

    with pytest.raises(DataError, match=f"--encoding {encoding}"):
        read(path)
    assert read(path, encoding=encoding) == {"血压": [1, 2], "组": ["甲", "乙"]}


def test_undecodable_bytes_matter_only_in_a_column_that_is_used(write, blocks):
    path = write(("x,g\n" + "1,a\n" * 300 + "2,é\n").encode("cp1252"))

    assert read(path, "x")["x"][-1] == 2
    with pytest.raises(DataError, match=r"line 302 of .* not UTF-8"):
        read(path, "g")


@pytest.mark.parametrize("content", ['x,y\n"1,234",1\n567,2\n', "x;y\n1,234;1\n567;2\n"])
def test_a_comma_before_three_digits_is_ambiguous(write, content):
    path = write(content)

    with pytest.raises(
        DataError, match=r'"1,234" in line 2 .*--thousands ",".* 1234.*--decimal ",".* 1\.234'
    ):
        read(path)
    assert read(path, thousands=",")["x"] == [1234, 567]
    assert read(path, decimal=",")["x"] == [1.234, 567]


def test_decimal_commas_elsewhere_settle_a_comma_and_unsettle_a_point(write):
    path = write("x;y;z\n1,234;1,5;1.200\n2,345;2,5;950\n")

    assert read(path, "x") == {"x": [1.234, 2.345]}
    with pytest.raises(DataError, match=r'"1\.200" in line 2 .*--thousands "\."'):
        read(path, "z")
    assert read(path, thousands=".") == {"x": [1.234, 2.345], "y": [1.5, 2.5], "z": [1200, 950]}


def test_points_that_are_likely_between_thousands_are_asked_about(write):
    assert read(write("x;y\n1.200;1\n9.513;2\n"))["x"] == [1.2, 9.513]
    with pytest.raises(DataError, match=r'--thousands "\."'):
        read(write("x;y\n1.200;1\n950;2\n"))


def test_spaces_between_thousands(write):
    path = write("x;y\n1\u00a0234,5;1\n12 345,5;2\n")

    with pytest.raises(DataError, match=r'--thousands " ".*--decimal ","'):
        read(path)
    assert read(path, thousands=" ", decimal=",")["x"] == [1234.5, 12345.5]


def test_a_thousands_mark_in_the_wrong_place_is_not_dropped(write):
    with pytest.raises(DataError, match='"1,5" in line 3'):
        read(write("x;y\n1,234;1\n1,5;2\n"), thousands=",")


@pytest.mark.parametrize("at", [0, 3, 400])
@pytest.mark.parametrize(("row", "count"), [("5,6,7,8", 4), ("5,6", 2)])
def test_a_row_of_the_wrong_length_is_named(write, blocks, at, row, count):
    rows = ["1,2,3"] * 400
    rows.insert(at, row)

    with pytest.raises(DataError, match=f"line {at + 2} of .* has {count} cells, but line 1 names 3"):
        read(write("x,y,z\n" + "\n".join(rows)), "x")


@pytest.mark.parametrize("after", ["", "3,c\n", '3,c\n4,"d\n5,e\n'])
def test_an_open_quote_does_not_swallow_rows(write, blocks, after):
    with pytest.raises(DataError, match="quote that opens in line 3"):
        read(write(f'x,note\n1,a\n2,"b\n{after}'), "x")


def test_a_cell_of_many_lines_spans_blocks_and_lines_are_still_counted(write, blocks):
    note = "a,b\n" * 100
    scanned = scan(write(f'x,note\n1,"{note}end"\n\n2,5" nail\n3,c\n'))

    assert contents(scanned) == {"x": [1, 2, 3], "note": [f"{note}end", '5" nail', "c"]}
    assert scanned.where_is(2).startswith("line 105 of")


def test_a_row_of_totals_is_refused_but_a_level_called_total_is_not(write, blocks):
    with pytest.raises(DataError, match=r"line 4 .* totals"):
        read(write("id,x\na,1\nb,2\nTotal,3\n"), "x")
    with pytest.raises(DataError, match=r"line 4 .* totals"):
        read(write("id,x\na,1\nb,2\nTotal,3\n" + ",\n" * 30), "x")
    assert read(write("brand,x\nTotal,1\nEsso,2\nTotal,3\n"), "x") == {"x": [1, 2, 3]}


def test_a_column_without_a_name_is_not_silently_left_out_of_the_dot(write):
    path = write("x,,y\n1,2,3\n4,5,6\n")

    assert read(path) == {"x": [1, 4], "y": [3, 6]}
    with pytest.raises(DataError, match="Column 2 has values but no name"):
        read(path, dot=True)


def test_a_file_without_names(write):
    path = write("1,2\n3,4\n")

    with pytest.raises(DataError, match=r"no column names.*--header false"):
        read(path)
    assert read(path, skip=0) == {"1": [3], "2": [4]}


def test_skip_and_delimiter_settle_the_layout(write):
    assert read(write("a:b\nc:d\nx:y\n1:2\n"), skip=2, delimiter=":") == {"x": [1], "y": [2]}


def test_names_keep_their_case_and_duplicates_matter_only_if_used(write):
    path = write("x,X,n,n\n1,2,3,4\n")

    assert read(path, "x", "X") == {"x": [1], "X": [2]}
    with pytest.raises(DataError, match='more than one column named "n"'):
        read(path, "n")


def test_empty_files(write):
    assert read(write("x,y\n")) == {"x": [], "y": []}
    with pytest.raises(DataError, match="is empty"):
        read(write("\n"))


@pytest.mark.parametrize(
    "options",
    [
        {"decimal": ";"},
        {"decimal": ",", "thousands": ","},
        {"delimiter": ",,"},
        {"encoding": "gkb"},
        {"encoding": "hex"},
        {"skip": -1},
        {"dates": "day"},
        {"na": "keep"},
        {"skip": "1"},
        {"missing": True},
    ],
)
def test_a_bad_option_is_refused(options):
    with pytest.raises(RegselError, match=f"The option {list(options)[-1]} must be"):
        ReadOptions(**options)


def test_an_option_for_another_kind_of_data_is_refused(write):
    with pytest.raises(RegselError, match="sheet does not apply to a text file"):
        read(write(CLEAN), sheet="a")
    with pytest.raises(RegselError, match="encoding does not apply"):
        read(EXPECTED, encoding="gbk")


reusing_files = settings(deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])


@reusing_files
@given(
    notes=st.lists(st.text(' ,;"\n\t#ab1é', max_size=6).map("k{}k".format), min_size=1, max_size=30),
    delimiter=st.sampled_from(",;\t| "),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    block=st.integers(1, 200),
)
def test_whatever_the_csv_module_writes_is_read_back(write, monkeypatch, notes, delimiter, quoting, block):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", block)
    written = io.StringIO()
    csv.writer(written, delimiter=delimiter, quoting=quoting).writerows([("x", "note"), *enumerate(notes)])

    found = read(write(written.getvalue()), delimiter=delimiter)

    assert found == {"x": list(range(len(notes))), "note": notes}


@reusing_files
@given(
    st.lists(st.sampled_from([*',,;\t \n\n\n\r"#.-+019xye\0', "NA", "inf", "\udcff", "Total"]), max_size=40)
)
def test_any_bytes_are_read_or_refused(write, pieces):
    try:
        table = open_table(write("".join(pieces).encode(errors="surrogateescape")))
        found = read(table)
    except DataError:
        return
    assert len({len(column) for column in found.values()}) == 1


@reusing_files
@given(
    rows=st.lists(st.lists(st.text(' "ab1\n#', max_size=4), min_size=1, max_size=3), max_size=6),
    delimiter=st.sampled_from(",\t "),
)
def test_arrow_and_the_csv_module_agree_on_untidy_text(write, rows, delimiter):
    path = write("".join(delimiter.join(cells) + "\n" for cells in [["p", "q"], *rows]))

    def outcome():
        try:
            return read(path, as_factor="pq", delimiter=delimiter, skip=0)
        except DataError as error:
            return str(error)

    with mock.patch.object(text.BlockParser, "parse", return_value=None):
        expected = outcome()
    assert outcome() == expected
