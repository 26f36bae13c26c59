"""Clusters: sets of rows that need not be independent. Each is known by a hash of its label."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from regsel_formula.design.batch import Batch
from regsel_formula.language.variables import Variable
from regsel_formula.linalg.arrays import Floats
from regsel_formula.tables.model import Labels, level_text

Keys = NDArray[np.uint64]


def hash_labels(column: Labels) -> Keys:
    """By their text, as each batch may number them otherwise."""
    texts = np.array([*map(level_text, column.levels), ""], dtype=object)
    return np.asarray(pd.util.hash_array(texts, categorize=False)[column.codes])


def cluster_keys(cluster: Variable, batch: Batch, copies_apart: bool = False) -> Keys:
    """For each row. With `copies_apart`, each copy of a cluster in a bootstrap sample is one of its own."""
    keys = hash_labels(batch.evaluator({}).labels(cluster))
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

    parts: tuple[tuple[Keys, Floats], ...]

    @classmethod
    def of(cls, keys: Keys, values: Floats) -> "ClusterSums":
        codes, distinct = pd.factorize(keys)
        sums: Floats = np.array([np.bincount(codes, column, len(distinct)) for column in values.T], float)
        return cls(((distinct, sums.reshape(-1, len(distinct)).T),))

    def __add__(self, other: "ClusterSums") -> "ClusterSums":
        both = ClusterSums(self.parts + other.parts)
        first, *later = (len(keys) for keys, _ in both.parts)
        return both if sum(later) < first else ClusterSums((both.total,))

    @property
    def total(self) -> tuple[Keys, Floats]:
        keys, sums = (np.concatenate(own) for own in zip(*self.parts, strict=True))
        return ClusterSums.of(keys, sums).parts[0]
