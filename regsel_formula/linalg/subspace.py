"""Subspaces that have only a few dimensions, or lack only a few. A test beside a large factor needs no others."""

from dataclasses import dataclass

import numpy as np

from regsel_formula.linalg.arrays import Floats


@dataclass(frozen=True, slots=True, eq=False)
class Subspace:
    """The span of some orthonormal columns; or if it `is_rest`, all that is orthogonal to them."""

    basis: Floats
    is_rest: bool = False

    @property
    def dimension(self) -> int:
        size, count = self.basis.shape
        return int(size - count if self.is_rest else count)

    def project(self, vector: Floats) -> Floats:
        along = self.basis @ (vector @ self.basis)
        return vector - along if self.is_rest else along

    def less(self, inner: Subspace) -> Subspace:
        """Its part that is orthogonal to a subspace within it."""
        if self.is_rest and not inner.is_rest:
            return Subspace(np.hstack([self.basis, inner.basis]), is_rest=True)
        more, fewer = (inner.basis, self.basis) if self.is_rest else (self.basis, inner.basis)
        return Subspace(more @ np.linalg.qr(more.T @ fewer, mode="complete")[0][:, fewer.shape[1] :])
