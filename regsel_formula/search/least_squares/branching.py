"""Branch and bound: deals tasks to the kernel's threads, and brings what they find to the shortlist.

The threads work in rounds. Between two rounds Python has the clock, Ctrl-C and the progress bar, and
the shortlist alone decides which models are best, so the answer does not depend on the threads.
"""

import time
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace

import numpy as np

from regsel_formula.jit.compiling import thread_count
from regsel_formula.linalg.arrays import Bools, Floats
from regsel_formula.models.criteria import CRITERIA
from regsel_formula.models.least_squares.candidates import CandidateColumns
from regsel_formula.models.scorer import Subsets
from regsel_formula.progress import Progress, progress
from regsel_formula.search.least_squares.kernel.leverage import NO_GROUPS, Groups, group_rows
from regsel_formula.search.least_squares.kernel.state import (
    ABORT,
    DROPPED,
    FIXED,
    FREE,
    GO,
    PAUSE,
    Tasks,
    Terms,
)
from regsel_formula.search.least_squares.kernel.tree import explore
from regsel_formula.search.least_squares.kernel.worker import Worker, new_finds, new_worker
from regsel_formula.search.least_squares.relaxation import relax
from regsel_formula.search.least_squares.targets import follow, new_bars
from regsel_formula.search.least_squares.term_columns import TermColumns, lay_out
from regsel_formula.search.problem import Problem
from regsel_formula.search.shortlist import Shortlist
from regsel_formula.search.stepwise import stepwise_model

_ROUND_SECONDS = 0.2
# The effort that the calling thread spends before others are worth starting.
_SOLO_EFFORT = 1_500_000
_SCOUT_EFFORT = 500_000
_SCOUTED_TASKS = 2000
# A search that lasts this long can afford a stepwise search, whose model it must be able to return.
_LONG_SECONDS = 0.25
# With more rows and columns than this, PRESS is bounded by SSE alone.
_MOST_ROW_CELLS = 2**24
# Past this, the threads leave it to the shortlist to lower the bars.
_MOST_KEYS = 256


def search(shortlist: Shortlist, candidates: CandidateColumns, seconds: float) -> bool:
    """Offer the shortlist every model that could join it. False if the time runs out first."""
    problem = shortlist.problem
    with progress("exact search", unit="nodes") as bar:
        tree = _Search(shortlist, candidates, seconds)
        if problem.criterion.source == "deviance":
            return tree.run(bar)
        # The kernel cannot score PRESS or CV itself, and AIC's best models are nearly as good.
        by_aic = replace(problem, criterion=CRITERIA["AIC"])
        guide = Shortlist(by_aic, shortlist.top + (1 if shortlist.by_rank else 30), shortlist.by_rank)
        is_hopeless = _unpredictable_terms(problem, tree.layout)
        _Search(guide, candidates, seconds / 10).run(bar, without=is_hopeless)
        tree.offer(guide.models)
        # No bound sees that a score is infinite, so such terms are searched only if the table needs them.
        is_proven = tree.run(bar, without=is_hopeless)
        if is_proven and is_hopeless.any() and (tree.bars.limit == np.inf).any():
            tree.bars.limit[tree.bars.limit < np.inf] = -np.inf  # those ranks are settled
            return tree.run(bar)
        return is_proven


class _Search:
    def __init__(self, shortlist: Shortlist, candidates: CandidateColumns, seconds: float) -> None:
        began = time.monotonic()
        self.shortlist = shortlist
        self.problem = problem = shortlist.problem
        self.layout = lay_out(problem, candidates, shortlist.by_rank)
        self.relaxation = relax(self.layout)
        self.groups = _groups(problem, candidates, self.layout)
        self.terms = _terms(problem, self.layout)
        self.bars = new_bars(problem, self.layout, self.relaxation.margin, shortlist.by_rank)
        self.signal, self.ticket = np.array([GO]), np.zeros(1, np.intp)
        self.workers = [self._new_worker()]
        self.tasks: Tasks = self.workers[0].left[:0]
        seconds -= time.monotonic() - began
        if not explore.signatures:  # type: ignore[attr-defined]
            explore(self.workers[0], self.tasks, self.ticket, 0)  # compiling does not count as searching
        self.deadline = time.monotonic() + seconds

    def offer(self, models: Subsets) -> None:
        self.shortlist.offer(models)
        follow(self.bars, self.shortlist, self.layout.unit)

    def run(self, bar: Progress, without: Bools | bool = False) -> bool:
        """Search the models that have none of these terms."""
        self.tasks = np.full((1, self.tasks.shape[1]), FREE, dtype=np.int8)
        self.tasks[0, np.flatnonzero(self.layout.is_idle | without)] = DROPPED
        self.tasks[0, list(self.problem.keep)] = FIXED
        del self.workers[1:]
        self._begin_round()
        explore(self.workers[0], self.tasks, self.ticket, _SOLO_EFFORT)
        self._end_round(is_scouting=True)
        if len(self.tasks):
            n_threads = thread_count()
            self.workers += [self._new_worker() for _ in range(n_threads - 1)]
            with ThreadPoolExecutor(n_threads) as pool:
                self._run_until(min(time.monotonic() + _LONG_SECONDS, self.deadline), pool, bar)
                if len(self.tasks):
                    self.offer(stepwise_model(self.problem))
                    self._run_until(self.deadline, pool, bar)
        return not len(self.tasks)

    def _run_until(self, moment: float, pool: ThreadPoolExecutor, bar: Progress) -> None:
        while len(self.tasks) and time.monotonic() < moment:
            # While tasks are few each gets a short dive, so that a good model is found wherever it lies.
            is_scouting = len(self.tasks) < _SCOUTED_TASKS
            effort = _SCOUT_EFFORT if is_scouting else 2**62
            self._begin_round()
            try:
                running = [
                    pool.submit(explore, worker, self.tasks, self.ticket, effort) for worker in self.workers
                ]
                while wait(running, np.clip(self.deadline - time.monotonic(), 0.01, _ROUND_SECONDS)).not_done:
                    self.signal[0] = PAUSE if time.monotonic() < self.deadline else ABORT
            finally:
                self.signal[0] = ABORT
            for job in running:
                job.result()
            bar.advance(self._end_round(is_scouting), self._note())

    def _begin_round(self) -> None:
        self.signal[0], self.ticket[0] = GO, 0

    def _end_round(self, is_scouting: bool) -> int:
        """Collect what the threads found and what they left. Returns how many nodes they opened."""
        found, left, nodes = [], [], 0
        for i, worker in enumerate(self.workers):
            finds, tally = worker.finds, worker.tally[0]
            sse, rank = finds.sse * self.layout.unit, finds.rank + self.problem.context.intercept
            found.append(Subsets(finds.members, sse, rank, sse)[: tally["n_found"]])
            left.append(worker.left[: tally["n_left"]])
            nodes += int(tally["nodes"])
            if tally["n_found"] == len(sse):  # one node alone may hold more models than there was room for
                larger = new_finds(2 * len(sse), self.problem.n_terms, finds.keys)
                self.workers[i] = worker._replace(finds=larger)
        self.offer(Subsets.join(found))
        untouched = self.tasks[self.ticket[0] :]
        self.tasks = np.concatenate([untouched, *left] if is_scouting else [*left, untouched])
        return nodes

    def _note(self) -> str:
        best, problem = self.shortlist.models[:1], self.problem
        if self.shortlist.by_rank or not len(best):
            return ""
        value = problem.criterion.value(problem.context, best.error, best.rank, best.members.sum())
        return f"best {problem.criterion.name} so far {value[0]:.6g}"

    def _new_worker(self) -> Worker:
        top = self.shortlist.top
        n_keys = top if self.problem.criterion.source == "deviance" and top <= _MOST_KEYS else 0
        return new_worker(
            self.layout, self.relaxation, self.groups, self.terms, self.bars, self.signal, n_keys
        )


def _unpredictable_terms(problem: Problem, layout: TermColumns) -> Bools:
    """The terms that make PRESS or CV infinite in any model, as a level with one row does."""
    is_kept = problem.members(problem.keep)[0]
    smallest = problem.score(np.eye(len(is_kept), dtype=bool) | layout.needs | is_kept)
    return np.asarray(np.isinf(smallest.error) & ~is_kept)


def _terms(problem: Problem, layout: TermColumns) -> Terms:
    is_plain = (layout.widths == 1) & (layout.weight == 1)
    weights = layout.weight[~layout.is_idle & ~problem.members(problem.keep)[0]]
    return Terms(
        start=layout.start,
        owner=np.repeat(np.arange(len(is_plain)), layout.widths),
        weight=layout.weight,
        needed_by=np.ascontiguousarray(layout.needs.T),
        is_needed=layout.needs.sum(axis=0) > 0,
        must_add=layout.must_add,
        is_plain=is_plain,
        are_all_plain=bool(is_plain.all()),
        lightest=int(weights.min(initial=1)),
        heaviest=int(weights.max(initial=0)),
        min_size=int(problem.min_size),
        max_size=int(min(problem.max_size, len(is_plain))),
        max_rank=int(min(problem.max_rank - problem.context.intercept, layout.spans.sum())),
    )


def _groups(problem: Problem, candidates: CandidateColumns, layout: TermColumns) -> Groups:
    """The groups of rows that PRESS or CV leaves out. A fold's triangle stands for its rows."""
    intercept = int(problem.context.intercept)
    columns = np.append(np.arange(intercept), layout.columns)
    parts: list[Floats] = []

    def keep_rows(block: Floats) -> Floats:
        parts.append(candidates.standardize(block)[:, columns])
        return np.zeros(1)

    if problem.criterion.source == "folds":
        parts += [candidates.standardize(held_out.r)[:, columns] for _, held_out in candidates.folds]
        rows = np.zeros((len(parts), max(map(len, parts)), len(columns)))
        for group, part in zip(rows, parts, strict=True):
            group[: len(part)] = part
    elif problem.criterion.source == "press" and problem.context.n * len(columns) <= _MOST_ROW_CELLS:
        candidates.sum_over_rows(keep_rows)
        rows = np.concatenate(parts)[:, None]
    else:
        return NO_GROUPS
    rows[:, :, -1] /= np.sqrt(layout.unit)
    return group_rows(rows, intercept)
