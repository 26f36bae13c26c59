"""Choosing the reader for what the user gave. Each is imported only when it is needed."""

import os
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from regsel_formula.errors import DataError
from regsel_formula.tables.memory import MemoryTable, from_arrow, from_mapping, from_pandas
from regsel_formula.tables.model import Table
from regsel_formula.tables.options import ReadOptions


def open_any(data: Any, options: ReadOptions) -> Table:
    if isinstance(data, str | os.PathLike):
        from regsel_formula.tables.files import open_files

        return open_files(os.fsdecode(data), options)
    if "dask.dataframe" in sys.modules and isinstance(data, sys.modules["dask.dataframe"].DataFrame):
        from regsel_formula.tables.cluster import DaskTable

        options.allow_only(("scheduler",), "a Dask table")
        return DaskTable(data, options.scheduler)
    options.allow_only((), "a table that is not read from a file")
    if isinstance(data, pd.DataFrame):
        return from_pandas(data)
    if isinstance(data, Table):
        return data
    if isinstance(data, Mapping):
        return from_mapping(data)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return from_mapping({name: data[name] for name in data.dtype.names})
    if isinstance(data, pa.Table | pa.RecordBatch):
        return from_arrow(data)
    return _open_foreign(data)


def _open_foreign(data: Any) -> Table:
    import narwhals

    from regsel_formula.tables.parts import Stream

    frame = narwhals.from_native(data, pass_through=True)
    if isinstance(frame, narwhals.DataFrame):
        index = pd.RangeIndex(len(frame))
        return MemoryTable(frame.columns, lambda places: (index, frame[:, places].to_arrow().columns))
    if isinstance(frame, narwhals.LazyFrame):
        labels = frame.collect_schema().names()
        return Stream(labels, lambda names: _collected(frame, names))
    if hasattr(data, "__arrow_c_stream__"):
        try:
            reader = pa.RecordBatchReader.from_stream(data)
        except pa.ArrowInvalid:  # a single column, which has the same method
            pass
        else:
            return Stream(reader.schema.names, lambda _: reader)
    raise DataError(
        f"Data of type {type(data).__name__} is no table. Give one with named columns (pandas, Polars, Arrow "
        "or Dask), a dict of arrays, or the path of a file."
    )


def _collected(frame: Any, names: tuple[str, ...]) -> Any:
    """Some columns of a lazy table, in batches if its library can make them."""
    import narwhals

    columns = frame.collect_schema().names()
    # By position, because Polars takes a name such as ^x$ for a pattern.
    chosen = frame.select(narwhals.nth(*map(columns.index, names)))
    native = chosen.to_native()
    if hasattr(native, "collect_batches"):
        return (batch.to_arrow() for batch in native.collect_batches())
    if hasattr(native, "__arrow_c_stream__"):
        return pa.RecordBatchReader.from_stream(native)
    return [chosen.collect().to_arrow()]
