"""The interface of every table: named columns, read in chunks."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from regsel_formula.errors import DataError, listed

T = TypeVar("T")
Level = str | bool | int | float
# What R, pandas and Arrow call the row labels that they have saved as a column.
_INDEX_NAMES = frozenset({"", "Unnamed: 0", *(f"__index_level_{level}__" for level in range(8))})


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

    def __getitem__(self, rows: Any) -> "Labels":
        return type(self)(self.codes[rows], self.levels, self.declared)


# Numbers are float64, NaN where missing. They may be views of the user's data: never write to them.
Column = NDArray[np.float64] | Labels


@dataclass(frozen=True, slots=True, eq=False)
class Deferred:
    """Numbers of a large table in memory, converted to float64 a slice at a time."""

    values: Any
    convert: Callable[[Any], Column]

    def __getitem__(self, rows: slice) -> Column:
        return self.convert(self.values[rows])


def plain_level(level: Level) -> Level:
    """4.0 from one table is the 4 of another."""
    return int(level) if isinstance(level, float) and level.is_integer() else level


def level_text(level: Level) -> str:
    """How a level is shown, and matched."""
    return str(plain_level(level))


@dataclass(frozen=True, slots=True, eq=False)
class Chunk:
    """Some rows of a table.

    Attributes:
        number: Orders the table's chunks, and is the same in every pass.
        index: The rows' labels: the table's own, or positions from 0 in a file.
        columns: Slice one to get a Column.
    """

    number: int
    index: pd.Index
    columns: Mapping[str, Column | Deferred]

    def __getitem__(self, rows: slice) -> "Chunk":
        return Chunk(self.number, self.index[rows], {name: c[rows] for name, c in self.columns.items()})


@dataclass(frozen=True, slots=True)
class Request:
    """The columns to read, and how the formula uses them.

    Attributes:
        as_factor: Those the user asked to have as categories: dates, and text among numbers, are levels.
        from_dot: Those that only `.` asked for, so that a refusal can offer `- name`.
    """

    names: tuple[str, ...]
    as_factor: frozenset[str] = frozenset()
    from_dot: frozenset[str] = frozenset()


class Scan(ABC):
    """Chosen columns of a table, to pass over any number of times.

    There is at least one chunk, which may be empty. A column is numbers in every chunk or Labels in
    every chunk, except that either can stand for a chunk's worth of missing values.
    """

    #: Whether the rows are all in memory, as one chunk.
    in_memory: bool = False

    @abstractmethod
    def chunks(self) -> Iterator[Chunk]: ...

    def reduce(self, summarize: Callable[[Chunk], T], merge: Callable[[T, T], T], label: str) -> T:
        """Summarize each chunk and merge the summaries, in order. `label` names the pass to the user."""
        return reduce(merge, map(summarize, self.chunks()))

    def where_is(self, label: Any) -> str:
        """A row, for a message."""
        return f"row {label}"


class Header:
    """A table's column names, and where each stands."""

    def __init__(self, labels: Iterable[object], source: str = "The table") -> None:
        texts = [str(label) for label in labels]
        self.names = tuple(text for text in texts if text not in _INDEX_NAMES)
        self._places = {text: place for place, text in enumerate(texts)}
        self.source = source
        if not self.names:
            raise DataError(f"{source} has no named columns. Give a table with a column for each variable.")

    def __contains__(self, name: str) -> bool:
        return name in self._places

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
