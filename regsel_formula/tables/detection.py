"""Detecting what a column of text holds, from all its cells, however many chunks they come in."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import accumulate
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from regsel_formula.errors import DataError
from regsel_formula.quoting import quote_name
from regsel_formula.tables.columns import cure, dates_refused, durations_refused
from regsel_formula.tables.dates import (
    DATE,
    DURATION,
    TIME,
    DayOrder,
    are_date_levels,
    could_be_dates,
    parse_dates,
)
from regsel_formula.tables.levels import (
    are_codes,
    as_labels,
    common_order,
    exact_numbers,
    matched,
    relabelled,
)
from regsel_formula.tables.model import EXACT_LIMIT, Chunk, Column, Dates, Labels, Level, Request
from regsel_formula.tables.notation import AMBIGUOUS, MISSING, PLAIN, Notation, Text
from regsel_formula.tables.options import ReadOptions, spelt
from regsel_formula.tables.profile import CellCounts, Profile, without_na

_FEW_LEVELS = 12  # "5 mg" and "10 mg" are categories; more such values than this are measurements

_MARKED = re.compile(r"[-+−]?(?:\d*[.,]\d+(?:[eE][-+]?\d+)?|\d{1,3}(?:[.,'’\s]\d{3})+(?:[.,]\d+)?)")
_WITH_UNIT = re.compile(r"[-+−(<>≤≥~$€£¥￥\s]*\d[\d.,]*\s?[^\d\s]{0,6}")

type ColumnType = Literal["numbers", "booleans", "text"] | DayOrder


@dataclass(frozen=True)
class ReadPlan:
    """The columns to read, and what is known so far of how to read them.

    Attributes:
        notation: How the cells are written, or None where the source has types of its own.
        as_text: Columns whose spelling must be kept, even in a chunk where every cell is a number.
        types: What each column was detected to hold.
        orders: For each column whose chunks declare an order of levels, that of the whole, or () for none.
    """

    request: Request
    options: ReadOptions
    notation: Notation | None = None
    as_text: frozenset[str] = frozenset()
    types: Mapping[str, ColumnType] = field(default_factory=dict)
    orders: Mapping[str, tuple[Level, ...]] = field(default_factory=dict)

    def only(self, names: Iterable[str]) -> ReadPlan:
        return replace(self, request=replace(self.request, names=tuple(names)))

    def profile(self, chunk: Chunk) -> Profile:
        counts = {
            name: CellCounts.of(column[:], self.notation, self._may_be_dates(name, column))
            for name, column in chunk.columns.items()
        }
        return Profile(len(chunk.index), counts)

    def _may_be_dates(self, name: str, column: Any) -> bool:
        is_trend = name in self.request.trends and isinstance(column, Text) and could_be_dates(column.levels)
        return is_trend or self.request.needs_exact(name)

    def detect(self, profiles: Sequence[Profile], where_is: Callable[[int, int], str]) -> ReadPlan:
        """This plan with the types, from the profile of each part. `where_is` takes a part and a row in it."""

        def locate(row: int) -> str:
            starts = [0, *accumulate(profile.rows for profile in profiles)]
            at = bisect_right(starts, row) - 1
            return where_is(at, row - starts[at])

        columns = reduce(Profile.merge, profiles).columns
        types = {name: self._type_of(name, counts, locate) for name, counts in columns.items()}
        orders = {name: self._order_of(name, counts) for name, counts in columns.items() if counts.orders}
        # A chunk that was parsed as numbers has lost their spelling, and any NA that was a level.
        text = [name for name in columns if self.notation and types[name] == "text"]
        respelled = {name for name in text if columns[name].typed or self.options.na == "level"}
        return replace(self, types=types, orders=orders, as_text=self.as_text | respelled)

    def _type_of(self, name: str, counts: CellCounts, where_is: Callable[[int], str]) -> ColumnType:
        request, has_text = self.request, bool(counts.labelled or counts.numeric or counts.other)
        if self.notation is None and bool(counts.typed) + bool(counts.dated) + has_text > 1:
            raise _types_disagree(name, "dates" if counts.dated else "numbers")
        if self.notation is None and len(counts.kinds) > 1:
            raise _types_disagree(name, "booleans" if bool in counts.kinds else "numbers")
        is_trend = name in request.trends and counts.other and counts.mostly(DATE)
        if (
            counts.other
            and (request.needs_exact(name) or is_trend)
            and (order := self._day_order(name, counts, where_is))
        ):
            return order
        if name not in request.as_factor:
            _refuse_doubtful(name, counts, request, self.notation, where_is)
        if self.notation is None:
            return "text" if has_text else "numbers"
        self._refuse_false_levels(name, counts, where_is)
        if name in request.levels:
            return "text"  # `matched` reads it as the model's levels need
        if not counts.words:
            if self.options.na == "level" and "NA" in counts.first and not (counts.typed or counts.numeric):
                return "text"
            return "text" if name in request.as_factor and are_codes(counts.numerals) else "numbers"
        only_truth = all(word.lower() in ("true", "false") for word in counts.words)
        return "booleans" if only_truth and not (counts.typed or counts.numeric) else "text"

    def _day_order(self, name: str, counts: CellCounts, where_is: Callable[[int], str]) -> DayOrder | None:
        """How a column's text reads as dates, or None if it is to stay text.

        A column that is compared must be clear. Mere categories can keep their spelling where it is not.
        """
        request, given = self.request, self.options.dates
        is_compared, known = name in request.compared, request.levels.get(name)
        is_factor_of_dates = "" not in counts.words and (known is None or are_date_levels(known))
        if not is_compared and not (is_factor_of_dates and counts.mostly(DATE)):
            return None
        fitting = [] if counts.typed or counts.labelled else counts.dates.fitting(given)
        # A trend must be clear too, but a table's own text can stay categories if it is not all dates.
        is_compared |= name in request.trends and bool(self.notation or fitting)
        is_unwanted = not request.takes_dates(name) and (self.notation or name in request.from_dot)
        if is_unwanted and (fitting or counts.mostly(DATE)):
            raise dates_refused(name, request)
        if fitting and (text := counts.dates.doubt(given)):
            if not is_compared and known is None:
                return None
            options = " or ".join(spelt("dates", order) for order in fitting)
            raise DataError(
                f'Column "{name}" holds dates such as "{text}", and they read as different dates in more '
                f"than one order of day, month and year. Say which it is: {options}."
            )
        if fitting or not is_compared:
            return next(iter(fitting), None)
        if any(map(DURATION.fullmatch, counts.words)):
            raise durations_refused(name)
        if counts.mostly(DATE):
            failures = counts.dates.failures
            row, text = max(
                (failures[order] for order in failures if given in (None, order)),
                default=counts.first["word"],
            )
            missing = (
                f"; or if it means a missing value, give {spelt('missing', text)}" if self.notation else ""
            )
            raise DataError(
                f'Column "{name}" is read as dates, but "{text}" in {where_is(row)} is no date, or not in the '
                f"order {given or 'of the others'}. Correct the cell{missing}."
            )
        return None

    def _refuse_false_levels(self, name: str, counts: CellCounts, where_is: Callable[[int], str]) -> None:
        """Refuses a spreadsheet's error values, and an NA that may be a code like the other levels."""
        assert self.notation
        if "error" in counts.first:
            row, text = counts.first["error"]
            raise DataError(
                f'Column "{name}" has the error value "{text}" in {where_is(row)}. {_repair(text, self.notation)}.'
            )
        is_settled = (
            self.options.na or name in self.request.levels or "NA" in self.notation.missing[len(MISSING) :]
        )
        if is_settled or "NA" not in counts.first or counts.numeric or counts.typed:
            return
        if counts.words and all(re.fullmatch("[A-Z]{2}", word) for word in counts.words):
            raise DataError(
                f'Column "{name}" has codes such as "{min(counts.words)}", and "NA" in '
                f"{where_is(counts.first['NA'][0])}. Say whether that is one of them, with "
                f"{spelt('na', 'level')}, or a missing value, with {spelt('na', 'missing')}."
            )

    def _order_of(self, name: str, counts: CellCounts) -> tuple[Level, ...]:
        order = common_order(counts.orders, counts.words | counts.numerals)
        texts = [[level for level in own if isinstance(level, str)] for own in counts.orders]
        if not order and name in self.request.compared and any(own != sorted(own) for own in texts):
            raise DataError(
                f'The files or partitions disagree on the order of the levels of "{name}", so it cannot be '
                "compared. Give it the same categories in all of them."
            )
        return order

    def convert(self, chunk: Chunk) -> Chunk:
        """The chunk with its text as the type that was detected, and with the levels of the whole table."""
        columns = dict(chunk.columns)
        for name, column in chunk.columns.items():
            if isinstance(column, Text):
                column = self._converted(name, column)
            if self.orders.get(name) and isinstance(column, np.ndarray) and np.isnan(column).all():
                column = as_labels(column)  # a part that has only gaps must not cost the others their order
            if name in self.orders and isinstance(column, Labels):
                order = self.orders[name]
                column = replace(relabelled(column, column.levels, order), declared=bool(order))
            if name in self.request.levels and not isinstance(column, Dates):
                labels = column if isinstance(column, Labels) else as_labels(column[:])
                column = matched(labels, self.request.levels[name], self.notation or PLAIN)
            columns[name] = column
        return replace(chunk, columns=columns)

    def _converted(self, name: str, column: Labels) -> Column | Dates:
        kind, known = self.types.get(name), self.request.levels.get(name, ())
        if self.notation and not (kind == "text" and (self.options.na == "level" or "NA" in known)):
            column = without_na(column)
        match kind:
            case None:
                raise _types_disagree(name, "numbers")
            case "text":
                return Labels(column.codes, column.levels, column.declared)
            case "numbers":
                notation = self.notation or PLAIN
                numbers = notation.numbers(pa.array(column.levels, pa.string()))
                assert numbers is not None
                if name in self.request.as_factor and (np.abs(numbers) >= EXACT_LIMIT).any():
                    return relabelled(Labels(column.codes, ()), exact_numbers(column.levels, notation))
                return np.append(numbers, np.nan).take(column.codes)
            case "booleans":
                truth = [str(level).lower() == "true" for level in column.levels]
                return Labels(np.array([*truth, -1], np.int8)[column.codes], (False, True))
        dates = parse_dates([*column.levels, ""], [kind])[kind]
        if name in self.request.compared or name in self.request.trends:
            return dates[column.codes]
        labels = dates.labels()
        return Labels(labels.codes[column.codes], labels.levels)


def _types_disagree(name: str, kind: str) -> DataError:
    other = "text" if kind == "numbers" else "another type"
    return DataError(
        f'The files or partitions disagree: column "{name}" has {kind} in some and {other} in others. '
        "Give it one type in all of them."
    )


def _refuse_doubtful(
    name: str, counts: CellCounts, request: Request, notation: Notation | None, where_is: Callable[[int], str]
) -> None:
    """Refuses text that is probably meant as numbers or dates, and would make a useless factor."""
    as_categories = f"write C({quote_name(name)}) for categories"
    if "word" not in counts.first:
        if notation is None and len(counts.numerals) > _FEW_LEVELS and any("." in n for n in counts.numerals):
            advice = cure(name, request, f"convert it to numbers, or {as_categories}")
            raise DataError(
                f'Column "{name}" holds numbers stored as text, such as "{min(counts.numerals)}". {advice}'
            )
        return

    mostly_numbers = counts.typed + counts.numeric >= counts.other or len(counts.numerals) > len(counts.words)
    if not mostly_numbers and (notation or name in request.from_dot) and counts.mostly(DATE, TIME, DURATION):
        raise dates_refused(name, request)
    many = len(counts.words) + len(counts.numerals) > _FEW_LEVELS
    if (
        mostly_numbers
        or ((notation or many) and counts.mostly(_MARKED))
        or (many and counts.mostly(_WITH_UNIT))
    ):
        row, text = counts.first["word"]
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
