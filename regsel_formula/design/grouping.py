"""A scan for each group of a table's rows. A streamed table is sorted into its groups in one pass."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from regsel_formula.design.partition import split_by
from regsel_formula.linalg.arrays import Ints
from regsel_formula.progress import progress
from regsel_formula.tables import parts
from regsel_formula.tables.columns import concatenated
from regsel_formula.tables.memory import MemoryScan
from regsel_formula.tables.model import Chunk, Labels, Scan
from regsel_formula.tables.spool import Spool

# Gives each row's group, from 0, or a negative number for none.
type Assign = Callable[[Chunk], Ints]
# Up to so many groups, a cluster passes over its rows for each, and does not send them here.
_MOST_ON_CLUSTER = 8


@dataclass
class FilteredScan(Scan):
    """Those rows of `scan` that `select` gives, by position. They are copies."""

    scan: Scan
    select: Callable[[Chunk], Ints]

    def __post_init__(self) -> None:
        self.in_memory = self.scan.in_memory

    def chunks(self) -> Iterator[Chunk]:
        return (chunk[self.select(chunk)] for chunk in self.scan.chunks())

    def reduce[T](self, summarize: Callable[[Chunk], T], merge: Callable[[T, T], T], label: str) -> T:
        select = self.select
        return self.scan.reduce(lambda chunk: summarize(chunk[select(chunk)]), merge, label)

    def where_is(self, label: Any) -> str:
        return self.scan.where_is(label)


@dataclass
class _SpooledScan(Scan):
    """One group's pieces in a spool. Their codes all refer to the levels in `labels`."""

    source: Scan
    spool: Spool
    offsets: Sequence[int]
    labels: Mapping[str, Labels]

    def chunks(self) -> Iterator[Chunk]:
        pieces = (_with_levels(self.spool.read(offset), self.labels) for offset in self.offsets)
        return map(_joined, _runs(pieces, parts.CHUNK_CELLS))

    def where_is(self, label: Any) -> str:
        return self.source.where_is(label)


def group_scans(scan: Scan, assign: Assign, count: int) -> list[Scan]:
    """Each of so many groups must have rows."""
    if scan.in_memory:
        groups = split_by(assign(whole := next(scan.chunks()))).values()
        if isinstance(whole.index, pd.RangeIndex):  # from which pandas is slow to take
            scan = MemoryScan(replace(whole, index=pd.Index(whole.index.to_numpy())), scan.where_is)
        return [FilteredScan(scan, partial(lambda rows, chunk: rows, rows)) for rows in groups]
    if scan.is_distributed and count <= _MOST_ON_CLUSTER:
        return [FilteredScan(scan, partial(_rows_of, assign, group)) for group in range(count)]
    return _spooled(scan, assign, count)


def _rows_of(assign: Assign, group: int, chunk: Chunk) -> Ints:
    return np.flatnonzero(assign(chunk) == group)


def _spooled(scan: Scan, assign: Assign, count: int) -> list[Scan]:
    """Several chunks are sorted at once, so that each group has few pieces."""
    spool = Spool()
    offsets: list[list[int]] = [[] for _ in range(count)]
    labels: dict[str, Labels] = {}
    with progress("sorting into groups") as bar:
        for run in _runs(scan.chunks(), 2 * parts.CHUNK_CELLS):
            groups, rows = np.concatenate(list(map(assign, run))), _joined(run, labels)
            run.clear()
            found = {name: column for name, column in rows.columns.items() if isinstance(column, Labels)}
            labels |= {name: column[np.arange(0)] for name, column in found.items()}
            rows = _with_levels(rows, dict.fromkeys(found, Labels(np.arange(0), ())))
            for group, own in split_by(groups).items():
                offsets[group].append(spool.write(rows[own]))
            bar.advance(len(groups))
    return [_SpooledScan(scan, spool, own, labels) for own in offsets]


def _runs(chunks: Iterable[Chunk], cells: int) -> Iterator[list[Chunk]]:
    """Neighbours that together have about so many cells."""
    run: list[Chunk] = []
    size = 0
    for chunk in chunks:
        run.append(chunk)
        size += len(chunk.index) * len(chunk.columns)
        if size >= cells:
            yield run
            run, size = [], 0
    if run:
        yield run


def _joined(run: Sequence[Chunk], earlier: Mapping[str, Labels] | None = None) -> Chunk:
    """`earlier` has columns without rows, whose levels keep their codes."""
    first, *others = run
    columns = {}
    for name in first.columns:
        before = [earlier[name]] if earlier and name in earlier else []
        columns[name] = concatenated([*before, *(chunk.columns[name][:] for chunk in run)])
    index: pd.Index = first.index.append([chunk.index for chunk in others]) if others else first.index
    return Chunk(first.number, index, columns)


def _with_levels(chunk: Chunk, labels: Mapping[str, Labels]) -> Chunk:
    columns = {
        name: replace(labels[name], codes=column.codes) if isinstance(column, Labels) else column
        for name, column in chunk.columns.items()
    }
    return replace(chunk, columns=columns)
