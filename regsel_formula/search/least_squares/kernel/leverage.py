"""A bound on PRESS and CV that counts the leverage of the terms already fixed.

Both leave out groups of rows: a group's held-out errors are (I - H)^-1 times its residuals, H being the
group's block of the hat matrix. Let e be the residuals of a node's largest model, and the probe u any
vector orthogonal to that model. Each of the node's models has residuals whose product with u is u'e, so by
Cauchy-Schwarz it scores at least (u'e)^2 / |(I - H) u|^2. Its H lies between F, that of the fixed terms,
and the full model's, whose eigenvalues are at most g. So in each group

    |(I - H) u|^2 <= u'u - 2 u'Fu + |Fu|^2 * 2 / (2 - g).
"""

from typing import NamedTuple

import numpy as np

from regsel_formula.jit.compiling import compiled, inlined
from regsel_formula.jit.lanes import LANE, aligned, filled, load, store, total
from regsel_formula.linalg.arrays import Floats, Ints
from regsel_formula.models.least_squares.chain import Chain, dot, fit_wanted, new_chain
from regsel_formula.search.least_squares.term_columns import EXACT_TOLERANCE

_PROBE, _FITTED = range(2)
# A direction this weak may not be in the model that the rank rule leaves.
_WEAK = 1e-4


class Groups(NamedTuple):
    """The rows, as an orthonormal basis times a triangle whose first column is the intercept, if any.

    Attributes:
        basis: One vector in each row. A vector lists every group's first row, then every second, and so on.
        allowance: (1, groups): 2 / (2 - g).
    """

    basis: Floats
    triangle: Floats
    allowance: Floats
    intercept: int


def group_rows(rows: Floats, intercept: int) -> Groups:
    """From (groups, rows in each, [1 X y]), without the ones if there is no intercept."""
    n_groups, n_each, width = rows.shape
    q, triangle = np.linalg.qr(rows.reshape(-1, width))
    q = q.reshape(n_groups, n_each, q.shape[1])
    basis, allowance = aligned(q.shape[2], n_each, n_groups), aligned(1, n_groups)
    basis[:, :, :n_groups] = q.T
    fitted = q[:, :, : width - 1]
    greatest = np.linalg.norm(fitted, 2 if n_each > 1 else None, axis=(1, 2)) ** 2 if fitted.size else 0
    allowance[0, :n_groups] = 2 / (2 - greatest)
    return Groups(basis.reshape(len(basis), -1), triangle, allowance, intercept)


class Leverage(NamedTuple):
    """One thread's room to work out the bound. The first three fields are those of Groups.

    Attributes:
        directions: The chain's basis, on the rows. The first `n_known[0]` are up to date.
        work: On the rows: u and F u.
        part: In the triangle's coordinates.
        bounds: [i] holds if the first i columns are fixed.
    """

    basis: Floats
    allowance: Floats
    intercept: int
    chain: Chain
    directions: Floats
    n_known: Ints
    work: Floats
    part: Floats
    bounds: Floats


def new_leverage(groups: Groups) -> Leverage:
    width, length = groups.triangle.shape[1], groups.basis.shape[1]
    chain = new_chain(groups.triangle, width, tolerance=EXACT_TOLERANCE)
    arrays = (
        aligned(width, length),
        np.zeros(1, np.intp),
        aligned(2, length),
        aligned(2, chain.n_fitted),
        np.zeros(width + 1),
    )
    return Leverage(groups.basis, groups.allowance, groups.intercept, chain, *arrays)


NO_GROUPS = Groups(np.zeros((0, LANE)), np.zeros((1, 1)), aligned(1, LANE), 0)


@compiled
def bound_scores(leverage: Leverage, n_columns: int, n_fixed: int, enough: float) -> None:
    """Fill `bounds` for the chain's wanted columns, tightest at `n_fixed`. They stop rising at `enough`."""
    chain, work, bounds = leverage.chain, leverage.work, leverage.bounds
    leverage.n_known[0] = min(leverage.n_known[0], fit_wanted(chain, n_columns))
    length = work.shape[1]
    _clear(work, _FITTED)
    _clear(work, _PROBE)
    _add_lifted(leverage.basis, chain.residual, n_columns, work, _PROBE)
    for i in range(n_fixed):
        _apply_direction(leverage, i)

    # The best probe is nearly e + 2 F e, less its part in the model's span.
    part = leverage.part
    for k in range(len(leverage.basis)):
        part[0, k] = 2 * dot(leverage.basis, k, work, _FITTED, 0, length)
        part[1, k] = -part[0, k]
    for i in range(n_columns):
        slope = dot(part, 0, chain.basis, i, 0, chain.n_fitted)
        for t in range(0, chain.n_fitted, LANE):
            store(part, 0, t, load(part, 0, t) - load(chain.basis, i, t) * slope)
    for t in range(0, chain.n_fitted, LANE):
        store(part, 1, t, load(part, 1, t) + load(part, 0, t))
    sse = dot(work, _PROBE, work, _PROBE, 0, length)
    product = sse + 2 * dot(work, _PROBE, work, _FITTED, 0, length)
    for t in range(0, length, LANE):
        store(work, _PROBE, t, load(work, _PROBE, t) + load(work, _FITTED, t) * 2)
    _add_lifted(leverage.basis, part, 1, work, _PROBE)

    _clear(work, _FITTED)
    whole = dot(work, _PROBE, work, _PROBE, 0, length)
    bounds[0], shrunk, is_sound = sse, whole, whole > 0
    for i in range(n_columns):
        bounds[i + 1] = bounds[i]
        is_sound &= bounds[i] < enough and not chain.tolerance < chain.length[i] < _WEAK
        if is_sound:
            gain, allowed = _apply_direction(leverage, i)
            shrunk -= 2 * gain
            # The floor and the discount keep rounding, magnified by a leverage near 1, out of the bound.
            bounds[i + 1] = max(
                bounds[i], product * product / max(shrunk + allowed, 0.02 * whole) * (1 - 1e-7)
            )


@compiled
def _apply_direction(leverage: Leverage, i: int) -> tuple[float, float]:
    """Add the chain's direction i to F. Returns the rise in u'Fu, and the new |Fu|^2 with its allowance."""
    work, directions = leverage.work, leverage.directions
    n_groups, length = leverage.allowance.shape[1], work.shape[1]
    if i == leverage.n_known[0]:
        _clear(directions, i)
        _add_lifted(leverage.basis, leverage.chain.basis, i, directions, i)
        leverage.n_known[0] += 1
    products = squares = filled(0.0)
    for group in range(0, n_groups, LANE):
        product = square = filled(0.0)
        for t in range(group, length, n_groups):
            product = product + load(directions, i, t) * load(work, _PROBE, t)
        for t in range(group, length, n_groups):
            fitted = load(work, _FITTED, t) + load(directions, i, t) * product
            store(work, _FITTED, t, fitted)
            square = square + fitted * fitted
        products = products + product * product
        squares = squares + square * load(leverage.allowance, 0, group)
    return total(products), total(squares)


@inlined
def _clear(array: Floats, row: int) -> None:
    for t in range(0, array.shape[1], LANE):
        store(array, row, t, 0.0)


@inlined
def _add_lifted(basis: Floats, vectors: Floats, row: int, lifted: Floats, into: int) -> None:
    """Take a vector from the triangle's coordinates to the rows."""
    for t in range(0, basis.shape[1], LANE):
        sums = load(lifted, into, t)
        for k in range(len(basis)):
            sums = sums + load(basis, k, t) * vectors[row, k]
        store(lifted, into, t, sums)
