"""Tables from every library hold the same values."""

import datetime
import decimal
import subprocess
import sys
import tracemalloc

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from tables.reading import first_column, read, scan

from regsel_formula.errors import DataError

VALUES = {
    "x": [1.5, None, float("inf"), 4.0],
    "n": [1, 2, None, 4],
    "g": ["b", None, "NA", "b"],
    "b": [True, False, None, True],
}


def arrow(values):
    table = pa.table(values)
    return pa.concat_tables([table[:1], table[1:1], table[1:]])


class OnlyAStream:
    def __init__(self, table):
        self.__arrow_c_stream__ = table.to_reader().__arrow_c_stream__


LIBRARIES = {
    "dict": dict,
    "dict of Series": lambda values: dict(pd.DataFrame(values).items()),
    "dict of Polars Series": lambda values: pl.DataFrame(values).to_dict(),
    "pandas": pd.DataFrame,
    "pandas objects": lambda values: pd.DataFrame(values, dtype=object),
    "pandas nullable": lambda values: pd.DataFrame({name: pd.array(v) for name, v in values.items()}),
    "pandas Arrow": lambda values: arrow(values).to_pandas(types_mapper=pd.ArrowDtype),
    "structured array": lambda values: pd.DataFrame(values).to_records(index=False),
    "Polars": pl.DataFrame,
    "Polars lazy": pl.LazyFrame,
    "Arrow": arrow,
    "Arrow batch": pa.record_batch,
    "Arrow stream": lambda values: OnlyAStream(arrow(values)),
    "Dask": lambda values: dd.from_pandas(arrow(values).to_pandas(types_mapper=pd.ArrowDtype), 2),
}
each_library = pytest.mark.parametrize("make", LIBRARIES.values(), ids=LIBRARIES)


@each_library
def test_the_same_values(make):
    assert read(make(VALUES)) == VALUES
    assert first_column(make(VALUES), "b").levels == (False, True)


@each_library
def test_dates_are_refused_unless_unused_or_categories(make):
    values = {"start day": [datetime.datetime(2020, 1, 2), datetime.datetime(2020, 1, 3, 4)], "x": [1, 2]}

    assert read(make(values), "x") == {"x": [1, 2]}
    with pytest.raises(DataError, match=r'"start day" holds dates.*"- `start day`"'):
        read(make(values), dot=True)
    assert read(make(values), as_factor=["start day"])["start day"] == ["2020-01-02", "2020-01-03 04:00:00"]


@each_library
def test_long_identifiers_stay_apart(make):
    assert read(make({"id": [2**60, 2**60 + 1]}), as_factor=["id"]) == {"id": [2**60, 2**60 + 1]}


@each_library
def test_decimals_are_numbers(make):
    assert read(make({"x": [decimal.Decimal("1.5"), None]})) == {"x": [1.5, None]}


@pytest.mark.parametrize(
    "data", [{"z": np.array([1j])}, {"z": [[1], [2]]}, pa.table({"z": [[1]]}), {"z": [b"a"]}]
)
def test_other_types_are_refused(data):
    with pytest.raises(DataError, match=r'"z" holds values of type.*"- z"'):
        read(data, dot=True)


def test_an_order_of_levels_is_declared_only_by_the_user(tmp_path):
    frame = pd.DataFrame({"g": pd.Categorical(["hi", "lo"], ["lo", "mid", "hi"])})
    frame.to_parquet(tmp_path / "g.parquet", row_group_size=1)
    enum = pl.DataFrame({"g": ["hi", "lo"]}, {"g": pl.Enum(["lo", "mid", "hi"])})
    enum.write_parquet(tmp_path / "enum.parquet")
    files = [tmp_path / "g.parquet", tmp_path / "enum.parquet", dd.read_parquet(tmp_path / "g.parquet")]
    for data in (frame, pa.table(frame), enum, enum.lazy(), enum.to_dict(), dd.from_pandas(frame, 2), *files):
        column = first_column(data)
        assert (column.declared, column.levels) == (True, ("lo", "mid", "hi"))

    encoded = pa.table(frame.astype(str)).set_column(0, "g", pa.array(["lo", "hi"]).dictionary_encode())
    unknown = dd.from_pandas(frame.astype(str), 2).astype("category")
    for data in (pl.DataFrame({"g": ["lo", "hi"]}, {"g": pl.Categorical}), unknown, encoded):
        assert not first_column(data).declared


def test_a_null_in_a_dictionary_is_missing():
    coded = pa.DictionaryArray.from_arrays([0, 1, None, 2], ["a", None, "b"])
    other = pa.DictionaryArray.from_arrays([0, 1], [None, "c"])

    assert read(pa.table({"g": pa.chunked_array([coded, other])})) == {"g": ["a", None, None, "b", None, "c"]}


def test_string_views():
    assert read(pa.table({"g": pa.array(["a", None, "b"], pa.string_view())})) == {"g": ["a", None, "b"]}


SHORT = [0.1, 0.3, 0.35, 0.7, 12.5, None]


@pytest.mark.parametrize(
    "values",
    [
        np.array(SHORT, "float32"),
        np.array(SHORT, "float16"),
        pd.array(SHORT, "Float32"),
        pa.array(SHORT, pa.float32()),
        pa.array(SHORT, pa.float32()).dictionary_encode(),
        pd.Categorical(np.array(SHORT, "float32")),
        [x and np.float32(x) for x in SHORT],
        pa.array([x and decimal.Decimal(str(x)) for x in SHORT], pa.decimal128(10, 2)),
        pa.array([x and decimal.Decimal(str(x)) for x in SHORT], pa.decimal128(38, 30)),
    ],
)
@pytest.mark.parametrize("use", ["as_factor", "compared"])
def test_narrow_and_decimal_numbers_equal_their_literal(values, use):
    assert read({"v": values}, **{use: "v"}) == {"v": SHORT}


def test_many_different_float32_equal_their_literals():
    literals = [number / 1000 for number in range(-5000, 5000)]

    assert read({"v": np.array(literals, "float32")}, compared="v") == {"v": literals}


@pytest.mark.parametrize("form", [lambda frame: frame, pl.DataFrame.lazy, pl.DataFrame.to_dict])
def test_polars_int128_is_refused_only_where_it_is_used(form):
    data = form(pl.DataFrame({"n": [1], "x": [2.0]}, {"n": pl.Int128, "x": pl.Float64}))

    assert read(data, "x") == {"x": [2]}
    with pytest.raises(DataError, match=r'"n" holds values of type Int128.*64 bits'):
        read(data)


def test_a_stream_that_was_read_in_whole_or_in_part_is_refused():
    table = pa.table({"x": [1, 2, 3], "z": [[1], [2], [3]]})
    whole, begun, foreign = table.to_reader(), table.to_reader(1), OnlyAStream(table)
    read(whole, "x"), read(foreign, "x")
    with pytest.raises(DataError, match="cannot use"):
        read(begun)

    for stream in (whole, begun, foreign):
        with pytest.raises(DataError, match="already read"):
            read(stream, "x")


def test_masked_values_are_missing():
    assert read({"x": np.ma.masked_equal([1, -9, 3], -9)}) == {"x": [1, None, 3]}


def test_names_become_text_and_a_saved_index_is_no_column():
    assert read(pd.DataFrame({"Unnamed: 0": [0], 7: [1.0]})) == {"7": [1]}


def test_a_polars_name_is_never_a_pattern():
    values = {"^a.*$": [1], "ab": [2], "*": [3]}
    for name in values:
        assert read(pl.DataFrame(values), name) == {name: values[name]}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), 'more than one column named "x"'),
        (pd.DataFrame(), "no named columns"),
        ({"x": [1, 2], "y": [1]}, '"y" has 1 values, but "x" has 2'),
        ({"x": np.ones((2, 2)), "y": [1, 2]}, "not a list of values"),
        ({"x": pd.Series([1, 2]), "y": pd.Series([1, 2], [1, 0])}, "different indexes"),
        (np.zeros((2, 2)), "type ndarray"),
        (pl.Series([1]), "type Series"),
        (None, "type NoneType"),
    ],
)
def test_what_is_no_table_is_refused(data, message):
    with pytest.raises(DataError, match=message):
        read(data)


def test_float64_is_not_copied():
    x = np.arange(5.0)
    for data in ({"x": x}, pd.DataFrame({"x": x}, copy=False), pa.table({"x": x}), pl.DataFrame({"x": x})):
        assert np.shares_memory(first_column(data), x)


def test_a_large_table_of_other_numbers_is_converted_a_slice_at_a_time():
    data = dict.fromkeys("abcde", np.arange(1_000_000, dtype=np.float32))
    tracemalloc.start()
    part = next(scan(data).chunks()).columns["e"][10:12]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert (part.dtype, part.tolist()) == (np.float64, [10, 11])
    assert peak < 1_000_000


def test_only_what_is_needed_is_imported():
    code = """if True:
        import sys
        from regsel_formula.tables import open_table
        assert "numpy" not in sys.modules
        open_table({"x": [1]})
        assert not {"dask", "clevercsv", "pyarrow.parquet"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", code], check=True)
