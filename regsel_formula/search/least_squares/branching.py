"""The driver of the compiled branch and bound: it deals subtrees to threads, and collects their models.

A *task* is a subtree that is still to be searched. The threads work on the tasks in rounds. Between two
rounds Python attends to the clock, Ctrl-C and the progress bar, and offers the shortlist the models that
were found. The shortlist alone decides which are best, so the answer does not depend on the threads.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace

import numpy as np

from regsel_formula.jit.compiling import kernel_threads
from regsel_formula.linalg.arrays import Bools
from regsel_formula.models.criteria import CRITERIA
from regsel_formula.models.least_squares.candidates import CandidateColumns
from regsel_formula.models.scorer import Subsets
from regsel_formula.progress import Progress, progress
from regsel_formula.search.budget import Budget
from regsel_formula.search.deadline import Deadline
from regsel_formula.search.gap import narrow_gap
from regsel_formula.search.least_squares.kernel.leverage import held_out_groups
from regsel_formula.search.least_squares.kernel.thresholds import follow_shortlist, new_thresholds
from regsel_formula.search.least_squares.kernel.tree import explore
from regsel_formula.search.least_squares.kernel.worker import (
    ABORT,
    DROPPED,
    FIXED,
    FREE,
    GO,
    PAUSE,
    Worker,
    new_found_models,
    new_worker,
)
from regsel_formula.search.least_squares.relaxation import relax
from regsel_formula.search.least_squares.term_columns import term_columns
from regsel_formula.search.problem import Problem
from regsel_formula.search.shortlist import Shortlist
from regsel_formula.search.swaps import good_model, neighbours

_ROUND_SECONDS = 0.2
# The effort, roughly in nanoseconds, that the calling thread spends before others are worth starting.
_SOLO_EFFORT = 1_500_000
# While the tasks are fewer than this, each gets only this effort before it is split and goes to the back.
# The search is then breadth first, so that a good model is found early wherever it lies.
_BREADTH_FIRST_TASKS, _BREADTH_FIRST_EFFORT = 2000, 500_000
# A search that lasts this long can afford steps and swaps, whose model it must be able to return.
_LONG_SECONDS = 0.25
# Past this `top`, the threads leave it to the shortlist to lower the thresholds.
_MOST_TRACKED = 256


def search(
    shortlist: Shortlist, candidates: CandidateColumns, deadline: Deadline, budget: Budget | None
) -> bool:
    """Offer the shortlist every model that could join it. False if the time runs out first.

    With a budget the search takes one thread, so that its count of work is always the same.
    """
    with progress("exact search", unit="nodes") as bar:
        tree = _TreeSearch(shortlist, candidates, deadline)
        if shortlist.problem.criterion.predicts:
            is_proven = _run_for_prediction(tree, candidates, bar)
        else:
            is_proven = tree.run(bar, budget=budget)
        if not is_proven:
            narrow_gap(shortlist, deadline, tree.repeater(bar))
        return is_proven


def _run_for_prediction(tree: _TreeSearch, candidates: CandidateColumns, bar: Progress) -> bool:
    """The kernel only bounds PRESS and CV. AIC's best models are nearly as good, and set the first thresholds."""
    shortlist, by_aic = tree.shortlist, replace(tree.problem, criterion=CRITERIA["AIC"])
    best_by_aic = Shortlist(by_aic, shortlist.top + (1 if shortlist.by_rank else 30), shortlist.by_rank)
    is_unpredictable, briefly = (
        _unpredictable_terms(tree.problem),
        Deadline(tree.deadline.left / 10, tree.deadline),
    )
    _TreeSearch(best_by_aic, candidates, briefly).run(bar, without=is_unpredictable)
    tree.offer(best_by_aic.models)
    # No bound sees that an error is infinite, so such terms are searched only for ranks that lack models.
    is_proven = tree.run(bar, without=is_unpredictable)
    lacks_models = tree.thresholds.cutoff == np.inf
    if is_proven and is_unpredictable.any() and lacks_models.any():
        tree.thresholds.cutoff[~lacks_models] = -np.inf
        return tree.run(bar)
    return is_proven


class _TreeSearch:
    """One search in progress: its tasks, its threads' workers, and what they share."""

    def __init__(self, shortlist: Shortlist, candidates: CandidateColumns, deadline: Deadline) -> None:
        self.shortlist, self.deadline, self.n_nodes = shortlist, deadline, 0
        self.problem = problem = shortlist.problem
        self.terms = term_columns(problem, candidates, shortlist.by_rank)
        self.relaxation = relax(self.terms)
        self.groups = held_out_groups(candidates, self.terms, problem.criterion.error_kind)
        self.thresholds = new_thresholds(problem, self.terms, self.relaxation.margin, shortlist.by_rank)
        self.signal, self.next_task = np.array([GO]), np.zeros(1, np.intp)
        self.workers = [self._new_worker()]
        self.tasks = self.root = self.workers[0].unfinished[:0]
        with deadline.paused():
            explore.prepare("the exact search", self.workers[0], self.tasks, self.next_task, 0)

    def offer(self, models: Subsets) -> None:
        self.shortlist.offer(models)
        follow_shortlist(self.thresholds, self.shortlist, self.terms.unit)

    def run(self, bar: Progress, without: Bools | bool = False, budget: Budget | None = None) -> bool:
        """Search the models that have none of these terms. False if the time runs out first."""
        self.tasks = np.full((1, self.tasks.shape[1]), FREE, dtype=np.int8)  # FREE is 1: all dimensions open
        self.tasks[0, np.flatnonzero(self.terms.is_always_redundant | without)] = DROPPED
        self.tasks[0, list(self.problem.keep)] = FIXED
        self.root = self.tasks
        del self.workers[1:]
        follow_shortlist(self.thresholds, self.shortlist, self.terms.unit)
        self._run_alone(_SOLO_EFFORT)
        while budget and len(self.tasks):
            budget.spend(self._run_alone(int(budget.left) // len(self.tasks) + 1000))
        if len(self.tasks):
            self.workers += [self._new_worker() for _ in range(kernel_threads() - 1)]
            with ThreadPoolExecutor(len(self.workers)) as pool:
                self._run_until(Deadline(_LONG_SECONDS, self.deadline), pool, bar)
                if len(self.tasks):
                    self.offer(good := good_model(self.problem))
                    if self.shortlist.top > 1:
                        self.offer(neighbours(self.problem, good))
                    self._run_until(self.deadline, pool, bar)
        return not len(self.tasks)

    def repeater(self, bar: Progress) -> Callable[[], bool]:
        """What goes through the tasks that are open now, by the shortlist's cutoffs at the time, if there is time."""
        unfinished, cutoff, self.n_nodes = self.tasks, self.thresholds.cutoff.copy(), 0

        def search_again() -> bool:
            # While that takes fewer nodes than there are tasks, it is quicker to start from the root.
            self.tasks, self.n_nodes = self.root if self.n_nodes < len(unfinished) else unfinished, 0
            self.thresholds.cutoff[:] = cutoff
            follow_shortlist(self.thresholds, self.shortlist, self.terms.unit)
            with ThreadPoolExecutor(len(self.workers)) as pool:
                self._run_until(self.deadline, pool, bar)
            return not len(self.tasks)

        return search_again

    def _run_alone(self, effort: int) -> int:
        """One round on this thread, with this effort for each task. Returns the effort spent."""
        self._begin_round()
        explore(self.workers[0], self.tasks, self.next_task, effort)
        spent = int(self.workers[0].counters[0]["effort"])
        self._end_round(is_breadth_first=True)
        return spent

    def _run_until(self, deadline: Deadline, pool: ThreadPoolExecutor, bar: Progress) -> None:
        while len(self.tasks) and deadline.left:
            is_breadth_first = len(self.tasks) < _BREADTH_FIRST_TASKS
            effort = _BREADTH_FIRST_EFFORT if is_breadth_first else 2**62
            self._begin_round()
            try:
                running = [pool.submit(explore, w, self.tasks, self.next_task, effort) for w in self.workers]
                while wait(running, np.clip(self.deadline.left, 0.01, _ROUND_SECONDS)).not_done:
                    self.signal[0] = PAUSE if self.deadline.left else ABORT
            finally:
                self.signal[0] = ABORT
            for job in running:
                job.result()
            bar.advance(self._end_round(is_breadth_first), self._note())

    def _begin_round(self) -> None:
        self.signal[0], self.next_task[0] = GO, 0

    def _end_round(self, is_breadth_first: bool) -> int:
        """Collect the threads' models and unfinished tasks. Returns how many nodes they opened."""
        models, unfinished, n_nodes = [], [], 0
        for i, worker in enumerate(self.workers):
            found, counters = worker.found, worker.counters[0]
            sse, rank = found.sse * self.terms.unit, found.rank + self.problem.context.intercept
            models.append(Subsets(found.members, sse, rank, sse)[: counters["n_found"]])
            unfinished.append(worker.unfinished[: counters["n_unfinished"]])
            n_nodes += int(counters["n_nodes"])
            if counters["n_found"] == len(sse):  # one node alone may hold more models than there was room for
                self.workers[i] = worker._replace(found=new_found_models(2 * len(sse), self.problem.n_terms))
        self.offer(Subsets.join(models))
        untouched = self.tasks[self.next_task[0] :]
        queue = [untouched, *unfinished] if is_breadth_first else [*unfinished, untouched]
        self.tasks, self.n_nodes = np.concatenate(queue), self.n_nodes + n_nodes
        return n_nodes

    def _note(self) -> str:
        best, problem = self.shortlist.models[:1], self.problem
        if self.shortlist.by_rank or not len(best):
            return ""
        value = problem.criterion.value(problem.context, best.error, best.rank, best.members.sum())
        return f"best {problem.criterion.name} so far {value[0]:.6g}"

    def _new_worker(self) -> Worker:
        top = self.shortlist.top
        n_tracked = 0 if self.problem.criterion.predicts or top > _MOST_TRACKED else top
        return new_worker(self.terms, self.relaxation, self.groups, self.thresholds, self.signal, n_tracked)


def _unpredictable_terms(problem: Problem) -> Bools:
    """The terms that make PRESS or CV infinite in any model, as a level with one row does."""
    is_kept = problem.members(problem.keep)[0]
    smallest = problem.score(np.eye(len(is_kept), dtype=bool) | problem.members(*problem.needs) | is_kept)
    return np.asarray(np.isinf(smallest.error) & ~is_kept)
