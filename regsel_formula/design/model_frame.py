"""The model frame: the rows that are left after `where`, missing values and zero weights, in that order."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from regsel_formula.design.batch import (
    Batch,
    BatchKey,
    RowCounts,
    RowError,
    batch_count,
    batches_of,
    locating,
)
from regsel_formula.design.evaluate import factor_key, factorized
from regsel_formula.design.formula import ResolvedFormula
from regsel_formula.language.variables import Variable
from regsel_formula.linalg.arrays import Bools, Floats
from regsel_formula.linalg.threads import THREADED_ROWS
from regsel_formula.parallel import ahead
from regsel_formula.progress import progress
from regsel_formula.tables.memory import MemoryScan
from regsel_formula.tables.model import Chunk, Labels, Scan

_SAMPLED = 1024
# Takes some of a batch's rows, or repeats them.
type Sampler = Callable[[Batch], Batch]
# Which of a batch's rows are used (None for all), and what became of the others.
type Usable = tuple[Bools | None, RowCounts]


@dataclass(frozen=True, eq=False)
class ModelFrame:
    """The rows used, or with `samplers` a part or a resample of them, to pass over any number of times.

    Attributes:
        only_batch: The rows themselves, where they are so few that they are kept between passes.
        usable: For other rows in memory, what the first pass found in each batch.
    """

    scan: Scan
    formula: ResolvedFormula
    samplers: tuple[Sampler, ...] = ()
    only_batch: Batch | None = None
    usable: dict[BatchKey, Usable] | None = None

    @classmethod
    def of(cls, scan: Scan, formula: ResolvedFormula) -> ModelFrame:
        if not scan.in_memory:
            return cls(scan, formula)
        if isinstance(scan, MemoryScan) and (factors := _shared_factors(formula, next(scan.chunks()))):
            scan = scan.with_columns(factors)
        chunk = next(scan.chunks())
        if batch_count(chunk) > 1:
            return cls(scan, formula, usable={})
        with locating(scan):
            return cls(scan, formula, only_batch=_prepare(formula, (), None, next(batches_of(chunk))))

    def sample(self, sampler: Sampler) -> ModelFrame:
        if self.only_batch is None:
            return replace(self, samplers=(*self.samplers, sampler))
        with locating(self.scan):
            return replace(self, only_batch=sampler(self.only_batch))

    def count_usable(self, formula: ResolvedFormula) -> int:
        """How many of the table's rows another formula of the same columns could use."""

        def count(chunk: Chunk) -> int:
            return sum(_usable(formula, batch.ordered(formula.orders))[1].used for batch in batches_of(chunk))

        with locating(self.scan):
            return self.scan.reduce(count, int.__add__, "counting")

    def reduce[T](self, summarize: Callable[[Batch], T], merge: Callable[[T, T], T], label: str) -> T:
        """One pass: summarize each batch that has rows, and merge in order. There must be such a batch.

        The two functions may be sent to a cluster, so they should not hold the frame itself.
        """

        def unless_empty(batch: Batch) -> list[T]:
            return [summarize(batch)] if len(batch) else []

        def join(a: list[T], b: list[T]) -> list[T]:
            return [merge(a[0], b[0])] if a and b else a or b

        return self.reduce_all(unless_empty, join, label)[0]

    def reduce_all[T](self, summarize: Callable[[Batch], T], merge: Callable[[T, T], T], label: str) -> T:
        """As `reduce`, for empty batches too."""
        with locating(self.scan):
            if self.only_batch is not None:
                return summarize(self.only_batch)
            prepare = partial(_prepare, self.formula, self.samplers, self.usable)
            in_memory = self.scan.in_memory

            def summarize_chunk(chunk: Chunk) -> T:
                summaries = ahead(lambda batch: summarize(prepare(batch)), batches_of(chunk))
                with closing(summaries), progress(label, len(chunk.index), quiet=not in_memory) as bar:
                    _, total = next(summaries)
                    for batch, summary in summaries:
                        total = merge(total, summary)
                        bar.advance(len(batch))
                return total

            return self.scan.reduce(summarize_chunk, merge, label)


def _shared_factors(formula: ResolvedFormula, chunk: Chunk) -> dict[str, Labels]:
    """The levels of numbers that are factors or clusters, if they are many: found once, and not in each batch."""
    named = [*(v for v in formula.variables.values() if v.as_factor), *filter(None, [formula.cluster])]
    found: dict[str, Labels] = {}
    for name in (
        {v.column for v in named if v.column} & chunk.columns.keys()
        if len(chunk.index) >= THREADED_ROWS
        else ()
    ):
        some = chunk.columns[name][:: len(chunk.index) // _SAMPLED]
        if isinstance(some, np.ndarray) and len(np.unique(some)) > _SAMPLED // 4:
            numbers = np.asarray(chunk.columns[name][:])
            found |= {} if np.isinf(numbers).any() else {factor_key(name): factorized(numbers)}
    return found


def _prepare(
    formula: ResolvedFormula,
    samplers: tuple[Sampler, ...],
    usable: dict[BatchKey, Usable] | None,
    batch: Batch,
) -> Batch:
    batch, usable = batch.ordered(formula.orders), {} if usable is None else usable
    kept, counts = usable[batch.key] = usable.get(batch.key) or _usable(formula, batch)
    if kept is not None:
        batch = batch.take(np.flatnonzero(kept), counts)
    for sampler in samplers:
        batch = sampler(batch) if len(batch) else batch.take(slice(0))
    return batch


def _usable(formula: ResolvedFormula, batch: Batch) -> Usable:
    evaluator, size = batch.evaluator({}), len(batch)
    kept = np.ones(size, dtype=bool)
    for condition in formula.conditions:
        kept &= evaluator.condition(condition.node) == 1
    chosen = int(np.count_nonzero(kept))
    gaps = {name: gap & kept for name, gap in batch.gaps(formula.needed, formula.keeps_gaps)}
    for gap in gaps.values():
        kept &= ~gap
    complete = int(np.count_nonzero(kept))
    if formula.weight:
        weights = evaluator.numbers(formula.weight.node)
        check_weights(batch, formula.weight, weights, kept)
        kept &= weights > 0
    if formula.coding.trials:
        trials = evaluator.numbers(formula.coding.trials.node)
        check_weights(batch, formula.coding.trials, trials, kept, "number of trials")
        # A row without trials says nothing, unless it claims successes, and is refused.
        kept &= (trials > 0) | (evaluator.numbers(formula.response.node) != 0)
    used = int(np.count_nonzero(kept))
    missing_in = {name: int(gap.sum()) for name, gap in gaps.items() if gap.any()}
    counts = RowCounts(size, size - chosen, chosen - complete, complete - used, missing_in)
    return (None if used == size else kept), counts


def check_weights(
    batch: Batch, weight: Variable, weights: Floats, wanted: Bools, noun: str = "weight"
) -> None:
    batch.check_finite(weight, weights, exempt=~wanted)
    if len(negative := np.flatnonzero(wanted & (weights < 0))):
        cause = f"The {noun} {weight.name} is negative ({weights[negative[0]]:g}) in"
        raise RowError(cause, batch.index[negative[0]], f"A {noun} is 0 or more.")
