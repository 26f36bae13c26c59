"""The surface of a generalized model. Each pass over the rows serves all the folds."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from regsel_formula.errors import ModelError
from regsel_formula.linalg.arrays import Bools, Floats, Ints, invert_upper, lengths, upper_factor
from regsel_formula.models.glm.expansion import Models, expand
from regsel_formula.models.glm.likelihood import pearson
from regsel_formula.models.glm.subset_fits import held_out_deviance
from regsel_formula.models.glm.subspaces import Spans, Subspaces
from regsel_formula.models.links import INVERSE
from regsel_formula.models.shrinkage.groups import PenalizedGroups
from regsel_formula.models.shrinkage.proximal import ProximalNewton
from regsel_formula.models.shrinkage.quadratic import NotConverged
from regsel_formula.models.shrinkage.surface import Coefficients, Moments, Surface, penalty_pairs
from regsel_formula.progress import progress

# Along a path, and in a final fit: the share of the null deviance that a step may gain, and of theta that it moves.
_TOLERANCES, _FINAL_TOLERANCES = (1e-6, 0.01), (1e-20, 1e-7)


class GlmSurface(Surface):
    """One that is known only by passing over the rows."""

    def __init__(self, subspaces: Subspaces) -> None:
        super().__init__(subspaces.candidates)
        self._subspaces, self._rows = subspaces, subspaces.rows
        self._unpenalized = lru_cache(1)(self._fit_unpenalized)

    def fit(self, members: Bools, part: int | None) -> Coefficients:
        models = self._fit(self._subspaces.spans(members, part), part)
        return Coefficients(members, models.coef, models.theta)

    def _fit(self, spans: Spans, part: int | None) -> Models:
        fits = self._subspaces.fit(spans, None, np.inf, None if part is None else np.full(len(spans), part))
        models, family = fits.models, self._rows.family
        models.coef[~fits.converged] = np.nan
        if family.distribution.edges and not family.firth:  # a separated fit is still on the move
            size = self._subspaces.stack_size(models.width)
            for some in (slice(start, start + size) for start in range(0, len(models), size)):
                drift = lengths(self.candidates.matrix[:, :-1] @ expand(self._rows, models[some]).step.T)
                models.coef[some][drift > 0.1] = np.nan
        return models

    def moments(self, members: Bools, weights: Floats) -> Iterator[Moments]:
        rows, size = self._rows, self._subspaces.stack_size(self.candidates.matrix.shape[1])
        for some in (slice(start, start + size) for start in range(0, len(members), size)):
            spans = self._subspaces.spans(members[some])
            models, dispersions = self._fit(spans, None), np.ones(len(spans))
            if rows.family.has_dispersion:
                dispersions = pearson(rows, models) / (rows.n - spans.rank)
            inverses = expand(rows, models, expected=True).inverse(models.free)
            for row in np.flatnonzero(~spans.is_sound):
                inverses[row] = self._inverse_if_collinear(models[row : row + 1])
            own = weights[some] * dispersions
            fits = Coefficients(members[some], models.coef, models.theta)
            yield Moments(weights[some], fits, np.tensordot(own, inverses, 1), own.sum())

    def _inverse_if_collinear(self, model: Models) -> Floats:
        """The inverse of one model's information, found in an orthonormal basis."""
        free = model.free[0]
        upper, basis = (
            upper_factor(self.candidates.matrix[:, :-1][:, free]),
            np.zeros((len(free), model.width)),
        )
        basis[free] = invert_upper(upper)
        own = replace(model, free=np.ones((1, model.width), dtype=bool), coef=model.coef[:, free] @ upper.T)
        return np.asarray(
            basis @ expand(self._rows.in_basis(basis), own, expected=True).inverse(own.free)[0] @ basis.T
        )

    def deviances(self, fits: Coefficients, fold: int | None) -> Floats:
        models = Models(np.zeros(fits.coef.shape, dtype=bool), fits.coef, fits.theta)
        if fold is None:
            return expand(self._rows, models).deviance
        models, rows = replace(models, held_out=np.full(len(models), fold)), self._rows
        own = rows.sum(lambda block: held_out_deviance(rows.family, models, None, block.of_fold(fold)))
        return np.asarray(own[0])

    def _fit_unpenalized(self, groups: PenalizedGroups) -> Models:
        model = self._fit(self._subspaces.spans(groups.kept), None)
        if np.isnan(model.coef).any() and groups.kept.any():
            raise ModelError(
                "The terms in keep= fit some rows perfectly, so they run away at any penalty. Keep fewer."
            )
        if not (self.candidates.intercept or groups.kept.any()) and self._rows.family.link is INVERSE:
            raise ModelError(
                "Without any term, the inverse link gives no mean. Add an intercept, or use the log link."
            )
        if np.isnan(model.coef).any():
            raise ModelError(
                "The response is at the edge of its range in every row, so there is nothing to fit."
            )
        return replace(model, free=np.zeros_like(model.free))

    def _solver(self, groups: PenalizedGroups, parts: Sequence[int | None]) -> ProximalNewton:
        held_out: Ints | None = None if parts == [None] else np.array([-1 if p is None else p for p in parts])
        start = replace(self._unpenalized(groups)[np.zeros(len(parts), np.intp)], held_out=held_out)
        bases = [self.bases(groups, part, self.matrix(part)) for part in parts]
        return ProximalNewton(self._rows, start, bases, groups.free)

    def largest_penalty(self, groups: PenalizedGroups) -> float:
        solver = self._solver(groups, [None])
        pull = float(solver.pulls(0).max(initial=0))
        return pull / self.weight(None) ** 0.5 if pull**2 * self.weight(None) > 1e-18 * solver.scale else 0.0

    def lasso(
        self,
        groups: PenalizedGroups,
        penalties: Floats,
        mix: float,
        parts: Sequence[int | None],
        is_final: bool,
    ) -> list[Coefficients]:
        solver, found = self._solver(groups, parts), list[tuple[Floats, Floats, list[Floats]]]()
        # Only under the inverse link have the coefficients a unit, which is one over the response's.
        unit = (
            abs(self._subspaces.level) / self.weight(None) ** 0.5 if self._rows.family.link is INVERSE else 1
        )
        pairs = np.stack([penalty_pairs(penalties, mix, self.weight(part), unit) for part in parts], axis=1)
        with progress("lasso", len(penalties), "penalties") as bar:
            for number, own in enumerate(pairs):
                try:
                    solver.solve(
                        own, *(_FINAL_TOLERANCES if is_final and number == len(pairs) - 1 else _TOLERANCES)
                    )
                except NotConverged:
                    if is_final or not found:
                        raise
                    found += [(found[-1][0] * np.nan, *found[-1][1:])] * (len(pairs) - number)
                    break
                found.append(
                    (solver.models.coef.copy(), solver.models.theta.copy(), list(solver.coordinates))
                )
                bar.advance()
        coef, theta, coordinates = zip(*found, strict=True)
        by_part = zip(
            solver.bases, zip(*coordinates, strict=True), np.stack(coef, 1), np.stack(theta, 1), strict=True
        )
        return [Coefficients(groups.members(bases, np.array(own)), *rest) for bases, own, *rest in by_part]
