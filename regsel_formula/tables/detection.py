"""Detecting what a column of text holds, from all its cells, however many chunks they come in."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import islice
from typing import Literal

import numpy as np
import pyarrow as pa

from regsel_formula.errors import DataError
from regsel_formula.quoting import quote_name
from regsel_formula.tables.columns import cure, dates_refused
from regsel_formula.tables.model import Chunk, Column, Labels, Request
from regsel_formula.tables.notation import AMBIGUOUS, MISSING, PLAIN, Notation, Text
from regsel_formula.tables.options import spelt

_MOST_SPELLINGS = 25_000  # more than a factor can have levels
_FEW_LEVELS = 12  # "5 mg" and "10 mg" are categories; more such values than this are measurements

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?(?: ?(?:z|utc|[-+]\d\d:?\d\d))?"
_DAY = (
    r"\d{4}[-/.年]\d\d?[-/.月]\d\d?日?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    rf"|\d\d?[- ]{_MONTH}[- ]\d\d(?:\d\d)?|{_MONTH} \d\d?,? \d{{4}}"
)
_DATE = re.compile(f"(?:{_DAY})(?:[t ]{_CLOCK})?|{_CLOCK}", re.IGNORECASE)
_MARKED = re.compile(r"[-+−]?(?:\d*[.,]\d+(?:[eE][-+]?\d+)?|\d{1,3}(?:[.,'’\s]\d{3})+(?:[.,]\d+)?)")
_WITH_UNIT = re.compile(r"[-+−(<>≤≥~$€£¥￥\s]*\d[\d.,]*\s?[^\d\s]{0,6}")

ColumnType = Literal["numbers", "booleans", "text"]


@dataclass(frozen=True)
class CellCounts:
    """Counts of the kinds of cell in one column. Those of separate rows merge.

    Attributes:
        typed: How many came as numbers, so that their spelling is not known.
        labelled: How many came as categories or booleans.
        numeric, other: How many came as text that is a number, and that is not.
        numerals, words: The distinct spellings of each, or the first thousands of them.
        first_word: The position and the text of the first cell that is no number.
    """

    typed: int = 0
    labelled: int = 0
    numeric: int = 0
    other: int = 0
    numerals: frozenset[str] = frozenset()
    words: frozenset[str] = frozenset()
    first_word: tuple[int, str] | None = None

    @classmethod
    def of(cls, column: Column, notation: Notation) -> "CellCounts":
        if not isinstance(column, Labels):
            return cls(typed=len(column) - int(np.count_nonzero(np.isnan(column))))
        if not isinstance(column, Text):
            return cls(labelled=int(np.count_nonzero(column.codes >= 0)))
        texts = [str(level) for level in column.levels]
        is_word = [notation.number.match(text.strip()) is None for text in texts]
        at_word = np.array([*is_word, False])[column.codes]
        other = int(np.count_nonzero(at_word))
        first = int(at_word.argmax()) if other else None
        return cls(
            numeric=int(np.count_nonzero(column.codes >= 0)) - other,
            other=other,
            numerals=_some(text for text, word in zip(texts, is_word, strict=True) if not word),
            words=_some(text for text, word in zip(texts, is_word, strict=True) if word),
            first_word=None if first is None else (first, texts[column.codes[first]]),
        )

    def merge(self, later: "CellCounts", rows: int) -> "CellCounts":
        """`later` counts the cells that follow the first `rows`."""

        def union(mine: frozenset[str], theirs: frozenset[str]) -> frozenset[str]:
            return mine if len(mine) >= _MOST_SPELLINGS or theirs <= mine else mine | theirs

        return CellCounts(
            self.typed + later.typed,
            self.labelled + later.labelled,
            self.numeric + later.numeric,
            self.other + later.other,
            union(self.numerals, later.numerals),
            union(self.words, later.words),
            self.first_word or (later.first_word and (rows + later.first_word[0], later.first_word[1])),
        )


def _some(texts: Iterable[str]) -> frozenset[str]:
    return frozenset(islice(texts, _MOST_SPELLINGS))


@dataclass(frozen=True)
class Profile:
    """The number of some consecutive rows, and the counts of each column's cells in them."""

    rows: int = 0
    columns: Mapping[str, CellCounts] = field(default_factory=dict)

    def merge(self, later: "Profile") -> "Profile":
        merged = {n: self.columns.get(n, CellCounts()).merge(c, self.rows) for n, c in later.columns.items()}
        return Profile(self.rows + later.rows, {**self.columns, **merged})


@dataclass(frozen=True)
class ReadPlan:
    """The columns to read, and what is known so far of how to read them.

    Attributes:
        notation: How the cells are written, or None where the source has types of its own.
        as_text: Columns whose spelling must be kept, even in a chunk where every cell is a number.
        types: What each column was detected to hold.
    """

    request: Request
    notation: Notation | None = None
    as_text: frozenset[str] = frozenset()
    types: Mapping[str, ColumnType] = field(default_factory=dict)

    def only(self, names: Iterable[str]) -> "ReadPlan":
        return replace(self, request=replace(self.request, names=tuple(names)))

    def profile(self, chunk: Chunk) -> Profile:
        counts = {
            name: CellCounts.of(column[:], self.notation or PLAIN) for name, column in chunk.columns.items()
        }
        return Profile(len(chunk.index), counts)

    def detect(self, profiles: Sequence[Profile], where_is: Callable[[int, int], str]) -> "ReadPlan":
        """This plan with the types, from the profile of each part. `where_is` takes a part and a row in it."""

        def locate(row: int) -> str:
            for at, profile in enumerate(profiles):  # noqa: B007
                if row < profile.rows:
                    break
                row -= profile.rows
            return where_is(at, row)

        columns = reduce(Profile.merge, profiles).columns
        types = {name: self._type_of(name, counts, locate) for name, counts in columns.items()}
        respelled = {name for name, counts in columns.items() if types[name] == "text" and counts.typed}
        return replace(self, types=types, as_text=self.as_text | respelled)

    def _type_of(self, name: str, counts: CellCounts, where_is: Callable[[int], str]) -> ColumnType:
        if name not in self.request.as_factor:
            _refuse_doubtful(name, counts, self.request, self.notation, where_is)
        if self.notation is None:
            if counts.typed and (counts.labelled or counts.numeric or counts.other):
                raise _types_disagree(name)
            return "numbers" if counts.typed else "text"
        if not counts.words:
            return "text" if name in self.request.as_factor and _are_codes(counts.numerals) else "numbers"
        only_truth = all(word.lower() in ("true", "false") for word in counts.words)
        return "booleans" if only_truth and not (counts.typed or counts.numeric) else "text"

    def convert(self, chunk: Chunk) -> Chunk:
        """The chunk with its text as the type that was detected."""
        text = {name: self._converted(name, c) for name, c in chunk.columns.items() if isinstance(c, Text)}
        return replace(chunk, columns={**chunk.columns, **text})

    def _converted(self, name: str, column: Text) -> Column:
        match self.types.get(name):
            case "numbers":
                numbers = (self.notation or PLAIN).numbers(pa.array(column.levels, pa.string()))
                assert numbers is not None
                return np.append(numbers, np.nan).take(column.codes)
            case "booleans":
                truth = [str(level).lower() == "true" for level in column.levels]
                return Labels(np.array([*truth, -1], np.int8)[column.codes], (False, True))
            case "text":
                return Labels(column.codes, column.levels)
        raise _types_disagree(name)


def _types_disagree(name: str) -> DataError:
    return DataError(
        f'The files or partitions disagree: column "{name}" has numbers in some and text in others. '
        "Give it one type in all of them."
    )


def _are_codes(numerals: frozenset[str]) -> bool:
    """Whether reading them as numbers would lose something: 007, 1.1 beside 1.10, or a 17th digit."""
    if any(re.match(r"0\d|\d{16}", text) for text in numerals):
        return True
    spellings = {re.sub(r"[.,]0*$", "", text) for text in numerals}
    return len({re.sub(r"([.,]\d*?)0+$", r"\1", text) for text in spellings}) < len(spellings)


def _refuse_doubtful(
    name: str, counts: CellCounts, request: Request, notation: Notation | None, where_is: Callable[[int], str]
) -> None:
    """Refuses text that is probably meant as numbers or dates, and would make a useless factor."""
    as_categories = f"write C({quote_name(name)}) for categories"
    if counts.first_word is None:
        if notation is None and len(counts.numerals) > _FEW_LEVELS and any("." in n for n in counts.numerals):
            advice = cure(name, request, f"convert it to numbers, or {as_categories}")
            raise DataError(
                f'Column "{name}" holds numbers stored as text, such as "{min(counts.numerals)}". {advice}'
            )
        return

    def most_words(pattern: re.Pattern[str]) -> bool:
        return 2 * sum(pattern.fullmatch(word) is not None for word in counts.words) > len(counts.words)

    mostly_numbers = counts.typed + counts.numeric >= counts.other or len(counts.numerals) > len(counts.words)
    if not mostly_numbers and (notation or name in request.from_dot) and most_words(_DATE):
        raise dates_refused(name, request)
    many = len(counts.words) + len(counts.numerals) > _FEW_LEVELS
    if mostly_numbers or ((notation or many) and most_words(_MARKED)) or (many and most_words(_WITH_UNIT)):
        row, text = counts.first_word
        count = f", the first of {counts.other:,} such cells" if counts.other > 1 else ""
        shown = text if len(text) <= 40 else f"{text[:37]}..."
        raise DataError(
            f'Column "{name}" looks like numbers, but has "{shown}" in {where_is(row)}{count}. '
            f"{_repair(shown, notation)}. {cure(name, request, as_categories, 'Otherwise')}"
        )


def _repair(text: str, notation: Notation | None) -> str:
    """How to make this stray cell readable."""
    if notation is None:
        return "Correct it and convert the column to numbers"
    if AMBIGUOUS.fullmatch(text):
        mark = text[-4]
        return (
            f"Say what it means: {spelt('thousands', mark)} for {text.replace(mark, '')}, "
            f"or {spelt('decimal', mark)} for {text.replace(mark, '.')}"
        )
    for decimal, thousands in ((",", None), (".", None), *((d, t) for d in ".," for t in ",.' " if t != d)):
        if Notation(decimal, thousands).number.match(text):
            needed = [spelt("thousands", thousands)] if thousands else []
            needed += [spelt("decimal", decimal)] if decimal in text else []
            return f"If the file writes its numbers that way, give {' and '.join(needed)}"
    if re.search(r"\d", text) and not text.startswith("#"):
        return "Correct the cell"
    spellings = ",".join([*notation.missing[len(MISSING) :], text])
    return f"Correct the cell; or if it means a missing value, give {spelt('missing', spellings)}"
