"""Influence of rows, collinearity of terms, and constancy of the variance."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from regsel_formula.design.batch import Batch
from regsel_formula.design.hierarchy import degree
from regsel_formula.errors import ModelError
from regsel_formula.linalg.absorbed_solution import AbsorbedSolution
from regsel_formula.linalg.arrays import (
    RANK_TOLERANCE,
    Floats,
    Ints,
    concatenate,
    invert_upper,
    lengths,
    upper_factor,
)
from regsel_formula.linalg.memory import require_memory
from regsel_formula.linalg.sparse_rows import row_squares, written_out
from regsel_formula.models.estimate import Estimate
from regsel_formula.models.family import Family
from regsel_formula.models.least_squares.compression import Compressed, compress_rows, merge, solvable
from regsel_formula.models.leverage import press_terms
from regsel_formula.models.residuals import Residuals, ResidualTable

# A summary does not look for collinearity among more columns than this.
_MOST_SCREENED = 1000


def influence(residuals: Residuals) -> dict[str, Floats]:
    rows, estimate = residuals.table, residuals.estimate
    e, h = rows.pearson, rows.leverage
    squared, own, dispersions = _deleted(residuals)
    with np.errstate(all="ignore"):
        return {
            "leverage": h,
            # As in R, a generalized model's comes from the deviance that the row's removal would save.
            "studentized": np.copysign(np.sqrt((own**2 + squared * h * (1 - h)) / dispersions), e),
            "cooks": squared * h / (estimate.rank * estimate.covariance.dispersion),
            "dffits": np.copysign(np.sqrt(squared * h / dispersions), e),
        }


def _deleted(residuals: Residuals) -> tuple[Floats, Floats, Any]:
    """Each row's squared leave-one-out error, its deviance residual, and the dispersion without it."""
    rows, estimate = residuals.table, residuals.estimate
    squared, own = press_terms(rows.pearson, rows.leverage), rows.deviance_residuals(estimate.family)
    squared[np.isinf(squared) | estimate.is_exact] = np.nan
    if not estimate.family.has_dispersion:
        return squared, own, 1.0
    with np.errstate(all="ignore"):
        left = own @ own - own**2 / (1 - rows.leverage)
        if estimate.family.is_normal:  # only for least squares is that exact, and so never negative
            left = np.maximum(left, 0)
        return squared, own, left / (estimate.df_resid - 1 or np.nan)


def dfbetas(residuals: Residuals, rows: Ints | None = None) -> Floats:
    """(rows, coefficients): how far each row, or each of these, moves each coefficient, in its standard errors."""
    estimate, encoder, table = residuals.estimate, residuals.estimate.encoder, residuals.table
    inverse, wanted = estimate.reported.inverse, None if rows is None else np.sort(rows)
    count = estimate.n if rows is None else len(rows)
    subject = f"DFBETAS for {count:,} rows and {len(inverse):,} coefficients"
    require_memory(3 * count * len(inverse), subject, "Ask for the few that matter: ... | influence(top=10).")
    with np.errstate(all="ignore"):
        per_error = np.where(
            estimate.is_estimable & ~estimate.is_unbounded, row_squares(inverse) ** -0.5, np.nan
        )

    def of_batch(batch: Batch, part: ResidualTable, first: int) -> list[Floats]:
        if wanted is not None:
            batch = batch.take(wanted[(wanted >= first) & (wanted < first + len(batch))] - first)
        values, y, offset, weights, _ = encoder.observations(batch)
        found, offsets = [], np.broadcast_to(offset, len(y))
        for own, block in estimate.point.blocks(values, y) if len(batch) else ():
            working = estimate.family.information(estimate.point.linear(block) + offsets[own])
            roots = np.sqrt(working * (1.0 if weights is None else weights[own]))
            coordinates = written_out(estimate.coordinates(block))
            found.append(per_error[:, None] * (inverse @ coordinates.T) * roots)
        return found

    blocks = residuals.revisit(of_batch, lambda a, b: a + b, "DFBETAS")
    directions = np.hstack(blocks).T
    squared, _, dispersions = _deleted(residuals)
    with np.errstate(all="ignore"):
        sizes = np.copysign(np.sqrt(squared / dispersions), table.pearson)[:, None]
    if rows is None or wanted is None:
        return np.asarray(np.multiply(directions, sizes, out=directions))
    return np.asarray(directions[wanted.searchsorted(rows)] * sizes[rows])


def has_own_variance(family: Family) -> tuple[str, str]:
    """The cause and the cure."""
    return (
        f"breusch_pagan tests for a constant variance, and that of family({family.name}) changes with the mean.",
        "Look at the residuals instead, or add robust().",
    )


def breusch_pagan(residuals: Residuals, studentize: bool) -> dict[str, Any]:
    """From the regression of the squared residuals, weighted to have one variance, on the model's own columns."""
    (estimate := residuals.estimate).require("test of its variance")
    if not estimate.family.is_normal:
        raise ModelError(" ".join(has_own_variance(estimate.family)))
    if estimate.is_exact:
        raise ModelError(
            "The fit is exact, so it has no residuals for breusch_pagan to test. Use fewer terms."
        )
    encoder, variance = estimate.encoder, estimate.deviance / estimate.n

    def of_batch(batch: Batch, part: ResidualTable, first: int) -> Compressed:
        return compress_rows(encoder, encoder.observations(batch).values, part.pearson**2 / variance, None)

    compressed = solvable(encoder, residuals.revisit(of_batch, merge, "breusch_pagan"))
    solution, rfactor = compressed.solve(np.arange(estimate.layout.width)), compressed.pooled
    if not (df := solution.rank - 1):
        raise ModelError("breusch_pagan needs a term for the variance to change with. Add one.")
    total = rfactor.total(intercept=True)
    explained = max(total - solution.sse, 0)
    chi2 = 0.0 if total <= rfactor.floor else estimate.n * explained / total if studentize else explained / 2
    return {
        "hypothesis": "constant variance",
        "df": df,
        "chi2": chi2,
        "p_value": float(special.chdtrc(df, chi2)),
    }


def vif(estimate: Estimate) -> list[float]:
    """Fox and Monette's generalized VIF: the squared volume of a term's columns, over what the others leave of it."""
    estimate.require("variance inflation factors")
    solution, by_term = estimate.reported, estimate.layout.coef_columns
    is_sound = [estimate.is_estimable[own].all() for own in by_term]
    sound = [own for own, is_so in zip(by_term, is_sound, strict=True) if is_so]
    intercept = estimate.layout.intercept
    if isinstance(solution, AbsorbedSolution):
        found = (_beside_large_factor(solution, intercept, own) for own in sound)
    else:
        found = (value for value in _inflation(solution.r[intercept:], solution.inverse, sound))
    values = [next(found) if is_so else np.inf for is_so in is_sound]
    return [
        np.nan if estimate.is_unbounded[own].any() else value
        for own, value in zip(by_term, values, strict=True)
    ]


def main_effect_inflation(estimate: Estimate) -> dict[str, float]:
    """GVIF^(1/df) among the main effects alone. A product or a power is collinear with its parts by construction."""
    layout, variables = estimate.layout, estimate.encoder.variables
    terms = {
        t.name: own
        for t, own in zip(layout.terms, layout.coef_columns, strict=True)
        if degree(t, variables) == 1
    }
    terms = {name: own for name, own in terms.items() if len(own) and estimate.solution.kept[own].all()}
    columns = concatenate(terms.values())
    is_plain = not estimate.is_shrunken and layout.intercept and not estimate.separation
    if len(terms) < 2 or len(columns) > _MOST_SCREENED or not is_plain:
        return {}
    if isinstance(solution := estimate.solution, AbsorbedSolution):
        r = upper_factor(solution.centered(solution.r.columns(columns)))
    else:
        r = upper_factor(solution.r[1:, columns])
    if not (np.abs(r.diagonal()) > RANK_TOLERANCE * lengths(r)).all():
        return {}
    found = _inflation(r, invert_upper(r), [columns.searchsorted(own) for own in terms.values()])
    return {name: value ** (1 / len(own)) for (name, own), value in zip(terms.items(), found, strict=True)}


def _inflation(centered: Floats, inverse: Floats, by_term: Sequence[Ints]) -> list[float]:
    singles = (lengths(centered) * lengths(inverse.T)) ** 2
    with np.errstate(over="ignore"):
        return [
            float(
                singles[own[0]]
                if len(own) == 1
                else np.exp(_log_volume(centered[:, own]) + _log_volume(inverse[own].T))
            )
            for own in by_term
        ]


def _beside_large_factor(solution: AbsorbedSolution, intercept: bool, own: Ints) -> float:
    """The GVIF of these columns. That of the dummies is also that of all the other columns together."""
    if len(own) and own[0] in solution.columns.dummies:
        own = np.array([c for c in solution.columns.others[intercept:] if solution.kept[c]], np.intp)
    columns = solution.r.columns(own)
    volumes = solution.centered(columns) if intercept else columns, solution.inverse.full[own].T
    with np.errstate(over="ignore"):
        return float(np.exp(sum(map(_log_volume, volumes))))


def _log_volume(columns: Floats) -> float:
    """ln det(A'A), without forming A'A."""
    return float(2 * np.log(np.abs(upper_factor(columns).diagonal())).sum())
