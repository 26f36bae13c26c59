"""PRESS and cross-validation of many models at once, for stepwise and exact searches alike."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from regsel_formula.linalg.arrays import Floats, Ints
from regsel_formula.models.least_squares.candidates import CandidateColumns
from regsel_formula.models.leverage import press_terms

STACK_CELLS = 2**17


@dataclass(frozen=True, eq=False)
class RowMaps:
    """Linear maps that take a standardized row [1 X y] to its residual and leverage, under several models.

    A leverage is the row's squared length in an orthonormal basis of the model's columns. Models one move
    from the same model share that model's basis, and each adds or takes away a few directions.

    Attributes:
        models: Their places in the list that is being scored.
        maps: (models, 1 + directions, columns): the residual's map, up to its sign; then the directions.
        sign: 1 if the directions are added, -1 if they are taken away, and 0 if they are only looked along.
    """

    models: Ints
    maps: Floats
    sign: int = 1

    def apply(self, rows: Floats, shared_leverage: Floats) -> Iterator[tuple[Floats, Floats]]:
        """For a cache full of rows at a time: the maps' values, and the leverages. The last axis is the rows."""
        count, width, _ = self.maps.shape
        step = max(STACK_CELLS // (count * width), 64)
        for part in (slice(start, start + step) for start in range(0, len(rows), step)):
            values = (self.maps.reshape(count * width, -1) @ rows[part].T).reshape(count, width, -1)
            leverage = np.einsum("mkr,mkr->mr", values[:, 1:], values[:, 1:])
            if self.sign != 1:
                leverage *= self.sign
            leverage += shared_leverage[part]
            yield values, leverage


def leverage_in(basis: Floats, rows: Floats) -> Floats:
    """Each row's squared length in an orthonormal basis, given as (columns, directions)."""
    coordinates = rows @ basis
    return np.asarray(np.einsum("ij,ij->i", coordinates, coordinates))


def press(candidates: CandidateColumns, stacks: Sequence[RowMaps], shared: Floats) -> Floats:
    """(2, models): PRESS, and how many rows have leverage 1. `shared` is the basis common to all the models."""

    def of_block(block: Floats) -> Floats:
        rows, total = (
            candidates.standardize(block),
            np.zeros((2, sum(len(stack.models) for stack in stacks))),
        )
        shared_leverage = leverage_in(shared, rows)
        for stack in stacks:
            for values, leverage in stack.apply(rows, shared_leverage):
                errors = press_terms(values[:, 0], leverage)
                sums = errors.sum(axis=1)
                total[0, stack.models] += sums
                if np.isinf(sums).any():
                    total[1, stack.models] += np.isinf(errors).sum(axis=1)
        return total

    return candidates.sum_over_rows(of_block)


def cross_validate(by_fold: Iterable[tuple[Floats, Ints]], ranks: Ints) -> Floats:
    """(2, models): the sum of squared held-out errors, and the rank that the training parts lack.

    `by_fold` gives each model's errors on a fold and its rank on the other rows. A training part with less
    than the model's full rank cannot predict its fold, so the error is then infinite.
    """
    total, lacking = np.zeros((2, len(ranks)))
    for errors, training_ranks in by_fold:
        total += errors
        lacking += np.maximum(ranks - training_ranks, 0)
    return np.array([np.where(lacking > 0, np.inf, total), lacking])


def squared_errors(residual_maps: Floats, held_out: Floats) -> Floats:
    """Of each model, on the rows that a standardized R factor stands for."""
    return np.asarray(np.sum((residual_maps @ held_out.T) ** 2, axis=1))
