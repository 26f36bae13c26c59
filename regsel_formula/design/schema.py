"""The schema: a summary of every variable, from the first pass over the rows, and what transforms learn."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from math import isfinite

import numpy as np
import pandas as pd

from regsel_formula.design.batch import Batch, BatchKey, RowCounts
from regsel_formula.design.cells import CrossTables, coded, cross_tabulate, is_discrete, merge_tables
from regsel_formula.design.evaluate import Evaluator, Orders, check_level_count
from regsel_formula.design.formula import ResolvedFormula
from regsel_formula.design.levels import learn_merging, merging_key
from regsel_formula.design.model_frame import ModelFrame
from regsel_formula.design.request import comparisons_in
from regsel_formula.design.response import is_zero_or_one
from regsel_formula.design.summaries import FactorSummary, NumericSummary, Summary
from regsel_formula.errors import AllLeftOut, DataError, TooFewRows
from regsel_formula.language.syntax import Node, spell
from regsel_formula.language.transforms import TRANSFORMS, State
from regsel_formula.language.variables import Variable, learning_calls
from regsel_formula.linalg.arrays import Floats
from regsel_formula.tables.model import Column, Dates, Labels

_MOST_DATES = 100


@dataclass(frozen=True, slots=True)
class Schema:
    """What some rows say about a formula's variables. Schemas of separate rows merge into that of them all.

    Attributes:
        state: What the transforms had learned when the variables were evaluated.
        sizes: How many distinct rows each batch has.
        arguments: The summary of what each learning transform is applied to, by the text of its call;
            and of each factor whose levels may merge, as they were before.
        classes: The levels of a response that is categorical.
        is_binary: Whether every response is 0 or 1.
    """

    state: State
    counts: RowCounts
    sizes: Mapping[BatchKey, int] = field(default_factory=dict)
    summaries: Mapping[str, Summary] = field(default_factory=dict)
    arguments: Mapping[str, Summary] = field(default_factory=dict)
    orders: Orders = field(default_factory=dict)
    cross_tables: CrossTables = field(default_factory=dict)
    classes: FactorSummary | None = None
    is_binary: bool = True

    @property
    def n(self) -> int:
        return self.counts.used

    @property
    def n_distinct(self) -> int:
        """Fewer than `n` only in a bootstrap sample."""
        return sum(self.sizes.values())

    @property
    def starts(self) -> dict[BatchKey, int]:
        """The position of each batch's first row among the distinct rows."""
        keys = sorted(self.sizes)
        return dict(zip(keys, accumulate((self.sizes[key] for key in keys), initial=0), strict=False))

    def merge(self, other: Schema) -> Schema:
        summaries, tables = (
            _merge_each(self.summaries, other.summaries),
            self.cross_tables or other.cross_tables,
        )
        if self.summaries and other.summaries:
            tables = merge_tables(self.cross_tables, other.cross_tables, summaries)
        return Schema(
            self.state,
            self.counts + other.counts,
            {**self.sizes, **{key: size + self.sizes.get(key, 0) for key, size in other.sizes.items()}},
            summaries,
            _merge_each(self.arguments, other.arguments),
            {**self.orders, **other.orders},
            tables,
            self.classes.merge(other.classes)
            if self.classes and other.classes
            else self.classes or other.classes,
            self.is_binary and other.is_binary,
        )


def _merge_each(first: Mapping[str, Summary], second: Mapping[str, Summary]) -> dict[str, Summary]:
    merged = dict(first)
    for name, summary in second.items():
        merged[name] = summary = merged[name].merge(summary) if name in merged else summary  # type: ignore[arg-type]
        if isinstance(summary, FactorSummary):
            check_level_count(name, len(summary.counts))
    return merged


def learn_schema(frame: ModelFrame, is_part: bool = False, known: Schema | None = None) -> Schema:
    """The schema of these rows, with the state that the transforms learn from these rows alone.

    That takes one pass, and one more for each depth at which such transforms nest, or if levels merge.
    `known`, a schema of the
    same rows, spares them all if its state is the one that they would learn.
    """
    formula = frame.formula

    def learned(schema: Schema) -> State:
        calls = (call for call in schema.arguments if call in formula.learning_calls)
        learners = ((call, TRANSFORMS[formula.learning_calls[call].word].learn) for call in calls)
        state = {call: learn(call, schema.arguments[call], is_part) for call, learn in learners if learn}
        for variable in formula.variables.values():
            counts = schema.arguments.get(key := merging_key(variable.name)) if variable.least else None
            if isinstance(counts, FactorSummary) and (merging := learn_merging(variable, counts)):
                state[key] = merging
        return state

    if known and learned(known) == known.state:
        return known
    schema = summarize_frame(frame, {})
    while schema.n and (state := learned(schema)) != schema.state:
        schema = summarize_frame(frame, state)
    if not schema.n:
        raise no_rows(schema.counts, formula.response)
    return schema


def summarize_frame(frame: ModelFrame, state: State) -> Schema:
    return frame.reduce_all(partial(summarize_batch, frame.formula, state), Schema.merge, "reading")


def summarize_batch(formula: ResolvedFormula, state: State, batch: Batch) -> Schema:
    """Refuses infinite values too, and those outside a function's domain."""
    if not len(batch):
        return Schema(state, batch.counts)
    evaluator, arguments = batch.evaluator(state), {}
    for call, node in formula.learning_calls.items():
        inner = node.parts[0]
        if all(spell(nested) in state for nested in learning_calls(inner)):
            arguments[call] = _summarize(batch, (Variable(spell(inner), inner), evaluator.numbers(inner)))[0]
    if not formula.learning_calls.keys() <= state.keys():  # the variables must wait for the next pass
        return Schema(state, batch.counts, arguments=arguments)
    classes, is_binary = formula.coding.categories(formula.response, evaluator.value(formula.response)), False
    with np.errstate(all="ignore"):
        columns = [(v, _summarized_value(formula, v, evaluator)) for v in formula.summarized.values()]
    summaries, factors = dict(zip(formula.summarized, _summarize(batch, *columns), strict=True)), {}
    # No bootstrap sample is asked for means or predictions, which are what the cross tables are for.
    is_crossed = batch.copies is None and formula.crossed
    for (name, summary), (variable, column) in zip(summaries.items(), columns, strict=True):
        dates = batch.columns.get(variable.column or "")
        if isinstance(dates, Dates) and isinstance(summary, NumericSummary):
            summaries[name] = replace(summary, is_date=True, has_zone=not np.isnat(dates.offset).all())
        if variable.least and isinstance(summary, FactorSummary):
            is_merged = merging_key(name) in state
            arguments[merging_key(name)] = (
                _summarize(batch, (variable, evaluator.unmerged(variable)))[0] if is_merged else summary
            )
        if is_crossed and is_discrete(summary) and (variable.column or isinstance(column, Labels)):
            factors[name] = coded(column, summary)
    tables = cross_tabulate(formula.crossed, factors) if len(factors) > 1 else {}
    if not formula.coding.classes and not (classes and formula.coding.classes is None):
        batch.check_finite(formula.response, y := evaluator.numbers(formula.response.node))
        is_binary = is_zero_or_one(y)
        _check_digits(formula.response, y, evaluator)
    for offset in formula.expansion.offsets:
        batch.check_finite(offset, evaluator.numbers(offset.node))
    orders = declared_orders(batch.columns, formula.compared)
    sizes = {batch.key: batch.n_distinct}
    return Schema(state, batch.counts, sizes, summaries, arguments, orders, tables, classes, is_binary)


def _check_digits(response: Variable, y: Floats, evaluator: Evaluator) -> None:
    """A negative power of large numbers, less 1, keeps none of their digits."""
    node = response.node
    is_fixed_power = node.kind == "call" and node.word == "boxcox" and len(node.parts) == 2
    if is_fixed_power and np.abs(1 + evaluator.parameters(node)["power"] * y).max() < 1e-9:
        raise too_near_a_constant(response.name, node.parts[0], evaluator.numbers(node.parts[0]).mean())


def too_near_a_constant(subject: str, inner: Node, mean: float) -> DataError:
    return DataError(
        f"{subject} is too near a constant for a float. Change its unit: divide {spell(inner)} by {mean:.0e} inside it."
    )


def declared_orders(columns: Mapping[str, Column | Dates], names: Iterable[str]) -> Orders:
    found = {name: column for name in names if isinstance(column := columns.get(name), Labels)}
    texts = {
        name: column for name, column in found.items() if column.levels and isinstance(column.levels[0], str)
    }
    return {name: column.levels if column.declared else () for name, column in texts.items()}


def _summarized_value(formula: ResolvedFormula, variable: Variable, evaluator: Evaluator) -> Column:
    """Where terms only compare a column of many dates, one date stands for all that compare alike."""
    dates = evaluator.columns.get(variable.column or "")
    if not isinstance(dates, Dates) or variable.as_factor or variable.column in formula.request.trends:
        return evaluator.value(variable)
    if len(pd.unique(dates.local)) <= _MOST_DATES:
        return dates.labels()
    alike = np.zeros(evaluator.size, dtype=np.intp)
    for node in comparisons_in(v for v in formula.modelled if variable.column in v.columns):
        alike = pd.factorize(2 * alike + (evaluator.numbers(node) == 1))[0]
    return dates[np.unique(alike, return_index=True)[1]].labels()[alike]


def _summarize(batch: Batch, *columns: tuple[Variable, Column]) -> list[Summary]:
    numeric = NumericSummary.of_each([column for _, column in columns if not isinstance(column, Labels)])
    summaries: list[Summary] = []
    with np.errstate(all="ignore"):
        for variable, column in columns:
            if isinstance(column, Labels):
                if column.codes.min() < 0:
                    batch.check_finite(variable, np.where(column.codes < 0, np.nan, 0))
                summaries.append(levels := FactorSummary.of(column))
                check_level_count(variable.name, len(levels.counts))
            else:
                summaries.append(numbers := next(numeric))
                if not (isfinite(numbers.low) and isfinite(numbers.high)):
                    batch.check_finite(variable, column)
    return summaries


def no_rows(counts: RowCounts, response: Variable) -> DataError:
    if not counts.read:
        return TooFewRows("The table has no rows. Give it data, or check what filtered it.")
    cause = f"No rows are left of {counts.read:,}: {'; '.join(counts.losses)}."
    if counts.by_where == counts.read:
        return AllLeftOut(f"{cause} Check the condition's spelling, or loosen it.")
    return TooFewRows(f"{cause} {counts.cure_for_gaps(response.columns) or 'Check those columns.'}")
