"""Running many jobs so that their stepping searches are stacked: a job pauses at each search, and waits for others."""

import gc
from collections import defaultdict
from collections.abc import Generator, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise, starmap
from typing import Any, NamedTuple

import numpy as np

from regsel_formula.errors import RegselError
from regsel_formula.linalg.arrays import positions
from regsel_formula.models.scorer import Subsets
from regsel_formula.parallel import ahead
from regsel_formula.search.least_squares.sweeps import shape_of, stack_up
from regsel_formula.search.problem import Problem
from regsel_formula.search.stepwise import Stepping

# A job that waits holds its rows, so those of all that wait are limited.
_MOST_JOBS, _MOST_CELLS_WAITING = 512, 2**22
# A stack should stay in the cache.
_CELLS_IN_STACK = 2**17
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


class Walk(NamedTuple):
    """A search that a job waits for. Those with equal `shape` can be stacked."""

    problem: Problem
    stepping: Stepping
    shape: Hashable

    @property
    def width(self) -> int:
        return sum(self.problem.scorer.widths)


# Work that gives a T. For each Walk it is sent the models on the path, or None if it must search by itself.
type Job[T] = Generator[Walk, Subsets | None, T]


def walk(problem: Problem, stepping: Stepping) -> Job[Subsets]:
    """The first model of a search, and that after each step."""
    shape = shape_of(problem)
    path = (yield Walk(problem, stepping, (shape, stepping))) if shape else None
    return path or Subsets.join(stepping.run(problem))


def alone[T](job: Job[T]) -> T:
    try:
        while True:
            next(job)
    except StopIteration as end:
        return end.value  # type: ignore[no-any-return]


def together[T](jobs: Iterable[Job[T]]) -> Iterator[T | RegselError]:
    """What each job gives, or its refusal, in order."""
    started: list[_Running[T]] = []
    cells = 0
    with _collecting_seldom():
        for job in jobs:
            started.append(running := _Running(job))
            if running.walk:
                cells = max(cells, running.walk.problem.context.n * running.walk.width)
            if not cells or cells * len(started) >= _MOST_CELLS_WAITING or len(started) >= _MOST_JOBS:
                yield from _finish(started)
                started, cells = [], 0
        yield from _finish(started)


@contextmanager
def _collecting_seldom() -> Iterator[None]:
    """Jobs and their results make no cycles, and to search them for some again and again costs a tenth of the time."""
    usual = gc.get_threshold()
    if not 0 < usual[0] < _OBJECTS_BETWEEN_COLLECTIONS:
        yield
        return
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS, *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)


class _Running[T]:
    """A job that either waits for its `walk`, or has its `outcome`."""

    walk: Walk | None
    outcome: T | RegselError

    def __init__(self, job: Job[T]) -> None:
        self._job = job
        self.resume(None)

    def resume(self, path: Subsets | None) -> None:
        try:
            self.walk = self._job.send(path)
        except StopIteration as end:
            self.walk, self.outcome = None, end.value
        except RegselError as error:
            self.walk, self.outcome = None, error


def _finish[T](started: Sequence[_Running[T]]) -> Iterator[T | RegselError]:
    done = 0
    while done < len(started):
        paths = _search_for(started[done:])
        for running in started[done:]:
            if running.walk:
                running.resume(paths.get(running))
            if running is started[done] and not running.walk:
                done += 1
                yield running.outcome


def _search_for(started: Sequence[_Running[Any]]) -> dict[_Running[Any], Subsets]:
    alike: dict[Hashable, list[tuple[_Running[Any], Walk]]] = defaultdict(list)
    for running in started:
        if running.walk:
            alike[running.walk.shape].append((running, running.walk))
    stacks = []
    for waiting in (waiting for waiting in alike.values() if len(waiting) > 2):
        count = -(-len(waiting) * waiting[0][1].width ** 2 // _CELLS_IN_STACK)
        stacks += [waiting[first::count] for first in range(count)]
    found = ahead(lambda stack: _paths([own for _, own in stack]), stacks)
    return {stack[place][0]: path for stack, paths in found for place, path in paths.items()}


def _paths(walks: Sequence[Walk]) -> dict[int, Subsets]:
    """Of those that can be stacked, by their places."""
    is_sound, stack = stack_up([own.problem for own in walks])
    if stack is None:
        return {}
    steps = Subsets.join(walks[0].stepping.run(walks[0].problem, stack))
    steps = steps[np.arange(len(steps)).reshape(-1, len(stack)).T.ravel()]
    # A search that has ended stays at its last model while the others go on.
    is_new = np.append(True, (steps.members[1:] != steps.members[:-1]).any(axis=1)).reshape(len(stack), -1)
    is_new[:, 0] = True
    steps, stops = steps[is_new.ravel()], is_new.sum(axis=1).cumsum().tolist()
    spans = starmap(slice, pairwise([0, *stops]))
    return {place: steps[span] for place, span in zip(positions(is_sound), spans, strict=True)}
