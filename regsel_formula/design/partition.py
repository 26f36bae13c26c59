"""Dividing and resampling the rows used, and the designs of the parts.

Random draws go by a row's position among the rows used, in stretches of fixed length. So they take
bounded memory, and do not depend on how the table happens to be chunked.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar

import numpy as np

from regsel_formula.design.blueprint import Blueprint, learn
from regsel_formula.design.design import Design, build_part, compress_frame, compress_rows, merge
from regsel_formula.design.evaluate import recode
from regsel_formula.design.hierarchy import unshiftable
from regsel_formula.design.recoding import recenter
from regsel_formula.design.rows import Frame, Pick, RowFault, Rows
from regsel_formula.design.survey import Levels, Survey, survey_frame
from regsel_formula.errors import ModelError, TooFewRows
from regsel_formula.language.variables import Variable
from regsel_formula.linalg.arrays import Ints
from regsel_formula.linalg.rfactor import RFactor
from regsel_formula.tables.model import Labels

T = TypeVar("T")
_STRETCH = 2**16


@dataclass(frozen=True, slots=True)
class Partition:
    """`assign` gives each row's part, from 0. The parts in `held` are each held out in turn."""

    assign: Callable[[Frame], Ints]
    held: range

    def split(self, frame: Frame) -> Iterator[tuple[int, Frame]]:
        parts = self.assign(frame)
        order = np.argsort(parts.astype(np.min_scalar_type(self.held.stop)), kind="stable")
        sizes = np.bincount(parts)
        stops = np.cumsum(sizes)
        grouped = frame.take(order)
        for part in np.flatnonzero(sizes).tolist():
            yield part, grouped.take(slice(stops[part] - sizes[part], stops[part]))

    def reduce(
        self, rows: Rows, summarize: Callable[[int, Frame], T], merge: Callable[[T, T], T], label: str
    ) -> dict[int, T]:
        """In one pass, a summary of each part that has rows."""

        def merge_parts(a: dict[int, T], b: dict[int, T]) -> dict[int, T]:
            return a | {part: merge(a[part], value) if part in a else value for part, value in b.items()}

        found = rows.reduce(
            lambda f: {part: summarize(part, piece) for part, piece in self.split(f)}, merge_parts, label
        )
        return dict(sorted(found.items()))

    def pick(self, part: int, inside: bool) -> Pick:
        return lambda frame: np.flatnonzero((self.assign(frame) == part) == inside)


def folds(design: Design, by: int | Variable, seed: int, repeat: int = 0) -> Partition:
    """So many random folds, equal in size to within one row; or those that a column names."""
    if isinstance(by, Variable):
        return _labelled_folds(design, by)
    if by > design.survey.n:
        raise ModelError(f"There are more folds ({by:,}) than rows ({design.survey.n:,}). Use fewer folds.")
    shuffled = _shuffled(design.survey, seed, repeat)
    return Partition(lambda frame: shuffled(frame) % by, range(by))


def random_split(design: Design, share: float, seed: int) -> Partition:
    n, shuffled = design.survey.n, _shuffled(design.survey, seed, 0)
    held = round(share * n)

    def assign(frame: Frame) -> Ints:
        # Marks exactly `held` of the numbers below n, evenly spread.
        return (shuffled(frame) * held % n + held >= n).astype(np.intp)

    return Partition(assign, range(1, 2))


def holdout(design: Design, condition: Variable) -> Partition:
    def assign(frame: Frame) -> Ints:
        held = frame.evaluator({}).condition(condition.node)
        _check_assigned(frame, condition, np.isnan(held))
        return held.astype(np.intp)

    return Partition(assign, range(1, 2))


def bootstrap(design: Design, seed: int, repeat: int) -> tuple[Pick, int]:
    """A sample with replacement, and how many different rows it has."""
    n = design.survey.n
    sizes = np.diff([*range(0, n, _STRETCH), n])
    totals = np.random.default_rng([seed, repeat]).multinomial(n, sizes / n) if len(sizes) > 1 else sizes

    def draw(start: int, size: int) -> Ints:
        drawn = np.random.default_rng([seed, repeat, start + 1]).integers(
            size, size=totals[start // _STRETCH]
        )
        return np.bincount(drawn, minlength=size)

    times = _by_position(design.survey, draw)
    distinct = sum(int(np.count_nonzero(draw(i * _STRETCH, size))) for i, size in enumerate(sizes))
    return lambda frame: np.repeat(np.arange(len(frame)), times(frame)), distinct


def _shuffled(survey: Survey, seed: int, repeat: int) -> Callable[[Frame], Ints]:
    """Gives each row its own number below n, at random within its stretch."""
    return _by_position(
        survey, lambda start, size: start + np.random.default_rng([seed, repeat, start + 1]).permutation(size)
    )


def _by_position(survey: Survey, draw: Callable[[int, int], Ints]) -> Callable[[Frame], Ints]:
    keys, n = sorted(survey.sizes), survey.n
    positions = dict(zip(keys, accumulate((survey.sizes[key] for key in keys), initial=0), strict=False))

    def for_frame(frame: Frame) -> Ints:
        first = positions[frame.key]
        starts = range(first - first % _STRETCH, first + len(frame), _STRETCH)
        drawn = np.concatenate([draw(start, min(_STRETCH, n - start)) for start in starts])
        return drawn[first % _STRETCH :][: len(frame)]

    return for_frame


def _labelled_folds(design: Design, column: Variable) -> Partition:
    as_factor = Variable(column.name, column.node, as_factor=True)

    def labels(frame: Frame) -> Labels:
        value = frame.evaluator({}).value(as_factor)
        assert isinstance(value, Labels)
        _check_assigned(frame, column, value.codes < 0)
        return value

    texts = design.rows.reduce(lambda frame: Levels.of(labels(frame)), Levels.merge, "folds").texts
    if len(texts) < 2:
        raise TooFewRows(f"{column.name} names only one fold in the rows used. It needs at least two labels.")
    positions = {text: position for position, text in enumerate(texts)}
    return Partition(lambda frame: recode(labels(frame), positions), range(len(texts)))


def _check_assigned(frame: Frame, variable: Variable, unknown: Any) -> None:
    if unknown.any():
        cure = "Fill it in, or leave such rows out with where(...)."
        raise RowFault(
            f"{variable.name} is missing, so no part is assigned, in", frame.index[unknown.argmax()], cure
        )


def fold_triangles(design: Design, partition: Partition) -> tuple[tuple[RFactor, RFactor], ...]:
    """Each fold's training rows and its own."""
    blueprint, weight = design.blueprint, design.rows.recipe.weight
    parts = partition.reduce(
        design.rows, lambda _, frame: compress_frame(blueprint, weight, frame), merge, "folds"
    )
    return tuple(
        (rest.triangle(), own.triangle())
        for rest, own in zip(_all_but_each(parts), parts.values(), strict=True)
    )


def _all_but_each(parts: Mapping[int, T]) -> Iterator[T]:
    """For each part in turn, the merger of the others; by halving, so that many folds stay cheap."""

    def visit(inside: list[T], outside: list[T]) -> Iterator[T]:
        if len(inside) == 1:
            yield outside[0]
            return
        halves = inside[: len(inside) // 2], inside[len(inside) // 2 :]
        for half, other in (halves, halves[::-1]):
            yield from visit(half, [reduce(merge, outside + other)])

    return visit(list(parts.values()), [])


def training_designs(design: Design, partition: Partition) -> Iterator[tuple[int, Callable[[], Design]]]:
    """Each held part's number, and what learns the design from the other rows alone, or fails to."""
    rows, whole, recipe = design.rows, design.blueprint, design.rows.recipe

    def summarize(_: int, frame: Frame) -> _Part:
        return _Part(survey_frame(recipe, whole.scales, frame), compress_frame(whole, recipe.weight, frame))

    parts = partition.reduce(rows, summarize, merge, "folds")
    if len(parts) < 2:
        side = "training" if 1 in parts else "held-out"
        raise ModelError(
            f"The split leaves no {side} rows, of {design.survey.n:,}. Change the share or the condition."
        )
    for part, others in zip(parts, _all_but_each(parts), strict=True):
        if part in partition.held:
            yield (
                part,
                partial(_training_design, whole, rows.picking(partition.pick(part, inside=False)), *others),
            )


class _Part(NamedTuple):
    survey: Survey
    compressed: Any

    def merge(self, other: "_Part") -> "_Part":
        return _Part(self.survey.merge(other.survey), self.compressed.merge(other.compressed))


def _training_design(whole: Blueprint, rows: Rows, survey: Survey, compressed: Any) -> Design:
    if whole.scales:
        return build_part(rows)
    own = learn(rows.recipe, survey, whole.scales, strict=False)
    layout, moved = own.layout, {name for name, _ in whole.anchors.items() ^ own.anchors.items()}
    if layout != whole.layout or (moved and unshiftable(layout, moved)):
        return compress_rows(rows, survey, own)
    # The parts' triangles serve, as their columns span what the training rows' own would.
    r = recenter(compressed.triangle().r, layout, whole.anchors, own.anchors)
    return Design(rows, survey, own, RFactor.of(r, survey.n))
