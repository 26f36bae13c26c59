"""What a column of text is, judged on all its cells, however many chunks they came in."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from regsel_formula.errors import DataError
from regsel_formula.quoting import quote_name
from regsel_formula.tables.arrays import cure, dates_refused
from regsel_formula.tables.model import Column, Labels, Request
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


class Kind(Enum):
    NUMBERS = auto()
    BOOLEANS = auto()
    TEXT = auto()


@dataclass(frozen=True)
class Tally:
    """The cells of one column.

    Attributes:
        typed: How many came as numbers, so that their spelling is not known.
        labelled: How many came as categories or booleans.
        numeric, other: How many came as text that is a number, and that is not.
        numerals, words: The distinct spellings of each, or the first thousands of them.
        first_word: The row and the text of the first cell that is no number.
    """

    typed: int = 0
    labelled: int = 0
    numeric: int = 0
    other: int = 0
    numerals: frozenset[str] = field(default_factory=frozenset)
    words: frozenset[str] = field(default_factory=frozenset)
    first_word: tuple[Any, str] | None = None

    @classmethod
    def of(cls, column: Column, label: Callable[[int], Any], notation: Notation | None) -> "Tally":
        if not isinstance(column, Labels):
            return cls(typed=len(column) - int(np.count_nonzero(np.isnan(column))))
        if not isinstance(column, Text):
            return cls(labelled=int(np.count_nonzero(column.codes >= 0)))
        texts, match = [str(level) for level in column.levels], (notation or PLAIN).number.match
        is_word = [match(text.strip()) is None for text in texts]
        at_word = np.array([*is_word, False])[column.codes]
        other = int(np.count_nonzero(at_word))
        first = int(at_word.argmax()) if other else None
        return cls(
            numeric=int(np.count_nonzero(column.codes >= 0)) - other,
            other=other,
            numerals=_some(text for text, word in zip(texts, is_word, strict=True) if not word),
            words=_some(text for text, word in zip(texts, is_word, strict=True) if word),
            first_word=None if first is None else (label(first), texts[column.codes[first]]),
        )

    def merge(self, later: "Tally") -> "Tally":
        def union(mine: frozenset[str], theirs: frozenset[str]) -> frozenset[str]:
            return mine if len(mine) >= _MOST_SPELLINGS or theirs <= mine else mine | theirs

        return Tally(
            self.typed + later.typed,
            self.labelled + later.labelled,
            self.numeric + later.numeric,
            self.other + later.other,
            union(self.numerals, later.numerals),
            union(self.words, later.words),
            self.first_word or later.first_word,
        )


def _some(texts: Any) -> frozenset[str]:
    return frozenset(islice(texts, _MOST_SPELLINGS))


def judge(
    name: str, tally: Tally, request: Request, notation: Notation | None, where_is: Callable[[Any], str]
) -> Kind:
    """What the column is, or a refusal. Without a `notation` its type is text, as in a pandas table."""
    if name not in request.as_factor:
        _refuse_doubtful(name, tally, request, notation, where_is)
    if notation is None:
        if tally.typed and (tally.labelled or tally.numeric or tally.other):
            raise types_disagree(name)
        return Kind.NUMBERS if tally.typed else Kind.TEXT
    if not tally.words:
        return Kind.TEXT if name in request.as_factor and _are_codes(tally.numerals) else Kind.NUMBERS
    only_truth = all(word.lower() in ("true", "false") for word in tally.words)
    return Kind.BOOLEANS if only_truth and not (tally.typed or tally.numeric) else Kind.TEXT


def types_disagree(name: str) -> DataError:
    return DataError(
        f'The files or partitions disagree: column "{name}" has numbers in some and text in others. '
        "Give it one type in all of them."
    )


def settle(column: Column, kind: Kind, notation: Notation | None) -> Column:
    """One chunk's share of a column, as it was judged."""
    if not isinstance(column, Text):
        return column
    if kind is Kind.NUMBERS:
        numbers = (notation or PLAIN).numbers(pa.array(column.levels, pa.string()))
        assert numbers is not None
        return np.append(numbers, np.nan).take(column.codes)
    if kind is Kind.BOOLEANS:
        truth = [str(level).lower() == "true" for level in column.levels]
        return Labels(np.array([*truth, -1], np.int8)[column.codes], (False, True))
    return Labels(column.codes, column.levels)


def _are_codes(numerals: frozenset[str]) -> bool:
    """Whether reading them as numbers would lose something: 007, 1.1 beside 1.10, or a 17th digit."""
    if any(re.match(r"0\d|\d{16}", text) for text in numerals):
        return True
    spellings = {re.sub(r"[.,]0*$", "", text) for text in numerals}
    return len({re.sub(r"([.,]\d*?)0+$", r"\1", text) for text in spellings}) < len(spellings)


def _refuse_doubtful(
    name: str, tally: Tally, request: Request, notation: Notation | None, where_is: Callable[[Any], str]
) -> None:
    as_categories = f"write C({quote_name(name)}) for categories"
    if tally.first_word is None:
        if notation is None and len(tally.numerals) > _FEW_LEVELS and any("." in n for n in tally.numerals):
            advice = cure(name, request, f"convert it to numbers, or {as_categories}")
            raise DataError(
                f'Column "{name}" holds numbers stored as text, such as "{min(tally.numerals)}". {advice}'
            )
        return

    def most_words(pattern: re.Pattern[str]) -> bool:
        return 2 * sum(pattern.fullmatch(word) is not None for word in tally.words) > len(tally.words)

    mostly_numbers = tally.typed + tally.numeric >= tally.other or len(tally.numerals) > len(tally.words)
    if not mostly_numbers and (notation or name in request.from_dot) and most_words(_DATE):
        raise dates_refused(name, request)
    many = len(tally.words) + len(tally.numerals) > _FEW_LEVELS
    if mostly_numbers or ((notation or many) and most_words(_MARKED)) or (many and most_words(_WITH_UNIT)):
        row, text = tally.first_word
        count = f", the first of {tally.other:,} such cells" if tally.other > 1 else ""
        shown = text if len(text) <= 40 else f"{text[:37]}..."
        raise DataError(
            f'Column "{name}" looks like numbers, but has "{shown}" in {where_is(row)}{count}. '
            f"{_repair(shown, notation)}. {cure(name, request, as_categories, 'Otherwise')}"
        )


def _repair(text: str, notation: Notation | None) -> str:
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
