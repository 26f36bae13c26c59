"""How many rows lie in each cell of the factors that share a term. A number with two values counts as a factor."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from math import prod

import numpy as np

from regsel_formula.design.summaries import FactorSummary, Summary
from regsel_formula.linalg.arrays import Floats
from regsel_formula.tables.model import Column, Labels, Level

# Past this many in all the tables, the design is far too wide to be fitted.
_MOST_CELLS = 2**21


@dataclass(frozen=True, slots=True, eq=False)
class CrossTable:
    """A contingency table. `counts` has an axis for each factor of `levels`, in order."""

    levels: Mapping[str, Sequence[Level]]
    counts: Floats

    @property
    def n_cells(self) -> int:
        """How many have rows."""
        return int(np.count_nonzero(self.counts))

    def margin(self, names: Sequence[str]) -> CrossTable:
        """The table of some of its factors."""
        axes = list(self.levels)
        first = np.moveaxis(self.counts, [axes.index(name) for name in names], range(len(names)))
        counts = first.sum(axis=tuple(range(len(names), len(axes))))
        return CrossTable({name: self.levels[name] for name in names}, counts)

    def times(self, other: CrossTable) -> CrossTable:
        """The table of both sets of factors, were they independent."""
        return CrossTable({**self.levels, **other.levels}, np.multiply.outer(self.counts, other.counts))

    def merge(self, other: CrossTable) -> CrossTable:
        """With the rows of a table of the same factors, which may have other levels."""
        levels = {
            name: tuple(dict.fromkeys([*own, *other.levels[name]])) for name, own in self.levels.items()
        }
        counts = np.zeros([len(each) for each in levels.values()])
        for table in self, other:
            places = ({level: i for i, level in enumerate(each)} for each in levels.values())
            own = (
                [place[level] for level in table.levels[name]]
                for name, place in zip(levels, places, strict=True)
            )
            counts[np.ix_(*own)] += table.counts
        return CrossTable(levels, counts)


# For each set of variables that share a term, the table of the factors among them, if there are two or more.
type CrossTables = Mapping[tuple[str, ...], CrossTable]
NO_FACTORS = CrossTable({}, np.ones(()))


def is_discrete(summary: Summary) -> bool:
    return isinstance(summary, FactorSummary) or summary.n_values <= 2


def coded(column: Column, summary: Summary) -> Labels:
    """A discrete variable's values, with codes for only the levels that have rows."""
    if isinstance(column, Labels):
        is_present = np.array([level in summary.counts for level in column.levels])
        if is_present.all():
            return column
        return Labels((np.cumsum(is_present) - 1)[column.codes], tuple(compress(column.levels, is_present)))
    levels = tuple(summary.counts)
    return Labels((column != levels[0]).view(np.int8), levels)


def cross_tabulate(groups: Iterable[tuple[str, ...]], factors: Mapping[str, Labels]) -> CrossTables:
    wanted = {group: names for group in groups if len(names := tuple(v for v in group if v in factors)) > 1}
    shapes = {names: [len(factors[name].levels) for name in names] for names in wanted.values()}
    if sum(map(prod, shapes.values())) > _MOST_CELLS:
        return {}
    tables = {}
    for names, shape in shapes.items():
        cells = factors[names[0]].codes.astype(np.intp)
        for name, count in zip(names[1:], shape[1:], strict=True):
            cells *= count
            cells += factors[name].codes
        counts = np.bincount(cells, minlength=prod(shape)).reshape(shape).astype(float)
        tables[names] = CrossTable({name: factors[name].levels for name in names}, counts)
    return {group: tables[names] for group, names in wanted.items()}


def merge_tables(first: CrossTables, second: CrossTables, summaries: Mapping[str, Summary]) -> CrossTables:
    """`summaries`, those of all the rows, tell which numbers still have two values at most."""
    merged = {}
    for group in first.keys() & second.keys():
        if len(names := [name for name in first[group].levels if is_discrete(summaries[name])]) > 1:
            merged[group] = first[group].margin(names).merge(second[group].margin(names))
    return {group: merged[group] for group in first if group in merged}
