"""Fitting any sets of the candidate columns, many at a time, whatever their rank and collinearity."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from regsel_formula.design.design import Design
from regsel_formula.design.encoder import Encoder
from regsel_formula.design.partition import Partition
from regsel_formula.linalg.arrays import Bools, Floats, Ints, invert_upper, upper_factor
from regsel_formula.models.family import Family
from regsel_formula.models.glm.expansion import Models
from regsel_formula.models.glm.likelihood import maximize
from regsel_formula.models.glm.newton import Fits, Starts
from regsel_formula.models.glm.rows import Rows
from regsel_formula.models.glm.stack import Stack, slices
from regsel_formula.models.glm.totals import Totals
from regsel_formula.models.least_squares.candidates import CandidateColumns
from regsel_formula.models.least_squares.factoring import factor_models

# Where others leave less than this of a column, its models are fitted in a basis of their own.
_LEAST_PIVOT = 1e-3
_STACK_CELLS = 2**20


@dataclass(frozen=True, eq=False)
class Spans(Stack):
    """What each of some models' columns span.

    Attributes:
        kept: (models, columns): those that add rank.
        is_sound: Whether those are far enough from collinear to be fitted as they are.
    """

    kept: Bools
    is_sound: Bools

    @property
    def rank(self) -> Ints:
        return np.asarray(self.kept.sum(axis=1))


class Subspaces:
    """The candidates' rows, standardized as `candidates.matrix` is. Coefficients here are of those columns.

    A negative binomial fit starts from the theta of `family`.

    Attributes:
        candidates, for_rank: The columns at unit length, and on the scale on which rank is judged.
        level: About the intercept's coefficient in the model without terms.
        failures: How many fits have not converged. A search that met one has proved nothing.
    """

    def __init__(
        self,
        design: Design,
        encoder: Encoder,
        family: Family,
        candidates: CandidateColumns,
        totals: Totals,
        folds: Partition | None,
    ) -> None:
        self.candidates, self.for_rank = candidates.unit, candidates
        self.floor, self.failures = totals.floor(family), 0
        # The function may be sent to a cluster, so it holds no way to the rows.
        bare = CandidateColumns(candidates.rfactor, (), candidates.intercept, is_unit=self.candidates.is_unit)
        standardize = partial(_standardized, bare)
        self.rows = Rows.encode(
            design, encoder, family, totals.weight, totals.unit(family), standardize, folds
        )
        self.level = totals.level(family) * totals.weight**0.5
        self._matrices: dict[int | None, tuple[Floats, bool]] = {}

    def _matrix(self, held_out: int | None) -> tuple[Floats, bool]:
        """The standardized R factor of all the rows or of those outside a fold, and whether its columns are sound."""
        if held_out not in self._matrices:
            candidates = self.candidates
            matrix = (
                candidates.matrix
                if held_out is None
                else candidates.standardize(candidates.folds[held_out][0].r)
            )
            self._matrices[held_out] = matrix, _is_sound(matrix[:, 1 - candidates.intercept : -1])
        return self._matrices[held_out]

    @property
    def are_all_sound(self) -> bool:
        """Whether no set of the columns is aliased, or nearly so."""
        return self._matrix(None)[1]

    def spans(self, members: Bools, held_out: int | None = None) -> Spans:
        """Of the models with these terms, on all the rows or without one fold."""
        matrix, are_all_sound = self._matrix(held_out)
        spans = Spans(self.candidates.column_masks(members)[:, :-1], np.ones(len(members), dtype=bool))
        if are_all_sound:
            return spans
        for stack in factor_models(self.candidates, matrix * self._stretch, members):
            spans.kept[stack.models] = False
            spans.kept[stack.models[:, None], stack.columns[:, :-1]] = True
            if stack.rank:
                with np.errstate(over="ignore"):
                    r = stack.r[:, :-1, :-1] / self._stretch[stack.columns[:, None, :-1]]
                    inflation = np.square(np.linalg.inv(r)).sum(axis=2).max(axis=1)
                spans.is_sound[stack.models] = inflation < _LEAST_PIVOT**-2
        return spans

    @cached_property
    def _stretch(self) -> Floats:
        """From each column of `candidates` to that of `for_rank`."""
        return self.candidates.scale / self.for_rank.scale

    def starts(self, kept: Bools) -> Floats:
        """The coefficients that come nearest to the model without terms."""
        coef, matrix = np.zeros(kept.shape), self.candidates.matrix
        coef[:, 0] = self.level * kept[:, 0]
        if not self.candidates.intercept:
            constant = self.level * matrix[:, 0]
            for own, columns in zip(coef, kept, strict=True):
                own[columns] = np.linalg.lstsq(matrix[:, :-1][:, columns], constant, rcond=1e-6)[0]
        return coef

    def fit(
        self, spans: Spans, near: Floats | None, bar: float, held_out: Ints | None = None, firth: bool = True
    ) -> Fits:
        """Each model starts from its row of `near`, unless that has a deviance above `bar`.

        Without `firth`, even a family that asks for that correction gets the maximum of the likelihood.
        """
        rows = self.rows if firth else replace(self.rows, family=replace(self.rows.family, firth=False))
        starts, count = self.starts(spans.kept), len(spans)
        coef = starts.copy() if near is None else np.where(spans.kept & np.isfinite(near), near, 0)
        models = Models(spans.kept, coef, np.full(count, self.rows.family.theta), held_out)
        fits = Fits(models, np.empty(count), np.empty(count, dtype=bool))
        for part, found in self._fit_parts(rows, models, spans.is_sound, Starts(starts, bar)):
            models.assign(part, found.models)
            fits.deviance[part] = found.deviance * (found.deviance > self.floor)
            fits.converged[part] = found.converged
        self.failures += int(count - fits.converged.sum())
        return fits

    def _fit_parts(
        self, rows: Rows, models: Models, is_sound: Bools, starts: Starts
    ) -> Iterator[tuple[Ints, Fits]]:
        sound = np.flatnonzero(is_sound)
        sound = sound[np.argsort(models.free[sound].sum(axis=1), kind="stable")]
        size = self.stack_size(models.width)
        for part in (sound[some] for some in slices(len(sound), size)):
            yield part, maximize(rows, models[part], Starts(starts.coef[part], starts.deviance))
        for row in np.flatnonzero(~is_sound)[:, None]:
            yield row, self._fit_alone(rows, models[row], starts.coef[row])

    def _fit_alone(self, rows: Rows, model: Models, start: Floats) -> Fits:
        basis, upper = self.orthonormal(model)
        start = start[:, model.free[0]] @ upper.T
        own = replace(model, free=np.ones(start.shape, dtype=bool), coef=start)
        fit = maximize(rows.in_basis(basis), own, Starts(start, np.inf))
        return replace(fit, models=replace(fit.models, free=model.free, coef=fit.models.coef @ basis.T))

    def orthonormal(self, model: Models) -> tuple[Floats, Floats]:
        """For one model: an orthonormal basis of its free columns, in all the columns; and their R factor."""
        matrix, _ = self._matrix(None if model.held_out is None else int(model.held_out[0]))
        free = model.free[0]
        upper = upper_factor(matrix[:, :-1][:, free])
        basis = np.zeros((len(free), model.width))
        basis[free] = invert_upper(upper)
        return basis, upper

    def stack_size(self, width: int) -> int:
        """How many models of so many columns to fit at once."""
        return max(_STACK_CELLS // (2 * width * width + len(self.candidates.matrix.T) + self._block_rows), 1)

    @cached_property
    def _block_rows(self) -> int:
        return len(self.rows.blocks[0].y) if self.rows.blocks else 4096

    @cached_property
    def is_entangled(self) -> Bools:
        """The columns that others span, or nearly so."""
        matrix, first = self.candidates.matrix[:, :-1], 1 - self.candidates.intercept
        if self.are_all_sound:
            return np.zeros(matrix.shape[1], dtype=bool)
        _, values, vectors = np.linalg.svd(matrix[:, first:])
        values = np.maximum(np.pad(values, (0, len(vectors) - len(values))), 1e-9)
        return np.append(
            np.zeros(first, dtype=bool), np.square(vectors.T / values).sum(axis=1) > _LEAST_PIVOT**-2
        )


def _standardized(candidates: CandidateColumns, block: Floats) -> Floats:
    return np.ascontiguousarray(candidates.standardize(block).T[:-1])


def _is_sound(matrix: Floats) -> bool:
    """No column's variance is inflated a million times."""
    if matrix.shape[1] > len(matrix):
        return False
    upper = upper_factor(matrix) if matrix.size else matrix[:0]
    if (np.abs(upper.diagonal()) < _LEAST_PIVOT).any():
        return False
    return bool(np.square(invert_upper(upper)).sum(axis=1).max(initial=0) < _LEAST_PIVOT**-2)
