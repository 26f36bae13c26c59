"""The columns of a design matrix: where each term's are, their names, and their values."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from math import prod
from typing import Any

import numpy as np

from regsel_formula.design.coding import Coding, code_terms
from regsel_formula.errors import DataError
from regsel_formula.language.limits import MOST_COLUMNS
from regsel_formula.language.syntax import backticked
from regsel_formula.language.terms import Powers, Term, raised
from regsel_formula.linalg.arrays import Floats, Ints

# A column's dummies: each factor's level, by position.
Cell = tuple[tuple[str, int], ...]


@dataclass(frozen=True, slots=True)
class Run:
    """Adjacent columns of one term: a product of powers, times each product of some factors' dummies.

    Attributes:
        dummies: For each factor, the levels that get a column. The first factor varies fastest.
    """

    term: int
    numeric: Powers
    dummies: tuple[tuple[str, range], ...]
    start: int

    @property
    def width(self) -> int:
        return prod(len(levels) for _, levels in self.dummies) if self.dummies else 1

    @property
    def coding(self) -> Coding:
        return tuple((name, bool(levels.start)) for name, levels in self.dummies)

    def cells(self) -> Iterator[Cell]:
        backwards = ([(name, level) for level in levels] for name, levels in reversed(self.dummies))
        return (cell[::-1] for cell in product(*backwards))


@dataclass(frozen=True)
class Layout:
    """Column 0 holds ones, whether or not there is an intercept; the terms' columns follow.

    Attributes:
        levels: Of each categorical variable, the reference first.
    """

    intercept: bool
    terms: tuple[Term, ...]
    levels: Mapping[str, tuple[str, ...]]
    runs: tuple[Run, ...]

    @classmethod
    def of(cls, terms: Sequence[Term], intercept: bool, levels: Mapping[str, tuple[str, ...]]) -> "Layout":
        # However it is coded, a term has at least these.
        _check_width(sum(prod(len(levels[v]) - 1 for v, _ in t.powers if v in levels) for t in terms))
        codings = code_terms(terms, intercept, frozenset(levels))
        return cls.coded(terms, intercept, levels, [codings.get(term, ((),)) for term in terms])

    @classmethod
    def coded(
        cls,
        terms: Sequence[Term],
        intercept: bool,
        levels: Mapping[str, tuple[str, ...]],
        codings: Sequence[Sequence[Coding]],
    ) -> "Layout":
        runs, start = [], 1
        for number, term in enumerate(terms):
            numeric = tuple(part for part in term.powers if part[0] not in levels)
            for coding in codings[number]:
                dummies = tuple((name, range(reduced, len(levels[name]))) for name, reduced in coding)
                runs.append(Run(number, numeric, dummies, start))
                start += runs[-1].width
        _check_width(start - 1)
        return cls(intercept, tuple(terms), levels, tuple(runs))

    def only(self, terms: Sequence[int]) -> "Layout":
        """These terms, in order, with the columns that they have here."""
        numbers, runs, start = {old: new for new, old in enumerate(terms)}, [], 1
        for run in self.runs:
            if run.term in numbers:
                runs.append(Run(numbers[run.term], run.numeric, run.dummies, start))
                start += run.width
        return replace(self, terms=tuple(self.terms[term] for term in terms), runs=tuple(runs))

    @cached_property
    def width(self) -> int:
        return self.runs[-1].start + self.runs[-1].width if self.runs else 1

    @cached_property
    def blocks(self) -> tuple[Ints, ...]:
        """Each term's columns."""
        widths = [0] * len(self.terms)
        for run in self.runs:
            widths[run.term] += run.width
        columns, stops = np.arange(self.width), np.cumsum(widths) + 1
        return tuple(columns[stop - width : stop] for stop, width in zip(stops.tolist(), widths, strict=True))

    @property
    def first(self) -> int:
        """The first column that has a coefficient."""
        return 0 if self.intercept else 1

    @property
    def columns(self) -> Ints:
        """Those that have coefficients."""
        return np.arange(self.first, self.width)

    @cached_property
    def variables(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for term in self.terms for name, _ in term.powers))

    @cached_property
    def names(self) -> list[str]:
        """Of the coefficients."""
        names = [self.name(run, run.numeric, cell) for run in self.runs for cell in run.cells()]
        return ["Intercept"] * self.intercept + names

    def name(self, run: Run, numeric: Powers, cell: Cell) -> str:
        """Of a column like those of `run`, but with these powers."""
        parts = {name: raised(name, power) for name, power in numeric}
        for (name, level), (_, levels) in zip(cell, run.dummies, strict=True):
            parts[name] = f"{name}[{'T.' if levels.start else ''}{self.levels[name][level]}]"
        joined = ":".join([parts[name] for name, _ in self.terms[run.term].powers if name in parts])
        return backticked(joined) if joined == "Intercept" else joined or "Intercept"

    def fill(self, out: Floats, values: Mapping[str, Any], centers: Mapping[str, float]) -> None:
        """Write the columns into `out`, in Fortran order. `values` holds numbers, or positions in `levels`."""
        powers: dict[tuple[str, int], Floats] = {}

        def power_of(name: str, power: int) -> Floats:
            # Not recursive: a closure that holds itself would keep the rows until garbage is collected.
            if (name, 1) not in powers:
                powers[name, 1] = values[name] - centers[name] if name in centers else values[name]
            for k in range(2, power + 1):
                if (name, k) not in powers:
                    powers[name, k] = powers[name, k - 1] * powers[name, 1]
            return powers[name, power]

        out[:, 0] = 1
        for run in self.runs:
            parts = [power_of(*part) for part in run.numeric]
            if run.dummies:
                _scatter(out[:, run.start : run.start + run.width], run, values, parts)
            elif len(parts) == 1:
                out[:, run.start] = parts[0]
            else:
                np.multiply(prod(parts[1:-1], start=parts[0]), parts[-1], out=out[:, run.start])


def _scatter(out: Floats, run: Run, codes: Mapping[str, Ints], parts: list[Floats]) -> None:
    """Each row has at most one column of the run that is not zero."""
    size, stride = len(out), len(out)
    places, hit = np.arange(size), np.ones(size, dtype=bool)
    for name, levels in run.dummies:
        column = codes[name] - levels.start
        hit &= column >= 0
        places += np.maximum(column, 0) * stride
        stride *= len(levels)
    if out.size:
        out[:] = 0
        out.reshape(-1, order="F")[places] = prod(parts, start=hit.astype(float))


def _check_width(width: int) -> None:
    if width > MOST_COLUMNS:
        raise DataError(
            f"With these levels the terms make at least {width:,} columns, and the limit is {MOST_COLUMNS:,}. "
            "Cross fewer variables, or group the rare levels of the largest factors."
        )
