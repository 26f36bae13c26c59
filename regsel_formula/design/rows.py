"""The rows used, settled once: `where`, then missing values, then zero weights."""

from collections import Counter
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from regsel_formula.design.evaluate import Evaluator, Orders, Scales, in_order, is_missing
from regsel_formula.design.recipe import Recipe
from regsel_formula.errors import DataError, listed
from regsel_formula.language.syntax import quote_name
from regsel_formula.language.variables import Variable
from regsel_formula.linalg.arrays import Floats
from regsel_formula.linalg.threads import THREADED_ROWS
from regsel_formula.parallel import ahead
from regsel_formula.progress import progress
from regsel_formula.tables.model import Chunk, Column, Labels, Scan

T = TypeVar("T")
FrameKey = tuple[int, int]

# A frame may be copied, so this bounds the memory that a pass takes beyond the data.
_FRAME_CELLS, _MOST_ROWS = 2**22, 2**17
_THREADED_CELLS = 2**19


@dataclass(frozen=True, slots=True)
class Tally:
    """Where the rows went. `missing_in` counts by column, so its counts can overlap."""

    read: int = 0
    by_where: int = 0
    missing: int = 0
    zero_weight: int = 0
    missing_in: Mapping[str, int] = field(default_factory=dict)

    @property
    def lost(self) -> int:
        return self.by_where + self.missing + self.zero_weight

    @property
    def losses(self) -> list[str]:
        worst = sorted(self.missing_in.items(), key=lambda item: -item[1])
        places = listed([f"{name}: {count:,}" for name, count in worst], 6)
        losses = {
            "left out by where": self.by_where,
            f"with missing values ({places})": self.missing,
            "of weight 0": self.zero_weight,
        }
        return [f"{count:,} {why}" for why, count in losses.items() if count]

    def cure_for_gaps(self, response: Container[str]) -> str:
        """What to subtract, ready to paste; empty if no predictor has many gaps."""
        chosen = self.read - self.by_where
        worst = [
            name for name, count in self.missing_in.items() if count > 0.1 * chosen and name not in response
        ]
        if not worst:
            return ""
        worst.sort(key=lambda name: -self.missing_in[name])
        return (
            f"To keep more, leave out the columns with most gaps: - {' - '.join(map(quote_name, worst))}. "
            f'Where a gap means "none", keep it as a level: C({quote_name(worst[0])}, missing="none").'
        )

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.read + other.read,
            self.by_where + other.by_where,
            self.missing + other.missing,
            self.zero_weight + other.zero_weight,
            dict(Counter(self.missing_in) + Counter(other.missing_in))
            if other.missing_in
            else self.missing_in,
        )


@dataclass(frozen=True, slots=True, eq=False)
class Frame:
    """A handful of rows. Keys sort in the table's order, and are the same in every pass."""

    key: FrameKey
    index: pd.Index
    columns: Mapping[str, Column]
    tally: Tally

    def __len__(self) -> int:
        return len(self.index)

    def take(self, rows: Any, tally: Tally | None = None) -> "Frame":
        """`rows` is a slice or positions."""
        index = self.index[rows]
        columns = {name: column[rows] for name, column in self.columns.items()}
        return Frame(self.key, index, columns, tally or Tally(len(index)))

    def ordered(self, orders: Orders) -> "Frame":
        known = {
            name: in_order(self.columns[name], order)
            for name, order in orders.items()
            if name in self.columns
        }
        return replace(self, columns={**self.columns, **known}) if known else self

    def evaluator(self, scales: Scales) -> Evaluator:
        return Evaluator(self.columns, len(self), scales)

    def check_finite(self, variable: Variable, values: Floats, exempt: Any = False) -> None:
        fine = np.isfinite(values)
        if fine.all() or (fine := fine | exempt).all():
            return
        row = int(fine.argmin())
        if variable.column:
            cause = f'The column "{variable.column}" is infinite in'
        else:
            inputs = [(name, self.columns.get(name)) for name in variable.columns]
            found = [
                f"{name} = {c[row]:g}" for name, c in inputs if c is not None and not isinstance(c, Labels)
            ]
            cause = f"{variable.name} has no finite value for {', '.join(found)} in"
        cure = "Correct the value, or leave such rows out with where(...)."
        raise RowFault(
            cause, self.index[row], cure + " log1p allows zeros." * variable.name.startswith("log(")
        )


class RowFault(DataError):
    """(cause, row label, cure). Only the table, which a worker does not have, can say where that row is."""


@contextmanager
def locating(scan: Scan) -> Iterator[None]:
    try:
        yield
    except RowFault as fault:
        cause, label, cure = fault.args
        raise DataError(f"{cause} {scan.where_is(label)}. {cure}") from None


def _frame_count(chunk: Chunk) -> int:
    """Even where threads are worth it, to share the work. It never depends on the cores, so nor do results."""
    size, width = len(chunk.index), len(chunk.columns)
    if size < THREADED_ROWS or size * width < _THREADED_CELLS:
        return -(-size // _MOST_ROWS) or 1
    return 2 * -(-size // (2 * max(min(_FRAME_CELLS // width, _MOST_ROWS), 4096)))


def frames_of(chunk: Chunk) -> Iterator[Frame]:
    size, count = len(chunk.index), _frame_count(chunk)
    for start, stop in pairwise(size * number // count for number in range(count + 1)):
        rows = slice(start, stop)
        index = chunk.index[rows] if count > 1 else chunk.index
        columns = {name: column[rows] for name, column in chunk.columns.items()}
        yield Frame((chunk.number, start), index, columns, Tally(len(index)))


# Chooses rows of a frame by position. It may repeat them.
Pick = Callable[[Frame], Any]


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows used, or with `picks` a part or a resample of them, to pass over any number of times.

    Attributes:
        held: The one frame, where the rows are so few that it is kept between passes.
        settled: For other rows in memory, what each frame keeps.
    """

    scan: Scan
    recipe: Recipe
    picks: tuple[Pick, ...] = ()
    held: Frame | None = None
    settled: dict[FrameKey, tuple[Any, Tally]] | None = None

    @classmethod
    def of(cls, scan: Scan, recipe: Recipe) -> "Rows":
        if not scan.in_memory:
            return cls(scan, recipe)
        chunk = next(scan.chunks())
        if _frame_count(chunk) > 1:
            return cls(scan, recipe, settled={})
        with locating(scan):
            return cls(scan, recipe, held=_prepare(recipe, (), None, next(frames_of(chunk))))

    def picking(self, pick: Pick) -> "Rows":
        if self.held is None:
            return replace(self, picks=(*self.picks, pick))
        with locating(self.scan):
            return replace(self, held=self.held.take(pick(self.held)))

    def reduce(self, summarize: Callable[[Frame], T], merge: Callable[[T, T], T], label: str) -> T:
        """Summarize each frame that has rows, and merge in order. There must be one."""

        def unless_empty(frame: Frame) -> list[T]:
            return [summarize(frame)] if len(frame) else []

        def join(a: list[T], b: list[T]) -> list[T]:
            return [merge(a[0], b[0])] if a and b else a or b

        return self.reduce_all(unless_empty, join, label)[0]

    def reduce_all(self, summarize: Callable[[Frame], T], merge: Callable[[T, T], T], label: str) -> T:
        """As `reduce`, for empty frames too."""
        with locating(self.scan):
            if self.held is not None:
                return summarize(self.held)
            prepare = partial(_prepare, self.recipe, self.picks, self.settled)
            in_memory = self.scan.in_memory

            def summarize_chunk(chunk: Chunk) -> T:
                summaries = ahead(lambda frame: summarize(prepare(frame)), frames_of(chunk))
                with closing(summaries), progress(label, len(chunk.index), quiet=not in_memory) as bar:
                    _, total = next(summaries)
                    for frame, summary in summaries:
                        total = merge(total, summary)
                        bar.advance(len(frame))
                return total

            return self.scan.reduce(summarize_chunk, merge, label)


def _prepare(
    recipe: Recipe, picks: tuple[Pick, ...], settled: dict[FrameKey, tuple[Any, Tally]] | None, frame: Frame
) -> Frame:
    frame = frame.ordered(recipe.orders)
    if settled is None:
        kept, tally = _settle(recipe, frame)
    else:
        kept, tally = settled[frame.key] = settled.get(frame.key) or _settle(recipe, frame)
    if kept is not None:
        frame = frame.take(np.flatnonzero(kept), tally)
    for pick in picks:
        frame = frame.take(pick(frame) if len(frame) else slice(0))
    return frame


def _settle(recipe: Recipe, frame: Frame) -> tuple[Any, Tally]:
    """Which rows stay, or None for all."""
    values, size = frame.evaluator({}), len(frame)
    kept = np.ones(size, dtype=bool)
    for condition in recipe.conditions:
        kept &= values.condition(condition.node) == 1
    chosen = int(np.count_nonzero(kept))
    gaps = {
        name: gap & kept for name in recipe.needed if (gap := is_missing(frame.columns[name])) is not False
    }
    for gap in gaps.values():
        kept &= ~gap
    complete = int(np.count_nonzero(kept))
    if recipe.weight:
        weights = values.numbers(recipe.weight.node)
        frame.check_finite(recipe.weight, weights, exempt=~kept)
        if len(negative := np.flatnonzero(kept & (weights < 0))):
            cause = f"The weight {recipe.weight.name} is negative ({weights[negative[0]]:g}) in"
            raise RowFault(cause, frame.index[negative[0]], "Use weights of 0 or more.")
        kept &= weights > 0
    used = int(np.count_nonzero(kept))
    missing_in = {name: int(gap.sum()) for name, gap in gaps.items() if gap.any()}
    tally = Tally(size, size - chosen, chosen - complete, complete - used, missing_in)
    return (None if used == size else kept), tally
