"""The encoded rows of a generalized model, which every iteration passes over."""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from regsel_formula.design.batch import Batch
from regsel_formula.design.design import Design
from regsel_formula.design.encoder import Encoder
from regsel_formula.design.partition import Partition
from regsel_formula.linalg.arrays import Floats, Ints
from regsel_formula.models.family import Family
from regsel_formula.parallel import ahead, in_parallel

# Up to so many cells, rows are encoded once and kept: those of a table in memory, and those of a file.
_MOST_CELLS_KEPT, _MOST_CELLS_KEPT_OF_A_FILE = 2**28, 2**21
# So many blocks are one thread's task.
_BLOCKS_AT_ONCE = 4
# Among more, it pays to look for the few that some models use.
_MANY_COLUMNS = 100

type Sums = tuple[Any, ...]
type Summarize = Callable[[Block], Sums]


@dataclass(frozen=True, eq=False)
class Block:
    """Some rows. They run along the last axis, so that an array with a row for each model broadcasts.

    Attributes:
        x: (columns, rows). Over all the blocks, each column has a weighted length of about 1.
        least_loss: Each row's loss when its mean is its y.
        folds: The fold of each row, for cross-validation.
    """

    x: Floats
    y: Floats
    offset: Floats | None
    weights: Floats | None
    least_loss: Any
    folds: Ints | None = None

    def linear(self, coef: Floats) -> Floats:
        """The linear predictor, with any offset, for each row of coefficients."""
        x = self.x
        if len(x) > _MANY_COLUMNS:
            used = np.flatnonzero(np.atleast_2d(coef).any(axis=0))
            if 3 * len(used) < len(x):
                coef, x = coef[..., used], x[used]
        eta = coef @ x
        if self.offset is not None:
            eta += self.offset
        return eta

    def of_fold(self, fold: int) -> Block:
        rows, parts = self.folds == fold, (getattr(self, field.name) for field in fields(self))
        return Block(*(part[..., rows] if np.ndim(part) else part for part in parts))

    def training_weights(self, held_out: Ints | None) -> Floats | None:
        """For models that each leave out one fold, or for models of all the rows."""
        if held_out is None:
            return self.weights
        return np.asarray((self.folds != held_out[:, None]) * (1.0 if self.weights is None else self.weights))

    @cached_property
    def distinct(self) -> tuple[Floats, Ints]:
        """The values of y, and each row's place among them."""
        return np.unique(self.y, return_inverse=True)


def weighted(values: Floats, weights: Floats | None) -> Floats:
    """A row of weight 0 counts for nothing, even if its value is infinite."""
    if weights is None:
        return values
    product = values * weights
    return product if weights.ndim == 1 or np.isfinite(product.sum()) else np.where(weights > 0, product, 0)


@dataclass(frozen=True, eq=False)
class Rows:
    """All the blocks, and what is known of them before any fit.

    Attributes:
        sum: One pass: adds up, item by item, what a function gives for each block.
        weight, unit: The sum of the rows' weights, and about the deviance of a row of weight 1.
        blocks: The blocks themselves, if they are kept.
    """

    sum: Callable[[Summarize], Sums]
    family: Family
    n: int
    weight: float
    unit: float
    blocks: Sequence[Block] = ()

    @classmethod
    def encode(
        cls,
        design: Design,
        encoder: Encoder,
        family: Family,
        weight: float,
        unit: float,
        columns: Callable[[Floats], Floats],
        folds: Partition | None = None,
    ) -> Rows:
        """`columns` takes a block [1 X y] to the `x` of a Block."""
        frame, n, encode = design.frame, design.schema.n, partial(_blocks, encoder, family, columns, folds)
        if n * encoder.layout.width <= (
            _MOST_CELLS_KEPT if frame.scan.in_memory else _MOST_CELLS_KEPT_OF_A_FILE
        ):
            blocks: list[Block] = frame.reduce(lambda batch: list(encode(batch)), operator.add, "encoding")
            return cls(partial(_sum_kept, blocks), family, n, weight, unit, blocks)

        def stream(summarize: Summarize) -> Sums:
            return frame.reduce(partial(_sum_over_batch, encode, summarize), _add, "fitting")

        return cls(stream, family, n, weight, unit)

    def standing_in(self, block: Block) -> Rows:
        """With this one block for all."""
        return replace(self, sum=partial(_sum_kept, [block]), blocks=[block])

    def in_basis(self, basis: Floats) -> Rows:
        """With these combinations of the columns, given as (columns, combinations), in their place."""
        return self.mapped(partial(_in_basis, basis))

    def mapped(self, change: Callable[[Block], Block]) -> Rows:
        """With each block changed. Unless there is only one, that is done again in every pass."""
        if len(self.blocks) == 1:
            return self.standing_in(change(self.blocks[0]))
        return replace(
            self, sum=lambda summarize: self.sum(lambda block: summarize(change(block))), blocks=()
        )


def _in_basis(basis: Floats, block: Block) -> Block:
    return replace(block, x=basis.T @ block.x)


def _blocks(
    encoder: Encoder,
    family: Family,
    columns: Callable[[Floats], Floats],
    folds: Partition | None,
    batch: Batch,
) -> Iterator[Block]:
    """They are copies, so changing the data later changes nothing."""
    values, y, offset, weights, _ = encoder.observations(batch)
    offsets = np.broadcast_to(offset, len(y)) if encoder.offsets else None
    parts = folds.assign(batch) if folds else None
    for rows, block in encoder.blocks(values, y):
        own_y = y[rows].copy()
        own_offsets, own_weights, own_folds = (_copied(column, rows) for column in (offsets, weights, parts))
        least_loss = family.distribution.least_loss(own_y)
        yield Block(columns(block), own_y, own_offsets, own_weights, least_loss, own_folds)


def _copied(column: Any, rows: slice) -> Any:
    return None if column is None else column[rows].copy()


def _add(a: Sums, b: Sums) -> Sums:
    return tuple(x + y for x, y in zip(a, b, strict=True))


def _sum_over(summarize: Summarize, blocks: Sequence[Block] | Iterator[Block]) -> Sums:
    with np.errstate(all="ignore"):  # a step may go too far, which its deviance then shows
        return reduce(_add, map(summarize, blocks))


def _sum_over_batch(encode: Callable[[Batch], Iterator[Block]], summarize: Summarize, batch: Batch) -> Sums:
    return _sum_over(summarize, encode(batch))


def _sum_kept(blocks: Sequence[Block], summarize: Summarize) -> Sums:
    if len(blocks) == 1 or in_parallel.get():
        return _sum_over(summarize, blocks)
    size = min(_BLOCKS_AT_ONCE, len(blocks) // 2)
    tasks = (blocks[start : start + size] for start in range(0, len(blocks), size))
    return reduce(_add, (sums for _, sums in ahead(partial(_sum_over, summarize), tasks)))
