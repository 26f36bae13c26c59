"""Comparisons of text, of dates and of long whole numbers. Each gives 1, 0 or, where a side is missing, NaN."""

import datetime
import operator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from regsel_formula.errors import DataError, suggest
from regsel_formula.language.syntax import Node, spell
from regsel_formula.linalg.arrays import Floats
from regsel_formula.tables.dates import ISO_DATE, TIME, parse_dates, standard_times
from regsel_formula.tables.model import EXACT_LIMIT, Dates, Labels, Level

COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


@dataclass(frozen=True, slots=True, eq=False)
class NewLabels(Labels):
    """New data's labels, whose levels begin with those of the training rows, in their order.

    Attributes:
        n_ordered: How many those are. The others have no place in the order.
        allows_unseen: Whether to compare the others as missing values, rather than refuse them.
    """

    n_ordered: int = 0
    allows_unseen: bool = False


def is_ordering(node: Node) -> bool:
    return node.is_chain("<", "<=", ">", ">=")


def compare_text(node: Node, left: Labels, right: Labels) -> Floats:
    """In a Categorical's own order if there is one, and otherwise alphabetically. Times of day go by the clock."""
    ordered = next((side for side in (left, right) if side.declared), None) if is_ordering(node) else None
    if ordered is None and all(side.levels and TIME.fullmatch(str(side.levels[0])) for side in (left, right)):
        left, right = (replace(side, levels=standard_times(side.levels)) for side in (left, right))
    new = ordered if isinstance(ordered, NewLabels) else None
    order = (
        ordered.levels[: new.n_ordered if new else None] if ordered else sorted({*left.levels, *right.levels})
    )
    place = {word: at for at, word in enumerate(order)}
    places = []
    for side in (left, right):
        own = np.array([*(place.get(level, -2) for level in side.levels), -1])[side.codes]
        if not (new and new.allows_unseen) and (own == -2).any():
            word = str(side.levels[side.codes[np.argmax(own == -2)]])
            cure = suggest(word, map(str, order), "levels")
            raise DataError(f'"{word}" has no place in the order of the levels in {spell(node)}. {cure}')
        places.append(own)
    a, b = places
    return np.where((a < 0) | (b < 0), np.nan, COMPARISONS[node.operators[0]](a, b))


def compare_dates(node: Node, left: Dates, right: Dates) -> Floats:
    """By the instant if both sides have a zone. A literal without one is compared with each row's own clock."""
    is_missing = np.isnat(left.local) | np.isnat(right.local)
    has_zone = [~np.isnat(side.offset) for side in (left, right)]
    is_clock = any(
        part.kind == "text" and not zone.all() for part, zone in zip(node.parts, has_zone, strict=True)
    )
    if not is_clock and ((has_zone[0] != has_zone[1]) & ~is_missing).any():
        raise DataError(
            f"{spell(node)} compares dates that have a time zone with dates that have none. "
            "Give both sides a zone, or neither."
        )
    by_instant = has_zone[0] & has_zone[1]
    a, b = (np.where(by_instant, side.local - side.offset, side.local) for side in (left, right))
    return np.where(is_missing, np.nan, COMPARISONS[node.operators[0]](a, b))


def date_literal(node: Node) -> Dates:
    try:
        moment = datetime.datetime.fromisoformat(node.word)
    except ValueError:
        raise node.error(
            f'"{node.word}" is compared with dates, but is not a date in ISO form.',
            'Write the year, the month and the day in full, as in "2023-03-14" or "2023-03-14 09:30".',
        ) from None
    return Dates(np.array([moment.replace(tzinfo=None)], "M8[us]"), np.array([moment.utcoffset()], "m8[us]"))


def iso_dates(labels: Labels) -> Dates | None:
    """The dates of labels whose levels are all ISO dates, as in a grid of a model's own levels."""
    if not all(ISO_DATE.fullmatch(str(level)) for level in labels.levels):
        return None
    dates = parse_dates([*labels.levels, ""], ["ymd"])["ymd"]
    return None if np.isnat(dates.local[:-1]).any() else dates[labels.codes]


def compares_as_text(node: Node, left: Labels, right: Labels) -> bool:
    """Whether a date in quotes can be taken as one level among others, such as "baseline" or "unknown".

    Not if another level has digits: that may be the same date, in a spelling that was not understood.
    """
    if is_ordering(node):
        return left.declared or right.declared
    texts = map(str, (*left.levels, *right.levels))
    return all(ISO_DATE.fullmatch(text) or not any(map(str.isdigit, text)) for text in texts)


def long_literal(node: Node) -> int | None:
    """The value of a whole number, written in full, that is too long for a float."""
    digits = (node.parts[0] if node.kind == "prefix" else node).word
    if not digits.isdecimal() or (value := node.number) is None or not EXACT_LIMIT <= abs(value) < np.inf:
        return None
    return int(digits) if value > 0 else -int(digits)


def compare_exactly(node: Node, column: Labels, literal: int) -> Floats:
    """Levels that are numbers, with a long literal. Python compares those without rounding."""
    compare = COMPARISONS[node.operators[0]]

    def outcome(level: Level) -> Any:
        return compare(level, literal) if node.parts[0].kind == "name" else compare(literal, level)

    return np.asarray(np.array([*map(outcome, column.levels), np.nan], dtype=float)[column.codes])


def compare_numbers(node: Node, a: Any, b: Any, summands: list[Any]) -> Floats:
    """`summands` are all that the two sides add or subtract. Refuses what rounding them could have decided."""
    # A literal such as 1e30 is a code for a missing value, and no whole number that anyone has counted.
    is_code = any(abs(part.number or 0) > 2**64 and long_literal(part) is None for part in node.parts)
    with np.errstate(invalid="ignore"):
        if not is_code and any((np.abs(summand) >= EXACT_LIMIT).any() for summand in summands):
            size = np.max(np.abs(np.broadcast_arrays(*summands)), axis=0)
            slack = np.spacing(size) * len(summands) if len(summands) > 2 else 0
            if ((size >= EXACT_LIMIT) & (np.abs(a - b) <= slack)).any():
                raise DataError(
                    f"{spell(node)} turns on the last digits of numbers past 2^53, which a float does not hold. "
                    "Subtract a common origin from the column first, or store it as text."
                )
    return np.where(np.isnan(a) | np.isnan(b), np.nan, COMPARISONS[node.operators[0]](a, b))
