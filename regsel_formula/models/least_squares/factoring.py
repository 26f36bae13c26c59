"""The R factors of many sets of terms, from that of all the candidates."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from regsel_formula.linalg.arrays import RANK_TOLERANCE, Bools, Floats, Ints, echelon
from regsel_formula.models.least_squares.candidates import CandidateColumns
from regsel_formula.models.least_squares.prediction_errors import STACK_CELLS, RowMaps


@dataclass(frozen=True, eq=False)
class FactoredModels:
    """The R factors of several models of one rank.

    Attributes:
        models: Their places in the list that is being scored.
        columns: (models, rank + 1): those that add rank, then the response.
        n_columns: Of the matrix that they are taken from.
    """

    models: Ints
    columns: Ints
    r: Floats
    n_columns: int

    @property
    def rank(self) -> int:
        return int(self.columns.shape[1]) - 1

    def coef(self) -> Floats:
        """(models, columns), without the response's."""
        coef = np.zeros((len(self.r), self.n_columns - 1))
        for own, columns, r in zip(coef, self.columns, self.r, strict=True) if self.rank else ():
            own[columns[:-1]] = lapack.dtrtrs(r[:-1, :-1], r[:-1, -1])[0]
        return coef

    def row_maps(self) -> RowMaps:
        r = self.r.copy()
        r[:, -1, -1] = 1  # so that the inverse's last column gives the residual in its own units
        inverse = np.array([lapack.dtrtri(r[0])[0]]) if len(r) == 1 else np.linalg.inv(r)
        maps = np.zeros((len(r), self.n_columns, self.rank + 1))
        maps[np.arange(len(r))[:, None], self.columns] = inverse[:, :, ::-1]
        return RowMaps(self.models, np.ascontiguousarray(maps.swapaxes(1, 2)))


def factor_models(candidates: CandidateColumns, matrix: Floats, members: Bools) -> Iterator[FactoredModels]:
    """Factor models of equal width together. One with an aliased column loses it and is factored again."""
    used = candidates.column_masks(members)
    used[:, -1] = True
    widths = used.sum(axis=1)
    by_column = np.zeros((matrix.shape[1], max(len(matrix), int(widths.max(initial=0)))))
    by_column[:, : len(matrix)] = matrix.T
    while width := int(widths.max(initial=0)):
        models = np.flatnonzero(widths == width)[: 1 + STACK_CELLS // (width * by_column.shape[1])]
        columns = used[models].nonzero()[1].reshape(-1, width)
        r = np.asarray(np.linalg.qr(by_column[columns].swapaxes(1, 2), mode="r"))
        is_aliased = np.abs(r.diagonal(axis1=1, axis2=2)[:, :-1]) <= RANK_TOLERANCE
        widths[models] = 0
        if is_aliased.any():
            again = is_aliased.any(axis=1)
            used[models[again], columns[again, is_aliased[again].argmax(axis=1)]] = False
            for i in np.flatnonzero(again & (is_aliased.sum(axis=1) > 3)):  # too many to lose one by one
                used[models[i], columns[i, :-1]] = echelon(matrix[:, columns[i]], 1.0, width - 1)[1]
            widths[models[again]] = used[models[again]].sum(axis=1)
            models, columns, r = models[~again], columns[~again], r[~again]
        if len(models):
            yield FactoredModels(models, columns, r, matrix.shape[1])
