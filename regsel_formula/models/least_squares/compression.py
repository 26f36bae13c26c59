"""Passes over the rows for least squares, in which the response is y less the offset."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial, reduce
from typing import Any

import numpy as np

from regsel_formula.design.batch import Batch
from regsel_formula.design.encoder import Encoder
from regsel_formula.design.model_frame import ModelFrame
from regsel_formula.design.partition import Partition, all_but_each
from regsel_formula.errors import DataError
from regsel_formula.linalg.absorbed import AbsorbedRFactor
from regsel_formula.linalg.arrays import Floats
from regsel_formula.linalg.rfactor import RFactor, compress
from regsel_formula.models.least_squares.candidates import SumOverRows
from regsel_formula.parallel import ahead

# Their squares must fit in a float.
_SMALLEST, _LARGEST = 1e-140, 1e140


type Compressed = RFactor | AbsorbedRFactor


def compress_frame(encoder: Encoder, frame: ModelFrame) -> Compressed:
    with np.errstate(over="ignore", invalid="ignore"):
        return checked(encoder, frame.reduce(partial(compress_batch, encoder), merge, "fitting"))


def solvable(encoder: Encoder, compressed: Compressed) -> Compressed:
    """With the dummies written out, unless a solution can absorb them too."""
    return compressed if encoder.apart else compressed.expanded()


def checked(encoder: Encoder, compressed: Compressed) -> Compressed:
    """All the rows, ready to solve, unless a column is too extreme for that."""
    peak = (rfactor := solvable(encoder, compressed)).peaks
    if len(extreme := np.flatnonzero(~(peak < _LARGEST) | ((peak > 0) & (peak < _SMALLEST)))):
        layout = encoder.layout
        name = ["The weight", *layout.names[layout.intercept :], encoder.response.name][extreme[0]]
        raise DataError(f"{name} is too large or too small to be squared. Change its units, or use scale().")
    return rfactor


def compress_batch(encoder: Encoder, batch: Batch) -> Compressed:
    values, y, offset, weights, _ = encoder.observations(batch)
    return compress_rows(encoder, values, y - offset, weights)


def compress_rows(
    encoder: Encoder, values: Mapping[str, Any], y: Floats, weights: Floats | None
) -> Compressed:
    """What it gives merges with its like, and is an RFactor once `expanded`."""

    def weights_of(rows: slice) -> Floats | None:
        return None if weights is None else weights[rows]

    if not (large := encoder.large_factor):
        return compress((block, weights_of(rows)) for rows, block in encoder.blocks(values, y))
    blocks = large.blocks(values, y)
    parts = (
        AbsorbedRFactor.of(large.columns, block, weights_of(rows), codes) for rows, block, codes in blocks
    )
    return reduce(AbsorbedRFactor.merge, parts)


def by_fold(encoder: Encoder, frame: ModelFrame, folds: Partition) -> list[tuple[Any, Any]]:
    """Each fold's training rows and its own, as `compress_batch` gives them."""
    own = list(folds.reduce(frame, lambda _, batch: compress_batch(encoder, batch), merge, "folds").values())
    return list(zip(all_but_each(own, merge), own, strict=True))


def compress_folds(
    encoder: Encoder, frame: ModelFrame, folds: Partition, n_rows: int
) -> tuple[tuple[RFactor, RFactor], ...]:
    """Of each fold's training rows, and of its own."""
    if n_rows > encoder.layout.width:
        return tuple((a.expanded(), b.expanded()) for a, b in by_fold(encoder, frame, folds))

    # So few rows take no more room than their R factor, and to encode them again for each fold is the main cost.
    def encoded(batch: Batch) -> list[tuple[Any, ...]]:
        (values, y, offset, weights, _), parts = encoder.observations(batch), folds.assign(batch)
        weights = np.ones(len(y)) if weights is None else weights
        return [
            (block.copy(), weights[rows], parts[rows]) for rows, block in encoder.blocks(values, y - offset)
        ]

    rows, weights, parts = map(
        np.concatenate, zip(*frame.reduce(encoded, list.__add__, "folds"), strict=True)
    )

    def both(part: int) -> tuple[RFactor, RFactor]:
        training, held_out = (compress([(rows[own], weights[own])]) for own in (parts != part, parts == part))
        return training, held_out

    return tuple(pair for _, pair in ahead(both, np.unique(parts).tolist()))


def merge(a: Any, b: Any) -> Any:
    return a.merge(b)


def sum_over_rows(
    encoder: Encoder, frame: ModelFrame, merge_copies: bool, copy: bool, within: AbsorbedRFactor | None = None
) -> SumOverRows:
    """With `copy`, rows in memory are encoded now, and once.

    With `merge_copies`, those of a row in a bootstrap sample become one heavier row, so PRESS leaves them out together.
    With `within`, the rows lack the large factor's dummies, and are demeaned by it.
    """

    def weighted(batch: Batch) -> Iterator[Floats]:
        copies = batch.copies if merge_copies else None
        if copies is not None:
            batch, copies = batch.take(np.flatnonzero(copies)), copies[copies > 0]
        values, y, offset, weights, _ = encoder.observations(batch)
        if copies is not None:
            weights = np.asarray(copies * (1.0 if weights is None else weights))
        large = encoder.large_factor if within else None
        for rows, block in (large.rest if large else encoder).blocks(values, y - offset):
            block = within.demean(block, values[large.name][rows]) if within and large else block
            yield block if weights is None else block * np.sqrt(weights[rows])[:, None]

    def from_frame(summarize: Callable[[Floats], Floats]) -> Floats:
        return frame.reduce(lambda batch: np.asarray(sum(map(summarize, weighted(batch)))), np.add, "PRESS")

    if not (copy and frame.scan.in_memory):
        return from_frame
    blocks = frame.reduce(lambda batch: list(weighted(batch)), list.__add__, "encoding")
    return lambda summarize: np.asarray(sum(map(summarize, blocks)))
