"""The values of variables. The tree is walked here, with a fixed set of NumPy functions: nothing is run."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from regsel_formula.errors import DataError, listed, suggest
from regsel_formula.language.limits import MOST_COLUMNS
from regsel_formula.language.syntax import Node, spell
from regsel_formula.language.transforms import TRANSFORMS, State
from regsel_formula.language.variables import Variable, truth_word
from regsel_formula.linalg.arrays import Floats
from regsel_formula.tables.model import Column, Labels, Level, level_text

# In place of a level's position: one that is not among the known levels. A missing value is -1.
UNSEEN = -2

# The user's own order of levels, for each column that has one and is compared with text.
Orders = Mapping[str, tuple[Level, ...]]

COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_ARITHMETIC = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}


@dataclass(frozen=True, slots=True)
class Evaluator:
    """The values of expressions on some rows. Inside one, a condition is 1, 0 or, where unknown, NaN."""

    columns: Mapping[str, Column]
    size: int
    state: State

    def value(self, variable: Variable) -> Column:
        value = self._value(variable)
        if variable.missing is None or not isinstance(value, Labels):
            return value
        levels = tuple(dict.fromkeys([*value.levels, variable.missing]))
        return Labels(
            np.where(value.codes < 0, np.intp(levels.index(variable.missing)), value.codes),
            levels,
            value.declared,
        )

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
        if isinstance(value, Labels):
            return value
        if node.is_chain("and", "or", *COMPARISONS) or (node.kind == "prefix" and node.word == "not"):
            return Labels(np.nan_to_num(value, nan=-1).astype(np.int8), (False, True))
        if not variable.as_factor:
            return value
        codes, levels = pd.factorize(np.where(np.isfinite(value), value + 0.0, np.nan))
        check_level_count(variable.name, len(levels))
        return Labels(codes, tuple(levels.tolist()))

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
            transform = TRANSFORMS[node.word]
            return transform.apply(value, **(self.state[spell(node)] if transform.learn else {}))
        if node.word == "not":
            return 1 - _checked_condition(value, node.parts[0])
        return -value if node.word == "-" else value

    def _column_numbers(self, node: Node) -> Floats:
        if node.word not in self.columns:
            return np.full(self.size, float(bool(truth_word(node))))
        column = self.columns[node.word]
        if not isinstance(column, Labels):
            return column
        if text := [level for level in column.levels if isinstance(level, str)]:
            raise DataError(
                f'The column "{node.word}" holds text ({listed(text, 3)}) where numbers are needed. '
                f'Use a numeric column, or compare it, as in I({spell(node)} == "{text[0]}").'
            )
        return np.asarray(np.array([*column.levels, np.nan], dtype=float)[column.codes])

    def _compare(self, node: Node) -> Floats:
        compare = COMPARISONS[node.operators[0]]
        texts = [self._text(part) for part in node.parts]
        left, right = texts
        if left and right:
            return _compare_text(compare, left, right)
        if any(part.kind == "text" for part in node.parts):
            raise DataError(f"{spell(node)} compares numbers with text. Remove the quotes.")
        a, b = (self._numbers(part).real for part in node.parts)
        return np.where(np.isnan(a) | np.isnan(b), np.nan, compare(a, b))

    def _text(self, node: Node) -> Labels | None:
        if node.kind == "text":
            return Labels(np.zeros(self.size, dtype=np.int8), (node.word,))
        column = self.columns.get(node.word) if node.kind == "name" else None
        if isinstance(column, Labels):
            return column if all(isinstance(level, str) for level in column.levels) else None
        if column is not None and np.isnan(column).all():
            return Labels(np.full(self.size, -1, dtype=np.int8), ())
        return None


def _compare_text(compare: Any, left: Labels, right: Labels) -> Floats:
    """In a Categorical's own order if there is one, and otherwise alphabetically."""
    words = {*left.levels, *right.levels}
    order = next((side.levels for side in (left, right) if side.declared), None)
    if order is None or compare in (operator.eq, operator.ne):
        order = tuple(sorted(words))
    for word in words.difference(order):
        cure = suggest(str(word), map(str, order), "levels")
        raise DataError(f'"{word}" has no place in the order of the levels that it is compared with. {cure}')
    place = {word: i for i, word in enumerate(order)}
    a, b = (np.array([*map(place.get, side.levels), -1])[side.codes] for side in (left, right))
    return np.where((a < 0) | (b < 0), np.nan, compare(a, b))


def _checked_condition(value: Floats, node: Node) -> Floats:
    if np.any(np.abs(value) * np.abs(value - 1) > 0):
        raise DataError(
            f"{spell(node)} is not a condition: it has values other than 0 and 1. Compare it, as in x > 0."
        )
    return value


def is_missing(column: Column) -> Any:
    """Which rows are missing; plain False, quickly, if none is."""
    if isinstance(column, Labels):
        return column.codes < 0 if column.codes.min(initial=0) < 0 else False
    return np.isnan(column) if np.isnan(np.minimum.reduce(column, initial=0)) else False


def recode(column: Column, levels: Mapping[str, int]) -> Any:
    """Each row's position among known levels: -1 where it is missing, and otherwise UNSEEN."""
    if not isinstance(column, Labels):
        codes, values = pd.factorize(column)
        column = Labels(codes, tuple(values.tolist()))
    return np.array([*(levels.get(level_text(level), UNSEEN) for level in column.levels), -1])[column.codes]


def in_order(column: Column, order: tuple[Level, ...]) -> Column:
    """New data's labels, compared as the training rows' were. Levels that those lacked come last."""
    if not isinstance(column, Labels):
        return column
    levels = tuple(dict.fromkeys([*order, *column.levels]))
    return Labels(
        recode(column, {level_text(level): i for i, level in enumerate(levels)}), levels, declared=True
    )


def check_level_count(name: str, count: int) -> None:
    if count > MOST_COLUMNS:
        raise DataError(
            f"{name} has more than {MOST_COLUMNS:,} levels, which is past the limit of {MOST_COLUMNS:,} columns. "
            f"If it is an identifier, leave it out with - {name}; otherwise group its levels."
        )
