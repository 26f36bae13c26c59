"""A fit in which some direction has almost no curvature: it is separated, or a row lies very far out.

The basis of the fit cannot tell the two apart, so the rows' own columns are factored again.
"""

from dataclasses import replace
from functools import partial, reduce

import numpy as np

from regsel_formula.design.batch import Batch
from regsel_formula.design.design import Design
from regsel_formula.design.encoder import Encoder
from regsel_formula.linalg.arrays import Bools, Floats
from regsel_formula.linalg.rfactor import RFactor, compress
from regsel_formula.linalg.solution import NullSpace, Solution
from regsel_formula.models.distributions import BINOMIAL
from regsel_formula.models.family import LARGEST_THETA, Family
from regsel_formula.models.glm.expansion import Models
from regsel_formula.models.glm.newton import Starts, newton
from regsel_formula.models.glm.rows import Block, Rows, weighted
from regsel_formula.models.links import LOGIT
from regsel_formula.models.separation import Separation


class Extremes:
    """`coef` and `step`, which is Newton's next, are in the orthonormal `basis` of the rows."""

    def __init__(
        self, design: Design, encoder: Encoder, family: Family, basis: Solution, coef: Floats, step: Floats
    ) -> None:
        self._frame, self._encoder, self._family, self._basis = design.frame, encoder, family, basis
        self._coef, self._step = coef, step

    def separation(self, rows: Rows) -> Separation | None:
        """Rows at the edge of the range that are still on the move are separated, if the others leave room for that."""
        basis, encoder = self._basis, self._encoder
        weigh = partial(_of_others, self._family, basis.inverse @ self._step)
        others, vectors = self._factor(weigh), np.eye(basis.rank)
        if others:
            solution = others.solve(encoder.layout.columns[basis.kept])
            vectors = (vectors - solution.inverse @ solution.r)[:, ~solution.kept]
        if not vectors.size:
            return None
        unbounded = np.linalg.qr(basis.r[:, basis.kept] @ vectors)[0]
        # A logistic fit of the separated rows alone, in those directions, soon has them all on their own side.
        alone = rows.mapped(partial(_separated, self._family, self._coef, self._step, unbounded))
        count = int(alone.sum(lambda block: (weighted(np.ones(len(block.y)), block.weights).sum(),))[0])
        alone = replace(
            alone, family=replace(self._family, distribution=BINOMIAL, link=LOGIT), weight=count, unit=1
        )
        start = np.zeros((1, unbounded.shape[1]))
        drift = newton(
            alone, Models(start == 0, start, np.array([LARGEST_THETA])), Starts(start, np.inf), 0.01
        )
        return Separation(
            count, NullSpace(basis.inverse @ unbounded * 1e6, basis.inverse), drift.models.coef[0]
        )

    def weighted_r(self, least_weight: float) -> Floats:
        """The `r` of a Solution at the fit's working weights, none of them below this."""
        rfactor, kept = self._factor(partial(_working_weights, self._family, least_weight)), self._basis.kept
        assert rfactor
        columns = rfactor.r[:, self._encoder.layout.columns]
        rotation, upper = np.linalg.qr(columns[:, kept])
        r = rotation.T @ columns
        r[:, kept] = upper
        return np.asarray(r)

    def _factor(self, weigh: partial[Floats]) -> RFactor | None:
        of_batch = partial(_factor_batch, self._encoder, self._basis.inverse @ self._coef, weigh)
        return next(iter(self._frame.reduce(of_batch, _merge, "fitting")), None)


def _factor_batch(encoder: Encoder, coef: Floats, weigh: partial[Floats], batch: Batch) -> list[RFactor]:
    """Of the rows that `weigh` gives any weight, if there are some."""
    values, y, offset, weights, _ = encoder.observations(batch)
    found = []
    for rows, block in encoder.blocks(values, y):
        x = block[:, encoder.layout.first : -1]
        with np.errstate(all="ignore"):
            own = weigh(x, y[rows], x @ coef + np.broadcast_to(offset, len(y))[rows])
        own = own if weights is None else own * weights[rows]
        if (has_weight := own > 0).any():
            found.append([compress([(np.asfortranarray(block[has_weight]), own[has_weight])])])
    return reduce(_merge, found, [])


def _merge(a: list[RFactor], b: list[RFactor]) -> list[RFactor]:
    return [a[0].merge(b[0])] if a and b else a or b


def _is_separated(family: Family, y: Floats, eta: Floats, move: Floats) -> Bools:
    loss = family.loss.derivatives(y, eta, family.theta)[0]
    is_moving = (np.abs(move) > 1e-3) & (loss < 1e-3)
    return np.asarray(np.isin(y, family.distribution.edges) & (is_moving | (loss < 1e-13)))


def _of_others(family: Family, step: Floats, x: Floats, y: Floats, eta: Floats) -> Floats:
    return np.asarray(~_is_separated(family, y, eta, x @ step), dtype=float)


def _working_weights(family: Family, least: float, x: Floats, y: Floats, eta: Floats) -> Floats:
    return np.asarray(np.maximum(family.information(eta), least))


def _separated(family: Family, coef: Floats, step: Floats, unbounded: Floats, block: Block) -> Block:
    """A row that those directions do not move is merely extreme."""
    x = unbounded.T @ block.x
    moves = np.square(x).sum(axis=0) > 1e-12 * np.square(block.x).sum(axis=0)
    is_separated = _is_separated(family, block.y, block.linear(coef), step @ block.x) & moves
    return Block(x, np.asarray(block.y == 1, dtype=float), None, is_separated.astype(float), 0.0)
