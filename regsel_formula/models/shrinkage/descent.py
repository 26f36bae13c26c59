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
    origins: Floats,
    fitted: Floats,
    coordinates: Floats,
    pulls: Floats,
    scratch: Floats,
    order: Ints,
    penalties: Floats,
    tolerance: float,
    most_sweeps: int,
    path: Floats,
    done: Ints,
) -> None:
    """Minimize |fitted|^2 / 2 - linear . coordinates + the penalty, for each penalty from number `done[0]` on.

    `fitted` is z' (coordinates - origin). Each solution goes into `path`, and counts in `done`. It returns early from
    one that takes too many sweeps.

    Arguments:
        curvatures: For each group, the largest of its own block of z z'.
        linear, origins: A row for each penalty, or one row for a path on which only the penalty changes.
        pulls: For each group, the lasso penalty below which it would be in, as of its last visit.
        scratch, order: Room for a number for each coordinate, and for each group.
        penalties: (penalties, 2): that of the lasso, and that of the ridge.
        tolerance: A sweep is quiet if no group's step gains more than this.
    """
    n_rows, scope, sweeps, count, draw = z.shape[1], _NEAR, 0, 0, 1
    while done[0] < len(penalties) and sweeps < most_sweeps:
        step = done[0]
        row = min(step, len(linear) - 1)
        lasso, ridge, largest = penalties[step, 0], penalties[step, 1], 0.0
        if scope != _ACTIVE:
            count = 0
            for group in range(len(curvatures)):
                if scope == _ALL or pulls[group] >= _NEARLY * lasso or coordinates[starts[group]]:
                    order[count], count = group, count + 1
        # In a fixed order, columns that share a factor would each undo the step of the one before.
        for place in range(1, count if scope != _ALL else 0):
            draw = draw * 48271 % 2147483647
            other = draw * (place + 1) >> 31
            order[place], order[other] = order[other], order[place]
        visits, count = count, 0
        for place in range(visits):
            group = order[place]
            first, last, curvature, squares = starts[group], starts[group + 1], curvatures[group], 0.0
            for j in range(first, last):
                product = 0.0
                for i in range(n_rows):
                    product += z[j, i] * fitted[i]
                scratch[j] = curvature * coordinates[j] + linear[row, j] - product
                squares += scratch[j] ** 2
            pulls[group] = pull = np.sqrt(squares / (last - first))
            share, gain = 0.0, 0.0
            if pull > lasso * (1 + 1e-9) and curvature:  # rounding alone must not bring a group in
                share, order[count], count = (1 - lasso / pull) / (curvature + ridge), group, count + 1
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
        elif len(linear) > 1:
            # The next solution is sought as far from its origin as this one is from its own.
            following = min(step + 1, len(origins) - 1)
            for j in range(len(coordinates)):
                path[step, j] = coordinates[j]
                coordinates[j] = origins[following, j] + (coordinates[j] - origins[step, j])
            done[0], scope, sweeps = step + 1, _NEAR, 0
        else:
            # The lasso's path is nearly straight, so the next solution is sought on the line through the last two.
            ratio = 0.0
            if 0 < step < len(penalties) - 1 and penalties[step - 1, 0] > lasso:
                ratio = (lasso - penalties[step + 1, 0]) / (penalties[step - 1, 0] - lasso)
            for j in range(len(coordinates)):
                path[step, j] = now = coordinates[j]
                if ratio and now:
                    change = ratio * (now - path[step - 1, j])
                    coordinates[j] += change
                    for i in range(n_rows):
                        fitted[i] += change * z[j, i]
            done[0], scope, sweeps = step + 1, _NEAR, 0
