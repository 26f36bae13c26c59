"""Splitting rows by a label: into the groups of `by`, or the parts of a validation."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate, pairwise

import numpy as np

from regsel_formula.design.batch import Batch
from regsel_formula.design.model_frame import ModelFrame, Sampler
from regsel_formula.linalg.arrays import Ints, concatenate


def split_by(codes: Ints) -> dict[int, Ints]:
    """The rows of each code that occurs, in order, from one sort. Rows with a negative code are in none."""
    shifted = np.maximum(codes, -1) + 1
    order = np.argsort(shifted.astype(np.min_scalar_type(shifted.max(initial=0))), kind="stable")
    stops = np.cumsum(np.bincount(shifted)).tolist()
    return {code: order[start:stop] for code, (start, stop) in enumerate(pairwise(stops)) if stop > start}


def take_each(batch: Batch, parts: Mapping[int, Ints]) -> Iterator[tuple[int, Batch]]:
    """Each part with its rows. Gathering them all at once reads each column while it is in the cache."""
    in_order = batch.take(concatenate(parts.values()))
    spans = pairwise(accumulate(map(len, parts.values()), initial=0))
    return ((part, in_order.take(slice(*span))) for part, span in zip(parts, spans, strict=True))


@dataclass(frozen=True, slots=True)
class Partition:
    """A division of the rows into parts.

    Attributes:
        assign: Gives each row's part, from 0.
        held_out: The parts that are each held out in turn.
        labels: Their names, if a column gave them any.
    """

    assign: Callable[[Batch], Ints]
    held_out: range
    labels: Sequence[str] = ()

    def reduce[T](
        self, frame: ModelFrame, summarize: Callable[[int, Batch], T], merge: Callable[[T, T], T], label: str
    ) -> dict[int, T]:
        """In one pass, a summary of each part that has rows."""

        def summarize_parts(batch: Batch) -> dict[int, T]:
            return {
                part: summarize(part, own) for part, own in take_each(batch, split_by(self.assign(batch)))
            }

        def merge_parts(a: dict[int, T], b: dict[int, T]) -> dict[int, T]:
            return a | {part: merge(a[part], value) if part in a else value for part, value in b.items()}

        return dict(sorted(frame.reduce(summarize_parts, merge_parts, label).items()))

    def inside(self, part: int) -> Sampler:
        return lambda batch: batch.take(np.flatnonzero(self.assign(batch) == part))

    def outside(self, part: int) -> Sampler:
        return lambda batch: batch.take(np.flatnonzero(self.assign(batch) != part))


def all_but_each[T](parts: Sequence[T], merge: Callable[[T, T], T], outside: Sequence[T] = ()) -> Iterator[T]:
    """For each of two or more parts in turn, the merger of the others; by halving, so that many stay cheap."""
    if len(parts) == 1:
        yield outside[0]
        return
    halves = parts[: len(parts) // 2], parts[len(parts) // 2 :]
    for half, other in (halves, halves[::-1]):
        yield from all_but_each(half, merge, [reduce(merge, [*outside, *other])])
