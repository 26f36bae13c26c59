"""What a model says about each of its rows: the one part of a result that needs another pass."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from regsel_formula.design.batch import Batch
from regsel_formula.design.model_frame import ModelFrame
from regsel_formula.linalg.arrays import Floats
from regsel_formula.models.estimate import Estimate
from regsel_formula.models.leverage import press_terms, robust_variances

T = TypeVar("T")
_SAMPLE_ROWS = 2000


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

    @classmethod
    def join(cls, parts: list["ResidualTable"]) -> "ResidualTable":
        if len(parts) == 1:
            return parts[0]
        indexes, *others = ([getattr(part, field.name) for part in parts] for field in fields(cls))
        joined: list[Any] = [None if column[0] is None else np.concatenate(column) for column in others]
        return cls(indexes[0].append(indexes[1:]), *joined)


@dataclass(frozen=True, eq=False)
class Residuals:
    """An estimate's residuals. Those of rows in memory are kept; a file is read again when they are asked for.

    Attributes:
        sample: Up to a few thousand evenly spaced rows of the model's columns, for plots.
    """

    estimate: Estimate
    press: float
    sample: list[Batch]
    parts: list[ResidualTable]
    streamed: ModelFrame | None

    def reduce(self, summarize: Callable[[ResidualTable], T], merge: Callable[[T, T], T], label: str) -> T:
        if self.streamed is None:
            return summarize(self.table)
        of_batch = partial(_of_batch, self.estimate, None)
        return self.streamed.reduce(lambda batch: summarize(of_batch(batch)[0]), merge, label)

    @cached_property
    def table(self) -> ResidualTable:
        return ResidualTable.join(self.parts or self.reduce(lambda part: [part], list.__add__, "residuals"))


def find_residuals(estimate: Estimate, frame: ModelFrame, robust: str | None) -> Residuals:
    """With `robust`, the same pass gives the estimate that covariance in place of its own."""
    in_memory, stride = frame.scan.in_memory, -(-estimate.n // _SAMPLE_ROWS)
    shown = {
        name
        for variable in [estimate.encoder.response, *estimate.encoder.inputs]
        for name in variable.columns
    }

    def summarize(batch: Batch) -> tuple[Any, ...]:
        part, sandwich = _of_batch(estimate, robust, batch)
        press = float(press_terms(part.pearson, part.leverage).sum())
        narrow = replace(
            batch, columns={name: column for name, column in batch.columns.items() if name in shown}
        )
        return press, sandwich, [narrow.take(np.arange(0, len(batch), stride))], [part] * in_memory

    def merge(a: tuple[Any, ...], b: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(x + y for x, y in zip(a, b, strict=True))

    press, sandwich, sample, parts = frame.reduce(summarize, merge, "residuals")
    covariance = replace(estimate.covariance, robust=robust, sandwich=sandwich)
    final = replace(estimate, covariance=covariance) if robust else estimate
    return Residuals(final, press, sample, parts, None if in_memory else frame)


def _of_batch(estimate: Estimate, robust: str | None, batch: Batch) -> tuple[ResidualTable, Any]:
    """The batch's residuals, and its share of the sandwich."""
    encoder, family = estimate.encoder, estimate.family
    values, y, offset, weights = encoder.observations(batch)
    fitted, leverage, offsets = np.empty(len(y)), np.empty(len(y)), np.broadcast_to(offset, len(y))
    sandwich: Any = 0.0
    large = None if robust else encoder.large_factor
    for rows, block in (large.rest if large else encoder).blocks(values, y):
        if large:
            linear, squares = estimate.absorbed(block, values[large.name][rows])
        else:
            linear, coordinates = estimate.predictor.linear(block), estimate.coordinates(block)
            squares = np.einsum("ij,ij->i", coordinates, coordinates)
        linear += offsets[rows]
        fitted[rows] = mean = family.inverse_link(linear)
        precision = (1.0 if weights is None else weights[rows]) / family.variance(mean)
        working_weights = precision * family.derivative(linear) ** 2
        leverage[rows] = np.minimum(squares * working_weights, 1)
        if robust:
            pearson, dispersion = (y[rows] - mean) * np.sqrt(precision), estimate.covariance.dispersion
            variances = robust_variances(
                robust, pearson, leverage[rows], estimate.n, estimate.rank, dispersion
            )
            coordinates *= np.sqrt(working_weights * variances)[:, None]
            sandwich = sandwich + coordinates.T @ coordinates
    precision = (1.0 if weights is None else weights) / family.variance(fitted)
    pattern = _hash_rows(values.values(), len(y))
    table = ResidualTable(
        batch.index, fitted, y - fitted, leverage, precision if np.ndim(precision) else None, pattern
    )
    return table, sandwich


def _hash_rows(columns: Iterable[Any], size: int) -> NDArray[np.uint64]:
    total, scratch = np.zeros(size, dtype=np.uint64), np.empty(size)
    bits, shift, odd = scratch.view(np.uint64), np.uint64(31), np.uint64(0x9E3779B97F4A7C15)
    for column in columns:
        np.add(column, 0.0, out=scratch)  # -0.0 becomes 0.0
        total += bits
        total ^= np.right_shift(total, shift, out=bits)
        total *= odd
    return total
