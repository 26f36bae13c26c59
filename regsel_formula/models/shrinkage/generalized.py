"""The surface of a generalized model. Each pass over the rows serves all the folds."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from regsel_formula.errors import ModelError
from regsel_formula.linalg.arrays import Bools, Floats, Ints, lengths
from regsel_formula.models.glm.expansion import Models, deviances_and_scores, expand
from regsel_formula.models.glm.likelihood import NO_MEAN, pearson
from regsel_formula.models.glm.stack import slices
from regsel_formula.models.glm.subset_fits import held_out_deviance
from regsel_formula.models.glm.subspaces import Spans, Subspaces
from regsel_formula.models.links import INVERSE
from regsel_formula.models.shrinkage.groups import GroupBases, PenalizedGroups
from regsel_formula.models.shrinkage.proximal import PathPoints, ProximalNewton
from regsel_formula.models.shrinkage.quadratic import NotConverged
from regsel_formula.models.shrinkage.surface import Coefficients, Moments, Surface, penalty_pairs
from regsel_formula.parallel import ahead
from regsel_formula.progress import Progress, progress

# Along a path, and in a final fit: the share of the null deviance that a step may gain, and of theta that it moves.
_TOLERANCES, _FINAL_TOLERANCES = (1e-6, 0.01), (1e-20, 1e-7)
# A run of penalties pays Python's cost once, but takes more steps. So its fits together have at most so many rows and
# columns, and its first penalty is at most so many times its last.
_CELLS_IN_A_RUN, _WIDEST_RUN = 2**16, 2
_CELLS_FOR_THREADS = 2**17


class GlmSurface(Surface):
    """One that is known only by passing over the rows."""

    def __init__(self, subspaces: Subspaces) -> None:
        super().__init__(subspaces.candidates)
        self._subspaces, self._rows = subspaces, subspaces.rows

    def _bases(self, groups: PenalizedGroups, part: int | None) -> GroupBases:
        return self.bases(groups, part, self.matrix(part))

    def fit(self, members: Bools, part: int | None) -> Coefficients:
        models = self._fit(self._subspaces.spans(members, part), part)
        return Coefficients(members, models.coef, models.theta)

    def _fit(self, spans: Spans, part: int | None) -> Models:
        fits = self._subspaces.fit(spans, None, np.inf, None if part is None else np.full(len(spans), part))
        models, family = fits.models, self._rows.family
        models.coef[~fits.converged] = np.nan
        if family.distribution.edges and not family.firth:  # a separated fit is still on the move
            size = self._subspaces.stack_size(models.width)
            for some in slices(len(models), size):
                drift = lengths(self.candidates.matrix[:, :-1] @ expand(self._rows, models[some]).step.T)
                models.coef[some][drift > 0.1] = np.nan
        return models

    def moments(self, members: Bools, weights: Floats) -> Iterator[Moments]:
        rows, size = self._rows, self._subspaces.stack_size(self.candidates.matrix.shape[1])
        for some in slices(len(members), size):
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
        basis, upper = self._subspaces.orthonormal(model)
        coef = model.coef[:, model.free[0]] @ upper.T
        own = replace(model, free=np.ones(coef.shape, dtype=bool), coef=coef)
        inverse = expand(self._rows.in_basis(basis), own, expected=True).inverse(own.free)[0]
        return np.asarray(basis @ inverse @ basis.T)

    def deviances(self, fits: Coefficients, fold: int | None) -> Floats:
        models = Models(np.zeros(fits.coef.shape, dtype=bool), fits.coef, fits.theta)
        if fold is None:
            return deviances_and_scores(self._rows, models)[0]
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
            raise ModelError(NO_MEAN)
        if np.isnan(model.coef).any():
            raise ModelError(
                "The response is at the edge of its range in every row, so there is nothing to fit."
            )
        return model

    def _solver(self, groups: PenalizedGroups, parts: Sequence[int | None]) -> ProximalNewton:
        held_out: Ints | None = None if parts == [None] else np.array([-1 if p is None else p for p in parts])
        start = replace(
            self.once(self._fit_unpenalized, groups)[np.zeros(len(parts), np.intp)], held_out=held_out
        )
        bases = [self.once(self._bases, groups, part) for part in parts]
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
        # Threads share out the rows of a tall table by themselves. Those of a wide one are too few for that.
        is_wide = len(self._rows.blocks) == 1 and self._rows.blocks[0].x.size > _CELLS_FOR_THREADS
        halves = [parts[: len(parts) // 2], parts[len(parts) // 2 :]] if is_wide and parts[1:] else [parts]
        self.once(self._fit_unpenalized, groups)  # before any thread asks for it
        with progress("lasso", len(penalties), "penalties") as bar:

            def paths(half: Sequence[int | None]) -> list[Coefficients]:
                return self._paths(groups, penalties, mix, half, is_final, bar if half is halves[0] else None)

            return [path for _, found in ahead(paths, halves) for path in found]

    def _paths(
        self,
        groups: PenalizedGroups,
        penalties: Floats,
        mix: float,
        parts: Sequence[int | None],
        is_final: bool,
        bar: Progress | None,
    ) -> list[Coefficients]:
        solver, found = self._solver(groups, parts), list[PathPoints]()
        # Only under the inverse link have the coefficients a unit, which is one over the response's.
        is_inverse = self._rows.family.link is INVERSE
        unit = abs(self._subspaces.level) / self.weight(None) ** 0.5 if is_inverse else 1
        pairs = np.array([penalty_pairs(penalties, mix, self.weight(part), unit) for part in parts])
        cells = len(parts) * (self._rows.n + self.candidates.matrix.shape[1])
        for run in _runs(penalties[: len(penalties) - is_final], max(_CELLS_IN_A_RUN // cells, 1)):
            try:
                found.append(solver.solve(pairs[:, run], *_TOLERANCES))
            except NotConverged:
                if is_final or not found:
                    raise
                rest = found[-1].last_repeated(len(penalties) - run.start)
                found.append(rest._replace(coef=rest.coef * np.nan))
                break
            if bar:
                bar.advance(run.stop - run.start)
        if is_final:
            found.append(solver.solve(pairs[:, -1:], *_FINAL_TOLERANCES))
        path = (np.concatenate(own, axis=1) for own in zip(*found, strict=True))
        return [
            Coefficients(groups.members(bases, coordinates[:, : bases.starts[-1]]), coef, theta)
            for bases, coef, coordinates, theta in zip(solver.bases, *path, strict=True)
        ]


def _runs(penalties: Floats, longest: int) -> Iterator[slice]:
    """Falling penalties in runs that are near enough to share a Hessian, and so to be solved together."""
    start = 0
    while start < len(penalties):
        count = int(np.count_nonzero(penalties[start : start + longest] * _WIDEST_RUN >= penalties[start]))
        yield slice(start, start + count)
        start += count
