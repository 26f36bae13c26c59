"""Counts of the kinds of cell in each column, from which its type is detected."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import compress, islice
from operator import not_

import numpy as np

from regsel_formula.tables.dates import DateReadings
from regsel_formula.tables.levels import relabelled
from regsel_formula.tables.model import EXACT_LIMIT, Column, Dates, Labels, Level
from regsel_formula.tables.notation import PLAIN, Notation, Text

_MOST_SPELLINGS = 25_000  # more than a factor can have levels
_SHEET_ERROR = re.compile(
    r"#(?:(?:REF|VALUE|NUM|NULL|DIV/0|SPILL|CALC|FIELD|BLOCKED|UNKNOWN|CONNECT|BUSY|PYTHON)!|NAME\?)"
)


@dataclass(frozen=True)
class CellCounts:
    """Counts of the kinds of cell in one column. Those of separate rows merge.

    Attributes:
        typed: How many came as numbers, so that their spelling is not known.
        dated, labelled: How many came as dates, and as categories or booleans.
        numeric, other: How many came as text that is a number, and that is not.
        numerals, words: The distinct spellings of each, or the first thousands of them.
        kinds: Of bool, float and str, each that all of some chunk's levels are.
        orders: The orders of levels that chunks declared.
        first: The position and the text of the first "word", of the first spreadsheet "error", and of the
            first "NA".
        dates: How the text reads as dates, where the formula would take them.
    """

    typed: int = 0
    dated: int = 0
    labelled: int = 0
    numeric: int = 0
    other: int = 0
    numerals: frozenset[str] = frozenset()
    words: frozenset[str] = frozenset()
    kinds: frozenset[type] = frozenset()
    orders: frozenset[tuple[Level, ...]] = frozenset()
    first: Mapping[str, tuple[int, str]] = field(default_factory=dict)
    dates: DateReadings = field(default_factory=DateReadings)

    @classmethod
    def of(cls, column: Column | Dates, notation: Notation | None, as_dates: bool) -> CellCounts:
        if isinstance(column, Dates):
            return cls(dated=int(np.count_nonzero(~np.isnat(column.local))))
        if not isinstance(column, Labels):
            return cls(typed=len(column) - int(np.count_nonzero(np.isnan(column))))
        orders = frozenset([column.levels] if column.declared and column.levels else [])
        if not isinstance(column, Text):
            count = int(np.count_nonzero(column.codes >= 0))
            if not column.declared and any(type(x) is int and abs(x) >= EXACT_LIMIT for x in column.levels):
                return cls(typed=count)
            words = _some(x for x in column.levels if isinstance(x, str))
            return cls(labelled=count, words=words, kinds=_kind(column), orders=orders)
        first: dict[str, tuple[int, str]] = {}
        if notation:
            first |= _first("NA", column, [text == "NA" for text in column.levels])
            column = without_na(column)
        texts = list(map(str, column.levels))
        is_number = (notation or PLAIN).number.match
        is_word = list(map(not_, map(is_number, map(str.strip, texts))))
        other = int(np.count_nonzero(np.array([*is_word, False])[column.codes]))
        first |= _first("word", column, is_word)
        if notation:
            first |= _first(
                "error", column, [t[:1] == "#" and bool(_SHEET_ERROR.fullmatch(t)) for t in texts]
            )
        return cls(
            numeric=int(np.count_nonzero(column.codes >= 0)) - other,
            other=other,
            numerals=_some(compress(texts, map(not_, is_word))),
            words=_some(compress(texts, is_word)),
            kinds=_kind(column),
            orders=orders,
            first=first,
            dates=DateReadings.of(column) if as_dates else DateReadings(),
        )

    def merge(self, later: CellCounts, rows: int) -> CellCounts:
        """`later` counts the cells that follow the first `rows`."""

        def union(mine: frozenset[str], theirs: frozenset[str]) -> frozenset[str]:
            return mine if len(mine) >= _MOST_SPELLINGS or theirs <= mine else mine | theirs

        return CellCounts(
            self.typed + later.typed,
            self.dated + later.dated,
            self.labelled + later.labelled,
            self.numeric + later.numeric,
            self.other + later.other,
            union(self.numerals, later.numerals),
            union(self.words, later.words),
            self.kinds | later.kinds,
            self.orders | later.orders,
            {**{kind: (rows + row, text) for kind, (row, text) in later.first.items()}, **self.first},
            self.dates.merge(later.dates, rows),
        )

    def mostly(self, *patterns: re.Pattern[str]) -> bool:
        """Whether most of the distinct words match one of the patterns."""
        return 2 * sum(any(pattern.fullmatch(word) for pattern in patterns) for word in self.words) > len(
            self.words
        )


def _kind(column: Labels) -> frozenset[type]:
    """The one type of its levels, if it has one, and any rows that are not gaps."""
    kinds = frozenset(float if kind is int else kind for kind in set(map(type, column.levels)))
    return kinds if len(kinds) == 1 and (column.codes >= 0).any() else frozenset()


def _first(kind: str, column: Labels, chosen: list[bool]) -> dict[str, tuple[int, str]]:
    """The position and the text of the first cell that has one of the chosen levels, if any does."""
    if not any(chosen) or not (found := np.array([*chosen, False])[column.codes]).any():
        return {}
    return {kind: (int(found.argmax()), str(column.levels[column.codes[found.argmax()]]))}


def without_na(column: Labels) -> Labels:
    return (
        relabelled(column, (None if x == "NA" else x for x in column.levels))
        if "NA" in column.levels
        else column
    )


def _some(texts: Iterable[str]) -> frozenset[str]:
    return frozenset(islice(texts, _MOST_SPELLINGS))


@dataclass(frozen=True)
class Profile:
    """The number of some consecutive rows, and the counts of each column's cells in them."""

    rows: int = 0
    columns: Mapping[str, CellCounts] = field(default_factory=dict)

    def merge(self, later: Profile) -> Profile:
        merged = {n: self.columns.get(n, CellCounts()).merge(c, self.rows) for n, c in later.columns.items()}
        return Profile(self.rows + later.rows, {**self.columns, **merged})
