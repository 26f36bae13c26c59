"""A lower bound on PRESS and CV, which counts the leverage of the terms that a node has fixed.

Both leave out groups of rows: a group's held-out errors are (I - H)^-1 times its residuals, H being the
group's block of the hat matrix. Let e be the residuals of a node's largest model, and u any vector
orthogonal to that model. Each of the node's models has residuals whose product with u is u'e, so by
Cauchy-Schwarz its sum of squared held-out errors is at least (u'e)^2 / |(I - H) u|^2. Its H lies between
F, that of the fixed terms, and the full model's, whose eigenvalues are at most g. So in each group

    |(I - H) u|^2 <= u'u - 2 u'Fu + |Fu|^2 * 2 / (2 - g).
"""

from typing import NamedTuple

import numpy as np

from regsel_formula.jit.compiling import compiled, inlined
from regsel_formula.jit.simd import PACKET, aligned, broadcast, dot, fill_row, load, store, total
from regsel_formula.linalg.arrays import Floats, Ints
from regsel_formula.models.criteria import ErrorKind
from regsel_formula.models.least_squares.candidates import CandidateColumns
from regsel_formula.models.least_squares.gram_schmidt import GramSchmidt, fit_requested, new_gram_schmidt
from regsel_formula.search.least_squares.term_columns import EXACT_TOLERANCE, TermColumns

_U, _FU = range(2)
# With more rows times columns than this, PRESS is bounded by SSE alone.
_MOST_CELLS = 2**24
# A column with less left than this may count as aliased in the model's own fit, so it adds no leverage here.
_NEARLY_ALIASED = 1e-4


class HeldOutGroups(NamedTuple):
    """The rows [1 X y], in the groups that are left out together, factored as Q R.

    Attributes:
        basis: Q'. Each vector lists every group's first row, then every group's second, and so on.
            Empty if the bound is not used.
        inflation: (1, groups): 2 / (2 - g).
        intercept: 1 if the column of ones is there, else 0.
    """

    basis: Floats
    r: Floats
    inflation: Floats
    intercept: int


def held_out_groups(candidates: CandidateColumns, terms: TermColumns, error_kind: ErrorKind) -> HeldOutGroups:
    """Single rows for PRESS. For CV, the folds, each with its R factor in place of its rows."""
    intercept = int(candidates.intercept)
    columns = np.append(np.arange(intercept), terms.columns)
    parts: list[Floats] = []

    def keep_rows(block: Floats) -> Floats:
        parts.append(candidates.standardize(block)[:, columns])
        return np.zeros(1)

    if error_kind == "folds":
        parts += [candidates.standardize(held_out.r)[:, columns] for _, held_out in candidates.folds]
        rows = np.array([np.pad(part, [(0, max(map(len, parts)) - len(part)), (0, 0)]) for part in parts])
    elif error_kind == "press" and candidates.rfactor.n_rows * len(columns) <= _MOST_CELLS:
        candidates.sum_over_rows(keep_rows)
        rows = np.concatenate(parts)[:, None]
    else:
        return HeldOutGroups(np.zeros((0, PACKET)), np.zeros((1, 1)), np.zeros((1, PACKET)), 0)
    rows[:, :, -1] /= np.sqrt(terms.unit)

    n_groups, n_each, width = rows.shape
    q, r = np.linalg.qr(rows.reshape(-1, width))
    q = q.reshape(n_groups, n_each, q.shape[1])
    basis, inflation = aligned(q.shape[2], n_each, n_groups), aligned(1, n_groups)
    basis[:, :, :n_groups] = q.T
    of_x = q[:, :, : width - 1]
    g = np.linalg.norm(of_x, 2 if n_each > 1 else None, axis=(1, 2)) ** 2 if of_x.size else 0
    inflation[0, :n_groups] = 2 / (2 - g)
    return HeldOutGroups(basis.reshape(len(basis), -1), np.ascontiguousarray(r), inflation, intercept)


class LeverageBound(NamedTuple):
    """One thread's room to work out the bound.

    Attributes:
        qr: The fit of the node's largest model to R.
        directions: Q times that fit's basis. The first `n_directions[0]` are up to date.
        on_rows: u and F u.
        on_basis: Two vectors of coordinates in Q.
        bounds: [i] holds for the models that have the first i requested columns.
    """

    groups: HeldOutGroups
    qr: GramSchmidt
    directions: Floats
    n_directions: Ints
    on_rows: Floats
    on_basis: Floats
    bounds: Floats


def new_leverage_bound(groups: HeldOutGroups) -> LeverageBound:
    width, length = groups.r.shape[1], groups.basis.shape[1]
    qr = new_gram_schmidt(groups.r, width, tolerance=EXACT_TOLERANCE)
    directions, on_rows, on_basis = aligned(width, length), aligned(2, length), aligned(2, qr.n_fitted)
    return LeverageBound(groups, qr, directions, np.zeros(1, np.intp), on_rows, on_basis, np.zeros(width + 1))


@inlined
def request_term(leverage: LeverageBound, terms: TermColumns, n_columns: int, term: int) -> int:
    """Put a term's columns after the first `n_columns` requested ones. Returns how many that makes."""
    for column in range(terms.start[term], terms.start[term + 1]):
        leverage.qr.requested[n_columns] = leverage.groups.intercept + column
        n_columns += 1
    return n_columns


@compiled
def bound_prediction_error(leverage: LeverageBound, n_columns: int, n_fixed: int, enough: float) -> None:
    """Fill `bounds` for the requested columns, tightest at `n_fixed`. They stop rising at `enough`."""
    qr, basis, on_rows, on_basis = leverage.qr, leverage.groups.basis, leverage.on_rows, leverage.on_basis
    leverage.n_directions[0] = min(leverage.n_directions[0], fit_requested(qr, n_columns))
    bounds, length = leverage.bounds, on_rows.shape[1]
    # Begin with u = e, and find F e.
    fill_row(on_rows, _U, 0.0)
    fill_row(on_rows, _FU, 0.0)
    _add_q_times(basis, qr.residual, n_columns, on_rows, _U)
    for i in range(n_fixed):
        _add_to_hat(leverage, i)

    # The best u is nearly e + 2 F e, less its projection on the model. on_basis[1] gets minus that projection.
    for k in range(len(basis)):
        on_basis[0, k] = 2 * dot(basis, k, on_rows, _FU, 0, length)
        on_basis[1, k] = -on_basis[0, k]
    for i in range(n_columns):
        slope = dot(on_basis, 0, qr.basis, i, 0, qr.n_fitted)
        for t in range(0, qr.n_fitted, PACKET):
            store(on_basis, 0, t, load(on_basis, 0, t) - load(qr.basis, i, t) * slope)
    for t in range(0, qr.n_fitted, PACKET):
        store(on_basis, 1, t, load(on_basis, 1, t) + load(on_basis, 0, t))
    sse = dot(on_rows, _U, on_rows, _U, 0, length)
    u_e = sse + 2 * dot(on_rows, _U, on_rows, _FU, 0, length)
    for t in range(0, length, PACKET):
        store(on_rows, _U, t, load(on_rows, _U, t) + load(on_rows, _FU, t) * 2.0)
    _add_q_times(basis, on_basis, 1, on_rows, _U)

    # With this u, let F grow a column at a time.
    fill_row(on_rows, _FU, 0.0)
    u_u = dot(on_rows, _U, on_rows, _U, 0, length)
    bounds[0], u_f_u, is_growing = sse, 0.0, u_u > 0
    for i in range(n_columns):
        bounds[i + 1] = bounds[i]
        is_growing &= bounds[i] < enough and not qr.tolerance < qr.length[i] < _NEARLY_ALIASED
        if is_growing:
            rise, last_term = _add_to_hat(leverage, i)
            u_f_u += rise
            # The floor and the discount keep rounding, magnified by a leverage near 1, out of the bound.
            denominator = max(u_u - 2 * u_f_u + last_term, 0.02 * u_u)
            bounds[i + 1] = max(bounds[i], u_e * u_e / denominator * (1 - 1e-7))


@compiled
def _add_to_hat(leverage: LeverageBound, i: int) -> tuple[float, float]:
    """Add the fit's direction i to F. Returns the rise in u'Fu, and the new |Fu|^2 * 2 / (2 - g)."""
    groups, on_rows, directions = leverage.groups, leverage.on_rows, leverage.directions
    n_groups, length = groups.inflation.shape[1], on_rows.shape[1]
    if i == leverage.n_directions[0]:
        fill_row(directions, i, 0.0)
        _add_q_times(groups.basis, leverage.qr.basis, i, directions, i)
        leverage.n_directions[0] += 1
    products = squares = broadcast(0.0)
    for group in range(0, n_groups, PACKET):
        product = square = broadcast(0.0)
        for t in range(group, length, n_groups):
            product = product + load(directions, i, t) * load(on_rows, _U, t)
        for t in range(group, length, n_groups):
            f_u = load(on_rows, _FU, t) + load(directions, i, t) * product
            store(on_rows, _FU, t, f_u)
            square = square + f_u * f_u
        products = products + product * product
        squares = squares + square * load(groups.inflation, 0, group)
    return total(products), total(squares)


@inlined
def _add_q_times(basis: Floats, coordinates: Floats, row: int, sums: Floats, into: int) -> None:
    """sums[into] += Q @ coordinates[row]"""
    for t in range(0, basis.shape[1], PACKET):
        packet = load(sums, into, t)
        for k in range(len(basis)):
            packet = packet + load(basis, k, t) * coordinates[row, k]
        store(sums, into, t, packet)
