"""Parquet files, as parts of about a million rows."""

import base64
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate, groupby
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from regsel_formula.errors import DataError
from regsel_formula.tables.columns import arrow_chunk, holds_numbers, pandas_index
from regsel_formula.tables.detection import ReadPlan
from regsel_formula.tables.model import Chunk, Header
from regsel_formula.tables.options import ReadOptions
from regsel_formula.tables.parts import Part, chunk_rows
from regsel_formula.tables.source import Source

_PART_ROWS = 1_000_000  # one task for a cluster


class RowGroups(Part):
    """Some consecutive row groups of a file, and the positions of their rows in it."""

    def __init__(self, source: Source, schema: pa.Schema, groups: list[int], rows: range) -> None:
        self.header = Header(schema.names, source.name, pandas_index(schema))
        self.numeric = frozenset(field.name for field in schema if holds_numbers(field.type))
        self.rows = len(rows)
        self._factors = {field.name for field in schema if pa.types.is_dictionary(field.type)}
        self._source, self._groups, self._start = source, groups, rows.start

    def read(self, plan: ReadPlan) -> Iterator[Chunk]:
        self.header.places(plan.request.names)
        with _opened(self._source) as file:
            for batch in file.iter_batches(chunk_rows(plan), self._groups, list(plan.request.names)):
                self._source.check_unchanged()
                for place, field in enumerate(batch.schema):
                    if field.name in self._factors and not pa.types.is_dictionary(field.type):
                        batch = batch.set_column(place, field.name, _sorted_dictionary(batch.column(place)))
                yield arrow_chunk(batch, plan.request)

    def where_is(self, row: int) -> str:
        return f"row {self._start + row + 1} of {self._source.name}"


def parquet_parts(source: Source, _: ReadOptions) -> list[Part]:
    with _opened(source) as file:
        schema, groups = _written_schema(file), range(file.num_row_groups)
        starts = [0, *accumulate(file.metadata.row_group(group).num_rows for group in groups)]
    runs = [list(run) for _, run in groupby(groups, lambda group: starts[group] // _PART_ROWS)]
    parts: list[Part] = [
        RowGroups(source, schema, run, range(starts[run[0]], starts[run[-1] + 1])) for run in runs
    ]
    return parts or [RowGroups(source, schema, [], range(0))]


def _written_schema(file: Any) -> pa.Schema:
    """The types that the writer had. Arrow restores only those dictionaries whose values are text."""
    stored = (file.metadata.metadata or {}).get(b"ARROW:schema")
    written = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(stored))) if stored else []
    factors = {field.name: field for field in written if pa.types.is_dictionary(field.type)}
    return pa.schema(
        [factors.get(field.name, field) for field in file.schema_arrow], file.schema_arrow.metadata
    )


def _sorted_dictionary(values: pa.Array) -> pa.Array:
    """Categories that are not text. The file does not record their order."""
    levels = values.unique().drop_null().sort()
    return pa.DictionaryArray.from_arrays(pc.index_in(values, levels), levels)


@contextmanager
def _opened(source: Source) -> Iterator[Any]:
    from pyarrow import parquet

    # By custom, a name such as data.parquet.gz tells how the pages inside the file are compressed.
    with source.open(decompress=False) as stream:
        is_plain = stream.read(4) == b"PAR1"
    with source.open(decompress=not is_plain) as stream:
        try:
            # Without a buffer, a whole row group is held, and some writers put every row in one.
            yield parquet.ParquetFile(stream, pre_buffer=False, buffer_size=1 << 16)
        except pa.ArrowException as error:
            raise DataError(f"Cannot read {source.name} as Parquet: {error} Write it again.") from error
