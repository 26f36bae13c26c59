"""The compiled part of the lasso: coordinate descent, a group at a time, along a path of penalties."""

from functools import partial

import numpy as np

from regsel_formula.jit.compiling import EntryPoint
from regsel_formula.linalg.arrays import Floats, Ints

# Which groups a sweep visits: those that are in, those too that nearly were, or all.
_ACTIVE, _NEAR, _ALL = range(3)
_NEARLY = 0.88


@partial(EntryPoint, reorders_sums=True)
def descend(
    z: Floats,
    starts: Ints,
    curvatures: Floats,
    linear: Floats,
    fitted: Floats,
    coordinates: Floats,
    pulls: Floats,
    scratch: Floats,
    penalties: Floats,
    tolerance: float,
    most_sweeps: int,
    path: Floats,
    done: Ints,
) -> None:
    """Minimize |fitted|^2 / 2 - linear . coordinates + the penalty, for each penalty from number `done[0]` on.

    A coordinate's change adds its row of `z` to `fitted`. Each solution goes into `path`, and counts in `done`. It
    returns early from one that takes too many sweeps.

    Arguments:
        curvatures: For each group, the largest of its own block of z z'.
        pulls: For each group, the lasso penalty below which it would be in, as of its last visit.
        penalties: (penalties, 2): that of the lasso, and that of the ridge.
        tolerance: A sweep is quiet if no group's step gains more than this.
    """
    n_rows, scope, sweeps = z.shape[1], _NEAR, 0
    while done[0] < len(penalties) and sweeps < most_sweeps:
        lasso, ridge, largest = penalties[done[0], 0], penalties[done[0], 1], 0.0
        for group in range(len(curvatures)):
            first, last, curvature = starts[group], starts[group + 1], curvatures[group]
            is_in = False
            for j in range(first, last):
                is_in |= coordinates[j] != 0
            if not (is_in or scope == _ALL or (scope == _NEAR and pulls[group] >= _NEARLY * lasso)):
                continue
            squares = 0.0
            for j in range(first, last):
                product = 0.0
                for i in range(n_rows):
                    product += z[j, i] * fitted[i]
                scratch[j] = curvature * coordinates[j] + linear[j] - product
                squares += scratch[j] ** 2
            pulls[group] = pull = np.sqrt(squares / (last - first))
            # Rounding alone must not bring a group in.
            share = (
                (1 - lasso / pull) / (curvature + ridge) if pull > lasso * (1 + 1e-9) and curvature else 0.0
            )
            gain = 0.0
            for j in range(first, last):
                change = share * scratch[j] - coordinates[j]
                if change:
                    coordinates[j], gain = share * scratch[j], gain + (curvature + ridge) * change**2
                    for i in range(n_rows):
                        fitted[i] += change * z[j, i]
            largest = max(largest, gain)
        if largest > tolerance:
            scope, sweeps = _ACTIVE, sweeps + 1
        elif scope < _ALL:
            scope += 1
        else:
            for j in range(len(coordinates)):
                path[done[0], j] = coordinates[j]
            done[0], scope, sweeps = done[0] + 1, _NEAR, 0
