"""One generalized model on its rows: its fit, and the smaller fits that its likelihood-ratio tests need."""

import hashlib
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from scipy import special

from regsel_formula.design.design import Design
from regsel_formula.design.encoder import Encoder
from regsel_formula.errors import DataError, ModelError
from regsel_formula.linalg.arrays import Bools, Floats
from regsel_formula.linalg.rfactor import RFactor
from regsel_formula.linalg.solution import Solution
from regsel_formula.models.covariance import Covariance
from regsel_formula.models.estimate import Estimate
from regsel_formula.models.family import LARGEST_THETA, Family
from regsel_formula.models.glm.expansion import Models, expand
from regsel_formula.models.glm.extremes import Extremes
from regsel_formula.models.glm.firth import fit_firth
from regsel_formula.models.glm.newton import Fits, NewtonFits, Starts, converge, newton
from regsel_formula.models.glm.rows import Block, Rows, Sums, weighted
from regsel_formula.models.glm.theta import fit_with_theta
from regsel_formula.models.glm.totals import Totals
from regsel_formula.models.glm.warm_start import warm_start
from regsel_formula.models.links import INVERSE, LOGIT
from regsel_formula.models.testing import Likelihood

NO_MEAN = "Without any term, the inverse link gives no mean. Add an intercept, or use the log link."


def maximize(rows: Rows, models: Models, starts: Starts) -> Fits:
    """Fit a stack of models in the way that their family asks for."""
    if rows.family.firth:  # its equations can have several roots, so every fit starts alike
        return fit_firth(rows, replace(models, coef=starts.coef))[0]
    return fit_with_theta(rows, models, starts) if rows.family.has_theta else converge(rows, models, starts)


def pearson(rows: Rows, models: Models) -> Floats:
    """Each model's sum of squared Pearson residuals."""
    return np.asarray(rows.sum(partial(_pearson, rows.family, models))[0])


def _pearson(family: Family, models: Models, block: Block) -> Sums:
    mean = family.link.inverse(block.linear(models.coef))
    variance = replace(family, theta=models.theta[:, None]).variance(mean)  # type: ignore[arg-type]
    return (weighted((block.y - mean) ** 2 / variance, block.weights).sum(axis=1),)


def _coordinates(first: int, inverse: Floats, block: Floats) -> Floats:
    return inverse.T @ block[:, first:-1].T


class GlmLikelihood(Likelihood):
    """The fit works in an orthonormal basis of the model's columns, so that collinearity costs it no digits.

    Only that basis decides the rank. The weights of the fit never do, as they vanish under separation.
    """

    def __init__(
        self, design: Design, encoder: Encoder, family: Family, rfactor: RFactor, totals: Totals
    ) -> None:
        self._encoder, self._family, self._totals, layout = encoder, family, totals, encoder.layout
        self._design = design
        self._constrained: dict[bytes, float] = {}
        self._basis = basis = rfactor.solve(layout.columns)
        self._rows = Rows.encode(
            design,
            encoder,
            family,
            totals.weight,
            totals.unit(family),
            partial(_coordinates, layout.first, basis.inverse),
        )
        self._ones = basis.inverse.T @ (rfactor.r[0, layout.columns] * rfactor.r[0, 0])
        if layout.intercept:
            self._ones[1:] = 0
        self._start = totals.level(family) * self._ones
        free, coef = np.ones(basis.rank, dtype=bool), self._start
        if not family.firth and not family.has_theta:
            coef = warm_start(self._rows, Models(free[None], coef[None], np.array([LARGEST_THETA])))[0]
        self._fit = self._maximize(self._rows, free, coef, self._start)
        if not self._fit.deviance[0] < np.inf:
            raise ModelError(NO_MEAN)

    def _maximize(self, rows: Rows, free: Bools, coef: Floats, start: Floats, bar: float = np.inf) -> Fits:
        models = Models(free[None], coef[None], np.array([LARGEST_THETA]))
        return self._checked(maximize(rows, models, Starts(start[None], bar)))

    def _checked(self, fit: Fits) -> Fits:
        if not fit.converged[0]:
            other = "the log link, " * (self._family.link is INVERSE)
            raise ModelError(
                f"The fit of family({self._family.name}) did not converge, so it has no coefficients. "
                f"Try {other}fewer terms, or the logarithm of a predictor that has extreme values."
            )
        return fit

    @cached_property
    def estimate(self) -> Estimate:
        models, basis, rows = self._fit.models, self._basis, self._rows
        family, df = replace(self._family, theta=float(models.theta[0])), rows.n - basis.rank
        at = self._fit.last if isinstance(self._fit, NewtonFits) else None
        squares = float(pearson(rows, models)[0])
        # With many rows, the last Hessian is worth reusing, and none of them has a leverage that would show the step.
        if not (
            at is not None
            and family.loss.is_canonical
            and rows.n > 10**5
            and at.gain[0] < 1e-15 * rows.weight * rows.unit
        ):
            at = expand(rows, models, expected=True)
        values, separation = np.linalg.eigvalsh(at.hessian[0]), None
        if basis.rank and values[0] < 1e-4 * max(values[-1], self._totals.unit(family)):
            extremes = Extremes(self._design, self._encoder, family, basis, models.coef[0], at.step[0])
            separation = extremes.separation(rows) if family.distribution.edges and not family.firth else None
            r = extremes.weighted_r(1e-14 * max(values[-1], 1) if separation else 0)
        else:
            r = np.linalg.cholesky(at.hessian[0]).T @ basis.r
        scale = basis.scale * np.sqrt(
            np.clip(values.min(initial=1), 1e-15 * values.max(initial=0), None) or 1e-15
        )
        (null_intercept, null_deviance), floor = self._null_model(), self._totals.floor(family)
        dispersion = squares / df if df else np.nan
        return Estimate(
            encoder=self._encoder,
            family=family,
            solution=Solution(r, r @ (basis.inverse @ models.coef[0]), basis.kept, scale, squares),
            covariance=Covariance(dispersion, df) if family.has_dispersion else Covariance(1.0, np.inf),
            n=rows.n,
            deviance=float(at.deviance[0] if family.has_theta or family.firth else self.deviance)
            * (self.deviance > floor),
            null_deviance=null_deviance * (null_deviance > floor),
            floor=floor,
            null_intercept=null_intercept,
            mean_weight=rows.weight / rows.n,
            separation=separation,
        )

    @property
    def deviance(self) -> float:
        return float(self._fit.deviance[0]) * bool(self._fit.deviance[0] > self._totals.floor(self._family))

    def _null_model(self) -> tuple[float, float]:
        """The intercept and the deviance of the model without terms; as in R, at this model's theta."""
        ones, intercept = self._ones[:, None], self._encoder.layout.intercept
        length = float(np.linalg.norm(ones)) or 1.0
        coef = np.array([[self._totals.level(self._family) * length * intercept]])
        models = Models(np.array([[intercept]]), coef, self._fit.models.theta)
        rows = self._rows.in_basis(ones / length)
        fit = (maximize if self._family.firth else newton)(rows, models, Starts(coef, np.inf))
        return float(fit.models.coef[0, 0] / length), float(fit.deviance[0])

    @cached_property
    def solution(self) -> Solution:
        return replace(self._basis, effects=self._fit.models.coef[0])

    @property
    def has_tests(self) -> bool:
        """Only under the logit link is Firth's fit the maximum of anything."""
        return not self._family.firth or self._family.link is LOGIT

    def constrained(self, gaps: Floats, directions: Floats) -> float:
        """Each hypothesis is fitted once, as a summary and p_search both ask for the model without terms."""
        if (key := hashlib.sha256(gaps.tobytes() + directions.tobytes()).digest()) not in self._constrained:
            self._constrained[key] = self._fit_constrained(gaps, directions)
        return self._constrained[key]

    def _fit_constrained(self, gaps: Floats, directions: Floats) -> float:
        if not self._rows.blocks:
            self._check_unchanged()
        count, coef = len(gaps), self._fit.models.coef[0]
        if not count and not self._family.firth:
            return self.deviance
        basis = np.linalg.qr(directions.T, mode="complete")[0]
        basis[:, :count] = directions.T
        free, nearest = np.arange(len(coef)) >= count, coef @ basis
        nearest[:count] -= gaps
        rows, start = self._rows.in_basis(basis), np.where(free, self._start @ basis, nearest)
        if not self._family.firth:
            return float(self._maximize(rows, free, nearest, start, self.estimate.null_deviance).deviance[0])
        models = Models(free[None], start[None], self._fit.models.theta)
        fit, penalized = fit_firth(rows, models, np.ones_like(models.free))
        self._checked(fit)
        return float(penalized[0])

    def _check_unchanged(self) -> None:
        """Rows that are read again must still be those that were fitted."""
        now = float(pearson(self._rows, self._fit.models)[0])
        if not np.isclose(now, self.estimate.solution.sse, rtol=1e-9):
            raise DataError(
                "The data has changed since the model was fitted, and this test needs it. Fit it again."
            )

    def overdispersion(self) -> float | None:
        """The weights of counts may say how often each row occurred, so then they add to the degrees of freedom."""
        family, estimate, squares = self._family, self.estimate, self.estimate.solution.sse
        if self._totals.constant >= 0 or family.has_dispersion or family.has_theta or not estimate.df_resid:
            return None
        df = estimate.df_resid + (0 if family.is_binomial else max(self._totals.weight - estimate.n, 0))
        return squares / df if squares > 1.2 * df and special.chdtrc(df, squares) < 0.01 else None
