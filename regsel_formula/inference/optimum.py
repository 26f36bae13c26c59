"""The stationary point of a second-order surface, and its canonical analysis."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import optimize

from regsel_formula.design.batch import Batch
from regsel_formula.design.hierarchy import monomial
from regsel_formula.design.inverse import Inverse
from regsel_formula.design.summaries import NumericSummary
from regsel_formula.errors import ModelError, listed
from regsel_formula.inference.effects import MarginalEffects
from regsel_formula.language.variables import Variable
from regsel_formula.linalg.arrays import Floats
from regsel_formula.models.estimate import Estimate

_CURE = "Fit one, as in y ~ quad(a, b)."


@dataclass(frozen=True, slots=True)
class StationaryPoint:
    """Where the fitted surface is level.

    Attributes:
        point: A value for each column.
        eigenvalues: Of the matrix of second-order coefficients, from the largest.
        mean: The one row of `means` there, and `notes` its remarks.
        inside: Whether the point lies among the rows; None if the model has none and cannot tell.
    """

    point: dict[str, float]
    kind: str
    eigenvalues: Floats
    mean: dict[str, float]
    notes: Sequence[str]
    inside: bool | None


def surface(estimate: Estimate) -> dict[str, Variable]:
    """For each column of the surface, the variable in which that is of second order: `x`, or such as `log(x)`."""
    encoder, found, has_square = estimate.encoder, dict[str, Variable](), False
    roles: dict[str, set[str]] = {}
    for term in estimate.layout.terms:
        variables = [encoder.variables[name] for name, _ in term.powers]
        numbers = {
            v.as_power[0]: v.root
            for v in variables
            if not encoder.factors.issuperset([encoder.column_variables[c] for c in v.columns])
        }
        powers = {name: power for name, power in monomial(term, encoder.variables).items() if name in numbers}
        if sum(powers.values()) > 2 or any(variable.spline for variable in variables):
            raise ModelError(f"optimum needs a surface of second order, and {term.name} is not. {_CURE}")
        for name, variable in numbers.items():
            for column in variable.columns:
                roles.setdefault(column, set()).add(name)
                found |= {column: variable} if sum(powers.values()) == 2 else {}
        has_square |= 2 in powers.values()
    for offset in encoder.offsets:
        for column in offset.columns:
            roles.setdefault(column, set()).add(offset.name)
    if not has_square:
        raise ModelError(
            f"optimum needs a surface of second order, and this model has no square. {_CURE} "
            "If a search dropped it, add it to keep=."
        )
    for column, variable in found.items():
        is_plain = (
            Inverse.of(variable.node, encoder.state).inner.kind == "name"
            and variable.name not in estimate.layout.levels
        )
        if len(roles[column]) > 1 or not is_plain:
            raise ModelError(
                f"optimum needs a surface of second order, and {column} comes in as "
                f"{listed(sorted(roles[column]))}. {_CURE}"
            )
    return found


def stationary_point(effects: MarginalEffects, rows: Sequence[Batch] | None) -> StationaryPoint:
    """The surface is probed at a few points, which gives a quadratic's derivatives exactly, whatever its coding."""
    estimate, variables = effects.estimate, surface(effects.estimate)
    summaries, count = [_summary(effects, column) for column in variables], len(variables)
    inverses = [Inverse.of(variable.node, estimate.encoder.state) for variable in variables.values()]
    centers = np.array(
        [effects.value_of(v, {c: s.mean}) for (c, v), s in zip(variables.items(), summaries, strict=True)]
    )
    # The steps are short, to stay in the range of a function, and are scaled up again below.
    nearby = [
        effects.value_of(v, {c: s.mean + s.sd / np.sqrt(s.n)})
        for (c, v), s in zip(variables.items(), summaries, strict=True)
    ]
    steps, each, pairs = (nearby - centers) / 2, np.eye(count), list(combinations(range(count), 2))

    def in_columns(moves: Floats) -> dict[str, Floats]:
        values = (centers + moves * steps).T
        return {
            column: inverse(own) for column, inverse, own in zip(variables, inverses, values, strict=True)
        }

    values = effects.linear_at(
        in_columns(np.array([0 * centers, *each, *-each, *(each[i] + each[j] for i, j in pairs)]))
    )
    if not np.isfinite(values).all():
        raise ModelError(
            "The data cannot estimate this whole surface, as a term is aliased or runs away. Use fewer terms."
        )
    up, down, both = np.split(values[1:] - values[0], [count, 2 * count])
    slope, second = (up - down) / 2, np.diag(up + down) / 2
    for (i, j), rise in zip(pairs, both, strict=True):
        second[i, j] = second[j, i] = (rise - up[i] - up[j]) / 2
    is_falling = np.any(estimate.link_to(effects.scale).derivative(values[:1]) < 0)
    bends = np.linalg.eigvalsh(second) * (-1 if is_falling else 1)
    if np.abs(bends).min() <= max(1e-8 * np.abs(bends).max(), 1e-14 * np.abs(values).max()):
        raise ModelError('The surface is a ridge, with no single stationary point. Look at plot("contour").')
    move = np.linalg.solve(-2 * second, slope)
    point = {column: float(own[0]) for column, own in in_columns(move[None]).items()}
    reached = [effects.value_of(variable, point) for variable in variables.values()]
    if not np.allclose((reached - centers) / steps, move, rtol=1e-6, atol=1e-6):
        raise ModelError(
            f"The surface is level only where {listed(v.name for v in variables.values())} cannot be."
        )
    table = effects.means([], {column: [value] for column, value in point.items()})
    return StationaryPoint(
        point,
        "maximum" if bends.max() < 0 else "minimum" if bends.min() > 0 else "saddle",
        np.linalg.eigvalsh(second / np.outer(steps, steps))[::-1],
        {name: float(table.columns[name][0]) for name in ("estimate", "se", "lower", "upper")},
        [note for note in table.notes if "outside the data" not in note],
        _is_inside(point, summaries, rows),
    )


def _summary(effects: MarginalEffects, column: str) -> NumericSummary:
    summary = effects.summary(column)
    assert isinstance(summary, NumericSummary)
    return summary


def _is_inside(
    point: dict[str, float], summaries: Sequence[NumericSummary], rows: Sequence[Batch] | None
) -> bool | None:
    """Within the convex hull of the rows, if they are all at hand, and otherwise within each column's range."""
    ranges = np.array(
        [(s.few_values[0], s.few_values[-1]) if s.few_values else (s.low, s.high) for s in summaries]
    )
    at = np.array([*point.values()])
    if ((at < ranges[:, 0]) | (at > ranges[:, 1])).any():
        return False
    if not rows or sum(map(len, rows)) < summaries[0].n:
        return None if np.isnan(ranges).any() else True
    values = [np.concatenate([batch.evaluator({}).column(column) for batch in rows]) for column in point]
    gaps = (np.array(values) - at[:, None]) / np.diff(ranges)
    return bool(optimize.nnls(np.vstack([gaps, np.ones(gaps.shape[1])]), np.append(0 * at, 1))[1] < 1e-9)
