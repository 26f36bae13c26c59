"""The values of variables. The tree is walked here, with a fixed set of NumPy functions: nothing is run."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import repeat
from typing import Any

import numpy as np

from regsel_formula.design.comparisons import (
    COMPARISONS,
    NewLabels,
    compare_dates,
    compare_exactly,
    compare_numbers,
    compare_text,
    compares_as_text,
    date_literal,
    iso_dates,
    long_literal,
)
from regsel_formula.design.levels import merged, merging_key
from regsel_formula.errors import DataError, listed
from regsel_formula.language.limits import MOST_LEVELS
from regsel_formula.language.syntax import Node, quote_text, spell
from regsel_formula.language.transforms import TRANSFORMS, State
from regsel_formula.language.variables import Variable, truth_word
from regsel_formula.linalg.arrays import Floats, Ints
from regsel_formula.tables.dates import ISO_DATE
from regsel_formula.tables.levels import as_labels, relabelled
from regsel_formula.tables.model import Column, Dates, Labels, Level, level_texts, once_per_levels

# In place of a level's position: one that is not among the known levels. A missing value is -1.
UNSEEN = -2

# For each column of text that is compared: the user's own order of its levels, or () if that is the alphabet.
type Orders = Mapping[str, tuple[Level, ...]]

# The texts of some levels: in order, or each with its position.
type Known = tuple[str, ...] | Mapping[str, int]

_ARITHMETIC = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}


@dataclass(frozen=True, slots=True)
class Evaluator:
    """The values of expressions on some rows. Inside one, a condition is 1, 0 or, where unknown, NaN.

    Attributes:
        dates: The columns of numbers that stand for dates, in days; and whether each has a time zone.
    """

    columns: Mapping[str, Column | Dates]
    size: int
    state: State
    dates: Mapping[str, bool] = field(default_factory=dict)

    def value(self, variable: Variable) -> Column:
        """With its rare levels merged, if the state says so. For a spline, what that is in."""
        value = self.unmerged(variable)
        merging = self.state.get(merging_key(variable.name)) if self.state else None
        return (
            merged(value if isinstance(value, Labels) else as_labels(value), **merging) if merging else value
        )

    def unmerged(self, variable: Variable) -> Column:
        value = self._value(variable)
        if variable.missing is None or not isinstance(value, Labels):
            return value
        levels = tuple(dict.fromkeys([*value.levels, variable.missing]))
        return Labels(
            np.where(value.codes < 0, np.intp(levels.index(variable.missing)), value.codes),
            levels,
            value.declared,
        )

    def column(self, name: str) -> Floats:
        """A column of numbers, or of dates in days."""
        column = self.columns[name]
        assert not isinstance(column, Labels)
        return column.days() if isinstance(column, Dates) else column

    def parameters(self, call: Node) -> Mapping[str, Any]:
        """What a transform was given after its values, or else what it has learned."""
        transform = TRANSFORMS[call.word]
        if transform.parameter and len(call.parts) > 1:
            return {transform.parameter: call.parts[1].number}
        return self.state[spell(call)] if transform.learn else {}

    def labels(self, variable: Variable) -> Labels:
        """Its values as a factor, even if they are numbers."""
        labels = self.value(replace(variable, as_factor=True))
        assert isinstance(labels, Labels)
        return labels

    def _value(self, variable: Variable) -> Column:
        node = variable.node
        while node.kind == "call" and node.word == "I":
            node = node.parts[0]
        value = self.columns[node.word] if node.kind == "name" else self.numbers(node)
        if isinstance(value, Labels | Dates):
            return (
                value if isinstance(value, Labels) else value.labels() if variable.as_factor else value.days()
            )
        if node.is_chain("and", "or", *COMPARISONS) or (node.kind == "prefix" and node.word == "not"):
            return Labels(np.nan_to_num(value, nan=-1).astype(np.int8), (False, True))
        if not variable.as_factor:
            return value
        shared = self.columns.get(factor_key(node.word)) if node.kind == "name" else None
        return shared if isinstance(shared, Labels) else factorized(value)

    def numbers(self, node: Node) -> Floats:
        if node.kind == "name":
            return self._column_numbers(node)
        with np.errstate(all="ignore"):
            return np.broadcast_to(self._numbers(node), self.size)

    def condition(self, node: Node) -> Floats:
        return _checked_condition(self.numbers(node), node)

    def _numbers(self, node: Node) -> Any:
        if node.kind == "name":
            return self._column_numbers(node)
        if node.kind == "number":
            return np.float64(node.word)
        if node.is_chain(*COMPARISONS):
            return self._compare(node)
        if node.is_chain("and", "or"):
            # One deciding value settles the matter, whatever is unknown.
            decisive = float(node.operators[0] == "or")
            unknown, decided = np.zeros(self.size, dtype=bool), np.zeros(self.size, dtype=bool)
            for part in node.parts:
                value = _checked_condition(self._numbers(part), part)
                unknown |= np.isnan(value)
                decided |= value == decisive
            return np.where(decided, decisive, np.where(unknown, np.nan, 1 - decisive))
        value = self._numbers(node.parts[0])
        if node.kind == "chain":
            for symbol, part in zip(node.operators, node.parts[1:], strict=True):
                value = _ARITHMETIC[symbol](value, self._numbers(part))
            return value
        if node.kind == "power":
            return value ** self._numbers(node.parts[1])
        if node.kind == "call":
            return TRANSFORMS[node.word].apply(value, **self.parameters(node))
        if node.word == "not":
            return 1 - _checked_condition(value, node.parts[0])
        return -value if node.word == "-" else value

    def _column_numbers(self, node: Node) -> Floats:
        if node.word not in self.columns:
            return np.full(self.size, float(bool(truth_word(node))))
        column = self.columns[node.word]
        if not isinstance(column, Labels):
            return self.column(node.word)
        if text := [level for level in column.levels if isinstance(level, str)]:
            raise DataError(
                f'The column "{node.word}" holds text ({listed(text, 3)}) where numbers are needed. '
                f'Use a numeric column, or compare it, as in I({spell(node)} == "{text[0]}").'
            )
        return np.asarray(np.array([*column.levels, np.nan], dtype=float)[column.codes])

    def _compare(self, node: Node) -> Floats:
        columns = [self.columns.get(part.word) if part.kind == "name" else None for part in node.parts]
        columns = [
            Dates.of_days(np.real(c), self.dates[p.word])
            if p.word in self.dates and isinstance(c, np.ndarray)
            else c
            for p, c in zip(node.parts, columns, strict=True)
        ]
        literal = next((part.word for part in node.parts if part.kind == "text"), None)
        is_date = literal is not None and ISO_DATE.fullmatch(literal)
        if is_date or any(isinstance(column, Dates) for column in columns):
            first, second = map(self._dates, node.parts, columns, strict=True)
            if first and second:
                return np.broadcast_to(compare_dates(node, first, second), self.size)
            for part in (
                part
                for part, column in zip(node.parts, columns, strict=True)
                if isinstance(column, Dates) and literal is None
            ):
                raise DataError(
                    f'The column "{part.word}" holds dates where numbers are needed. Compare it with a date '
                    f'in quotes, as in {spell(part)} >= "2023-03-14", or with another column of dates.'
                )
        left, right = map(self._text, node.parts, columns, strict=True)
        if is_date and not (left and right and compares_as_text(node, left, right)):
            raise DataError(
                f"{spell(node)} compares a date with values that are not dates. Convert them to dates."
            )
        if left and right:
            return compare_text(node, left, right)
        if literal is not None:
            raise DataError(f"{spell(node)} compares numbers with text. Remove the quotes.")
        for part, labels in zip(node.parts, (left, right), strict=True):
            if labels and labels.levels:
                raise DataError(
                    f'{spell(node)} compares "{part.word}" with a number, but that column is read as categories '
                    f"({listed(list(map(str, labels.levels)), 5)}). Compare it with the label that you mean, "
                    f"as in {spell(part)} == {quote_text(str(labels.levels[0]))}."
                )
        for column, other in zip(columns, reversed(node.parts), strict=True):
            if isinstance(column, Labels) and not (left or right) and (whole := long_literal(other)):
                return compare_exactly(node, column, whole)
        a, b = sides = [self._numbers(part).real for part in node.parts]
        terms = [term for part in node.parts for term in _summands(part)]
        return compare_numbers(
            node, a, b, [self._numbers(term).real for term in terms] if len(terms) > 2 else sides
        )

    def _dates(self, node: Node, column: Column | Dates | None) -> Dates | None:
        if node.kind == "text":
            return date_literal(node)
        if column is None or isinstance(column, Dates):
            return column
        if not self.size or np.all(is_missing(column)):
            return Dates.missing(self.size)
        return iso_dates(column) if isinstance(column, Labels) else None

    def _text(self, node: Node, column: Column | Dates | None) -> Labels | None:
        if node.kind == "text":
            return Labels(np.zeros(self.size, dtype=np.int8), (node.word,))
        if isinstance(column, Labels):
            return column if all(isinstance(level, str) for level in column.levels) else None
        if isinstance(column, np.ndarray) and np.isnan(column).all():
            return Labels(np.full(self.size, -1, dtype=np.int8), ())
        return None


def _summands(node: Node) -> list[Node]:
    return [term for part in node.parts for term in _summands(part)] if node.is_chain("+", "-") else [node]


def _checked_condition(value: Floats, node: Node) -> Floats:
    if np.any(np.abs(value) * np.abs(value - 1) > 0):
        raise DataError(
            f"{spell(node)} is not a condition: it has values other than 0 and 1. Compare it, as in x > 0."
        )
    return value


def is_missing(column: Column | Dates) -> Any:
    """Which rows are missing; plain False, quickly, if none is."""
    if isinstance(column, Dates):
        return gaps if (gaps := np.isnat(column.local)).any() else False
    if isinstance(column, Labels):
        return column.codes < 0 if column.codes.min(initial=0) < 0 else False
    return np.isnan(column) if np.isnan(np.minimum.reduce(column, initial=0)) else False


def recode(column: Column | Dates, known: Known) -> Any:
    """Each row's position among known levels: -1 where it is missing, and otherwise UNSEEN."""
    if not isinstance(column, Labels):
        column = column.labels() if isinstance(column, Dates) else as_labels(column)
    return _places(column.levels, known)[column.codes]


@once_per_levels
def _places(levels: tuple[Level, ...], known: Known) -> Ints:
    """Of each level, and then of a missing value."""
    if (texts := level_texts(levels)) == known:
        places = np.arange(len(texts) + 1)
    else:
        places = np.fromiter(map(_numbered(known).get, [*texts, ""], repeat(UNSEEN)), np.intp, len(texts) + 1)
    places[-1] = -1
    return places


@once_per_levels
def _numbered(known: Known) -> Mapping[str, int]:
    return dict(zip(known, range(len(known)), strict=True)) if isinstance(known, tuple) else known


def factorized(numbers: Floats) -> Labels:
    """What is not finite is missing."""
    low, high = (numbers.min(), numbers.max()) if len(numbers) > 1000 else (np.nan, np.nan)
    is_compact = abs(low) < 2**52 and high - low < 2 * len(numbers)
    if (
        is_compact and ((whole := numbers.astype(np.intp)) == numbers).all()
    ):  # then to count is quicker than to hash
        whole -= int(low)
        is_level = np.bincount(whole) > 0
        codes = whole if is_level.all() else (np.cumsum(is_level) - 1)[whole]
        return Labels(codes, tuple((np.flatnonzero(is_level) + (low + 0.0)).tolist()))
    return as_labels(np.where(np.isfinite(numbers), numbers + 0.0, np.nan))


def factor_key(column: str) -> str:
    """Where a batch may hold a column of numbers once more, as the levels that all its table's batches share."""
    return f"\0{column}"


def in_order(column: Column | Dates, order: tuple[Level, ...], allows_unseen: bool = False) -> Column | Dates:
    """New data's labels, to be compared as the training rows' were, whatever order they have themselves."""
    if not isinstance(column, Labels):
        return column
    column = relabelled(column, column.levels, order)
    return NewLabels(column.codes, column.levels, bool(order), len(order), allows_unseen)


def check_level_count(name: str, count: int) -> None:
    if count > MOST_LEVELS:
        raise DataError(
            f"{name} has more than {MOST_LEVELS:,} levels, which is the limit. "
            f"If it is an identifier, leave it out with - {name}; otherwise group its levels."
        )
