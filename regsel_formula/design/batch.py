"""A batch: as many rows of a table as are worked on at once."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from regsel_formula.design.evaluate import Evaluator, Orders, in_order, is_missing
from regsel_formula.errors import DataError, listed
from regsel_formula.language.transforms import State
from regsel_formula.language.variables import Variable
from regsel_formula.linalg.arrays import Bools, Floats, Ints
from regsel_formula.linalg.threads import THREADED_ROWS
from regsel_formula.quoting import quote_name
from regsel_formula.tables.model import Chunk, Column, Dates, Labels, Scan

# The chunk's number and the first row. Keys sort in the table's order, and are the same in every pass.
type BatchKey = tuple[int, int]

# A batch may be copied, so this bounds the memory that a pass takes beyond the data.
_MOST_CELLS, _MOST_ROWS = 2**22, 2**17
_THREADED_CELLS, _MOST_WITH_LEVELS = 2**19, 2**24


@dataclass(frozen=True, slots=True)
class RowCounts:
    """How many rows were read, and how many lost to each cause. `missing_in` counts by column, so can overlap."""

    read: int = 0
    by_where: int = 0
    missing: int = 0
    zero_weight: int = 0
    missing_in: Mapping[str, int] = field(default_factory=dict)

    @property
    def used(self) -> int:
        return self.read - self.by_where - self.missing - self.zero_weight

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
            f'Where a gap means "none", keep it as a level: C({quote_name(worst[0])}, missing="none"), '
            'or for all the factors levels(missing="none").'
        )

    def __add__(self, other: RowCounts) -> RowCounts:
        missing_in = dict(Counter(self.missing_in) + Counter(other.missing_in)) if other.missing_in else None
        return RowCounts(
            self.read + other.read,
            self.by_where + other.by_where,
            self.missing + other.missing,
            self.zero_weight + other.zero_weight,
            missing_in or self.missing_in,
        )


@dataclass(frozen=True, slots=True, eq=False)
class Batch:
    """Some rows of the columns that a formula reads.

    Attributes:
        counts: How many rows were read for it, and why some were dropped.
        copies: Only in a bootstrap sample, where a row's copies stand together: their number at the first
            of them, and 0 at the others.
    """

    key: BatchKey
    index: pd.Index
    columns: Mapping[str, Column | Dates]
    counts: RowCounts
    copies: Ints | None = None

    def __len__(self) -> int:
        return len(self.index)

    @property
    def n_distinct(self) -> int:
        return len(self) if self.copies is None else int(np.count_nonzero(self.copies))

    def take(self, rows: Any, counts: RowCounts | None = None) -> Batch:
        """`rows` is a slice or positions."""
        index, copies = self.index[rows], None if self.copies is None else self.copies[rows]
        columns = {name: column[rows] for name, column in self.columns.items()}
        return Batch(self.key, index, columns, counts or RowCounts(len(index)), copies)

    def repeat(self, times: Ints) -> Batch:
        rows = np.repeat(np.arange(len(self)), times)
        return replace(self.take(rows), copies=times[rows] * (np.diff(rows, prepend=-1) > 0))

    def ordered(self, orders: Orders, unseen: str = "error") -> Batch:
        known = {
            name: in_order(self.columns[name], order, unseen != "error")
            for name, order in orders.items()
            if name in self.columns
        }
        return replace(self, columns={**self.columns, **known}) if known else self

    def gaps(self, names: Iterable[str], keeps_gaps: Container[str]) -> Iterator[tuple[str, Bools]]:
        """Those of these columns that have missing values, and where; but not the factors that keep them."""
        for name in names:
            is_level = name in keeps_gaps and isinstance(self.columns[name], Labels)
            if not is_level and (gap := is_missing(self.columns[name])) is not False:
                yield name, gap

    def check_dates(self, dates: Mapping[str, bool]) -> None:
        """New rows must have dates where the model counts days. `dates` says which have a time zone."""
        for name in dates.keys() & self.columns.keys():
            if isinstance(column := self.columns[name], Dates):
                check_zone(name, column, dates[name])
            elif not np.all(is_missing(column)):
                raise DataError(
                    f'The model was fitted to dates in "{name}", and the new data has none there. '
                    'Give it dates, such as "2023-03-14".'
                )

    def evaluator(self, state: State) -> Evaluator:
        return Evaluator(self.columns, len(self), state)

    def check_finite(self, variable: Variable, values: Floats, exempt: Any = False) -> None:
        fine = np.isfinite(values)
        if fine.all() or (fine := fine | exempt).all():
            return
        row = int(fine.argmin())
        if variable.column:
            cause = f'The column "{variable.column}" is infinite in'
        else:
            inputs = [(name, self.columns.get(name)) for name in variable.columns]
            found = [f"{name} = {c[row]:g}" for name, c in inputs if isinstance(c, np.ndarray)]
            cause = f"{variable.name} has no finite value for {', '.join(found)} in"
        cure = "Correct the value, or leave such rows out with where(...)."
        cure += " log1p allows zeros." * variable.name.startswith("log(")
        if variable.node.kind == "call" and variable.node.word == "boxcox":
            cure = "boxcox needs values above 0. Add a constant inside it, or leave such rows out with where(...)."
        raise RowError(cause, self.index[row], cure)


def check_zone(name: str, dates: Dates, has_zone: bool) -> None:
    """A clock time and an instant do not stand for each other."""
    if ((np.isnat(dates.offset) == has_zone) & ~np.isnat(dates.local)).any():
        raise DataError(
            f'The model was fitted to dates in "{name}" '
            + (
                'with a time zone. Give each one a zone, as in "2023-03-14 09:30+01:00".'
                if has_zone
                else "without a time zone. Give them none."
            )
        )


class RowError(DataError):
    """A refusal of one row: (cause, its label, cure). `locating` puts it in words, as a worker has no table."""


@contextmanager
def locating(scan: Scan) -> Iterator[None]:
    try:
        yield
    except RowError as error:
        cause, label, cure = error.args
        raise DataError(f"{cause} {scan.where_is(label)}. {cure}") from None


def batch_count(chunk: Chunk) -> int:
    """An even number where threads are worth it. It never depends on the cores, so nor do results."""
    size, width = len(chunk.index), len(chunk.columns)
    if size < THREADED_ROWS:
        return 1
    # Each batch costs a pass over the levels too.
    least = 4 * max((len(own.levels) for own in chunk.columns.values() if isinstance(own, Labels)), default=0)
    if size * width < _THREADED_CELLS:
        return -(-size // max(_MOST_ROWS, least))
    return 2 * -(
        -size
        // (2 * max(min(_MOST_CELLS // width, _MOST_ROWS), 4096, min(least, _MOST_WITH_LEVELS // width)))
    )


def batches_of(chunk: Chunk) -> Iterator[Batch]:
    size, count = len(chunk.index), batch_count(chunk)
    for start, stop in pairwise(size * number // count for number in range(count + 1)):
        rows = slice(start, stop)
        index = chunk.index[rows] if count > 1 else chunk.index
        columns = {name: column[rows] for name, column in chunk.columns.items()}
        yield Batch((chunk.number, start), index, columns, RowCounts(len(index)))
