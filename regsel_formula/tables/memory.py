"""Tables that are already in memory."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from regsel_formula.errors import DataError
from regsel_formula.tables.columns import (
    array_of,
    arrow_arrays,
    is_numeric,
    pandas_index,
    to_column,
    unusable,
)
from regsel_formula.tables.detection import ReadPlan
from regsel_formula.tables.model import Chunk, Deferred, Header, Request, Scan, Table
from regsel_formula.tables.notation import Text
from regsel_formula.tables.options import ReadOptions

# Up to this size, a table's numbers are converted to float64 all at once.
_CONVERTED_CELLS = 4_000_000
_MOST_ROWS_COPIED, _MOST_CELLS_COPIED = 2**13, 2**24


class MemoryScan(Scan):
    """A scan of rows that are all in memory, as one chunk."""

    in_memory = True

    def __init__(self, chunk: Chunk, where_is: Callable[[Any], str] | None = None) -> None:
        self._chunk = chunk
        self._where_is = where_is

    def chunks(self) -> Iterator[Chunk]:
        yield self._chunk

    def where_is(self, label: Any) -> str:
        return (self._where_is or super().where_is)(label)

    def with_columns(self, more: Mapping[str, Any]) -> MemoryScan:
        return MemoryScan(replace(self._chunk, columns={**self._chunk.columns, **more}), self._where_is)


@dataclass(eq=False)
class MemoryTable(Table):
    """A table in memory. `fetch` gives the row labels, and the arrays at some places in the header."""

    header: Header
    fetch: Callable[[list[int]], tuple[pd.Index, list[Any]]]
    options: ReadOptions

    def scan(self, request: Request) -> Scan:
        index, arrays = self.fetch(self.header.places(request.names))
        columns: dict[str, Any] = {}
        is_large = len(index) * len(arrays) > _CONVERTED_CELLS
        for name, values in zip(request.names, arrays, strict=True):
            convert = partial(to_column, name=name, request=request)
            defer = is_large and is_numeric(values) and not request.needs_exact(name)
            columns[name] = Deferred(values, convert) if defer else convert(values)
        if text := {n: c for n, c in columns.items() if isinstance(c, Text) or n in request.levels}:
            plan, chunk = ReadPlan(request, self.options), Chunk(0, index, text)
            plan = plan.detect([plan.profile(chunk)], lambda _, row: f"row {index[row]}")
            columns |= plan.convert(chunk).columns
        return MemoryScan(Chunk(0, index, columns))


def from_pandas(frame: pd.DataFrame, options: ReadOptions) -> MemoryTable:
    labels, by_label = frame.columns.tolist(), frame.columns.is_unique  # a label is twice as quick as a place
    index = index_names(frame)

    def values(place: int) -> pd.Series | pd.Index:
        if place >= len(labels):
            return frame.index.get_level_values(index[place - len(labels)])
        return frame[labels[place]] if by_label else frame.iloc[:, place]

    def fetch(places: list[int]) -> tuple[pd.Index, list[Any]]:
        # A Series for each column costs more than one copy of all the floats, if those are short and several.
        is_short = len(frame) <= _MOST_ROWS_COPIED and len(frame) * len(places) <= _MOST_CELLS_COPIED
        types = frame.dtypes.tolist() if is_short and len(places) > 3 else []
        floats, copied = [at for at in places if at < len(types) and types[at] == np.float64], {}
        if 0 < len(types) == len(set(floats)):
            copied = dict(enumerate(np.ascontiguousarray(frame.to_numpy().T)))
        elif len(floats) > 8:
            copied = dict(
                zip(floats, np.ascontiguousarray(frame.take(floats, axis=1).to_numpy().T), strict=True)
            )
        return frame.index, [copied[at] if at in copied else array_of(values(at)) for at in places]

    return MemoryTable(Header([*labels, *index], index=index), fetch, options)


def index_names(frame: Any) -> list[str]:
    """The names in the index of a pandas or Dask table that no column has."""
    names = list(frame.index.names if isinstance(frame, pd.DataFrame) else [frame.index.name])
    return [
        name
        for name in names
        if isinstance(name, str) and names.count(name) == 1 and name not in frame.columns
    ]


def from_arrow(table: pa.Table, options: ReadOptions) -> MemoryTable:
    header, index = Header(table.column_names, index=pandas_index(table.schema)), pd.RangeIndex(len(table))
    return MemoryTable(header, lambda places: (index, arrow_arrays(table, places)), options)


def from_row(row: pd.Series, options: ReadOptions) -> MemoryTable:
    """A Series whose index names the columns, as `table.iloc[0]` gives it."""
    if not any(isinstance(label, str) for label in row.index):
        raise DataError(
            "A Series is read as one row, and the index of this one names no columns. "
            "If it is a column, give series.to_frame()."
        )
    Header(row.index, "The row").places([str(label) for label in row.index])
    return from_mapping(dict(row.items()), options, 0 if row.name is None else row.name)


def from_mapping(mapping: Mapping[Any, Any], options: ReadOptions, label: Hashable = 0) -> MemoryTable:
    """Of arrays, beside which a single value is repeated. Single values alone make one row with this `label`."""
    keys = list(mapping)

    def fetch(places: list[int]) -> tuple[pd.Index, list[Any]]:
        chosen = {keys[place]: mapping[keys[place]] for place in places or [0]}
        if all(pd.api.types.is_scalar(value) for value in chosen.values()):
            return pd.Index([label]), [_array(key, [value]) for key, value in chosen.items()][: len(places)]
        arrays = {key: _array(key, own) for key, own in chosen.items() if not pd.api.types.is_scalar(own)}
        first, rows = next((key, len(array)) for key, array in arrays.items())
        for key, array in arrays.items():
            if len(array) != rows:
                raise DataError(
                    f'Column "{key}" has {len(array):,} values, but "{first}" has {rows:,}. '
                    "Give every column one value for each row."
                )
        indexes = [values.index for values in chosen.values() if isinstance(values, pd.Series)]
        if not all(index.equals(indexes[0]) for index in indexes[1:]):
            raise DataError("The Series have different indexes. Align them first, with pd.DataFrame(data).")
        columns = [arrays[key] if key in arrays else _array(key, [own] * rows) for key, own in chosen.items()]
        return indexes[0] if indexes else pd.RangeIndex(rows), columns[: len(places)]

    return MemoryTable(Header(keys), fetch, options)


def _array(key: object, values: Any) -> Any:
    if isinstance(values, pd.Series | pd.Index):
        return array_of(values)
    if isinstance(values, pa.Array | pa.ChunkedArray | pd.api.extensions.ExtensionArray):
        return values
    if hasattr(values, "to_arrow"):
        try:
            return (
                arrow_arrays(values.to_frame().to_arrow(), [0])[0]
                if hasattr(values, "to_frame")
                else values.to_arrow()
            )
        except pa.ArrowInvalid as error:
            raise unusable(str(key), values.dtype, Request(())) from error
    if isinstance(values, np.ma.MaskedArray):
        values = values.tolist()
    if isinstance(values, Sequence) and not isinstance(values, str | bytes):
        values = np.fromiter(values, object, len(values))  # NumPy would turn numbers beside text into text
    values = np.asarray(values)
    if values.ndim != 1:
        raise DataError(f'Column "{key}" is not a list of values. Give it one value for each row.')
    return values
