"""The interface of every table: named columns, read in chunks."""

import datetime
import re
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce, wraps
from operator import is_
from threading import RLock
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from regsel_formula.errors import DataError, listed

type Level = str | bool | int | float
# From here on, a float cannot tell a whole number from the next.
EXACT_LIMIT = 2**53
_EPOCH, _DAY = np.datetime64(0, "us"), 86_400e6
# What R, pandas and Arrow call the row labels that they have saved as a column.
_INDEX_NAMES = frozenset({"", "Unnamed: 0", *(f"__index_level_{level}__" for level in range(8))})
_LEVELS_REMEMBERED = 256


@dataclass(frozen=True, slots=True, eq=False)
class Labels:
    """A categorical column.

    Attributes:
        codes: Each row's position in `levels`, or -1 where it is missing.
        levels: Plain Python values. Some may have no row, and another chunk may have others.
        declared: Whether their order is the user's own, as in a pandas Categorical.
    """

    codes: NDArray[np.integer[Any]]
    levels: tuple[Level, ...]
    declared: bool = False

    def __getitem__(self, rows: Any) -> Labels:
        return replace(self, codes=self.codes[rows])


@dataclass(frozen=True, slots=True, eq=False)
class Dates:
    """A column of dates, with or without times of day. It comes so where it is compared, or is a trend.

    Attributes:
        local: What the calendar and the clock showed, in microseconds; NaT where it is missing.
        offset: How far that clock was ahead of UTC; NaT where there is no zone.
    """

    local: NDArray[np.datetime64]
    offset: NDArray[np.timedelta64]

    @classmethod
    def missing(cls, size: int) -> Dates:
        return cls(np.full(size, "NaT", "M8[us]"), np.full(size, "NaT", "m8[us]"))

    def __getitem__(self, rows: Any) -> Dates:
        return Dates(self.local[rows], self.offset[rows])

    @classmethod
    def of_days(cls, days: Any, in_utc: bool = False) -> Dates:
        offset = np.full(len(days), 0 if in_utc else "NaT", "m8[us]")
        return cls(np.round(days * _DAY).astype("m8[us]") + _EPOCH, offset)

    def days(self) -> NDArray[np.float64]:
        """Since 1970-01-01, and in UTC where there is a zone."""
        instants = np.where(np.isnat(self.offset), self.local, self.local - self.offset)
        return np.asarray((instants - _EPOCH) / np.timedelta64(1, "D"))

    def labels(self) -> Labels:
        """The dates as categories. Their levels are ISO text, which sorts by the calendar."""
        (days, local), (zones, offset) = pd.factorize(self.local), pd.factorize(self.offset)
        zone_of = [None, *map(datetime.timezone, offset.tolist())]
        codes, pairs = pd.factorize(np.where(days < 0, np.nan, days * len(zone_of) + zones + 1))
        moments, places = local.tolist(), (divmod(int(pair), len(zone_of)) for pair in pairs)
        return Labels(
            codes, tuple(time_text(moments[day].replace(tzinfo=zone_of[zone])) for day, zone in places)
        )


# Numbers are float64, NaN where missing. They may be views of the user's data: never write to them.
type Column = NDArray[np.float64] | Labels


@dataclass(frozen=True, slots=True, eq=False)
class Deferred:
    """Numbers of a large table in memory, converted to float64 a slice at a time."""

    values: Any
    convert: Callable[[Any], Column | Dates]

    def __getitem__(self, rows: slice) -> Column | Dates:
        return self.convert(self.values[rows])


def plain_level(level: Level) -> Level:
    """4.0 from one table is the 4 of another."""
    return int(level) if isinstance(level, float) and level.is_integer() else level


def level_text(level: Level) -> str:
    """How a level is shown, and matched."""
    return str(plain_level(level))


def once_per_levels[T](work: Callable[..., T]) -> Callable[..., T]:
    """For work on a tuple of levels, which all the batches of a table in memory share.

    The last few results for long tuples are kept, by the identity of the arguments.
    """
    recent: deque[tuple[tuple[Any, ...], T]] = deque(maxlen=3)
    lock = RLock()

    @wraps(work)
    def remembering(*arguments: Any) -> T:
        if len(arguments[0]) < _LEVELS_REMEMBERED:
            return work(*arguments)
        with lock:
            for known, found in recent:
                if all(map(is_, known, arguments, strict=True)):
                    return found
            recent.append((arguments, found := work(*arguments)))
            return found

    return remembering


@once_per_levels
def level_texts(levels: tuple[Level, ...]) -> tuple[str, ...]:
    """The `level_text` of each, without a call in Python where they are all of one kind."""
    own: Any = levels
    if (kinds := set(map(type, levels))) <= {str}:
        return tuple(own)
    if kinds == {float} and all(map(float.is_integer, own)):
        return tuple(map(repr, map(int, own)))
    return tuple(map(repr if kinds == {int} else level_text, own))


def time_text(value: Any) -> str:
    """A date or time as a level: the same from every library, and as a CSV file would have it."""
    return str(pd.Timestamp(value) if isinstance(value, np.datetime64) else value).removesuffix(" 00:00:00")


@dataclass(frozen=True, slots=True, eq=False)
class Chunk:
    """Some rows of a table.

    Attributes:
        number: Orders the table's chunks, and is the same in every pass.
        index: The rows' labels: the table's own, or positions from 0 in a file.
        columns: Slice one to get a Column, or Dates.
    """

    number: int
    index: pd.Index
    columns: Mapping[str, Column | Dates | Deferred]

    def __getitem__(self, rows: Any) -> Chunk:
        """`rows` is a slice, or positions, which give a copy."""
        return Chunk(self.number, self.index[rows], {name: c[rows] for name, c in self.columns.items()})


@dataclass(frozen=True, slots=True)
class Request:
    """The columns to read, and how the formula uses them.

    Attributes:
        as_factor: Those the user asked to have as categories: dates, and text among numbers, are levels.
        from_dot: Those that only `.` asked for, so that a refusal can offer `- name`.
        compared: Those in a comparison or in an expression that makes a factor. Dates among them come as
            Dates, and float32 numbers as the decimals that they stand for.
        as_terms: Those that also stand by themselves in the model, where dates are refused unless trends.
        levels: For new data, the levels that the model knows for each column, to which its own are matched.
        trends: Those that the terms name, where dates come as Dates, to be counted in days.
        as_numbers: Those that can only be used as numbers, where a code that has a label stays a code.
    """

    names: tuple[str, ...]
    as_factor: frozenset[str] = frozenset()
    from_dot: frozenset[str] = frozenset()
    compared: frozenset[str] = frozenset()
    as_terms: frozenset[str] = frozenset()
    levels: Mapping[str, tuple[Level, ...]] = field(default_factory=dict)
    trends: frozenset[str] = frozenset()
    as_numbers: frozenset[str] = frozenset()

    def needs_exact(self, name: str) -> bool:
        """Whether the last digit of a value can matter, as it does not in a slope."""
        return name in self.as_factor or name in self.compared

    def takes_dates(self, name: str) -> bool:
        return (
            name in self.as_factor
            or name in self.trends
            or (name in self.compared and name not in self.as_terms)
        )


class Scan(ABC):
    """Chosen columns of a table, to pass over any number of times.

    There is at least one chunk, which may be empty. A column has one type in every chunk, except that any
    type can stand for missing values, and that a factor of numbers may come as numbers or as Labels.
    """

    #: Whether the rows are all in memory, as one chunk.
    in_memory: bool = False

    @property
    def is_distributed(self) -> bool:
        """Whether `reduce` works on a cluster, from which `chunks` must fetch the rows."""
        return False

    @abstractmethod
    def chunks(self) -> Iterator[Chunk]: ...

    def reduce[T](self, summarize: Callable[[Chunk], T], merge: Callable[[T, T], T], label: str) -> T:
        """Summarize each chunk and merge the summaries, in order. `label` names the pass to the user."""
        return reduce(merge, map(summarize, self.chunks()))

    def where_is(self, label: Any) -> str:
        """A row, for a message."""
        return f"row {label}"


class Header:
    """A table's column names, and where each stands.

    Attributes:
        index_names: Those of the `names` that `.` leaves out. They are, or were saved from, the index of a pandas
            table; or they are the empty columns of a file without names.
        nameless_cure: For names that were taken from a file's first row unasked, what to do if that row is data.
        is_doubtful: Whether that row looks like data.
    """

    nameless_cure = ""
    is_doubtful = False

    def __init__(
        self, labels: Iterable[object], source: str = "The table", index: Iterable[object] = ()
    ) -> None:
        texts = [str(label) for label in labels]
        self.names = tuple(text for text in texts if text not in _INDEX_NAMES)
        self._places = {text: place for place, text in enumerate(texts)}
        self.source = source
        self.index_names = frozenset(map(str, index))
        if not self.names:
            raise DataError(f"{source} has no named columns. Give a table with a column for each variable.")

    def __contains__(self, name: str) -> bool:
        return name in self._places

    def cure_for(self, name: str) -> str:
        """For an unknown name: the cure for a file without names, if this may be one."""
        return self.nameless_cure if self.is_doubtful or re.fullmatch(r"V\d+", name) else ""

    def places(self, names: Sequence[str]) -> list[int]:
        if len(set(self.names)) < len(self.names):
            counts = Counter(self.names)
            if repeated := [f'"{name}"' for name in dict.fromkeys(names) if counts[name] > 1]:
                raise DataError(
                    f"{self.source} has more than one column named {listed(repeated)}. "
                    "Rename or remove the duplicates."
                )
        return [self._places[name] for name in names]


class Table(ABC):
    """A source of named columns, none of which has been read yet."""

    header: Header

    @property
    def names(self) -> tuple[str, ...]:
        """The columns that a formula can name. A name that stands twice is refused if it is requested."""
        return self.header.names

    @abstractmethod
    def scan(self, request: Request) -> Scan: ...
