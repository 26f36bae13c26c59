"""What the rows say about one variable. Summaries of separate rows merge into that of them all."""

from collections.abc import Iterator, Mapping, Sequence, ValuesView
from dataclasses import dataclass
from datetime import UTC
from functools import cached_property
from itertools import compress, count, repeat
from math import ceil, floor, isclose, isfinite, sqrt
from operator import is_

import numpy as np

from regsel_formula.language.limits import MOST_POWER
from regsel_formula.linalg.arrays import Floats, Ints
from regsel_formula.tables.model import Dates, Labels, Level, level_texts, time_text

_ENOUGH_VALUES = MOST_POWER + 1
# A number with no more values than this is shown at each of them.
_FEW_VALUES = 8
_CELLS_AT_ONCE = 2**15


@dataclass(frozen=True, slots=True)
class NumericSummary:
    """A numeric variable's mean, spread and range.

    Attributes:
        squares: The sum of squares about the mean.
        low, high: NaN in a loaded model.
        values: The distinct values, or None if there are more than any power could need.
        is_date: Whether they are dates, in days since 1970.
        has_zone: Whether those have a time zone, and so count in UTC.
        saved_far: In a loaded model, `far`.
    """

    n: int
    mean: float
    squares: float
    low: float
    high: float
    values: frozenset[float] | None
    is_date: bool = False
    has_zone: bool = False
    saved_far: Sequence[float] | None = None

    @classmethod
    def of_each(cls, columns: Sequence[Floats]) -> Iterator[NumericSummary]:
        """Of columns of one length. Short ones are taken together, as a call costs more than they do."""
        n = len(columns[0]) if columns else 1
        step = max(_CELLS_AT_ONCE // n, 1)
        for first in range(0, len(columns), step):
            rows = np.array(columns[first : first + step]) if step > 1 else columns[first][None]
            means = np.add.reduce(rows, axis=1) / n
            centered, head = rows - means[:, None], np.sort(rows[:, :64])
            facts = means, np.einsum("ij,ij->i", centered, centered), rows.min(axis=1), rows.max(axis=1)
            has_many = (head[:, 1:] != head[:, :-1]).sum(axis=1) + 1 >= _ENOUGH_VALUES
            for row, own in enumerate(
                zip(*(fact.tolist() for fact in facts), has_many.tolist(), strict=True)
            ):
                mean, squares, low, high, many = own
                if low == high:  # a rounded mean would leave a constant not quite zero when centered
                    mean, squares = low, 0.0
                yield cls(
                    n, mean, squares, low, high, None if many else _distinct_values(rows[row], low, high)
                )

    def merge(self, other: NumericSummary) -> NumericSummary:
        n, gap = self.n + other.n, other.mean - self.mean
        values = self.values and other.values and self.values | other.values
        return NumericSummary(
            n,
            self.mean + gap * other.n / n,
            self.squares + other.squares + gap * gap * self.n * other.n / n,
            min(self.low, other.low),
            max(self.high, other.high),
            values if values and len(values) < _ENOUGH_VALUES else None,
            self.is_date,
            self.has_zone or other.has_zone,
        )

    @property
    def far(self) -> Sequence[float] | None:
        """Values past these are far outside the range: by 2 to 3 standard deviations, so that no row's value shows."""
        if not isfinite(self.low) or not (sd := self.sd):
            return self.saved_far
        return [
            self.mean + sd * (floor((self.low - self.mean) / sd) - 2),
            self.mean + sd * (ceil((self.high - self.mean) / sd) + 2),
        ]

    def shown(self, value: float) -> str:
        """One of its values, for a remark."""
        return date_text(value, self.has_zone) if self.is_date else f"{value:.5g}"

    @property
    def sd(self) -> float:
        return sqrt(self.squares / max(self.n - 1, 1))

    @property
    def span(self) -> tuple[float, float]:
        """The range, or without one a stretch about the mean."""
        reach = 1.5 * self.sd
        return (self.low, self.high) if isfinite(self.low) else (self.mean - reach, self.mean + reach)

    @property
    def counts_rows(self) -> bool:
        """Whether it has the range and the spread of 1, 2, ..., n."""
        spread = self.n * (self.n**2 - 1) / 12
        return (
            self.low in (0, 1) and self.high - self.low + 1 == self.n > 50 and isclose(self.squares, spread)
        )

    @property
    def n_values(self) -> int:
        return len(self.values) if self.values else _ENOUGH_VALUES

    @property
    def few_values(self) -> Sequence[float] | None:
        return sorted(self.values) if self.values and len(self.values) <= _FEW_VALUES else None

    @property
    def counts(self) -> dict[Level, int]:
        """How many rows have each value, of a number that has one or two."""
        low, *high = sorted(self.values or ())
        upper = {value: round(self.n * (self.mean - low) / (value - low)) for value in high}
        return {low: self.n - sum(upper.values()), **upper}  # type: ignore[dict-item]

    @property
    def levels(self) -> Sequence[float] | None:
        """The two values of a number that has just two, and so can count as a factor."""
        return sorted(self.values) if self.values and len(self.values) == 2 else None


def date_text(days: float, has_zone: bool = False) -> str:
    moment = Dates.of_days(np.array([days])).local[0].astype("M8[s]").item()
    return time_text(moment.replace(tzinfo=UTC if has_zone else None))


def _distinct_values(column: Floats, low: float, high: float) -> frozenset[float] | None:
    values = {low, high, *column[:32].tolist()}
    if len(column) > 32 and len(values) < _ENOUGH_VALUES:
        unseen = np.ones(len(column), dtype=bool)
        for value in values:
            unseen &= column != value
        values.update(np.unique(column[unseen])[:_ENOUGH_VALUES].tolist())
    return frozenset(values) if len(values) < _ENOUGH_VALUES else None


class LevelCounts(Mapping[Level, int]):
    """The counts of those levels that have rows. Those over one tuple of levels add up without a look at any."""

    def __init__(self, levels: tuple[Level, ...], counts: Ints) -> None:
        self._levels, self._counts = levels, counts

    @classmethod
    def of(cls, counts: Mapping[Level, int]) -> LevelCounts:
        return (
            counts if isinstance(counts, cls) else cls(tuple(counts), np.array([*counts.values()], np.intp))
        )

    @cached_property
    def present(self) -> tuple[Level, ...]:
        return self._levels if self._counts.all() else tuple(compress(self._levels, self._counts.tolist()))

    @cached_property
    def _by_level(self) -> dict[Level, int]:
        return dict(zip(self.present, self._counts[self._counts > 0].tolist(), strict=True))

    @cached_property
    def _places(self) -> dict[Level, int]:
        return dict(zip(self._levels, count()))

    def __getitem__(self, level: Level) -> int:
        return self._by_level[level]

    def __iter__(self) -> Iterator[Level]:
        return iter(self.present)

    def __len__(self) -> int:
        return int(np.count_nonzero(self._counts))

    def values(self) -> ValuesView[int]:
        return self._by_level.values()

    def __add__(self, other: LevelCounts) -> LevelCounts:
        if self._levels is other._levels:
            return LevelCounts(self._levels, self._counts + other._counts)
        theirs = other._counts[other._counts > 0]
        places = np.fromiter(map(self._places.get, other.present, repeat(-1)), np.intp, len(theirs))
        counts = np.concatenate([self._counts, theirs[is_new := places < 0]])
        counts[places[~is_new]] += theirs[~is_new]
        new = tuple(compress(other.present, is_new.tolist()))
        both = LevelCounts(self._levels + new, counts)
        both._places = self._places | dict(zip(new, count(len(self._levels)))) if new else self._places
        return both


@dataclass(frozen=True)
class FactorSummary:
    """How many rows each of a factor's levels has, and the user's own order of levels, if any."""

    counts: Mapping[Level, int]
    declared: tuple[Level, ...] = ()

    @classmethod
    def of(cls, column: Labels) -> FactorSummary:
        counts = LevelCounts(column.levels, np.bincount(column.codes, minlength=len(column.levels)))
        return cls(counts, column.levels if column.declared else ())

    def merge(self, other: FactorSummary) -> FactorSummary:
        # Parts that disagree on the order, as files' own dictionaries do, declare nothing.
        return FactorSummary(
            LevelCounts.of(self.counts) + LevelCounts.of(other.counts),
            self.declared if self.declared == other.declared else (),
        )

    @cached_property
    def levels(self) -> tuple[Level, ...]:
        present = LevelCounts.of(self.counts).present
        if self.declared:
            return (
                present
                if present is self.declared
                else tuple(filter(set(present).__contains__, self.declared))
            )
        is_mixed = len(set(map(type, present))) > 1
        levels = tuple(
            sorted(present, key=(lambda level: (isinstance(level, str), level)) if is_mixed else None)
        )
        return present if all(map(is_, levels, present, strict=True)) else levels

    @cached_property
    def texts(self) -> tuple[str, ...]:
        texts = level_texts(self.levels)
        return tuple(dict.fromkeys(texts)) if len(set(map(type, self.levels))) > 1 else texts


type Summary = NumericSummary | FactorSummary
