"""Stepwise moves in a generalized model. Bounds rule most of them out, and only the others are fitted."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from regsel_formula.linalg.arrays import Bools, Floats, Ints, positions
from regsel_formula.models.criteria import ErrorKind
from regsel_formula.models.ftest import log_p_by_fits, log_p_value
from regsel_formula.models.glm.expansion import expand
from regsel_formula.models.glm.quadratics import Quadratics, bounds_toward, excess, negligible_loss
from regsel_formula.models.glm.stack import slices
from regsel_formula.models.glm.subset_fits import SubsetFits
from regsel_formula.models.glm.subspaces import Spans
from regsel_formula.models.scorer import Move, Neighborhood


class GlmNeighborhood(Neighborhood):
    """The current model's fit, about which every move's deviance is expanded."""

    def __init__(self, scorer: SubsetFits, terms: Collection[int]) -> None:
        self._scorer, self._subspaces = scorer, scorer.subspaces
        # For each move that has been bounded: where its fit should start, and about what its deviance is.
        self._guesses: dict[Move, tuple[Floats, float]] = {}
        self._go_to(scorer.members(terms), None)

    def _go_to(self, members: Bools, near: Floats | None) -> None:
        self._members, self._span = members, self._subspaces.spans(members)
        self._model, (self._deviance,) = self._scorer.solve(self._span, near)
        self._guesses = {}

    @property
    def current(self) -> tuple[int, float]:
        return int(self._span.rank[0]), self._deviance

    def move(self, move: Move, adding: bool) -> None:
        self._go_to(self._after([move]), self._near([move]))

    def _after(self, moves: Sequence[Move]) -> Bools:
        members = self._members.repeat(len(moves), axis=0)
        members[
            [row for row, move in enumerate(moves) for _ in move], [t for move in moves for t in move]
        ] ^= True
        return members

    def _near(self, moves: Sequence[Move]) -> Floats:
        return np.array(
            [self._guesses[move][0] if move in self._guesses else self._model.coef[0] for move in moves]
        )

    def deviances(self, moves: Sequence[Move], adding: bool) -> tuple[Ints, Floats]:
        spans, family, kept = self._subspaces.spans(self._after(moves)), self._scorer.family, self._span.kept
        # Firth's deviance is no minimum, so it may even fall when a term leaves.
        bounds = np.full(len(moves), 0.0 if adding or family.firth else self._deviance)
        is_nested = (kept <= spans.kept if adding else spans.kept <= kept).all(axis=1)
        rows = np.flatnonzero(is_nested & spans.is_sound & self._span.is_sound)
        if (
            len(rows)
            and len(moves) > 1
            and family.loss.decay
            and not family.firth
            and self._deviance < np.inf
        ):
            with np.errstate(all="ignore"):
                found, coef, values = (self._bound_additions if adding else self._bound_removals)(spans[rows])
            bounds[rows] = np.fmax(bounds[rows], found - self._scorer.rounding(found))
            self._guesses |= {moves[row]: (coef[i], values[i]) for i, row in enumerate(rows.tolist())}
        return np.abs(spans.rank - self._span.rank), bounds

    def _bound_additions(self, spans: Spans) -> tuple[Floats, Floats, Floats]:
        rows, size, parts = self._subspaces.rows, self._subspaces.stack_size(int(spans.rank.max())), []
        for free in (spans.kept[some] for some in slices(len(spans), size)):
            models = replace(self._model[np.zeros(len(free), np.intp)], free=free)
            at = expand(rows, models, negligible=negligible_loss(rows))
            coef, value = at.anchor + at.step, at.deviance - at.gain
            parts.append((value - excess(rows, at.anchor, coef), coef, value))
        bounds, coef, values = map(np.concatenate, zip(*parts, strict=True))
        return bounds, coef, values

    def _bound_removals(self, spans: Spans) -> tuple[Floats, Floats, Floats]:
        rows, kept, parents = self._subspaces.rows, self._span.kept, np.zeros(len(spans), np.intp)
        here = Quadratics.of(
            expand(rows, self._model, negligible=negligible_loss(rows)), kept, self._span.is_sound
        )
        after = here.minima_without(parents, dropped := kept > spans.kept)
        costs = np.where(after.can_bound, after.value - here.value, np.inf)
        # A bound need only show that a term is dearer than the cheapest, by any criterion.
        allowance = dropped.sum(axis=1) * (np.log(rows.n) + 2) * self._scorer.context.dispersion
        share = np.fmin((1.5 * costs.min() + allowance) / costs, 1)
        return bounds_toward(rows, here.minima(parents), after, share), after.coef, here.value + costs

    def settle(
        self, moves: Sequence[Move], adding: bool, bounds: Floats, losses: Callable[[Floats], Floats] | None
    ) -> Floats:
        deviances, is_settled = bounds.copy(), np.zeros(len(moves), dtype=bool)
        guesses = np.array([self._guesses[move][1] if move in self._guesses else np.inf for move in moves])
        wanted = (
            [int(np.argmin(losses(np.fmax(guesses, bounds))[0]))]
            if losses and (guesses < np.inf).any()
            else None
        )
        while wanted := positions(~is_settled) if wanted is None else wanted:
            own = [moves[row] for row in wanted]
            spans = self._subspaces.spans(self._after(own))
            _, deviances[wanted] = self._scorer.solve(spans, self._near(own))
            is_settled[wanted] = True
            if not losses or is_settled.all():
                break
            loss, least = losses(deviances)
            wanted = positions(~is_settled & ~(least > loss[is_settled].min()))
        return deviances

    def tests_follow_deviance(self, adding: bool) -> bool:
        return self._scorer.tests_by_deviance and not (adding and self._scorer.family.has_dispersion)

    def log_p_values(self, moves: Sequence[Move], adding: bool, df: Ints, deviances: Floats) -> Floats:
        scorer, now = self._scorer, self.current[1]
        if scorer.tests_by_deviance:
            dispersion, df_resid = scorer.dispersions(self._after(moves) if adding else self._members)
            with np.errstate(invalid="ignore"):
                gains = np.nan_to_num(now - deviances if adding else deviances - now, posinf=1e300, neginf=0)
            return log_p_value(gains / np.maximum(dispersion, 1e-300), df, df_resid)
        return log_p_by_fits(scorer.test_by_fit, positions(self._members[0]), moves, df)

    def prediction_errors(
        self, moves: Sequence[Move], adding: bool, ranks: Ints, error_kind: ErrorKind
    ) -> Floats:
        return self._scorer.cross_validate(self._after(moves), self._near(moves))
