"""The cross-products of sparse rows, which is what a robust covariance is beside a large factor."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, vstack

from regsel_formula.linalg.arrays import Floats
from regsel_formula.linalg.sparse_rows import SparseRows, with_entries
from regsel_formula.linalg.subspace import Subspace

_MOST_STEPS = 2000
_CELLS_AT_ONCE = 2**22


@dataclass(frozen=True, eq=False)
class ArrowMatrix:
    """The symmetric matrix [[diag(diagonal) + links' links, border], [border', corner]], with a small corner.

    Attributes:
        links: The sparse parts of those rows that have several entries there, as clusters that cross levels do.
    """

    diagonal: Floats
    links: csr_array
    border: Floats
    corner: Floats

    __array_ufunc__ = None  # so that NumPy leaves `array @ self` to this class

    @classmethod
    def of(cls, rows: SparseRows) -> ArrowMatrix:
        """rows' rows, where the full columns are the last."""
        sparse, size = rows.sparse, rows.width - len(rows.places)
        sparse = csr_array((sparse.data, sparse.indices, sparse.indptr), (len(rows), size))
        squares, is_link = sparse.data**2, (counts := np.diff(sparse.indptr)) > 1
        if is_link.any():
            squares[np.repeat(is_link, counts)] = 0
        diagonal, links = np.bincount(sparse.indices, squares, size), sparse[np.flatnonzero(is_link)]
        return cls(diagonal.astype(float), links, sparse.T @ rows.full, rows.full.T @ rows.full)

    def __add__(self, other: ArrowMatrix) -> ArrowMatrix:
        links = vstack([self.links, other.links], format="csr")
        return ArrowMatrix(
            self.diagonal + other.diagonal, links, self.border + other.border, self.corner + other.corner
        )

    def __matmul__(self, other: Floats) -> Floats:
        top, bottom = np.split(other, [len(self.diagonal)])
        upper = (self.diagonal * top.T).T + self.border @ bottom
        if other.ndim == 1:
            upper += self.links.T @ (self.links @ top)
        elif self.links.nnz:
            step = 1 + _CELLS_AT_ONCE // self.links.shape[0]
            for some in (slice(start, start + step) for start in range(0, other.shape[1], step)):
                upper[:, some] += self.links.T @ (self.links @ top[:, some])
        return np.concatenate([upper, self.border.T @ top + self.corner @ bottom])

    def __rmatmul__(self, other: Floats) -> Floats:
        return (self @ other.T).T

    @cached_property
    def _whole_diagonal(self) -> Floats:
        linked = np.bincount(self.links.indices, self.links.data**2, len(self.diagonal))
        return np.concatenate([self.diagonal + linked, self.corner.diagonal()])

    def trace(self) -> float:
        return float(self._whole_diagonal.sum())

    def forms(self, rows: SparseRows) -> Floats:
        """The diagonal of rows @ self @ rows'."""
        sparse, size = rows.sparse, len(self.diagonal)
        sparse = csr_array((sparse.data, sparse.indices, sparse.indptr), (len(rows), size))
        squared = with_entries(sparse, sparse.data**2)
        found: Floats = squared @ self._whole_diagonal[:size]
        if self.links.nnz and len(several := np.flatnonzero(np.diff(sparse.indptr) > 1)):
            step = 1 + _CELLS_AT_ONCE // self.links.shape[0]
            by_level = self.links.T.tocsr()
            for some in np.split(several, range(step, len(several), step)):
                found[some] = squared[some] @ self.diagonal + (sparse[some] @ by_level).power(2).sum(axis=1)
        found += np.einsum("ij,ij->i", 2 * (sparse @ self.border) + rows.full @ self.corner, rows.full)
        return found

    def inverse_form(self, vector: Floats, within: Subspace, least: float) -> float:
        """v'A⁻¹v, for the parts of the vector and of this matrix that lie in the subspace.

        It is NaN if some direction there has a form of `least` or less, or so nearly none that the steps run out.
        """
        basis = within.basis
        if not np.isfinite(self.corner).all():
            return np.nan
        if not within.is_rest:
            values, vectors = np.linalg.eigh(basis.T @ (self @ basis))
            return float(np.sum((vector @ basis @ vectors) ** 2 / np.where(values > least, values, np.nan)))
        if (is_flat := self._whole_diagonal <= least).sum() > basis.shape[1] or is_flat.all():
            return np.nan
        # Conjugate gradients, with the diagonal scaled to 1. Without links they end in a few steps for each column
        # of the corner, as the matrix is then the identity but for a low rank.
        scale = np.sqrt(np.where(is_flat, self._whole_diagonal.max(), self._whole_diagonal))
        project = Subspace(np.linalg.qr(basis / scale[:, None])[0], is_rest=True).project
        direction = residual = project(within.project(vector) / scale)
        total, left = 0.0, float(residual @ residual)
        enough = 1e-20 * left
        for _ in range(_MOST_STEPS):
            if left <= enough:
                return total
            image = self @ (unscaled := direction / scale)
            if (curvature := float(unscaled @ image)) <= least * (unscaled @ unscaled):
                break
            total += left * (step := left / curvature)
            residual = project(residual - step * image / scale)
            left, before = float(residual @ residual), left
            direction = residual + left / before * direction
        return np.nan
