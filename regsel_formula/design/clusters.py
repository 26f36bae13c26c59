"""Clusters: sets of rows that need not be independent. Each is known by a hash of its label."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from regsel_formula.design.batch import Batch
from regsel_formula.language.variables import Variable
from regsel_formula.linalg.sparse_rows import Matrix, stack_rows, sum_rows
from regsel_formula.tables.model import Labels, Level, once_per_levels

Keys = NDArray[np.uint64]


def _hashed(cluster: Variable, batch: Batch) -> Keys:
    """A number has one hash, whether it comes as a number or as a level."""
    column = batch.evaluator({}).value(replace(cluster, as_factor=False))
    if not isinstance(column, Labels):
        return np.asarray(pd.util.hash_array(column + 0.0))
    return np.asarray(_hashed_levels(column.levels)[column.codes])


@once_per_levels
def _hashed_levels(given: tuple[Level, ...]) -> Keys:
    levels = np.array(given, dtype=object)
    if pd.api.types.infer_dtype(levels) == "string":
        return np.asarray(pd.util.hash_array(levels, categorize=False))
    is_float = np.array([not isinstance(level, str) and float(level) == level for level in levels], bool)
    keys = np.empty(len(levels), np.uint64)
    keys[is_float] = pd.util.hash_array(levels[is_float].astype(float) + 0.0)
    keys[~is_float] = pd.util.hash_array(levels[~is_float].astype(str).astype(object), categorize=False)
    return keys


def cluster_keys(cluster: Variable, batch: Batch, copies_apart: bool = False) -> Keys:
    """For each row. With `copies_apart`, each copy of a cluster in a bootstrap sample is one of its own."""
    keys = _hashed(cluster, batch)
    if batch.copies is None or not copies_apart:
        return keys
    firsts = np.flatnonzero(batch.copies)
    return keys + (np.arange(len(batch)) - np.repeat(firsts, batch.copies[firsts])).astype(np.uint64)


@dataclass(frozen=True, slots=True)
class ClusterSums:
    """Some columns, summed within each cluster. Those of separate rows add up.

    Attributes:
        parts: Keys and their sums. The later parts wait until they are as long as the first, so adding stays cheap.
    """

    parts: tuple[tuple[Keys, Matrix], ...]

    @classmethod
    def of(cls, keys: Keys, values: Matrix) -> "ClusterSums":
        codes, distinct = pd.factorize(keys)
        return cls(((distinct, sum_rows(values, codes, len(distinct))),))

    def __add__(self, other: "ClusterSums") -> "ClusterSums":
        both = ClusterSums(self.parts + other.parts)
        first, *later = (len(keys) for keys, _ in both.parts)
        return both if sum(later) < first else ClusterSums((both.total,))

    @property
    def total(self) -> tuple[Keys, Matrix]:
        if len(self.parts) == 1:
            return self.parts[0]
        keys, sums = zip(*self.parts, strict=True)
        return ClusterSums.of(np.concatenate(keys), stack_rows(sums)).parts[0]
