"""Ticks whose labels are whole numbers to read, with no offset or multiplier in a corner, and that do not touch."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axis import Axis, XAxis
from matplotlib.ticker import Formatter, Locator, MaxNLocator, NullFormatter, NullLocator, ScalarFormatter

from regsel_formula.report.plots.numbers import number, tick_numbers

_STEPS = [1, 2, 5, 10]
_MOST_TICKS = 9
# Matplotlib measures an axis in labels, each three times as wide as the font's size. That is about so many digits.
_DIGITS_IN_A_SPACE = 4.7


def tidy(axis: Axis) -> None:
    """Names and dates are left as they are."""
    if axis.get_scale() == "log":
        axis.set_major_locator(_LogTicks())
        axis.set_major_formatter(_log_label)
        axis.set_minor_locator(NullLocator())
        axis.set_minor_formatter(NullFormatter())
    elif isinstance(axis.get_major_formatter(), ScalarFormatter):
        axis.set_major_formatter(_Plain())
        if isinstance(locator := axis.get_major_locator(), MaxNLocator):
            axis.set_major_locator(_EvenTicks(locator))


def _log_label(value: float, place: float | None = None) -> str:
    return number(value, 12)


class _Plain(Formatter):
    """Labels that each give the whole value."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return number(x, 8)

    def format_ticks(self, values: list[float]) -> list[str]:
        return tick_numbers(map(float, values))


class _RoomyTicks(Locator):
    """The first of some choices of ticks whose labels have room."""

    def __init__(self) -> None:
        # One drawing asks for the ticks of the same range and room many times.
        self._known: tuple[object, list[float]] = None, []

    def choices(self, low: float, high: float) -> Iterator[Any]:
        raise NotImplementedError

    def room_needed(self, ticks: Any, low: float, high: float) -> float:
        """How many times the least gap between these ticks goes into the axis."""
        return float((high - low) / np.diff(ticks).min())

    def labels(self, ticks: Any) -> list[str]:
        return tick_numbers(ticks.tolist())

    def __call__(self) -> Sequence[float]:
        assert isinstance(self.axis, Axis)
        low, high = sorted(self.axis.get_view_interval())
        asked = low, high, self.axis.get_tick_space()
        if self._known[0] != asked:
            self._known = asked, self._choose(*asked, is_across=isinstance(self.axis, XAxis))
        return list(self._known[1])

    def _choose(self, low: float, high: float, room: int, is_across: bool) -> list[float]:
        slack, best = 1e-9 * (high - low), list[float]()
        for ticks in self.choices(low, high):
            ticks = ticks[(ticks >= low - slack) & (ticks <= high + slack)]
            if len(ticks) < 2:
                best = best or ticks.tolist()
                continue
            best = ticks.tolist()
            digits = max(len(text) - (text.count(",") + text.count(".")) / 2 for text in self.labels(ticks))
            spaces = (digits + 1) / _DIGITS_IN_A_SPACE if is_across else 1
            is_roomy = self.room_needed(ticks, low, high) * spaces <= room + 0.5
            if is_roomy and len(ticks) <= _MOST_TICKS:
                break
        return best


class _EvenTicks(_RoomyTicks):
    """`rule` is the plot's own, which may ask for integers."""

    def __init__(self, rule: MaxNLocator) -> None:
        super().__init__()
        self.rule = rule

    def choices(self, low: float, high: float) -> Iterator[Any]:
        for count in range(_MOST_TICKS, 0, -1):
            self.rule.set_params(nbins=count, steps=_STEPS)
            yield np.asarray(self.rule.tick_values(low, high))


class _LogTicks(_RoomyTicks):
    """Even ticks within a short range; 1, 2 and 5 over a few powers of ten; beyond that, only such powers."""

    def choices(self, low: float, high: float) -> Iterator[Any]:
        if high < 5 * low:
            yield from _EvenTicks(MaxNLocator()).choices(low, high)
            return
        powers = np.arange(np.floor(np.log10(low)), np.ceil(np.log10(high)) + 1).clip(-307, 307)
        for leading in [1, 2, 5], [1, 3]:
            yield np.unique(np.outer(10**powers, leading))
        for stride in 1, 2, 3, 5, 10, 20, 50, 100:
            yield np.unique(10 ** powers[powers % stride == 0])

    def room_needed(self, ticks: Any, low: float, high: float) -> float:
        return super().room_needed(np.log(ticks), np.log(low), np.log(high))

    def labels(self, ticks: Any) -> list[str]:
        return list(map(_log_label, ticks))

    def nonsingular(self, v0: float, v1: float) -> tuple[float, float]:
        return (v0 / 2, v1 * 2) if v0 == v1 else (v0, v1)
