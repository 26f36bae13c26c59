"""The encoder: a ModelSpec at work on batches of rows, both those that it was learned from and new ones."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from formulaic import ModelSpec

from regsel_formula.design.batch import Batch
from regsel_formula.design.cells import CrossTables, is_discrete
from regsel_formula.design.evaluate import Evaluator, Orders, recode
from regsel_formula.design.formula import column_variables
from regsel_formula.design.inverse import Inverse
from regsel_formula.design.layout import Layout
from regsel_formula.design.levels import LevelRules, merging_key
from regsel_formula.design.request import KnownLevels, merged_levels
from regsel_formula.design.response import ResponseCoding
from regsel_formula.design.summaries import FactorSummary, NumericSummary, Summary
from regsel_formula.language.transforms import State, center_of
from regsel_formula.language.variables import Variable, estimates_power
from regsel_formula.linalg.absorbed_solution import AbsorbedColumns
from regsel_formula.linalg.arrays import Floats, Ints
from regsel_formula.linalg.rfactor import block_rows
from regsel_formula.linalg.sparse_rows import SparseRows

# Saved files have absorbed solutions from this many dummies up, so it must not rise.
_MANY_LEVELS = 32
_BLOCK_CELLS = 2**22


class Observations(NamedTuple):
    """A batch's variables, evaluated. `values` has the predictors, as `Encoder.values` gives them.

    With `trials`, y is the share of successes, and the weights include the trials.
    """

    values: dict[str, Any]
    y: Floats
    offset: Floats | float
    weights: Floats | None
    trials: Floats | None


@dataclass(frozen=True, eq=False)
class Encoder:
    """Turns rows into blocks of the design matrix, with all that was learned from the rows before fitting.

    For accuracy, `x:z` is fitted with x and z centered at their means, and converted back. That gives the
    same fitted values only if `x` and `z` are also in the model, so it is done only then.

    Attributes:
        layout: The terms, levels, contrasts and column names, from their ModelSpec.
        state: The ModelSpec's `transform_state`: centers, and what transforms have learned.
        working_centers: The centers of the blocks that are fitted: `centers`, and those added for accuracy.
        variables, summaries: Of all the candidates, even once the layout holds fewer terms.
        cross_tables: None in a model saved in format version 1, which has no counts of levels either.
    """

    layout: Layout
    state: State
    working_centers: Mapping[str, float]
    response: Variable
    coding: ResponseCoding
    level_rules: LevelRules
    offsets: tuple[Variable, ...]
    weight: Variable | None
    variables: Mapping[str, Variable]
    summaries: Mapping[str, Summary]
    orders: Orders
    cross_tables: CrossTables | None
    cluster: Variable | None = None

    @property
    def spec(self) -> ModelSpec:
        return self.layout.spec.update(transform_state=self.state)

    @cached_property
    def centers(self) -> dict[str, float]:
        """Those that the coefficients refer to."""
        found = {name: center_of(name, self.state) for name in self.variables} if self.state else {}
        return {name: center for name, center in found.items() if center is not None}

    @property
    def learned(self) -> State:
        """The state, but for the centers."""
        return {call: own for call, own in self.state.items() if "center" not in own}

    @cached_property
    def inverse(self) -> Inverse:
        """Of the left side."""
        return Inverse.of(self.response.node, self.state)

    @property
    def response_text(self) -> str:
        """The left side, with any power that has been estimated."""
        if not estimates_power(self.response.node):
            return self.response.text
        return f"{self.response.text[:-1]}, {self.state[self.response.name]['power']!r})"

    @cached_property
    def dates(self) -> dict[str, bool]:
        """The columns that count in days, and whether each has a time zone."""
        summaries = ((column, self.summaries[name]) for column, name in self.column_variables.items())
        return {column: s.has_zone for column, s in summaries if isinstance(s, NumericSummary) and s.is_date}

    def new_batch(self, batch: Batch, unseen: str) -> Batch:
        """New rows, checked and ordered as the fitted ones were."""
        batch.check_dates(self.dates)
        return batch.ordered(self.orders, unseen)

    def only(self, terms: Sequence[int], keep_working_centers: bool = True) -> Encoder:
        """The encoder of some of the terms, with the columns that they have here."""
        return self.with_layout(self.layout.only(terms), keep_working_centers)

    def with_layout(self, layout: Layout, keep_working_centers: bool = True) -> Encoder:
        """The encoder of other terms, levels or codings. Without the working centers, any term can then be deleted."""
        kept = self.working_centers.items() if keep_working_centers else ()
        centers = self.centers | {name: at for name, at in kept if layout.can_shift([name])}
        if layout is self.layout and centers == self.working_centers:
            return self
        return replace(self, layout=layout, working_centers=centers)

    @cached_property
    def large_factor(self) -> LargeFactor | None:
        """The main effect with the most levels, if it pays to absorb it."""
        layout = self.layout
        mains = (
            p
            for p in layout.products
            if p.dummies and len(layout.terms[p.term]) == 1 and not layout.is_dense(p)
        )
        largest = max(mains, key=lambda product: product.width, default=None)
        if largest is None or largest.width < _MANY_LEVELS:
            return None
        name, dummies = largest.dummies[0][0], layout.term_columns[largest.term]
        rest = layout.only([term for term in range(len(layout.terms)) if term != largest.term])
        columns = AbsorbedColumns(
            np.delete(np.arange(layout.width + 1), dummies), dummies, len(layout.levels[name])
        )
        is_apart = name not in rest.variables and largest.width >= max(rest.width, 2 * _MANY_LEVELS)
        return LargeFactor(name, largest.term, replace(self, layout=rest), columns, is_apart)

    @property
    def apart(self) -> LargeFactor | None:
        """The large factor, if even a solution absorbs it."""
        return large if (large := self.large_factor) and large.is_apart else None

    @property
    def inputs(self) -> list[Variable]:
        """The variables that a prediction needs."""
        return [*(self.variables[name] for name in self.layout.variables), *self.offsets]

    @property
    def known_levels(self) -> KnownLevels:
        """Of the columns that new data must give as categories, even where they look like numbers."""
        found = []
        for variable in (v for v in self.inputs if v.column and v.name in self.layout.levels):
            summary, merging = self.summaries.get(variable.name), self.state.get(merging_key(variable.name))
            levels = (
                tuple(merging["kept"])
                if merging
                else summary.levels
                if isinstance(summary, FactorSummary)
                else None
            )
            found += [] if levels is None else [{str(variable.column): levels}]
        return merged_levels(found)

    @cached_property
    def column_variables(self) -> dict[str, str]:
        """For each column of the table that the candidates use, the name of its summary."""
        found = column_variables([*self.variables.values(), *self.offsets])
        return {column: name for column, name in found.items() if name in self.summaries}

    @cached_property
    def factors(self) -> frozenset[str]:
        """The summaries' names that can be averaged over: factors, and columns of numbers with one or two values."""
        columns = set(self.column_variables.values())
        discrete = ((name, summary) for name, summary in self.summaries.items() if is_discrete(summary))
        return frozenset(
            name for name, summary in discrete if name in columns or isinstance(summary, FactorSummary)
        )

    def values(self, evaluator: Evaluator) -> dict[str, Any]:
        """Each variable of the layout: numbers, or positions among its levels as `recode` gives them."""
        levels = self.layout.levels
        return {
            name: recode(evaluator.value(self.variables[name]), levels[name])
            if name in levels
            else evaluator.numbers(self.variables[name].node)
            for name in self.layout.variables
        }

    def offset(self, evaluator: Evaluator) -> Floats | float:
        return sum((evaluator.numbers(offset.node) for offset in self.offsets), 0.0)

    def observations(self, batch: Batch) -> Observations:
        evaluator = batch.evaluator(self.state)
        y, trials = self.coding.values(self.response, batch, evaluator)
        weights = evaluator.numbers(self.weight.node) if self.weight else None
        if trials is not None:
            weights = trials if weights is None else weights * trials
        return Observations(self.values(evaluator), y, self.offset(evaluator), weights, trials)

    @property
    def outcomes(self) -> list[Variable]:
        """The variables that the response needs."""
        return [self.response, *filter(None, [self.coding.trials])]

    def blocks(
        self, values: Mapping[str, Any], last: Floats, least_rows: int = 0
    ) -> Iterator[tuple[slice, Floats]]:
        """The matrix [1 X last], a cache full of rows at a time. Each block is new, in Fortran order."""
        width = self.layout.width + 1
        count = -(-len(last) // max(block_rows(width), least_rows))
        for number in range(count):
            rows = slice(len(last) * number // count, len(last) * (number + 1) // count)
            block = np.empty((rows.stop - rows.start, width), order="F")
            part = values if count == 1 else {name: value[rows] for name, value in values.items()}
            with np.errstate(over="ignore", invalid="ignore"):
                self.layout.fill(block, part, self.working_centers, self.state)
            block[:, -1] = last[rows]
            yield rows, block


@dataclass(frozen=True, slots=True)
class LargeFactor:
    """A factor that is absorbed: handled by its level means, without dummies.

    Attributes:
        rest: The encoder of the other terms.
        columns: In [1 X y].
        is_apart: Whether it is in no other term, and is wide, beside those too. Then even the solution absorbs it.
    """

    name: str
    term: int
    rest: Encoder
    columns: AbsorbedColumns
    is_apart: bool

    def blocks(self, values: Mapping[str, Any], last: Floats) -> Iterator[tuple[slice, Floats, Ints]]:
        """Those of the other terms, with each row's level. They are long, as each costs a pass over the levels."""
        count = self.columns.n_levels
        least = min(8 * count, max(count, _BLOCK_CELLS // len(self.columns.others)))
        for rows, block in self.rest.blocks(values, last, least):
            yield rows, block, values[self.name][rows]

    def sparse_blocks(self, values: Mapping[str, Any], last: Floats) -> Iterator[tuple[slice, SparseRows]]:
        """The whole of [1 X last]."""
        return ((rows, self.columns.rows(block, codes)) for rows, block, codes in self.blocks(values, last))
