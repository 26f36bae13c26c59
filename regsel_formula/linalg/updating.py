"""A QR factorization that columns enter and leave by updates, each costing one pass over the matrix."""

from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np
from scipy.linalg import blas

from regsel_formula.linalg.arrays import (
    RANK_TOLERANCE,
    Floats,
    Ints,
    concatenate,
    echelon,
    invert_upper,
    lengths,
    positions,
    upper_factor,
)

# Once updates have cancelled this much of `dual`, it is computed afresh.
_MOST_SHRINKAGE = 1e3
_BATCH_CELLS = 2**22


class UpdatableQR:
    """A least-squares fit of some of a matrix's columns, rotated so that they span its first `rank` rows.

    Below those rows lie every other column's residuals, so candidates are scored without being factored.

    Attributes:
        work: The rotated matrix, response last, with columns of about unit length.
        active: The model's columns that add rank.
        aliased: Its other columns, which take over when one that spans them leaves.
        dual: The inverse of `work[:rank, active]`. Row i is the direction that only `active[i]` supplies.
    """

    def __init__(self, matrix: Floats, columns: Ints) -> None:
        self.work = matrix
        self._factor(columns)

    def _factor(self, columns: Ints) -> None:
        is_outside = np.ones(self.work.shape[1], dtype=bool)
        is_outside[columns] = False
        order = np.concatenate([columns, np.flatnonzero(is_outside)])
        rotated, kept = echelon(self.work[:, order], 1.0, len(columns))
        self.work = np.empty(rotated.shape)  # C order, so that BLAS can update a run of rows in place
        self.work[:, order] = rotated
        self.active: Ints = columns[kept]
        self.aliased: Ints = columns[~kept]
        self.dual: Floats = invert_upper(self.work[: self.rank, self.active])
        self._peak = np.zeros(len(order))

    @property
    def rank(self) -> int:
        return len(self.active)

    @property
    def sse(self) -> float:
        residual = self.work[self.rank :, -1]
        return float(residual @ residual)

    @property
    def coef(self) -> Floats:
        """One entry for each column of the matrix, and -1 for the response: rows @ coef is minus the error."""
        coef = np.zeros(self.work.shape[1])
        coef[self.active] = self.dual @ self.work[: self.rank, -1]
        coef[-1] = -1
        return coef

    @property
    def basis(self) -> Floats:
        """(columns, rank): the combinations of columns that are an orthonormal basis of the model."""
        basis = np.zeros((self.work.shape[1], self.rank))
        basis[self.active] = self.dual
        return basis

    def add(self, columns: Ints) -> None:
        for column in columns:
            rank = self.rank
            residual = self.work[rank:, column]
            if residual @ residual <= RANK_TOLERANCE**2:
                self.aliased = np.append(self.aliased, column)
                continue
            _reflect(self.work[rank:], _normal(residual, 0))
            dual = np.zeros((rank + 1, rank + 1))
            dual[:rank, :rank] = self.dual
            dual[:rank, rank] = -self.dual @ self.work[:rank, column]
            dual[rank, rank] = 1
            dual[:, rank] /= self.work[rank, column]
            self.dual, self.active = dual, np.append(self.active, column)

    def remove(self, columns: Ints) -> None:
        for column in columns:
            stays = self.active != column
            if stays.all():
                self.aliased = self.aliased[self.aliased != column]
                continue
            self._peak[self.active] = np.maximum(self._peak[self.active], lengths(self.dual.T))
            normal = _normal(self.dual[stays.argmin()], -1)
            _reflect(self.work[: self.rank], normal)
            dual = self.dual[stays]
            self.dual = dual[:, :-1] - np.outer(dual @ normal, normal[:-1])
            self.active = self.active[stays]
            if (self._peak[self.active] > _MOST_SHRINKAGE * lengths(self.dual.T)).any():
                waiting = self.aliased
                self._factor(self.active)
                self.aliased = np.concatenate([waiting, self.aliased])
        waiting, self.aliased = self.aliased, self.aliased[:0]
        self.add(waiting)

    def coefs_after(self, groups: Sequence[Ints], adding: bool) -> tuple[Floats, Ints]:
        """`coef` and the rank, were each group of columns added or removed."""
        before, sign = self.coef, 1 if adding else -1
        coefs, ranks = np.empty((len(groups), len(before))), np.empty(len(groups), dtype=np.intp)
        for i, group in enumerate(groups):
            if not adding and len(self.aliased):  # an aliased column may take the group's place
                smaller = copy(self)
                smaller.work, smaller._peak = self.work.copy(), self._peak.copy()
                smaller.remove(group)
                coefs[i], ranks[i] = smaller.coef, smaller.rank
            else:
                directions, effects = self.change(group, adding)
                coefs[i], ranks[i] = before + directions @ (sign * effects), self.rank + sign * len(effects)
        return coefs, ranks

    def additions(self, groups: Sequence[Ints]) -> tuple[Ints, Floats]:
        """For each group of columns, the rank that it would add and the SSE after."""
        rest, sse = self.work[self.rank :], self.sse
        widths = np.fromiter(map(len, groups), np.intp, len(groups))
        df, after = widths.copy(), np.full(len(groups), sse)
        unsettled = widths > 1
        singles = positions(widths == 1)
        if singles:
            columns = np.concatenate([groups[i] for i in singles])
            length = lengths(rest)[columns]
            df[singles] = adds = length > RANK_TOLERANCE
            after[singles] -= adds * ((rest[:, -1] @ rest)[columns] / np.maximum(length, RANK_TOLERANCE)) ** 2
            unsettled[singles] = after[singles] < 1e-4 * sse  # the subtraction has cancelled too many digits
        for width in np.unique(widths[unsettled]):
            alike = np.flatnonzero(unsettled & (widths == width))
            for batch in np.array_split(alike, 1 + len(alike) * len(rest) * width // _BATCH_CELLS):
                columns = np.full((len(batch), width + 1), -1)
                columns[:, :-1] = np.reshape([groups[i] for i in batch.tolist()], (-1, width))
                df[batch], after[batch] = _regress_each(rest.T[columns].swapaxes(1, 2))
        return df, after

    def removals(self, groups: Sequence[Ints]) -> tuple[Ints, Floats]:
        """For each group of the model's columns, the rank that would go with it and the SSE after."""
        effects = self.work[: self.rank, -1]
        # The last slot stands for the columns that add no rank.
        slot = np.full(self.work.shape[1], -1)
        slot[self.active] = np.arange(self.rank)
        length = lengths(self.dual.T)
        spare = np.abs(self.dual @ self.work[: self.rank, self.aliased]).max(axis=1, initial=0)
        alone = np.append(spare <= RANK_TOLERANCE * length, False)
        cost = alone * np.append((self.dual @ effects / length) ** 2, 0)

        first = slot[[group[0] if len(group) else -1 for group in groups]]
        df, after = alone[first].astype(np.intp), cost[first]
        for i, group in enumerate(groups):
            if len(group) > 1:
                lost = effects @ self._lost_directions(group)
                df[i], after[i] = len(lost), lost @ lost
        return df, after + self.sse

    def change(self, group: Ints, adding: bool) -> tuple[Floats, Floats]:
        """The orthonormal directions that a move gains or loses, and the response's part along each.

        The directions are combinations of the matrix's columns, so they can be evaluated on any rows.
        """
        if adding:
            rest = self.work[self.rank :, np.append(group, -1)]
            if len(group) == 1 and (length := np.sqrt(rest[:, 0] @ rest[:, 0])) > RANK_TOLERANCE:
                rotated, kept = (
                    (rest[:, 0] @ rest / length)[None],
                    np.ones(1, dtype=bool),
                )  # quicker, for one column
            else:
                rotated, kept = echelon(rest, 1.0, len(group))
            entering = group[kept]
            inverse = invert_upper(rotated[: len(entering), :-1][:, kept])
            directions = np.zeros((self.work.shape[1], len(entering)))
            directions[entering] = inverse
            directions[self.active] = -self.dual @ (self.work[: self.rank, entering] @ inverse)
            return directions, rotated[: len(entering), -1]
        lost = self._lost_directions(group)
        directions = np.zeros((self.work.shape[1], lost.shape[1]))
        directions[self.active] = self.dual @ lost
        return directions, self.work[: self.rank, -1] @ lost

    def effects(self, groups: Sequence[Ints], adding: bool, responses: slice) -> tuple[Ints, Floats]:
        """For each orthonormal direction of each move: the move's number, and the part of these columns along it."""
        singles = positions([len(group) == 1 and (adding or not len(self.aliased)) for group in groups])
        columns = concatenate(groups[i] for i in singles)
        if adding:
            rows, directions = slice(self.rank, None), self.work[self.rank :, columns]
        else:
            slot = np.empty(self.work.shape[1], np.intp)
            slot[self.active] = np.arange(self.rank)
            rows, directions = slice(self.rank), self.dual[slot[columns]].T
        length, values = lengths(directions), self.work[rows, responses]
        counts = length > RANK_TOLERANCE
        owners, found = (
            [np.array(singles, np.intp)[counts]],
            [(directions[:, counts] / length[counts]).T @ values],
        )
        for i in sorted(set(range(len(groups))).difference(singles)):
            if adding:
                rotated, kept = echelon(np.hstack([self.work[rows, groups[i]], values]), 1.0, len(groups[i]))
                found.append(rotated[: kept.sum(), len(groups[i]) :])
            else:
                found.append(self._lost_directions(groups[i]).T @ values)
            owners.append(np.full(len(found[-1]), i))
        return np.concatenate(owners), np.vstack(found)

    def _lost_directions(self, group: Ints) -> Floats:
        """(rank, df): the part of the model's space that no column outside `group` reaches."""
        leaving = np.zeros(self.work.shape[1], dtype=bool)
        leaving[group] = True
        own = self.dual[leaving[self.active]].T
        own = np.linalg.qr(own)[0] if own.shape[1] > 1 else own / lengths(own)
        spares = self.aliased[~leaving[self.aliased]]
        if not len(spares) or not own.size:
            return own
        rotated, kept = echelon(
            own.T @ np.hstack([self.work[: self.rank, spares], np.eye(self.rank)]), 1.0, len(spares)
        )
        return rotated[kept.sum() :, len(spares) :].T


def _normal(vector: Floats, axis: int) -> Floats:
    """The normal n of the Householder reflection I - n n' that turns `vector` onto this coordinate axis."""
    normal = vector / np.sqrt(vector @ vector)
    normal[axis] += np.copysign(1, normal[axis])
    return np.asarray(normal / np.sqrt(abs(normal[axis])))


def _reflect(rows: Floats, normal: Floats) -> None:
    blas.dger(-1.0, normal @ rows, normal, a=rows.T, overwrite_a=True)


def _regress_each(stack: Floats) -> tuple[Ints, Floats]:
    """The rank and SSE of each matrix in a stack, whose last column is regressed on its others."""
    count, height, width = stack.shape
    rank, sse = np.full(count, width - 1), np.zeros(count)
    deficient: Any = np.ones(count, dtype=bool)
    if height >= width:
        stack = upper_factor(stack)
        diagonal = np.abs(stack.diagonal(axis1=1, axis2=2))
        sse, deficient = diagonal[:, -1] ** 2, (diagonal[:, :-1] <= RANK_TOLERANCE).any(axis=1)
    for i in np.flatnonzero(deficient):
        rotated, kept = echelon(stack[i], 1.0, width - 1)
        rank[i] = kept.sum()
        sse[i] = np.sum(rotated[rank[i] :, -1] ** 2)
    return rank, sse
