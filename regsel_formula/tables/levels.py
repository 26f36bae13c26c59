"""The levels of categorical columns: one order for all parts of a table, and a model's own for new data."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from regsel_formula.tables.model import Labels, Level, level_text, level_texts, once_per_levels
from regsel_formula.tables.notation import Notation


def relabelled(column: Labels, levels: Iterable[Level | None], order: Sequence[Level] = ()) -> Labels:
    """The column with each level replaced. None is a missing value, and levels that are shown alike merge.

    The new levels begin with those of `order`.
    """
    found = {level_text(level): (place, level) for place, level in enumerate(order)}
    places = [-1 if x is None else found.setdefault(level_text(x), (len(found), x))[0] for x in levels]
    codes = (
        column.codes if places == [*range(len(places))] else np.array([*places, -1], np.int32)[column.codes]
    )
    return replace(column, codes=codes, levels=tuple(level for _, level in found.values()))


def common_order(orders: Collection[tuple[Level, ...]], levels: Collection[Level]) -> tuple[Level, ...]:
    """The one among the parts' orders that has all the levels and agrees with the others; or else ()."""
    longest = max(orders, key=len)
    places = {level: place for place, level in enumerate(longest)}
    if all(level in places for some in (levels, *orders) for level in some):
        return (
            longest if all(list(order) == sorted(order, key=places.__getitem__) for order in orders) else ()
        )
    return ()


def are_codes(numerals: Collection[str]) -> bool:
    """Whether reading them as numbers would lose something: 007, 1E2, or 1.1 beside 1.10."""
    if any(re.fullmatch(r"\s*(?:[-+]?0\d.*|\d+[eE]\d+)\s*", text) for text in numerals):
        return True
    spellings = {re.sub(r"[.,]0*$", "", text) for text in numerals}
    return len({re.sub(r"([.,]\d*?)0+$", r"\1", text).lstrip("+") for text in spellings}) < len(spellings)


def exact_numbers(texts: Sequence[Level], notation: Notation) -> list[Level | None]:
    """The number that each text spells, or None. Whole numbers keep every digit."""
    spelt = [text for text in map(str, texts) if notation.number.match(text.strip())]
    numbers = notation.numbers(pa.array(spelt, pa.string()))
    assert numbers is not None
    found: dict[Level, Level] = {}
    for text, number in zip(spelt, numbers.tolist(), strict=True):
        whole = re.fullmatch(r"([-+]?\d{16,400})(?:[.,]0*)?", text.strip())
        if not np.isnan(number):
            found[text] = int(whole[1]) if whole else number
    return [found.get(text) for text in texts]


def matched(column: Labels, known: Sequence[Level], notation: Notation) -> Labels:
    """New data's labels as the levels of a model that they stand for, such as True for 1, or 7 for "7.0".

    Others stay as they are. Text stands for a number only where the model's levels are numbers, so the codes
    "1.1" and "1.10" stay apart even if the new data has only one of them.
    """
    by_text, texts = _by_text(known), level_texts(column.levels)
    if by_text.keys() >= (distinct := set(texts)):
        levels = tuple(map(by_text.__getitem__, texts))
        return replace(column, levels=levels) if len(distinct) == len(texts) else relabelled(column, levels)
    by_value = {value: level for level in known if not isinstance(level, str) for value in _values_of(level)}
    by_value |= {level: level for level in known if not isinstance(level, str)}

    def match(level: Level, number: Level | None) -> Level:
        text = level_text(level)
        for spelling in (
            text,
            text.capitalize() if text.lower() in _TRUTH else re.sub(r"^(-?\d+)\.0*$", r"\1", text),
        ):
            if spelling in by_text:
                return by_text[spelling]
        value = _TRUTH.get(text.lower(), level if number is None else number)
        return by_value.get(value, value) if by_value else level

    return relabelled(column, map(match, column.levels, exact_numbers(column.levels, notation), strict=True))


@once_per_levels
def _by_text(levels: Sequence[Level]) -> dict[str, Level]:
    return dict(zip(level_texts(tuple(levels)), levels, strict=True))


_TRUTH: dict[str, Level] = {"true": True, "false": False}


def _values_of(level: Level) -> list[Level]:
    """The short decimal for which a level with a long tail stands, such as 0.3 for a float32 0.3 that was widened."""
    if not isinstance(level, float) or len(repr(level)) < 10 or not 1e-30 < abs(level) < 1e30:
        return []
    types = (np.float16, np.float32) if abs(level) < 65504 else (np.float32,)
    return [
        float(f"{level:.15g}"),
        *(float(str(kind(level))) for kind in types if float(kind(level)) == level),
    ]


def as_labels(numbers: object) -> Labels:
    codes, values = pd.factorize(numbers)
    return Labels(codes, tuple(values.tolist()))
