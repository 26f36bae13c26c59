"""Choosing the reader for what the user gave. Each is imported only when it is needed."""

import os
import sys
from collections.abc import Iterator, Mapping
from typing import Any
from weakref import WeakSet

import numpy as np
import pandas as pd
import pyarrow as pa

from regsel_formula.errors import DataError
from regsel_formula.tables.columns import arrow_arrays, pandas_index, unusable
from regsel_formula.tables.memory import MemoryTable, from_arrow, from_mapping, from_pandas, from_row
from regsel_formula.tables.model import Header, Request, Table
from regsel_formula.tables.options import ReadOptions

# Streams that were begun. What is left of one after a refusal would otherwise pass for the whole.
_BEGUN: WeakSet[Any] = WeakSet()


def open_any(data: Any, options: ReadOptions) -> Table:
    if isinstance(data, str | os.PathLike):
        from regsel_formula.tables.files import open_files

        return open_files(os.fsdecode(data), options)
    if "dask.dataframe" in sys.modules and isinstance(data, sys.modules["dask.dataframe"].DataFrame):
        from regsel_formula.tables.cluster import DaskTable

        options.allow_only(("dates", "scheduler"), "a Dask table")
        return DaskTable(data, options)
    options.allow_only(("dates",), "a table that is not read from a file")
    if isinstance(data, pd.DataFrame):
        return from_pandas(data, options)
    if isinstance(data, pd.Series):
        return from_row(data, options)
    if isinstance(data, Table):
        return data
    if isinstance(data, Mapping):
        return from_mapping(data, options)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return from_mapping({name: data[name] for name in data.dtype.names}, options)
    if isinstance(data, pa.Table | pa.RecordBatch):
        return from_arrow(data, options)
    return _open_foreign(data, options)


def _open_foreign(data: Any, options: ReadOptions) -> Table:
    import narwhals

    from regsel_formula.tables.parts import Stream

    frame = narwhals.from_native(data, pass_through=True)
    if isinstance(frame, narwhals.DataFrame):

        def fetch(places: list[int]) -> tuple[pd.Index, list[Any]]:
            table = _checked(frame[:, places]).to_arrow()
            return pd.RangeIndex(len(frame)), arrow_arrays(table, range(len(places)))

        return MemoryTable(Header(frame.columns), fetch, options)
    if isinstance(frame, narwhals.LazyFrame):
        return Stream(Header(frame.collect_schema().names()), lambda names: _collected(frame, names), options)
    if hasattr(data, "__arrow_c_stream__"):
        try:
            reader = pa.RecordBatchReader.from_stream(data)
        except pa.ArrowInvalid:  # a single column, which has the same method
            pass
        else:
            header = Header(reader.schema.names, index=pandas_index(reader.schema))
            return Stream(header, lambda _: _read_once(data, reader), options)
    raise DataError(
        f"Data of type {type(data).__name__} is no table. Give one with named columns (pandas, Polars, Arrow "
        "or Dask), a dict of arrays, or the path of a file."
    )


def _read_once(data: Any, reader: pa.RecordBatchReader) -> Iterator[Any]:
    """The batches of a stream. One that has none left is refused: it would give no predictions, and no word."""
    rows = 0
    if isinstance(data, pa.RecordBatchReader):
        reader = () if data in _BEGUN else reader
        _BEGUN.add(data)
    for batch in reader:
        rows += len(batch)
        yield batch
    if not rows:
        raise DataError(
            "The stream was already read, or has no rows. Open it again, or give a table: pyarrow.table(stream)."
        )


def _checked(frame: Any) -> Any:
    """A narwhals table, unless it has a type that Arrow lacks."""
    import narwhals

    for name, kind in frame.collect_schema().items():
        if kind in (narwhals.Int128, narwhals.UInt128, narwhals.Object) and frame.implementation.is_polars():
            raise unusable(name, kind, Request(()))
    return frame


def _collected(frame: Any, names: tuple[str, ...]) -> Any:
    """Some columns of a lazy table, in batches if its library can make them."""
    import narwhals

    columns = frame.collect_schema().names()
    # By position, because Polars takes a name such as ^x$ for a pattern.
    chosen = _checked(frame.select(narwhals.nth(*map(columns.index, names))))
    native = chosen.to_native()
    if hasattr(native, "collect_batches"):
        return (batch.to_arrow() for batch in native.collect_batches())
    if hasattr(native, "__arrow_c_stream__"):
        return pa.RecordBatchReader.from_stream(native)
    return [chosen.collect().to_arrow()]
