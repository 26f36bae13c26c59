"""What a model says about each of its rows: the one part of a result that needs another pass."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from regsel_formula.design.model import Model
from regsel_formula.design.rows import Frame, Rows
from regsel_formula.language.variables import Variable
from regsel_formula.linalg.arrays import Floats
from regsel_formula.models.leverage import LEVERAGE_TOLERANCE, press_terms

T = TypeVar("T")

# What each squared residual is multiplied by, given the leverages, n and p.
ROBUST: dict[str, Callable[[Floats, int, int], Any]] = {
    "HC0": lambda h, n, p: 1.0,
    "HC1": lambda h, n, p: n / max(n - p, 1),
    "HC2": lambda h, n, p: 1 / (1 - h),
    "HC3": lambda h, n, p: 1 / (1 - h) ** 2,
}
_SAMPLE_ROWS = 2000


@dataclass(frozen=True, slots=True, eq=False)
class PerRow:
    """Copies, so that changing the data later changes nothing.

    Attributes:
        weights: None if there are none.
        pattern: A hash that is equal for rows which agree on the model's variables.
    """

    index: pd.Index
    fitted: Floats
    residuals: Floats
    leverage: Floats
    weights: Floats | None
    pattern: NDArray[np.uint64]

    @property
    def weighted(self) -> Floats:
        return self.residuals if self.weights is None else self.residuals * np.sqrt(self.weights)

    @classmethod
    def join(cls, parts: list["PerRow"]) -> "PerRow":
        if len(parts) == 1:
            return parts[0]

        def joined(name: str) -> Any:
            return (
                None if getattr(parts[0], name) is None else np.concatenate([getattr(p, name) for p in parts])
            )

        index = parts[0].index.append([part.index for part in parts[1:]])
        return cls(index, *map(joined, ["fitted", "residuals", "leverage", "weights", "pattern"]))


@dataclass(frozen=True, eq=False)
class Residuals:
    """Rows in memory are measured once and kept; a file is read again whenever they are asked for.

    Attributes:
        sample: Up to a few thousand evenly spaced rows of the model's columns, for plots.
    """

    model: Model
    press: float
    sample: list[Frame]
    parts: list[PerRow]
    streamed: Rows | None

    def reduce(self, summarize: Callable[[PerRow], T], merge: Callable[[T, T], T], label: str) -> T:
        if self.streamed is None:
            return summarize(self.whole)
        measure = partial(_measure, self.model, self.streamed.recipe.weight, None)
        return self.streamed.reduce(lambda frame: summarize(measure(frame)[0]), merge, label)

    @cached_property
    def whole(self) -> PerRow:
        return PerRow.join(self.parts or self.reduce(lambda part: [part], list.__add__, "residuals"))


def measure(model: Model, rows: Rows, robust: str | None) -> Residuals:
    weight, keep = rows.recipe.weight, rows.scan.in_memory
    stride = -(-model.fit.n_rows // _SAMPLE_ROWS)
    shown = {
        name for variable in [model.blueprint.response, *model.blueprint.inputs] for name in variable.columns
    }

    def summarize(frame: Frame) -> tuple[Any, ...]:
        part, sandwich = _measure(model, weight, robust, frame)
        press = float(press_terms(part.weighted, part.leverage).sum())
        narrow = replace(
            frame, columns={name: column for name, column in frame.columns.items() if name in shown}
        )
        return press, sandwich, [narrow.take(np.arange(0, len(frame), stride))], [part] * keep

    def merge(a: tuple[Any, ...], b: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(x + y for x, y in zip(a, b, strict=True))

    press, sandwich, sample, parts = rows.reduce(summarize, merge, "residuals")
    model = replace(model, sandwich=sandwich) if robust else model
    return Residuals(model, press, sample, parts, None if keep else rows)


def _measure(model: Model, weight: Variable | None, robust: str | None, frame: Frame) -> tuple[PerRow, Any]:
    blueprint, fit = model.blueprint, model.fit
    evaluator = frame.evaluator(blueprint.scales)
    values, y = blueprint.values(evaluator), evaluator.numbers(blueprint.response.node)
    weights = evaluator.numbers(weight.node).copy() if weight else None
    residuals, leverage = y - blueprint.offset(evaluator), np.empty(len(y))
    sandwich: Any = 0.0
    large = None if robust else blueprint.large_factor
    for rows, block in (large.rest if large else blueprint).blocks(values, residuals):
        if large:
            fitted, squares = model.grouped(block, values[large.name][rows])
        else:
            fitted, coordinates = model.predict(block), model.coordinates(block)
            squares = np.einsum("ij,ij->i", coordinates, coordinates)
        w = 1.0 if weights is None else weights[rows]
        residuals[rows] -= fitted
        leverage[rows] = np.minimum(squares * w, 1)
        if robust:
            # A row of leverage 1 has no residual to tell its variance, so the MSE stands in.
            is_free = leverage[rows] < 1 - LEVERAGE_TOLERANCE
            own = residuals[rows] ** 2 * w * ROBUST[robust](leverage[rows] * is_free, fit.n_rows, fit.rank)
            coordinates *= np.sqrt(w * np.where(is_free, own, fit.mse))[:, None]
            sandwich = sandwich + coordinates.T @ coordinates
    pattern = _hash_rows(values.values(), len(y))
    return PerRow(frame.index, y - residuals, residuals, leverage, weights, pattern), sandwich


def _hash_rows(columns: Iterable[Any], size: int) -> NDArray[np.uint64]:
    total, scratch = np.zeros(size, dtype=np.uint64), np.empty(size)
    bits, shift, odd = scratch.view(np.uint64), np.uint64(31), np.uint64(0x9E3779B97F4A7C15)
    for column in columns:
        np.add(column, 0.0, out=scratch)  # -0.0 becomes 0.0
        total += bits
        total ^= np.right_shift(total, shift, out=bits)
        total *= odd
    return total
