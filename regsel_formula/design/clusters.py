"""Clusters: sets of rows that need not be independent. Each is known by a hash of its label."""

from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from regsel_formula.design.batch import Batch
from regsel_formula.design.evaluate import factor_key, factorized
from regsel_formula.language.variables import Variable
from regsel_formula.linalg.arrays import Ints
from regsel_formula.linalg.sparse_rows import Matrix, stack_rows, sum_rows
from regsel_formula.linalg.threads import THREADED_ROWS
from regsel_formula.tables.model import Labels, Level, once_per_levels

type Keys = NDArray[np.uint64]


def cluster_labels(cluster: Variable, batch: Batch, copies_apart: bool = False) -> tuple[Ints, Keys]:
    """Each row's place among some keys, and those.

    With `copies_apart`, each copy of a cluster in a bootstrap sample is one of its own.
    """
    column = batch.columns.get(factor_key(cluster.column or "")) or batch.evaluator({}).value(
        replace(cluster, as_factor=False)
    )
    if isinstance(column, np.ndarray) and len(column) >= THREADED_ROWS and np.isfinite(column).all():
        column = factorized(column)  # in order, so that batches have the same keys
    # A number has one hash, whether it comes as a number or as a level.
    if isinstance(column, Labels):
        codes, keys = column.codes.astype(np.intp, copy=False), _hashed_levels(column.levels)
    else:
        codes, keys = pd.factorize(pd.util.hash_array(np.asarray(column) + 0.0))
    if batch.copies is not None and copies_apart:
        firsts = np.flatnonzero(batch.copies)
        numbers = np.arange(len(batch)) - np.repeat(firsts, batch.copies[firsts])
        codes, keys = pd.factorize(keys[codes] + numbers.astype(np.uint64))
    return codes, keys


@once_per_levels
def _hashed_levels(given: tuple[Level, ...]) -> Keys:
    levels = np.array(given, dtype=object)
    if pd.api.types.infer_dtype(levels) == "string":
        return np.asarray(pd.util.hash_array(levels, categorize=False))
    if pd.api.types.infer_dtype(levels) == "floating":
        return np.asarray(pd.util.hash_array(levels.astype(float) + 0.0))
    is_float = np.array([not isinstance(level, str) and float(level) == level for level in levels], bool)
    keys = np.empty(len(levels), np.uint64)
    keys[is_float] = pd.util.hash_array(levels[is_float].astype(float) + 0.0)
    keys[~is_float] = pd.util.hash_array(levels[~is_float].astype(str).astype(object), categorize=False)
    return keys


def cluster_keys(cluster: Variable, batch: Batch) -> Keys:
    """For each row."""
    codes, keys = cluster_labels(cluster, batch)
    return keys[codes]


@dataclass(frozen=True, slots=True)
class ClusterSums:
    """Some columns, summed within each cluster. Those of separate rows add up.

    Attributes:
        parts: Keys and their sums. The later parts wait until they are as long as the first, so adding stays cheap.
    """

    parts: tuple[tuple[Keys, Matrix], ...]

    @classmethod
    def of(cls, codes: Ints, keys: Keys, values: Matrix) -> ClusterSums:
        """From each row's place among the keys."""
        if not (has_rows := np.bincount(codes, minlength=len(keys)) > 0).all():
            codes, keys = (np.cumsum(has_rows) - 1)[codes], keys[has_rows]
        return cls(((keys, sum_rows(values, codes, len(keys))),))

    def __add__(self, other: ClusterSums) -> ClusterSums:
        both = ClusterSums(self.parts + other.parts)
        first, *later = (len(keys) for keys, _ in both.parts)
        return both if sum(later) < first else ClusterSums((both.total,))

    @property
    def total(self) -> tuple[Keys, Matrix]:
        keys, sums = zip(*self.parts, strict=True)
        if all(np.array_equal(own, keys[0]) for own in keys[1:]):
            return keys[0], reduce(add, sums)
        codes, distinct = pd.factorize(np.concatenate(keys))
        return ClusterSums.of(codes, distinct, stack_rows(sums)).parts[0]
