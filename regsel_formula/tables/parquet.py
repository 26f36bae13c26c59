"""Parquet files, as parts of about a million rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate, groupby
from typing import Any

import pyarrow as pa

from regsel_formula.errors import DataError
from regsel_formula.tables.columns import arrow_chunk, holds_numbers
from regsel_formula.tables.detection import ReadPlan
from regsel_formula.tables.model import Chunk, Header
from regsel_formula.tables.options import ReadOptions
from regsel_formula.tables.parts import Part, chunk_rows
from regsel_formula.tables.source import Source

_PART_ROWS = 1_000_000  # one task for a cluster


class RowGroups(Part):
    """Some consecutive row groups of a file, and the positions of their rows in it."""

    def __init__(self, source: Source, schema: pa.Schema, groups: list[int], rows: range) -> None:
        self.header = Header(schema.names, source.name)
        self.numeric = frozenset(field.name for field in schema if holds_numbers(field.type))
        self.rows = len(rows)
        self._source, self._groups, self._start = source, groups, rows.start

    def read(self, plan: ReadPlan) -> Iterator[Chunk]:
        self.header.places(plan.request.names)
        with _opened(self._source) as file:
            for batch in file.iter_batches(chunk_rows(plan), self._groups, list(plan.request.names)):
                self._source.check_unchanged()
                yield arrow_chunk(batch, plan.request)

    def where_is(self, row: int) -> str:
        return f"row {self._start + row + 1} of {self._source.name}"


def parquet_parts(source: Source, _: ReadOptions) -> list[Part]:
    with _opened(source) as file:
        schema, groups = file.schema_arrow, range(file.num_row_groups)
        starts = [0, *accumulate(file.metadata.row_group(group).num_rows for group in groups)]
    runs = [list(run) for _, run in groupby(groups, lambda group: starts[group] // _PART_ROWS)]
    parts: list[Part] = [
        RowGroups(source, schema, run, range(starts[run[0]], starts[run[-1] + 1])) for run in runs
    ]
    return parts or [RowGroups(source, schema, [], range(0))]


@contextmanager
def _opened(source: Source) -> Iterator[Any]:
    from pyarrow import parquet

    with source.open() as stream:
        try:
            # Without a buffer, a whole row group is held, and some writers put every row in one.
            yield parquet.ParquetFile(stream, pre_buffer=False, buffer_size=1 << 16)
        except pa.ArrowException as error:
            raise DataError(f"Cannot read {source.name} as Parquet: {error} Write it again.") from error
