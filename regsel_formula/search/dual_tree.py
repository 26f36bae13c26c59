"""Branch and bound for generalized models, on the bounds of `models/glm/quadratics.py`.

A node has fixed terms and free terms, and stands for every model that has all of the first and any of the second.
Its free terms are sorted, the costliest to drop first. Child i fixes the first i of them and drops the next. No model
of a node fits better than its largest, or is smaller than its fixed terms. A node that is nearly decided is
split into `covers` instead.

Wald statistics only order the terms, and say which bounds are worth trying. A child keeps its parent's expansion
while that stays accurate, and is otherwise fitted afresh. Nodes are opened many at a time, so that one pass over
the rows, and each call of NumPy, serves them all.
"""

from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from regsel_formula.linalg.arrays import Bools, Floats, Ints
from regsel_formula.models.family import LARGEST_THETA
from regsel_formula.models.glm.expansion import Models
from regsel_formula.models.glm.newton import Starts, newton
from regsel_formula.models.glm.quadratics import Quadratics, bounds_toward, excess, negligible_loss
from regsel_formula.models.glm.scorer import GlmScorer
from regsel_formula.models.glm.stack import Stack
from regsel_formula.models.scorer import Subsets
from regsel_formula.progress import progress
from regsel_formula.search import branch_and_bound
from regsel_formula.search.allowance import Allowance
from regsel_formula.search.covers import EXTRA, MOST_COVERED, Groups
from regsel_formula.search.deadline import Deadline
from regsel_formula.search.gap import narrow_gap
from regsel_formula.search.shortlist import Shortlist
from regsel_formula.search.swaps import good_model
from regsel_formula.search.term_masks import TermMasks

# In units of chi-square: a fresh fit stops when a step would gain less than this; and an inherited expansion
# serves while its bound gives up less than that.
_ENOUGH_GAIN, _MOST_EXCESS = 0.3, 0.4
_NODE_CELLS = 2**20
# A cover is tried if this multiple of its terms' single costs would prune it. One that is not pruned soon will be.
_HOPE = 1.3
# Each node holds a square matrix of all the columns, so past this many it is quicker to fit small models in turn.
_MOST_COLUMNS = 400
# A search that lasts this long can afford steps and swaps, whose model it must be able to return.
_LONG_SECONDS = 0.5


@dataclass(frozen=True, eq=False)
class _Nodes(Stack):
    """Nodes of the tree.

    Attributes:
        fewest, most: Its models have between so many terms.
        bound: No model of the node has a lower deviance.
        nullity: At most so many of its columns are aliased.
        parent: Until a node is opened, the row of its parent's expansion.
    """

    present: Bools
    fixed: Bools
    fewest: Ints
    most: Ints
    bound: Floats
    nullity: Ints
    parent: Ints


def search(shortlist: Shortlist, scorer: GlmScorer, deadline: Deadline) -> bool:
    """Offer the shortlist every model that could join it. False if the time runs out first."""
    problem, context = shortlist.problem, scorer.context
    # A saturated model bounds nothing, and Firth's held-out deviance has no bound at all.
    is_hopeless = context.full_rank >= context.n or (scorer.family.firth and problem.criterion.predicts)
    if is_hopeless or sum(scorer.widths) > _MOST_COLUMNS or problem.max_size <= len(problem.keep) + 1:
        return branch_and_bound.search(shortlist, deadline, prunes=False)
    briefly, has_stepped = Deadline(_LONG_SECONDS, deadline), False
    with progress("exact search", unit="nodes") as bar, np.errstate(all="ignore"):
        tree = _Tree(shortlist, scorer)
        while len(tree.waiting):
            if not has_stepped and (tree.is_blind or not briefly.left):
                has_stepped = True
                tree.offer(good_model(problem))
            if has_stepped and not deadline.left:
                narrow_gap(shortlist, deadline, lambda: tree.search_again(deadline))
                return False
            bar.advance(tree.advance())
    return True


class _Tree:
    """A search under way. The last of the `waiting` nodes are opened first, and their parents are the last too."""

    def __init__(self, shortlist: Shortlist, scorer: GlmScorer) -> None:
        self.shortlist, self.problem, self.scorer = shortlist, shortlist.problem, scorer
        self.subspaces, self.rows, context = scorer.subspaces, scorer.subspaces.rows, scorer.context
        self.terms = TermMasks(self.problem, self.subspaces)
        self.groups = Groups(self.problem.n_terms)
        self.unit = max(context.dispersion, context.floor)
        by_size = _NODE_CELLS // self.terms.columns.shape[1] ** 2
        self.at_once = max(min(by_size, 2 * self.subspaces.stack_size(0)), 4)
        fixed, (fewest, most) = (
            self.problem.members(self.problem.keep),
            np.array([[self.problem.min_size], [self.problem.max_size]]),
        )
        root = _Nodes(np.ones_like(fixed), fixed, fewest, most, np.zeros(1), 0 * most, 0 * most)
        self.waiting, self.parents = root[:0], self._expand(root, None)
        self.allowance = Allowance(shortlist, int(root.nullity[0]))
        # Where the full model fits perfectly, Wald statistics find no good first model.
        self.is_blind = context.full_deviance <= context.floor
        self._dive(root)
        self._branch(root, self.parents)

    def offer(self, models: Subsets) -> None:
        self.shortlist.offer(models)
        self.allowance.follow()

    def advance(self) -> int:
        """Open some of the waiting nodes, and say how many."""
        nodes, self.waiting = self.waiting[-self.at_once :], self.waiting[: -self.at_once]
        if opened := self._open(nodes):
            self._branch(
                _Nodes.join([part[0] for part in opened]), Quadratics.join([part[1] for part in opened])
            )
        return len(nodes)

    def search_again(self, deadline: Deadline) -> bool:
        """Go through the waiting nodes by the shortlist's present cutoffs, on a copy, if there is time."""
        self.allowance.follow()
        own = copy(self)
        own.waiting = self.waiting[self.allowance.level(self.waiting.bound) <= self._limits(self.waiting)]
        own.parents = self.parents[np.arange(self.waiting.parent[-1] + 1)]
        while len(own.waiting) and deadline.left:
            own.advance()
        return not len(own.waiting)

    def _open(self, nodes: _Nodes) -> list[tuple[_Nodes, Quadratics]]:
        """The nodes that no bound prunes, with their expansions."""
        level, limits = self.allowance.level, self._limits(nodes)
        before = self.parents.minima(nodes.parent)
        after = self.parents.minima_without(nodes.parent, self.terms.columns_of(~nodes.present))
        # Each bound goes only as far as it would need to, with a little to spare.
        start, end = level(before.value), level(after.value)
        share = np.maximum(1.2 * (limits - start) / (end - start), 0) + self.unit / (
            after.value - before.value
        )
        bounds = bounds_toward(self.rows, before, after, np.clip(np.nan_to_num(share, nan=1), 0, 1))
        np.fmax(nodes.bound, bounds - self.scorer.rounding(bounds), out=nodes.bound)
        is_open = level(nodes.bound) <= limits
        is_accurate = (end <= limits) & (after.value - bounds < _MOST_EXCESS * self.unit)
        opened = []
        if len(heirs := np.flatnonzero(is_open & is_accurate)):
            opened.append((nodes[heirs], self.parents.of_children(nodes.parent[heirs], after[heirs])))
        if len(stale := np.flatnonzero(is_open & ~is_accurate)):
            opened.append((own := nodes[stale], self._expand(own, after.coef[stale])))
        return opened

    def _expand(self, nodes: _Nodes, near: Floats | None) -> Quadratics:
        """Fresh expansions of the nodes' largest models. The nodes' bounds and nullities are updated."""
        subspaces, rows, bar = self.subspaces, self.rows, self.scorer.context.null_deviance
        spans, theta = subspaces.spans(nodes.present), np.full(len(nodes), LARGEST_THETA)
        starts, can_bound = subspaces.starts(spans.kept), spans.is_sound & bool(rows.family.loss.decay)
        near = starts.copy() if near is None else np.where(spans.kept & np.isfinite(near), near, 0)
        bounds = np.full(len(nodes), -np.inf)
        if len(others := np.flatnonzero(~can_bound)):  # only a finished fit bounds these
            fits = subspaces.fit(spans[others], near[others], bar, firth=False)
            near[others], theta[others] = np.nan_to_num(fits.models.coef), fits.models.theta
            bounds[others] = np.where(fits.converged, fits.deviance, 0)
        models, negligible = Models(spans.kept, near, theta), negligible_loss(rows)
        at = newton(rows, models, Starts(starts, bar), _ENOUGH_GAIN * self.unit, negligible).last

        def bound(own: Ints) -> Ints:
            """Gives back those whose bounds are loose."""
            lost = excess(rows, at.anchor[own], at.anchor[own] + at.step[own])
            bounds[own] = at.deviance[own] - at.gain[own] - lost
            return own[~(np.fmin(lost, at.deviance[own] / 4) < _MOST_EXCESS * self.unit)]

        # A separated model's scores are in range only once its fit has gone much further.
        if can_bound.any() and len(loose := bound(np.flatnonzero(can_bound))):
            again = replace(models, coef=at.anchor)[loose]
            at.assign(
                loose, newton(rows, again, Starts(starts[loose], np.inf), 0, negligible, models.width).last
            )
            bound(loose)
        np.fmax(nodes.bound, bounds - self.scorer.rounding(bounds), out=nodes.bound)
        nodes.nullity[:] = self.terms.width(nodes.present) - spans.rank
        quadratics = Quadratics.of(at, spans.kept, can_bound)
        if nodes.nullity.any():  # an aliased column may take the place of one that leaves
            quadratics.is_faint[nodes.nullity > 0] |= subspaces.is_entangled & spans.kept[nodes.nullity > 0]
        return quadratics

    def _limits(self, nodes: _Nodes) -> Floats:
        """The highest level of deviance at which each node could still hold a model for the shortlist."""
        count = nodes.fixed.sum(axis=1)
        fewest, most = np.maximum(nodes.fewest, count), np.minimum(nodes.most, nodes.present.sum(axis=1))
        lowest = self.terms.least_rank(nodes.fixed, nodes.nullity) + (fewest - count) * self.terms.narrowest
        return np.where(
            fewest <= most, self.allowance.limits(lowest, self.terms.width(nodes.present), fewest), -np.inf
        )

    def _branch(self, nodes: _Nodes, quadratics: Quadratics) -> None:
        """Offer each node's largest model if it could join, and let the children that could hold one wait."""
        levels, first = (
            self.allowance.level(nodes.bound),
            int(self.waiting.parent[-1]) + 1 if len(self.waiting) else 0,
        )
        if (could_join := levels <= self._limits(replace(nodes, fixed=nodes.present))).any():
            self._try(nodes.present[could_join], quadratics.coef[could_join])
        nodes.parent[:] = first + np.arange(len(nodes))
        is_free = nodes.present > nodes.fixed
        costs = self.terms.costs(quadratics, is_free)
        order = np.argsort(-costs, axis=1, kind="stable")
        places = np.where(is_free, order.argsort(axis=1), -1)
        is_covered, covers = self._covers(
            nodes, quadratics, np.maximum(np.take_along_axis(costs, order, 1), 0), places
        )
        # Most children fix too many terms to be worth building.
        widths = self.terms.sure_widths[order]
        is_child = np.arange(order.shape[1]) < (is_free.sum(axis=1) * ~is_covered)[:, None]
        lowest = np.cumsum(widths, axis=1) - widths + self.terms.least_rank(nodes.fixed, None)[:, None]
        node, place = np.nonzero(is_child & (levels[:, None] <= self.allowance.from_rank(lowest * is_child)))
        children = nodes[node]
        children.present[:] &= ~self.terms.leaving[order[node, place]]
        children.fixed[:] |= is_free[node] & (places[node] < place[:, None])
        children = _Nodes.join([children, covers])
        is_open = (children.fixed <= children.present).all(axis=1)
        is_open &= levels[children.parent - first] <= self._limits(children)
        wanted = np.flatnonzero(is_open)
        self.waiting = _Nodes.join(
            [self.waiting, children[wanted[np.argsort(children.parent[wanted], kind="stable")]]]
        )
        if len(self.parents) < first + len(nodes):
            self.parents = self.parents[np.arange(2 * (first + len(nodes))) % len(self.parents)]
        self.parents.assign(slice(first, first + len(nodes)), quadratics)

    def _covers(
        self, nodes: _Nodes, quadratics: Quadratics, costs: Floats, places: Ints
    ) -> tuple[Bools, _Nodes]:
        """Which nodes are better split into covers, and those covers. `costs` is in the order of `places`."""
        level, extra, count = (
            self.allowance.level,
            np.arange(MOST_COVERED + 2),
            nodes.fixed.sum(axis=1)[:, None],
        )
        lowest = self.terms.least_rank(nodes.fixed, nodes.nullity)[:, None] + extra * self.terms.narrowest
        limits = self.allowance.limits(lowest, self.terms.width(nodes.present)[:, None], count + extra)
        is_open = (level(nodes.bound)[:, None] <= limits) & (count + extra <= nodes.most[:, None])
        is_open &= extra < (places >= 0).sum(axis=1)[:, None]  # the model with them all has been tried
        is_open[:, :-1] &= count + extra[:-1] >= nodes.fewest[:, None]
        least = self.groups.cheapest(costs)
        is_closable = level(quadratics.value[:, None] + _HOPE * least) > limits[:, :-1]
        is_closable &= (quadratics.can_bound & (costs[:, 0] < np.inf))[:, None]
        is_closable[:, 0] = True  # its one child is a single model
        is_covered = (is_closable >= is_open[:, :-1]).all(axis=1) & ~is_open[:, -1]
        node, group = np.nonzero(is_open[:, EXTRA] & is_covered[:, None])
        covers = nodes[node]
        covers.present[:] &= ~self.terms.with_dependents(self.groups.members(group, places[node]))
        covers.fewest[:] = covers.most[:] = count[node, 0] + EXTRA[group]
        return is_covered, covers

    def _try(self, members: Bools, near: Floats) -> None:
        spans = self.subspaces.spans(members)
        if (is_admissible := ~np.isnan(self.allowance.penalties[spans.rank, members.sum(axis=1)])).any():
            deviance = self.scorer.solve(spans[is_admissible], near[is_admissible])[1]
            self.offer(Subsets(members[is_admissible], deviance, spans.rank[is_admissible], deviance))

    def _dive(self, root: _Nodes) -> None:
        """Offer first models: the best on the way down, by Wald statistics, from all the terms to those kept."""
        members, coef, values = self.terms.way_down(self.parents, root.fixed[0])
        ranks = self.subspaces.spans(members).rank
        # Held-out deviance is about what AIC says.
        values += 2 * self.unit * ranks * self.problem.criterion.predicts
        losses = self.allowance.level(values) + self.allowance.penalties[ranks, members.sum(axis=1)]
        best = np.argsort(losses)[: None if self.shortlist.by_rank else self.shortlist.top + 1]
        self._try(members[best], coef[best])
