"""Swaps: from the model at which a stepwise search ends, to a better one that only several moves together reach.

The work goes in rounds. In each, a tabu search walks from the best model so far, among the terms that are most in
doubt, on a least-squares problem that stands in for the deviance. Its best proposals are then fitted properly, and
stepwise moves finish the job. The draws are seeded and the work is counted, so the answer is always the same.
"""

from dataclasses import replace

import numpy as np

from regsel_formula.linalg.arrays import Bools, Floats, Ints, concatenate, positions
from regsel_formula.models.glm.expansion import expand
from regsel_formula.models.glm.scorer import GlmScorer
from regsel_formula.models.least_squares.scorer import LeastSquaresScorer
from regsel_formula.models.scorer import Subsets
from regsel_formula.progress import progress
from regsel_formula.search import tabu
from regsel_formula.search.problem import Problem
from regsel_formula.search.shortlist import has_redundant_term
from regsel_formula.search.stepwise import Stepping, stepwise_model

# A walk is among at most so many columns, and moves no term that is wider than that.
_MOST_COLUMNS, _WIDEST = 220, 60
_STEPS_PER_TERM = 8
# The search ends after so many rounds in vain: at first, and once stepwise has been beaten.
_PATIENCE, _LONGER_PATIENCE = 3, 6
# In the units of a `Budget`: all the rounds, a step, and each further width of term in a step.
_MOST_WORK, _STEP_WORK, _WIDTH_WORK = 1e9, 1e4, 2e4
_MOST_FITTED, _MOST_NEIGHBOURS = 6, 200

_Approximable = LeastSquaresScorer | GlmScorer


def good_model(problem: Problem) -> Subsets:
    """The model that an exact search is never worse than. No row if none that is admissible was found."""
    start = stepwise_model(problem)
    return improve(problem, start) if len(start) else start


def neighbours(problem: Problem, models: Subsets) -> Subsets:
    """Some admissible models one move from these. They fill a list of several with tolerable ones at once."""
    rows, terms = (problem.removable(models.members) | ~models.members).nonzero()
    members = problem.moved(models.members[rows], terms)
    size = members.sum(axis=1)
    near = problem.scorer.fit(
        members[(problem.min_size <= size) & (size <= problem.max_size)][:_MOST_NEIGHBOURS]
    )
    return near[near.rank <= problem.max_rank]


def improve(problem: Problem, start: Subsets) -> Subsets:
    """A better admissible model than this one, or else this very one."""
    scorer, best = problem.scorer, start
    if problem.criterion.error_kind != "deviance" or not isinstance(scorer, _Approximable):
        return start
    rng, in_vain, work, here, around = np.random.default_rng(0), 0, 0.0, start, None
    with progress("swaps", unit="rounds") as bar, np.errstate(all="ignore"):
        while in_vain < (_PATIENCE if best is start else _LONGER_PATIENCE) and work < _MOST_WORK:
            if not problem.context.floor < here.deviance[0] < np.inf:
                break
            if not around or around.model is not here:
                around = _Vicinity(problem, scorer, here)
                work += around.work
            # Terms that help only together are easier to keep than to find, so one walk starts with them all.
            found = around.search(rng, from_full=in_vain == 1)
            work, in_vain = work + around.walk_work, in_vain + 1
            if found and problem.losses(found)[0, 0] < problem.losses(best)[1, 0]:
                best, in_vain = found, 0
            here = found or best
            bar.advance()
    return best


def way_between(problem: Problem, start: Subsets, goal: Subsets) -> Subsets:
    """The admissible models that lead from one to the other, a term at a time. Terms enter first if there is room."""
    here, there, by_needs = start.members[0], goal.members[0], [len(needs) for needs in problem.needs]
    entering = sorted(positions(there > here), key=by_needs.__getitem__)
    leaving = sorted(positions(here > there), key=by_needs.__getitem__, reverse=True)
    has_room = (here | there).sum() <= problem.max_size
    has_room = has_room and problem.scorer.fit((here | there)[None]).rank[0] <= problem.max_rank
    moves = problem.members(*([term] for term in (entering + leaving if has_room else leaving + entering)))
    return problem.score(here ^ np.logical_or.accumulate(moves))


class _Vicinity:
    """One model, and the pool of terms among which a better one is sought.

    Attributes:
        work, walk_work: About what this took to make, and what each search of it takes.
    """

    def __init__(self, problem: Problem, scorer: _Approximable, model: Subsets) -> None:
        self._problem, self.model, members = problem, model, model.members[0]
        widths = np.array(scorer.widths, np.intp)
        self._terms = terms = _in_doubt(problem, members, widths)
        self._held = members.copy()
        self._held[terms] = False
        df, n_held = _df(problem, terms, widths), int(self._held.sum())
        self._held_rank = int(model.rank[0] - df @ members[terms])
        self._pool = tabu.Pool(
            _projected_products(scorer, members, self._held, terms),
            widths[terms],
            df,
            problem.members(*(problem.needs[term] for term in terms))[:, terms],
            problem.min_size - n_held,
            problem.max_size - n_held,
            problem.max_rank - self._held_rank,
        )
        self._price, size = _price(problem, model), len(self._pool.products)
        self._n_steps = _STEPS_PER_TERM * len(terms)
        sweeping = size**2 * widths[terms].sum() / max(len(terms), 1) / 2
        self.walk_work = self._n_steps * (_STEP_WORK + _WIDTH_WORK * len(set(widths[terms]) - {1}) + sweeping)
        width = int(widths.sum())
        self.work = min(problem.context.n, width) * width * (20 + float(model.rank[0]) / 4)

    def search(self, rng: np.random.Generator, from_full: bool) -> Subsets | None:
        """Another model, if a walk finds one that the stand-in prefers. Its own fit may yet be worse."""
        problem, pool = self._problem, self._pool
        if not pool.widths.any() or not np.isfinite(pool.products).all():
            return None
        found, sse, df = tabu.walk(
            pool, self.model.members[0, self._terms] | from_full, self._price, self._n_steps, rng
        )
        members = np.tile(self._held, (len(found), 1))
        members[:, self._terms] = found
        hopes = problem.losses(Subsets(members, sse, df + self._held_rank, sse))[0]
        order = np.argsort(hopes, kind="stable")[:_MOST_FITTED]
        order = order[np.logical_and.accumulate((members[order] != self.model.members).any(axis=1))]
        if not len(order) or not (first := self._best_of(members[order])):
            return None
        plain = replace(problem, criterion=replace(problem.criterion, stalls=False))
        last = Stepping("stepwise", frozenset(positions(first.members))).run(plain)[-1]
        # Among columns that are all but aliased, updates may keep other ones than a fit does.
        return self._best_of(np.vstack([first.members, last.members]))

    def _best_of(self, members: Bools) -> Subsets:
        problem = self._problem
        models = problem.score(members)
        models = models[(models.rank <= problem.max_rank) & np.isfinite(models.deviance)]
        models = models[~has_redundant_term(problem, models)]
        return models[problem.best_first(models)[:1]]


def _price(problem: Problem, model: Subsets) -> float:
    """The deviance that one coefficient is worth to the criterion, at this model."""
    deviance, rank, size = float(model.deviance[0]), int(model.rank[0]), int(model.members.sum())
    rank, size = (rank, size) if size else (rank + 1, 1)
    deviances, fewer = deviance * np.array([1, 1, 1.001]), np.array([1, 0, 0])
    smaller, here, worse = problem.criterion.loss(problem.context, deviances, rank - fewer, size - fewer)
    price = (here - smaller) / (worse - here) * deviance / 1000
    return float(price) if 0 < price < np.inf else 0.0


def _in_doubt(problem: Problem, members: Bools, widths: Ints) -> Ints:
    """The terms that may move. Of too many, the model's weakest, and the strongest of the others."""
    is_held = problem.members(problem.keep)[0] | (widths > _WIDEST)
    if widths[~is_held].sum() <= _MOST_COLUMNS:
        return _movable(problem, members, ~is_held)
    model, is_free = frozenset(positions(members)), np.zeros_like(members)
    around = problem.scorer.neighborhood(model)
    for adding, room in (False, _MOST_COLUMNS // 2), (True, _MOST_COLUMNS):
        terms = np.flatnonzero((members != adding) & ~is_held)
        if len(terms):
            moves = problem.moves(terms, model)
            df, after = around.deviances(moves, adding)
            for place in np.argsort((after - around.current[1]) / np.maximum(df, 1), kind="stable").tolist():
                is_free[list(moves[place])] = True
                if widths @ (is_free > is_held) >= room:
                    break
    return _movable(problem, members, is_free > is_held)


def _movable(problem: Problem, members: Bools, is_free: Bools) -> Ints:
    """Those of the free terms that no other term holds in or out."""
    needed, absent = problem.closure(positions(members > is_free)), set(positions(~(members | is_free)))
    terms = [
        term for term in positions(is_free) if term not in needed and absent.isdisjoint(problem.needs[term])
    ]
    return np.array(terms, np.intp)


def _df(problem: Problem, terms: Ints, widths: Ints) -> Ints:
    """An interaction with empty cells has fewer than its columns."""
    df = widths[terms]
    if problem.context.full_rank < widths.sum() + problem.context.intercept:
        for place in np.flatnonzero(df > 1):
            term = int(terms[place])
            df[place] = problem.scorer.ranks_lost(problem.closure([term]), [term])[0]
    return df


def _projected_products(scorer: _Approximable, members: Bools, held: Bools, terms: Ints) -> Floats:
    """As `Pool.products`."""
    candidates = scorer.candidates if isinstance(scorer, LeastSquaresScorer) else scorer.subspaces.candidates
    first = candidates.columns(positions(held))
    columns = concatenate([first, *(candidates.term_columns[term] for term in terms)])
    if isinstance(scorer, LeastSquaresScorer):
        own = candidates.unit.matrix[:, np.append(columns, -1)]
        products = own.T @ own
    else:
        products = _expanded_products(scorer, members, columns)
    products[np.diag_indices(len(columns))] += tabu.RIDGE
    out, rest = slice(len(first)), slice(len(first), None)
    return np.asarray(
        products[rest, rest] - products[rest, out] @ np.linalg.solve(products[out, out], products[out, rest])
    )


def _expanded_products(scorer: GlmScorer, members: Bools, columns: Ints) -> Floats:
    """Those of the least-squares problem whose SSE is the deviance's second-order expansion about this model's fit."""
    fit = scorer.solve(scorer.subspaces.spans(members[None]))[0]
    free = np.zeros_like(fit.free)
    free[0, columns] = True
    at, places = expand(scorer.subspaces.rows, replace(fit, free=free)), columns.argsort().argsort()
    hessian, coef, score = at.hessian[0][np.ix_(places, places)], at.anchor[0, columns], at.score[0, columns]
    cross = hessian @ coef + score
    products = np.block([[hessian, cross[:, None]], [cross, at.deviance + coef @ (cross + score)]])
    scale = np.append(np.sqrt(np.maximum(hessian.diagonal(), 1e-9 * at.curvature)), 1)
    return np.asarray(products / scale / scale[:, None])
