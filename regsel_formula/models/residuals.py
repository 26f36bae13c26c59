"""What a model says about each of its rows: the one part of a result that needs another pass."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache, reduce
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from regsel_formula.design.batch import Batch, BatchKey
from regsel_formula.design.clusters import ClusterSums, cluster_labels
from regsel_formula.design.design import Design
from regsel_formula.design.model_frame import ModelFrame
from regsel_formula.errors import DataError, ModelError
from regsel_formula.language.variables import Variable
from regsel_formula.linalg.arrays import Floats, Ints
from regsel_formula.linalg.arrow import ArrowMatrix
from regsel_formula.linalg.solution import Solution
from regsel_formula.linalg.sparse_rows import Matrix, SparseRows, row_squares, scale_rows, written_out
from regsel_formula.models.estimate import Estimate
from regsel_formula.models.family import Family
from regsel_formula.models.leverage import CLUSTERED, press_terms, robust_variances
from regsel_formula.tables.model import Labels, level_text

_SAMPLE_ROWS = 2000
_MOST_CELLS_COPIED = 2**20
PERCENTILES = (5, 25, 50, 75, 95)
# Gives those of a numeric column, if the model uses it.
type Percentiles = Callable[[str], Sequence[float] | None]


@dataclass(frozen=True, slots=True, eq=False)
class ResidualTable:
    """Fitted values, residuals and leverages. They are copies, so changing the data later changes nothing.

    Attributes:
        precision: One over each row's variance, up to the dispersion; None if that is 1 throughout.
        pattern: A hash that is equal for rows which agree on the model's variables.
    """

    index: pd.Index
    fitted: Floats
    residuals: Floats
    leverage: Floats
    precision: Floats | None
    pattern: NDArray[np.uint64]

    @property
    def pearson(self) -> Floats:
        """The residuals, weighted to have one variance."""
        return self.residuals if self.precision is None else self.residuals * np.sqrt(self.precision)

    def deviance_residuals(self, family: Family) -> Floats:
        """The signed root of each row's share of the deviance."""
        if family.is_normal or self.precision is None:
            return self.pearson
        y, edges = self.fitted + self.residuals, family.distribution.edges
        with np.errstate(divide="ignore"):
            deviances = family.deviances(
                np.clip(y, 0, 1 if 1 in edges else None), family.link.apply(self.fitted)
            )
        return np.asarray(
            np.copysign(np.sqrt(deviances * self.precision * family.variance(self.fitted)), self.residuals)
        )

    @classmethod
    def join(cls, parts: list[ResidualTable]) -> ResidualTable:
        if len(parts) == 1:
            return parts[0]
        indexes, *others = ([getattr(part, field.name) for part in parts] for field in fields(cls))
        joined: list[Any] = [None if column[0] is None else np.concatenate(column) for column in others]
        return cls(indexes[0].append(indexes[1:]), *joined)


@dataclass(frozen=True, eq=False)
class Residuals:
    """An estimate's residuals. Those of rows in memory are kept; a file is read again when they are asked for.

    Attributes:
        sample: Up to a few thousand random rows of the model's columns, for plots and percentiles.
        source: The rows, which the user may have changed since. `source.scan.where_is` names one as messages do.
        starts: The position of each of its batches among them.
        signature: Shows whether the rows have changed: as `_signature`.
        identity: Tells them from other rows that have the same responses: as `_identity`.
        rows, full_pattern: Kept only where a search dropped variables, which may tell replicates apart: a copy
            of the rows if they are few, and otherwise their pattern on all the variables.
    """

    estimate: Estimate
    press: float
    sample: list[Batch]
    parts: list[ResidualTable]
    streamed: ModelFrame | None
    source: ModelFrame
    starts: Mapping[BatchKey, int]
    signature: Floats
    identity: Floats
    rows: Batch | None = None
    full_pattern: NDArray[np.uint64] | None = None

    def reduce[T](
        self,
        summarize: Callable[[ResidualTable], T],
        merge: Callable[[T, T], T],
        label: str,
        others: Sequence[Variable] = (),
    ) -> T:
        """`others` are variables beyond the model's that the table's pattern must take in."""
        estimate = self.estimate

        def of_batch(batch: Batch) -> T:
            table, evaluator = _of_batch(estimate, None, batch)[0], batch.evaluator(estimate.encoder.state)
            return summarize(replace(table, pattern=_hash_rows(map(evaluator.value, others), table.pattern)))

        if self.streamed is not None:
            return self.streamed.reduce(of_batch, merge, label)
        if others and self.rows is not None:
            return of_batch(self.rows)
        if not others or self.full_pattern is None:
            return summarize(self.table)
        if {variable.name for variable in others} != {variable.name for variable in self.dropped}:
            raise ModelError(
                "The result of so large a table keeps no copy of those variables. "
                f"Ask in the formula: ... | lack_of_fit({', '.join(variable.text for variable in others)})."
            )
        return summarize(replace(self.table, pattern=self.full_pattern))

    def revisit[T](
        self, summarize: Callable[[Batch, ResidualTable, int], T], merge: Callable[[T, T], T], wanted: str
    ) -> T:
        """A pass over the rows themselves. Each batch comes with its residuals, and its position."""
        estimate, starts = self.estimate, self.starts
        changed = DataError(
            f"The data has changed since the model was fitted, and {wanted} needs it. Fit it again."
        )

        def of_batch(batch: Batch) -> tuple[T, Floats]:
            part, first = _of_batch(estimate, None, batch, hashes=False)[0], starts.get(batch.key, 0)
            return summarize(batch, part, first), _signature(part, first)

        def both(a: tuple[T, Floats], b: tuple[T, Floats]) -> tuple[T, Floats]:
            return merge(a[0], b[0]), a[1] + b[1]

        with np.errstate(all="ignore"):
            if estimate.n <= _SAMPLE_ROWS:  # the sample is a copy of them all
                return reduce(both, map(of_batch, self.sample))[0]
            found, now = self.source.reduce(of_batch, both, wanted)
        if not np.abs(now - self.signature).max() <= 1e-11 * self.signature[1]:
            raise changed
        return found

    @property
    def shared_signature(self) -> list[float]:
        """What any model of these rows shares: sums of the responses, their sizes, the weights and the labels."""
        return [*self.signature[:2].tolist(), *self.identity.tolist()]

    @cached_property
    def table(self) -> ResidualTable:
        return ResidualTable.join(self.parts or self.reduce(lambda part: [part], list.__add__, "residuals"))

    @property
    def dropped(self) -> list[Variable]:
        """The candidates' variables that the model does not have."""
        encoder = self.estimate.encoder
        return [
            encoder.variables[name]
            for name in sorted(encoder.variables.keys() - set(encoder.layout.variables))
        ]

    def percentiles(self, column: str) -> Sequence[float] | None:
        """Where the quartiles are all one value, as with a count that is mostly 0, those of the distinct values."""
        if not isinstance(self.sample[0].columns.get(column), np.ndarray) and not (
            column in self.estimate.encoder.dates and column in self.sample[0].columns
        ):
            return None
        values = np.concatenate([batch.evaluator({}).column(column) for batch in self.sample])
        found = np.percentile(values, PERCENTILES)
        return list(
            (found if found[1] < found[-2] else np.percentile(np.unique(values), PERCENTILES)).tolist()
        )


def find_residuals(estimate: Estimate, design: Design, robust: str | None) -> Residuals:
    """With `robust`, the same pass gives the estimate that covariance in place of its own."""
    frame, starts, n, encoder = design.frame, design.schema.starts, estimate.n, estimate.encoder
    in_memory, sampled = frame.scan.in_memory, _sample_positions(n)
    used = [*encoder.outcomes, *encoder.inputs, *filter(None, [encoder.weight])]
    is_discrete = design.schema.is_binary or not estimate.family.is_normal
    shown = {name for variable in used for name in variable.columns}

    def summarize(batch: Batch) -> tuple[Any, ...]:
        part, sandwich, weights = _of_batch(estimate, robust, batch)
        press = float(press_terms(part.pearson, part.leverage).sum())
        narrow = replace(
            batch, columns={name: column for name, column in batch.columns.items() if name in shown}
        )
        rows = sampled - starts[batch.key]
        return (
            press,
            sandwich if robust else 0,
            [narrow.take(rows[(rows >= 0) & (rows < len(batch))])],
            [part] * in_memory,
            _signature(part, starts[batch.key]),
            _identity(batch.index, weights, starts[batch.key], is_discrete),
        )

    def merge(a: tuple[Any, ...], b: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(x + y for x, y in zip(a, b, strict=True))

    press, sandwich, sample, parts, signature, identity = frame.reduce(summarize, merge, "residuals")
    if robust:
        sandwich, df = (
            _of_clusters(estimate, sandwich.total[1])
            if robust == CLUSTERED
            else (sandwich, estimate.covariance.df)
        )
        estimate = replace(
            estimate, covariance=replace(estimate.covariance, robust=robust, sandwich=sandwich, df=df)
        )
    residuals = Residuals(
        estimate, press, sample, parts, None if in_memory else frame, frame, starts, signature, identity
    )
    if in_memory and len(encoder.layout.variables) < len(encoder.variables):
        return _with_replicates(residuals, frame)
    return residuals


def _factors(first: int, count: int) -> Floats:
    """One for each position among the rows, so that a sum depends on their order."""
    factors: Floats = np.arange(first + 1, first + 1 + count, dtype=float) * 0.6180339887498949
    factors -= np.floor(factors)
    return factors


def _signature(part: ResidualTable, first: int) -> Floats:
    """Sums of the responses, their sizes and the fitted values."""
    factors, y = _factors(first, len(part.fitted)), part.fitted + part.residuals
    return np.array([factors @ y, factors @ np.abs(y), factors @ part.fitted])


def _identity(index: pd.Index, weights: Floats | None, first: int, is_discrete: bool) -> Floats:
    """Sums of the weights and of the labels' hashes. Only a discrete response can be the same in other rows."""
    hashes = np.zeros(0, np.uint64)
    if is_discrete:
        is_numbered = index.dtype.kind in "iu"
        hashes = pd.util.hash_array(index.to_numpy(np.int64 if is_numbered else object), categorize=False)
    weighted = 0 if weights is None else _factors(first, len(weights)) @ weights
    return np.array([weighted, (hashes >> np.uint64(44)).sum()], dtype=float)


def _of_clusters(estimate: Estimate, scores: Matrix) -> tuple[Floats | ArrowMatrix, float]:
    """The sandwich and its degrees of freedom, from each cluster's sum of scores."""
    if isinstance(scores, SparseRows):
        # The residuals of a level add up to zero, so within one cluster it has only rounding for a score.
        sparse = scores.sparse
        sparse.data[np.bincount(sparse.indices)[sparse.indices] == 1] = 0
        sparse.eliminate_zeros()
    df = count - 1 if (count := len(scores)) > 1 and estimate.df_resid else 0
    factor = count / df * (estimate.n - 1) / estimate.df_resid if df else np.nan
    return _cross_products(scale_rows(scores, np.full(count, np.sqrt(factor)))), df


def _cross_products(rows: Matrix) -> Floats | ArrowMatrix:
    return ArrowMatrix.of(rows) if isinstance(rows, SparseRows) else rows.T @ rows


@lru_cache(maxsize=8)
def _sample_positions(n: int) -> Ints:
    if n <= _SAMPLE_ROWS:
        return np.arange(n)
    return np.sort(np.random.default_rng(0).choice(n, _SAMPLE_ROWS, replace=False, shuffle=False))


def _with_replicates(residuals: Residuals, frame: ModelFrame) -> Residuals:
    """Rows that differ on the model's own variables differ on all, so mostly nothing more need be kept."""
    pattern = np.concatenate([part.pattern for part in residuals.parts])
    if np.diff(np.sort(pattern)).all():
        return residuals
    if (batch := frame.only_batch) is not None and len(batch) * len(batch.columns) <= _MOST_CELLS_COPIED:
        return replace(residuals, rows=batch.take(np.arange(len(batch))))
    dropped, state = residuals.dropped, residuals.estimate.encoder.state

    def hashed(batch: Batch) -> list[Any]:
        return [_hash_rows(map(batch.evaluator(state).value, dropped), np.zeros(len(batch), np.uint64))]

    others = np.concatenate(frame.reduce(hashed, list.__add__, "replicates"))
    return replace(residuals, full_pattern=pattern ^ others)


def _of_batch(
    estimate: Estimate, robust: str | None, batch: Batch, hashes: bool = True
) -> tuple[ResidualTable, Any, Floats | None]:
    """The batch's residuals, its share of the sandwich, and its weights."""
    encoder, family = estimate.encoder, estimate.family
    values, y, offset, weights, _ = encoder.observations(batch)
    fitted, leverage, offsets = np.empty(len(y)), np.empty(len(y)), np.broadcast_to(offset, len(y))
    sandwich: Any = None
    clusters = (
        cluster_labels(encoder.cluster, batch, copies_apart=True) if robust and encoder.cluster else None
    )
    large = None if robust or not isinstance(estimate.solution, Solution) else encoder.large_factor
    for rows, block in large.rest.blocks(values, y) if large else estimate.point.blocks(values, y):
        if large:
            linear, squares = estimate.absorbed(written_out(block), values[large.name][rows])
        else:
            linear, coordinates = estimate.point.linear(block), estimate.coordinates(block)
            squares = row_squares(coordinates)
        linear += offsets[rows]
        fitted[rows] = mean = family.link.inverse(linear)
        prior = 1.0 if weights is None else weights[rows]
        working_weights = prior * family.information(linear)
        leverage[rows] = np.minimum(squares * working_weights, 1)
        if robust:
            pearson, dispersion = (
                (y[rows] - mean) * np.sqrt(prior / family.variance(mean)),
                estimate.covariance.dispersion,
            )
            if clusters is None:
                variances = robust_variances(
                    robust, pearson, leverage[rows], estimate.n, estimate.rank, dispersion
                )
                own: Any = _cross_products(scale_rows(coordinates, np.sqrt(working_weights * variances)))
            else:
                own = ClusterSums.of(
                    clusters[0][rows],
                    clusters[1],
                    scale_rows(coordinates, np.sqrt(working_weights) * pearson),
                )
            sandwich = own if sandwich is None else sandwich + own
    precision = (1.0 if weights is None else weights) / family.variance(fitted)
    pattern = _hash_rows(values.values() if hashes else (), np.zeros(len(y), np.uint64))
    table = ResidualTable(
        batch.index, fitted, y - fitted, leverage, precision if np.ndim(precision) else None, pattern
    )
    return table, sandwich, weights


def _hash_rows(columns: Iterable[Any], total: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Mixes each row's values into its hash, in place."""
    scratch = np.empty(len(total))
    bits, shift, odd = scratch.view(np.uint64), np.uint64(31), np.uint64(0x9E3779B97F4A7C15)
    for column in columns:
        if isinstance(column, Labels):  # by their text, as each batch may number them otherwise
            texts = np.array([*map(level_text, column.levels), ""], dtype=object)
            total += pd.util.hash_array(texts, categorize=False)[column.codes]
        else:
            np.add(column, 0.0, out=scratch)  # -0.0 becomes 0.0
            total += bits
        total ^= np.right_shift(total, shift, out=bits)
        total *= odd
    return total
