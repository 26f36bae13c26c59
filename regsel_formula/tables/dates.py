"""Reading dates from text and from typed arrays. pandas parses the text, by a fixed list of formats."""

import datetime
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from regsel_formula.tables.model import Dates, Labels, once_per_levels

type DayOrder = Literal["dmy", "mdy", "ymd"]

# These patterns only tell dates from other text. They are in the syntax that Python and Arrow share.
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = (
    r"\d{4}[-/.年]\d\d?[-/.月]\d\d?日?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    rf"|\d\d?[-/ ]?{_MONTH}[-/ ]?\d\d(?:\d\d)?|{_MONTH}[- ]\d\d?[-,]? ?\d{{4}}|\d{{4}}[- ]{_MONTH}[- ]\d\d?"
)
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
_ZONE = r"z|utc|gmt|[-+][01]\d(?::?[0-5]\d)?"
# 14.03.23 or 10-10-10 could as well be a code, so it is a date only where it is compared with one.
SHORT_DATE = re.compile(r"\d\d[-.]\d\d[-.]\d\d")
_STAMP = (
    rf"(?i)^\s*{_WEEKDAY}(?P<day>{_DAY}|{SHORT_DATE.pattern})"
    rf"(?:(?:t|,? +)(?P<clock>{_CLOCK}) ?(?P<zone>{_ZONE})?)?\s*$"
)
DATE = re.compile(rf"\s*{_WEEKDAY}(?:{_DAY})(?:(?:t|,? +){_CLOCK} ?(?:{_ZONE})?)?\s*", re.IGNORECASE)
TIME = re.compile(rf"{_CLOCK} ?(?:{_ZONE})?", re.IGNORECASE)
DURATION = re.compile(r"-?\d+ days?,? \+?\d\d?:\d\d:\d\d(?:\.\d+)?")
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ].+)?")
_LEVEL = re.compile(r"\d{4}-\d\d-\d\d(?: (?!00:00:00$)\d\d:\d\d:\d\d(?:\.\d{6})?(?:[-+]\d\d:\d\d)?)?")

# The formats of a day whose parts stand between single spaces, with the name of a month cut to three letters.
_PLAIN_DAYS = ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d")
DAY_ORDERS: dict[DayOrder, tuple[str, ...]] = {
    "dmy": ("%d %m %Y", "%d %m %y", "%d %b %y"),
    "mdy": ("%m %d %Y", "%m %d %y", "%d %b %y"),
    "ymd": ("%y %m %d",),
}
_CLOCKS = ("%H:%M:%S", "%H:%M", "%H:%M:%S.%f", "%I:%M%p", "%I:%M:%S%p", "%I:%M:%S.%f%p")


def could_be_dates(texts: Iterable[Any]) -> bool:
    return any(isinstance(text, str) and re.match(_STAMP, text) for text in texts)


@once_per_levels
def are_date_levels(levels: Sequence[Any]) -> bool:
    """Whether a model's levels are dates, spelled as `Dates.labels` spells them and not as some file did."""
    dates = [level for level in levels if isinstance(level, str) and DATE.fullmatch(level)]
    return bool(dates) and all(map(_LEVEL.fullmatch, dates))


def parse_dates(texts: Sequence[Any], orders: Iterable[DayOrder]) -> dict[str, Dates]:
    """The texts as dates, by each of some orders of day, month and year. What is no date is missing."""
    parts = pc.extract_regex(pa.array(texts, pa.string()), _STAMP).flatten()
    # Even where all the texts differ, there are few days, times of day and zones to parse.
    (day_of, days), (clock_of, clocks), (zone_of, zones) = (
        pd.factorize(pd.Series(part.fill_null("").to_pandas())) for part in parts
    )
    days = [" ".join(re.findall(r"\d+|(?<![a-z])[a-z]{3}", day.lower())) for day in days]
    times = _parsed([clock.replace(" ", "") or "0:00" for clock in clocks], _CLOCKS) - np.datetime64(
        "1900-01-01"
    )
    offsets = np.array([_offset(zone) for zone in zones], "m8[us]")[zone_of]
    return {
        order: Dates(_parsed(days, (*_PLAIN_DAYS, *DAY_ORDERS[order]))[day_of] + times[clock_of], offsets)
        for order in orders
    }


def standard_times(texts: Sequence[Any]) -> tuple[Any, ...]:
    """Times of day in one spelling, which sorts by the clock. Other text stays as it is."""
    times = _parsed([str(text).replace(" ", "") for text in texts], _CLOCKS).tolist()
    return tuple(text if time is None else str(time.time()) for text, time in zip(texts, times, strict=True))


def _parsed(texts: list[str], formats: Iterable[str]) -> Any:
    """Each text by the first of the formats that fits it."""
    values, found = np.array(texts, dtype=object), np.full(len(texts), "NaT", "M8[us]")
    for format in formats:
        if (rest := np.isnat(found)).any():
            found[rest] = pd.to_datetime(values[rest], format=format, errors="coerce").to_numpy("M8[us]")
    return found


def _offset(zone: str) -> Any:
    if not zone:
        return None
    return datetime.time.fromisoformat("00:00" + ("Z" if zone.isalpha() else zone)).utcoffset()


def typed_dates(values: Any) -> Dates:
    """From an array of dates or timestamps."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        values = (values.cast(pa.timestamp("ms")) if pa.types.is_date(values.type) else values).to_pandas()
    index = pd.DatetimeIndex(values)
    local = index.tz_localize(None).to_numpy("M8[us]")
    if index.tz is None:
        return Dates(local, np.broadcast_to(np.timedelta64("NaT", "us"), len(local)))
    return Dates(local, local - index.tz_convert(None).to_numpy("M8[us]"))


@dataclass(frozen=True)
class DateReadings:
    """How the cells of a column read as dates, by each order of day, month and year. Those of separate rows merge.

    Attributes:
        failures: For each order that does not fit every cell, the position and text of the first that it fails on.
        conflicts: For each pair of orders, a cell that they read as different dates.
    """

    failures: Mapping[str, tuple[int, str]] = field(default_factory=dict)
    conflicts: Mapping[tuple[str, str], str] = field(default_factory=dict)

    @classmethod
    def of(cls, column: Labels) -> DateReadings:
        is_filled = np.array([*(text != "" for text in column.levels), False])  # empty text is a missing date
        rows = np.flatnonzero(is_filled[column.codes])
        if not len(rows):
            return cls()
        codes, texts = column.codes[rows], column.levels
        if not could_be_dates([texts[codes[0]]]):
            return cls(dict.fromkeys(DAY_ORDERS, (int(rows[0]), str(texts[codes[0]]))))
        read = {order: dates.local for order, dates in parse_dates(texts, DAY_ORDERS).items()}
        failures, conflicts = {}, {}
        for order, mine in read.items():
            if (fails := np.isnat(mine)[codes]).any():
                failures[order] = int(rows[fails.argmax()]), str(texts[codes[fails.argmax()]])
            for other, theirs in read.items():
                if order < other and (differ := ((mine < theirs) | (mine > theirs))[codes]).any():
                    conflicts[order, other] = str(texts[codes[differ.argmax()]])
        return cls(failures, conflicts)

    def merge(self, later: DateReadings, rows: int) -> DateReadings:
        shifted = {order: (rows + row, text) for order, (row, text) in later.failures.items()}
        return DateReadings({**shifted, **self.failures}, {**later.conflicts, **self.conflicts})

    def fitting(self, given: str | None) -> list[DayOrder]:
        """The orders that fit every cell: of all, or only the one that the user gave."""
        return [order for order in DAY_ORDERS if given in (None, order) and order not in self.failures]

    def doubt(self, given: str | None) -> str | None:
        """A cell whose date depends on which of the fitting orders is meant."""
        fitting = set(self.fitting(given))
        return next((text for pair, text in self.conflicts.items() if fitting.issuperset(pair)), None)
