"""A matrix with a few full columns, and few entries in the others: as rows with a large factor's dummies are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array, csr_array, vstack

from regsel_formula.linalg.arrays import Floats, Ints


@dataclass(frozen=True, slots=True, eq=False)
class SparseRows:
    """Its products, with `@`, cost in proportion to its entries.

    Attributes:
        sparse: Of the whole shape, and zero in the full columns.
        full: (rows, places): the full columns, which lie at `places`.
    """

    sparse: csr_array
    full: Floats
    places: Ints

    __array_ufunc__ = None  # so that NumPy leaves `array @ self` to this class

    def __len__(self) -> int:
        return len(self.full)

    @property
    def width(self) -> int:
        return int(self.sparse.shape[1])

    def __getitem__(self, rows: Any) -> SparseRows:
        return SparseRows(self.sparse[rows], self.full[rows], self.places)

    @overload
    def __matmul__(self, other: SparseRows) -> SparseRows: ...
    @overload
    def __matmul__(self, other: Floats) -> Floats: ...
    def __matmul__(self, other: Matrix) -> Matrix:
        own = self.sparse
        if not isinstance(other, SparseRows):
            product: Floats = (other[self.places].T @ self.full.T).T  # in Fortran order
            _add_product(product, own, other)
            return product
        if has_one_in_each_row(own) and has_one_in_each_row(theirs := other.sparse):
            sparse = one_in_each_row(
                theirs.indices[own.indices], own.data * theirs.data[own.indices], other.width
            )
        else:
            sparse = own @ other.sparse
        if (reached := other.sparse[self.places]).data.any():
            sparse = sparse + csr_array(self.full) @ reached
        return SparseRows(sparse, self @ other.full, other.places)

    def __rmatmul__(self, other: Floats) -> Floats:
        product: Floats = other @ self.sparse
        product[..., self.places] = other @ self.full
        return product

    def __add__(self, other: SparseRows) -> SparseRows:
        return SparseRows(self.sparse + other.sparse, self.full + other.full, self.places)

    def __sub__(self, other: SparseRows) -> SparseRows:
        return SparseRows(self.sparse - other.sparse, self.full - other.full, self.places)

    def inner(self, first: int) -> SparseRows:
        """The columns from `first` to the last but one. Those left out must be full ones."""
        own, shape = self.sparse, (len(self), self.width - first - 1)
        sparse = csr_array((own.data, own.indices - first, own.indptr), shape)
        return SparseRows(sparse, self.full[:, first:-1].real, self.places[first:-1] - first)

    def columns(self, wanted: Ints) -> Floats:
        picks = np.zeros((self.width, len(wanted)))
        picks[wanted, np.arange(len(wanted))] = 1
        return self @ picks

    def entries(self) -> csr_array:
        """All that are not zero, in order."""
        spread = one_in_each_row(self.places, np.ones(len(self.places)), self.width)
        whole: csr_array = self.sparse + csr_array(self.full) @ spread
        whole.sort_indices()
        return whole

    def with_full(self, full: Floats) -> SparseRows:
        """With other values in the full columns, and maybe with more rows, which have nothing else."""
        more = csr_array((len(full) - len(self), self.width))
        return SparseRows(vstack([self.sparse, more], format="csr"), full, self.places)

    @classmethod
    def stack(cls, parts: Sequence[SparseRows]) -> SparseRows:
        sparse = vstack([part.sparse for part in parts], format="csr")
        return cls(sparse, np.vstack([part.full for part in parts]), parts[0].places)


type Matrix = Floats | SparseRows


def one_in_each_row(columns: NDArray[np.integer[Any]], values: Floats, width: int) -> csr_array:
    """A row whose column is negative has a zero, stored where another row has its entry."""
    if columns.min(initial=0) < 0:
        if (any_column := columns.max()) < 0:
            return csr_array((len(columns), width))
        columns, values = np.where(columns < 0, any_column, columns), values * (columns >= 0)
    return csr_array((values, columns, np.arange(len(columns) + 1)), (len(columns), width))


def has_one_in_each_row(sparse: csr_array) -> bool:
    """Then to gather is several times as quick as SciPy's products."""
    return len(sparse.data) == sparse.shape[0] and bool((sparse.indptr[1:] > sparse.indptr[:-1]).all())


def _add_product(total: Floats, sparse: csr_array, other: Floats) -> None:
    if not has_one_in_each_row(sparse) or len(total) < len(other):
        total += sparse @ other
        return
    factors = sparse.data[scaled := np.flatnonzero(sparse.data != 1)]
    for out, column in zip(np.atleast_2d(total.T), np.atleast_2d(other.T), strict=True):
        picked = column.take(sparse.indices)
        picked[scaled] *= factors
        out += picked


def with_entries(sparse: csr_array, values: Floats) -> csr_array:
    return csr_array((values, sparse.indices, sparse.indptr), sparse.shape)


def written_out(matrix: Matrix) -> Floats:
    if not isinstance(matrix, SparseRows):
        return matrix
    dense: Floats = matrix.sparse.toarray().astype(matrix.full.dtype, copy=False)
    dense[:, matrix.places] = matrix.full
    return dense


def full_part(matrix: Matrix) -> Floats:
    """A view of the full columns."""
    return matrix.full if isinstance(matrix, SparseRows) else matrix


def row_squares(matrix: Matrix) -> Floats:
    """The squared length of each row."""
    if not isinstance(matrix, SparseRows):
        return np.asarray(np.einsum("ij,ij->i", matrix, matrix))
    squares = matrix.sparse.data**2
    if not has_one_in_each_row(matrix.sparse):
        squares = with_entries(matrix.sparse, squares) @ np.ones(matrix.width)
    return np.asarray(row_squares(matrix.full) + squares)


def _of_entries(sparse: csr_array, by_row: Any) -> Any:
    return by_row if has_one_in_each_row(sparse) else np.repeat(by_row, np.diff(sparse.indptr))


def scale_rows(matrix: Matrix, factors: Floats) -> Matrix:
    """It may be overwritten."""
    full = full_part(matrix)
    full *= factors[:, None]
    if not isinstance(matrix, SparseRows):
        return matrix
    return replace(
        matrix, sparse=with_entries(matrix.sparse, matrix.sparse.data * _of_entries(matrix.sparse, factors))
    )


def stack_rows(parts: Sequence[Any]) -> Matrix:
    return SparseRows.stack(parts) if isinstance(parts[0], SparseRows) else np.concatenate(parts)


def sum_rows(matrix: Matrix, groups: Ints, count: int) -> Matrix:
    """A row for each of so many groups."""
    if not isinstance(matrix, SparseRows):
        sums = np.array([np.bincount(groups, column, count) for column in matrix.T], float)
        return sums.reshape(-1, count).T
    members = one_in_each_row(groups, np.ones(len(groups)), count).T
    return SparseRows(_sum_sparse(matrix.sparse, groups, count), members @ matrix.full, matrix.places)


def _sum_sparse(own: csr_array, groups: Ints, count: int) -> csr_array:
    width, is_set = own.shape[1], own.data != 0
    rows, columns = _of_entries(own, groups)[is_set], own.indices[is_set]
    owners = np.zeros(width, np.intp)
    owners[columns] = rows
    if (owners[columns] == rows).all():  # each column lies within one group, as where factors nest
        used = np.flatnonzero(sums := np.bincount(own.indices, own.data, width))
        return csr_array((sums[used].astype(float), (owners[used], used)), (count, width))
    # To transpose twice is to sort by counting.
    by_column = own.tocsc()
    summed = csc_array((by_column.data, groups[by_column.indices], by_column.indptr), (count, width)).tocsr()
    summed.sum_duplicates()
    summed.eliminate_zeros()
    return summed
