"""Dividing the rows used into folds or a split, and drawing samples of them.

Random draws go by a row's position among the rows used, in stretches of fixed length. So they take
bounded memory, and do not depend on how the table happens to be chunked. In a bootstrap sample, the copies
of a row have one position, and so stay together. Where there are clusters, draws go by those instead.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from regsel_formula.design.batch import Batch, RowError
from regsel_formula.design.clusters import cluster_keys
from regsel_formula.design.design import Design
from regsel_formula.design.evaluate import recode
from regsel_formula.design.model_frame import Sampler
from regsel_formula.design.partition import Partition
from regsel_formula.design.schema import Schema
from regsel_formula.design.summaries import FactorSummary
from regsel_formula.errors import ModelError, TooFewRows
from regsel_formula.language.variables import Variable
from regsel_formula.linalg.arrays import Ints
from regsel_formula.tables.model import Labels

_STRETCH = 2**16


def folds(design: Design, by: int | Variable, seed: int, repeat: int = 0) -> Partition:
    """So many random folds, equal in size to within one row; or those that a column names."""
    if isinstance(by, Variable):
        return _labelled_folds(design, by)
    shuffled, n = _shuffled(design, seed, repeat)
    if by > n:
        units = "clusters" if design.encoder.cluster else "rows"
        raise ModelError(f"There are more folds ({by:,}) than {units} ({n:,}). Use fewer folds.")
    return Partition(lambda batch: shuffled(batch) % by, range(by))


def random_split(design: Design, share: float, seed: int) -> Partition:
    shuffled, n = _shuffled(design, seed, 0)
    held = round(share * n)

    def assign(batch: Batch) -> Ints:
        # Marks exactly `held` of the numbers below n, evenly spread.
        return (shuffled(batch) * held % n + held >= n).astype(np.intp)

    return _split(assign, held, n)


def holdout(design: Design, condition: Variable) -> Partition:
    def assign(batch: Batch) -> Ints:
        held = batch.evaluator({}).condition(condition.node)
        _check_assigned(batch, condition, np.isnan(held))
        return held.astype(np.intp)

    held = design.frame.reduce(lambda batch: int(assign(batch).sum()), int.__add__, "splitting")
    return _split(assign, held, design.schema.n)


def _split(assign: Callable[[Batch], Ints], held: int, n: int) -> Partition:
    if held in (0, n):
        side = "training" if held else "held-out"
        raise ModelError(f"The split leaves no {side} rows. Change the share or the condition.")
    return Partition(assign, range(1, 2))


def bootstrap(design: Design, seed: int, repeat: int) -> Sampler:
    """A sample of as many rows, or clusters, with replacement."""
    if design.encoder.cluster:
        count = len(design.clusters)
        drawn = np.random.default_rng([seed, repeat]).integers(count, size=count)
        copies = _by_cluster(design, np.bincount(drawn, minlength=count))
        return lambda batch: batch.repeat(copies(batch))
    n = design.schema.n
    sizes = np.diff([*range(0, n, _STRETCH), n])
    totals = np.random.default_rng([seed, repeat]).multinomial(n, sizes / n) if len(sizes) > 1 else sizes

    def draw(start: int, size: int) -> Ints:
        drawn = np.random.default_rng([seed, repeat, start + 1]).integers(
            size, size=totals[start // _STRETCH]
        )
        return np.bincount(drawn, minlength=size)

    times = _by_position(design.schema, draw)
    return lambda batch: batch.repeat(times(batch))


def half(design: Design, seed: int, repeat: int) -> Sampler:
    """A sample of half the rows, without replacement."""
    return folds(design, 2, seed, repeat).inside(1)


def _shuffled(design: Design, seed: int, repeat: int) -> tuple[Callable[[Batch], Ints], int]:
    """Gives each row, or cluster, its own number, at random within its stretch; and how many those are."""

    def draw(start: int, size: int) -> Ints:
        return start + np.random.default_rng([seed, repeat, start + 1]).permutation(size)

    if design.encoder.cluster:
        return _by_cluster(design, draw(0, len(design.clusters))), len(design.clusters)
    return _by_position(design.schema, draw), design.schema.n_distinct


def _by_cluster(design: Design, numbers: Ints) -> Callable[[Batch], Ints]:
    cluster, keys = design.encoder.cluster, design.clusters
    assert cluster
    return lambda batch: numbers[np.searchsorted(keys, cluster_keys(cluster, batch))]


def _by_position(schema: Schema, draw: Callable[[int, int], Ints]) -> Callable[[Batch], Ints]:
    """Gives a batch's rows their numbers. `draw` gives those of a stretch, from its start and its length."""
    positions, n = schema.starts, schema.n_distinct

    def for_batch(batch: Batch) -> Ints:
        first, size = positions[batch.key], batch.n_distinct
        starts = range(first - first % _STRETCH, first + size, _STRETCH)
        drawn = np.concatenate([draw(start, min(_STRETCH, n - start)) for start in starts])[
            first % _STRETCH :
        ][:size]
        return drawn if batch.copies is None else np.repeat(drawn, batch.copies[batch.copies > 0])

    return for_batch


def _labelled_folds(design: Design, column: Variable) -> Partition:
    def labels(batch: Batch) -> Labels:
        found = batch.evaluator({}).labels(column)
        _check_assigned(batch, column, found.codes < 0)
        return found

    texts = design.frame.reduce(
        lambda batch: FactorSummary.of(labels(batch)), FactorSummary.merge, "folds"
    ).texts
    if len(texts) < 2:
        raise TooFewRows(f"{column.name} names only one fold in the rows used. It needs at least two labels.")
    positions = {text: position for position, text in enumerate(texts)}
    return Partition(lambda batch: recode(labels(batch), positions), range(len(texts)), texts)


def _check_assigned(batch: Batch, variable: Variable, unknown: Any) -> None:
    if unknown.any():
        cure = "Fill it in, or leave such rows out with where(...)."
        raise RowError(
            f"{variable.name} is missing, so no part is assigned, in", batch.index[unknown.argmax()], cure
        )
