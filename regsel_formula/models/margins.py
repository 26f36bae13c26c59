"""Predictive margins: rows of the design matrix, averaged over some factors by their shares of the rows.

Marginal means are such averages. So is the prediction for a row with a level or a cell that the model has not
seen, which gets that term's average contribution. Neither depends on how the model is spelled or coded.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import combinations
from typing import Any

import numpy as np

from regsel_formula.design.cells import NO_FACTORS, CrossTable
from regsel_formula.design.encoder import Encoder
from regsel_formula.design.evaluate import UNSEEN, Evaluator, in_order, recode
from regsel_formula.design.formula import summarized_names
from regsel_formula.design.partition import split_by
from regsel_formula.design.summaries import FactorSummary
from regsel_formula.errors import ModelError
from regsel_formula.linalg.arrays import Bools, Floats, Ints, concatenate
from regsel_formula.linalg.sparse_rows import Matrix, SparseRows, scale_rows, sum_rows, written_out
from regsel_formula.models.estimate import PointEstimate
from regsel_formula.tables.model import Column, Dates, Labels, Level, level_texts

_CELLS_AT_ONCE, _MOST_CELLS = 2**22, 5 * 10**7
# With more sets of factors than this in aliased terms, the cause is too few rows and not an empty cell.
_MOST_ALIASED_SETS = 12


@dataclass(frozen=True, slots=True)
class Points:
    """Settings of the predictors, one in each row.

    Attributes:
        columns: Values of the table's columns.
        levels: Of some factors that are expressions, such as I(x > 5), in place of their computed values.
        nudge: A column, and an imaginary step that is added to it to find a slope.
    """

    size: int
    columns: Mapping[str, Column | Dates]
    levels: Mapping[str, Labels] = field(default_factory=dict)
    nudge: tuple[str, complex] | None = None

    def take(self, rows: Ints) -> Points:
        columns = {name: column[rows] for name, column in self.columns.items()}
        return Points(len(rows), columns, {name: own[rows] for name, own in self.levels.items()}, self.nudge)

    def crossed(self, table: CrossTable, encoder: Encoder) -> tuple[Points, Floats]:
        """Each point in each of the table's cells that has rows, the cells varying fastest; and their shares."""
        cells, shares = np.argwhere(table.counts), table.counts[table.counts > 0] / table.counts.sum()
        points = self.take(np.repeat(np.arange(self.size), len(shares)))
        columns, levels = dict(points.columns), dict(points.levels)
        column_of = {name: column for column, name in encoder.column_variables.items()}
        for (name, own), codes in zip(table.levels.items(), cells.T, strict=True):
            labels = Labels(np.tile(codes, self.size), tuple(own))
            if name not in column_of:
                levels[name] = labels
            elif isinstance(encoder.summaries[name], FactorSummary):
                columns[column_of[name]] = labels
            else:
                columns[column_of[name]] = np.array(own, dtype=float)[labels.codes]
        return replace(points, columns=columns, levels=levels), shares

    def evaluator(self, encoder: Encoder) -> Evaluator:
        columns = {
            c: in_order(own, encoder.orders[c]) if c in encoder.orders else own
            for c, own in self.columns.items()
        }
        if self.nudge and (column := self.nudge[0]) in columns:
            columns[column] = np.add(columns[column], self.nudge[1])  # type: ignore[arg-type]
        return Evaluator(columns, self.size, encoder.state, encoder.dates)


def shares_of(encoder: Encoder, names: Sequence[str], equal: bool = False) -> CrossTable:
    """The table of some factors of one term: as the rows have it, or with `equal` cells."""
    if len(names) > 1 and not equal:
        for table in (encoder.cross_tables or {}).values():
            if table.levels.keys() >= set(names):
                return table.margin(names)
    counts = (encoder.summaries[name].counts for name in names)
    singles = (
        CrossTable({name: tuple(own)}, np.ones(len(own)) if equal else np.array([*own.values()], dtype=float))
        for name, own in zip(names, counts, strict=True)
    )
    return reduce(CrossTable.times, singles, NO_FACTORS)


def average_rows(encoder: Encoder, points: Points, over: Collection[str], equal: bool = False) -> Matrix:
    """Rows [1 X offset], one for each point, averaged over the factors named in `over`.

    They are sparse if each has its own level of a large factor.
    """
    if not (large := encoder.apart):
        return _average_terms(encoder, points, over, equal)
    rows, variable = _average_terms(large.rest, points, over, equal), encoder.variables[large.name]
    names = [name for name in summarized_names([variable], encoder.column_variables) if name in over]
    table = shares_of(encoder, names, equal)
    used = _varying(encoder, points, variable.columns, table)
    is_alike = bool(names) and not used.columns and not used.levels
    crossed, shares = (used.take(np.arange(1)) if is_alike else used).crossed(table, encoder)
    own = (
        crossed.levels[large.name]
        if large.name in crossed.levels
        else crossed.evaluator(encoder).value(variable)
    )
    codes = recode(own, encoder.layout.levels[large.name])
    rows[:, 1:] += np.where((codes < 0).reshape(-1, len(shares)).any(axis=1), np.nan, 0)[:, None]
    if not names:
        return large.columns.rows(rows, codes)
    by_cell = large.columns.rows(np.zeros((len(codes), rows.shape[1])), codes)
    whole = np.zeros((len(rows), large.columns.width), rows.dtype)
    whole += _weighted_sums(by_cell, np.tile(shares, (len(codes) // len(shares), 1)))
    whole[:, large.columns.others] = rows
    return whole


def _weighted_sums(by_cell: Matrix, weights: Floats) -> Floats:
    """Of each point's rows, which stand together. `weights` is (points, cells)."""
    if not isinstance(by_cell, SparseRows):
        return np.asarray(
            np.einsum("ic,icj->ij", weights, np.nan_to_num(by_cell).reshape(*weights.shape, -1))
        )
    weighted = scale_rows(replace(by_cell, full=np.nan_to_num(by_cell.full)), weights.ravel())
    return written_out(sum_rows(weighted, np.arange(weights.size) // weights.shape[1], len(weights)))


def _varying(encoder: Encoder, points: Points, used: Iterable[str], table: CrossTable) -> Points:
    """With only those of these columns that the table does not average over."""
    varying = [c for c in points.columns.keys() & used if encoder.column_variables.get(c) not in table.levels]
    return replace(points, columns={column: points.columns[column] for column in varying})


def _average_terms(encoder: Encoder, points: Points, over: Collection[str], equal: bool) -> Floats:
    """Only the factors that a term holds matter to its average, so the table of all the factors is never built."""
    layout, rows = (
        encoder.layout,
        np.zeros((points.size, encoder.layout.width + 1), complex if points.nudge else float),
    )
    rows[:, 0] = 1
    groups = defaultdict(list)
    for number, term in enumerate(layout.terms):
        names = summarized_names(
            [encoder.variables[name] for name, _ in term.powers], encoder.column_variables
        )
        groups[tuple(name for name in names if name in over)].append(number)
    parts = [(names, layout.only(terms), (), terms) for names, terms in groups.items()]
    for offset in encoder.offsets:
        names = tuple(name for name in summarized_names([offset], encoder.column_variables) if name in over)
        parts.append((names, layout.only([]), (offset,), []))  # type: ignore[arg-type]
    for names, own, offsets, terms in parts:
        columns = np.append(concatenate(layout.term_columns[term] for term in terms), -1)
        part = replace(encoder, layout=own, offsets=offsets)
        rows[:, columns] += _average_part(part, points, shares_of(encoder, names, equal))
    return rows


def _average_part(encoder: Encoder, points: Points, table: CrossTable) -> Floats:
    """The columns [X offset] of an encoder whose terms are all averaged over this table."""
    layout, used = encoder.layout, {column for variable in encoder.inputs for column in variable.columns}
    points = _varying(encoder, points, used, table)
    averages = []
    for rows in pieces(points.size if points.columns or points.levels else 1, table.n_cells * layout.width):
        crossed, shares = points.take(rows).crossed(table, encoder)
        evaluator = crossed.evaluator(encoder)
        block = np.empty((crossed.size, layout.width + 1), complex if points.nudge else float, "F")
        with np.errstate(all="ignore"):
            values = encoder.values(evaluator)
            values |= {name: recode(own, layout.levels[name]) for name, own in crossed.levels.items()}
            layout.fill(block, values, encoder.working_centers, encoder.state)
            block[:, -1] = encoder.offset(evaluator)
            block[layout.lacks_level(values)] = np.nan
            averages.append((block.T[1:].reshape(layout.width, len(rows), len(shares)) @ shares).T)
    return np.vstack(averages)


def check_grid(cells: int) -> None:
    if cells > _MOST_CELLS:
        raise ModelError(
            "That grid of values is too large. Ask for fewer variables, or give a few values with at=."
        )


def as_grid(rows: Matrix) -> Floats:
    """Written out, unless they are too many."""
    if isinstance(rows, SparseRows):
        check_grid(len(rows) * rows.width)
    return written_out(rows)


def pieces(count: int, cells_each: int) -> list[Ints]:
    """So many rows, in runs that are small enough to encode at once."""
    return np.array_split(np.arange(count), min(1 + count * cells_each // _CELLS_AT_ONCE, max(count, 1)))


def average_where_estimable(
    model: PointEstimate,
    points: Points,
    over: frozenset[str],
    widen: bool = False,
    less: Points | None = None,
) -> Matrix:
    """As `average_rows`; but where that average cannot be estimated, over only the cells that can.

    With `widen`, a point that no such average serves is averaged over the other factors of a term as well.
    With `less`, each row is the difference from one of those points, in the same cells.
    """
    encoder = model.encoder

    def averaged(points: Points, less: Points | None, over: frozenset[str]) -> Matrix:
        rows: Any = average_rows(encoder, points, over)
        return rows - average_rows(encoder, less, over) if less else rows  # type: ignore[no-any-return]

    rows = averaged(points, less, over)
    waiting = np.flatnonzero(~model.estimable(rows))
    aliased = _aliased_sets(model) if len(waiting) else []
    if not any(widen or over.intersection(names) for names in aliased):
        return rows
    rows = as_grid(rows)
    narrow = list(dict.fromkeys(own for names in aliased if (own := tuple(v for v in names if v in over))))
    narrow.sort(key=len, reverse=True)
    # Try the cells of each set of factors, then of each pair of sets, and at last of whole terms.
    for sets in [*zip(narrow), *combinations(narrow, 2), *zip(aliased if widen else ())]:
        rest = [name for name in sets[-1] if name not in sets[0]]
        table = shares_of(encoder, sets[0]).times(shares_of(encoder, rest))
        for piece in pieces(len(waiting), table.n_cells * rows.shape[1]) if len(waiting) else ():
            crossed, shares = points.take(waiting[piece]).crossed(table, encoder)
            subtracted = less and less.take(waiting[piece]).crossed(table, encoder)[0]
            by_cell = averaged(crossed, subtracted, over - table.levels.keys())
            weights = model.estimable(by_cell).reshape(len(piece), -1) * shares
            is_served = weights.any(axis=1)
            sums = _weighted_sums(by_cell, weights)
            rows[waiting[piece][is_served]] = sums[is_served] / weights[is_served].sum(axis=1, keepdims=True)
        waiting = waiting[~model.estimable(rows[waiting])]
    return rows


def _factor_sets(encoder: Encoder) -> list[tuple[str, ...]]:
    """The sets of factors that the terms cross, but for those within a larger one; in an order of their own."""
    variables = ([encoder.variables[name] for name, _ in term.powers] for term in encoder.layout.terms)
    every = (summarized_names(each, encoder.column_variables) for each in variables)
    sets = {tuple(name for name in names if name in encoder.factors) for names in every} - {()}
    contained = {part for names in sets for size in range(len(names)) for part in combinations(names, size)}
    return sorted(sets - contained, key=lambda names: (len(names), names))


def _aliased_sets(model: PointEstimate) -> list[tuple[str, ...]]:
    """The sets of factors that could decide whether a point is estimable: those in aliased terms."""
    encoder, layout = model.encoder, model.encoder.layout
    is_estimable = model.estimable_coefficients()
    aliased = (
        t for t, own in zip(layout.terms, layout.coef_columns, strict=True) if not is_estimable[own].all()
    )
    variables = [encoder.variables[name] for term in aliased for name, _ in term.powers]
    involved = set(summarized_names(variables, encoder.column_variables))
    sets = [names for names in _factor_sets(encoder) if involved.intersection(names)]
    return sets if len(sets) <= _MOST_ALIASED_SETS else []


def averaged_rows(model: PointEstimate, points: Points) -> Floats:
    """Rows [1 X offset] for points that the model has no information on, averaged over what it has not seen."""
    encoder, layout = model.encoder, model.encoder.layout
    evaluator, sets = points.evaluator(encoder), _factor_sets(encoder)
    names = sorted({name for own in sets for name in own})
    column_of = {name: column for column, name in encoder.column_variables.items()}
    values = {
        v: evaluator.value(encoder.variables[v]) if v in encoder.variables else points.columns[column_of[v]]
        for v in names
    }
    is_new = {name: _positions(values[name], encoder.summaries[name].counts) == UNSEEN for name in names}
    # A number with two values has a slope, and so a prediction for any third value.
    is_averaged = {
        name: is_new[name] & (name in layout.levels or len(encoder.summaries[name].counts) == 1)
        for name in names
    }
    for own in sets if model.null_space.vectors.size else ():
        is_empty = _in_empty_cell(shares_of(encoder, own), values, is_new)
        is_averaged |= {name: is_averaged[name] | is_empty for name in own}
    patterns, codes = np.unique(
        np.reshape([*is_averaged.values()], (len(names), points.size)).T, axis=0, return_inverse=True
    )
    rows = np.empty((points.size, layout.width + 1))
    for code, alike in split_by(codes.ravel()).items():
        over = frozenset(name for name, is_in in zip(names, patterns[code], strict=True) if is_in)
        rows[alike] = written_out(average_where_estimable(model, points.take(alike), over, widen=True))
    return rows


def _positions(column: Column | Dates, levels: Iterable[Level]) -> Ints:
    return np.asarray(recode(column, level_texts(tuple(levels))))


def _in_empty_cell(
    table: CrossTable, values: Mapping[str, Column | Dates], is_new: Mapping[str, Bools]
) -> Bools:
    """Which points combine known levels of these factors as no row did. A new level stands for any."""
    counts, cell = table.counts, []
    for axis, (name, levels) in enumerate(table.levels.items()):
        counts = np.concatenate([counts, counts.sum(axis=axis, keepdims=True)], axis=axis)
        cell.append(np.where(is_new[name], -1, _positions(values[name], levels)))
    return np.asarray(counts[tuple(cell)] == 0)
