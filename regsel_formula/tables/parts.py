"""Tables that are read piece by piece, such as files and streams, in chunks of bounded size."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import accumulate, chain
from typing import Any

import pandas as pd

from regsel_formula.progress import progress
from regsel_formula.tables.columns import arrow_chunk, concatenated
from regsel_formula.tables.detection import ReadPlan
from regsel_formula.tables.memory import MemoryScan
from regsel_formula.tables.model import Chunk, Header, Request, Scan, Table
from regsel_formula.tables.options import ReadOptions
from regsel_formula.tables.profile import Profile
from regsel_formula.tables.spool import Spool

CHUNK_CELLS = 2_000_000
# A table with no more cells than this in the columns used is held in memory.
MEMORY_CELLS = 8_000_000


class Part(ABC):
    """Rows that one process reads from first to last: a file, a sheet, some row groups or a stream."""

    header: Header
    #: The number of rows, if it is known without parsing. Such a part is quick to read again.
    rows: int | None = None
    #: The columns whose type is numeric, so that there is nothing to detect.
    numeric: frozenset[str] = frozenset()
    #: For the progress bar of a text file.
    size_in_bytes = bytes_read = 0

    @abstractmethod
    def read(self, plan: ReadPlan) -> Iterator[Chunk]:
        """The rows in pieces of any size, with their text not yet converted."""

    def where_is(self, row: int) -> str:
        return f"row {row}"

    def profile(self, plan: ReadPlan) -> Profile:
        if self.rows is not None and not plan.request.names:
            return Profile(self.rows)
        return reduce(Profile.merge, map(plan.profile, self.read(plan)), Profile())


@dataclass(eq=False)
class Stream(Table, Part):
    """A table that comes as Arrow batches. `batches` gives those of some columns, perhaps with others."""

    header: Header
    batches: Callable[[tuple[str, ...]], Iterable[Any]]
    options: ReadOptions

    def scan(self, request: Request) -> Scan:
        self.header.places(request.names)
        return scan_parts([self], ReadPlan(request, self.options))

    def read(self, plan: ReadPlan) -> Iterator[Chunk]:
        for batch in self.batches(plan.request.names or self.names[:1]):
            yield arrow_chunk(batch, plan.request)


@dataclass(frozen=True, eq=False)
class PartsScan(Scan):
    """A scan of the rows of each part in turn, labelled by their position in the whole.

    Attributes:
        starts: The position of each part's first row, and then the number of rows.
        raw: Gives the chunks before their text is converted.
    """

    parts: Sequence[Part]
    starts: Sequence[int]
    plan: ReadPlan
    raw: Callable[[], Iterable[Chunk]]

    def chunks(self) -> Iterator[Chunk]:
        return map(self.plan.convert, self.raw())

    def reduce[T](self, summarize: Callable[[Chunk], T], merge: Callable[[T, T], T], label: str) -> T:
        with progress(label, self.starts[-1]) as bar:

            def summarize_and_count(chunk: Chunk) -> T:
                summary = summarize(chunk)
                bar.advance(len(chunk.index))
                return summary

            return reduce(merge, map(summarize_and_count, self.chunks()))

    def where_is(self, label: Any) -> str:
        at = min(bisect_right(self.starts, label), len(self.parts)) - 1
        return self.parts[at].where_is(int(label) - self.starts[at])


def scan_parts(parts: Sequence[Part], plan: ReadPlan) -> Scan:
    """Parts that are quick to read are read in every pass. Others are parsed once, and spooled."""
    scan = open_parts(parts, plan, _profiled if all(part.rows is not None for part in parts) else None)
    if scan.starts[-1] * len(plan.request.names) > MEMORY_CELLS:
        return scan
    whole = scan.plan.convert(_joined(list(scan.raw()), plan, 0))
    return MemoryScan(whole, replace(scan, raw=list).where_is)  # which lets go of the raw chunks


def open_parts(
    parts: Sequence[Part],
    plan: ReadPlan,
    profiled: Callable[[Sequence[Part], ReadPlan], list[Profile]] | None,
) -> PartsScan:
    """Detects the types of the columns in a first pass: that of `profiled`, or else one that spools the rows."""
    if profiled:
        untyped = (name for name in plan.request.names if not all(name in part.numeric for part in parts))
        spool, profiles = None, profiled(parts, plan.only(untyped))
    else:
        spool, profiles = _spooled(parts, plan)
    starts = [0, *accumulate(profile.rows for profile in profiles)]
    known = plan.detect(profiles, lambda at, row: parts[at].where_is(row))
    if known.as_text != plan.as_text:  # some levels were parsed as numbers before the first word came
        return open_parts(parts, known, profiled)
    return PartsScan(parts, starts, known, spool or partial(read_parts, parts, known))


def _profiled(parts: Sequence[Part], plan: ReadPlan) -> list[Profile]:
    profiles = []
    with progress("opening", len(parts), "parts") as bar:
        for part in parts:
            profiles.append(part.profile(plan))
            bar.advance()
    return profiles


def _spooled(parts: Sequence[Part], plan: ReadPlan) -> tuple[Callable[[], Iterable[Chunk]], list[Profile]]:
    profiles = [Profile() for _ in parts]
    size = sum(part.size_in_bytes for part in parts)

    def pieces() -> Iterator[Chunk]:
        for at, part in enumerate(parts):
            done = 0
            for piece in part.read(plan):
                profiles[at] = profiles[at].merge(plan.profile(piece))
                bar.advance(part.bytes_read - done if size else len(piece.index))
                done = part.bytes_read
                yield piece

    with progress("opening", size or None, "bytes" if size else "rows") as bar:
        return _stored(_rechunked(pieces(), plan, 0)), profiles


def _stored(chunks: Iterable[Chunk]) -> Callable[[], Iterable[Chunk]]:
    """What passes over these chunks again: the first are in memory, the rest in a temporary file."""
    spool, held, offsets = Spool(), [], []
    for chunk in chunks:
        if chunk.index.stop * len(chunk.columns) <= MEMORY_CELLS:
            held.append(chunk)
        else:
            offsets.append(spool.write(chunk))
    return lambda: chain(held, map(spool.read, offsets))


def chunk_rows(plan: ReadPlan) -> int:
    return max(CHUNK_CELLS // max(len(plan.request.names), 8), 1)


def read_parts(parts: Sequence[Part], plan: ReadPlan, start: int = 0) -> Iterator[Chunk]:
    """The rows of the parts in chunks of one size, labelled by position from `start`. There is at least one."""
    return _rechunked((piece for part in parts for piece in part.read(plan)), plan, start)


def _rechunked(pieces: Iterable[Chunk], plan: ReadPlan, start: int) -> Iterator[Chunk]:
    waiting: list[Chunk] = []
    size = room = chunk_rows(plan)
    first = start
    for piece in pieces:
        while len(piece.index) >= room:
            yield _joined([*waiting, piece[:room]], plan, start)
            waiting, piece, room, start = [], piece[room:], size, start + size
        if len(piece.index):
            waiting.append(piece)
            room -= len(piece.index)
    if waiting or start == first:
        yield _joined(waiting, plan, start)


def _joined(pieces: Sequence[Chunk], plan: ReadPlan, start: int) -> Chunk:
    columns = {name: concatenated([piece.columns[name] for piece in pieces]) for name in plan.request.names}
    return Chunk(start, pd.RangeIndex(start, start + sum(len(piece.index) for piece in pieces)), columns)
