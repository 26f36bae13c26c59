"""The groups that the lasso penalizes: each term with its own copy of the terms that it needs.

A group's penalty is the length of its part of the fitted values, times the root of its degrees of freedom. That depends
on no unit, center or reference level. For one column it is the absolute standardized coefficient.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from regsel_formula.linalg.arrays import (
    RANK_TOLERANCE,
    Bools,
    Floats,
    Ints,
    concatenate,
    echelon,
    invert_upper,
    lengths,
    upper_factor,
)
from regsel_formula.models.least_squares.candidates import CandidateColumns


@dataclass(frozen=True, eq=False)
class GroupBases:
    """An orthonormal basis of each group, on some rows. The lasso's own unknowns are *coordinates* in those.

    Attributes:
        to_columns: (columns, coordinates): gives the coefficients of the penalized columns.
        starts: Group g has the coordinates from starts[g] to starts[g + 1], and is that of terms[g].
    """

    to_columns: sparse.csc_array
    starts: Ints
    terms: Ints

    @cached_property
    def widths(self) -> Ints:
        return np.diff(self.starts)

    @cached_property
    def weights(self) -> Floats:
        return np.sqrt(self.widths)

    @cached_property
    def from_columns(self) -> sparse.csr_array:
        """Takes a gradient in the columns to one in the coordinates."""
        return self.to_columns.T

    def lengths(self, coordinates: Floats) -> Floats:
        """Of each group's, along the last axis."""
        if len(self.terms) == coordinates.shape[-1]:
            return np.abs(coordinates)
        return np.asarray(np.sqrt(np.add.reduceat(coordinates**2, self.starts[:-1], axis=-1)))

    def costs(self, coordinates: Floats, penalties: Floats) -> Floats:
        """The penalty on each row of coordinates. `penalties` has the lasso's and the ridge's for each."""
        lasso = penalties[:, 0] * (self.lengths(coordinates) @ self.weights)
        return np.asarray(lasso + penalties[:, 1] / 2 * np.vecdot(coordinates, coordinates))

    def only(self, groups: Bools, free: Ints) -> tuple[GroupBases, Ints, Ints]:
        """Those of some groups, in only their own and the free columns; and which coordinates and columns these are."""
        coordinates = np.flatnonzero(groups.repeat(self.widths))
        own = self.to_columns[:, coordinates]
        columns = np.union1d(own.indices, free)
        narrow = sparse.csc_array(
            (own.data, columns.searchsorted(own.indices), own.indptr), (len(columns), own.shape[1])
        )
        return (
            GroupBases(narrow, np.append(0, np.cumsum(self.widths[groups])), self.terms[groups]),
            coordinates,
            columns,
        )


class PenalizedGroups:
    """Which columns each group has.

    Attributes:
        kept: (1, terms): marks the terms kept.
        free: The columns that are not penalized: the intercept's, and those of the terms kept.
    """

    def __init__(
        self,
        candidates: CandidateColumns,
        needs: Sequence[frozenset[int]],
        keep: frozenset[int],
        has_ridge: bool,
    ) -> None:
        """A ridge shares an effect equally among twin columns. Without one, the first of them gets it all."""
        self._has_ridge = has_ridge
        self.free, self._needs = candidates.columns(keep), needs
        self.kept = np.isin(np.arange(len(needs)), list(keep))[None]
        self._first, of = int(candidates.intercept), candidates.term_columns
        # By their shape, so that they are factored together: the terms, and the kept and then the penalized columns.
        alike: dict[tuple[int, int], dict[int, Ints]] = defaultdict(dict)
        for term in sorted(set(range(len(needs))) - keep):
            columns, n_kept = of[term], 0
            if needs[term]:
                kept = concatenate(of[t] for t in sorted(needs[term] & keep))
                own = concatenate(of[t] for t in sorted(needs[term] - keep))
                columns, n_kept = np.concatenate([kept, own, columns]), len(kept)
            if len(columns) > n_kept:
                alike[n_kept, len(columns)][term] = columns
        self._alike = [
            (shape[0], np.array(list(own)), np.array(list(own.values()))) for shape, own in alike.items()
        ]

    def bases(self, matrix: Floats, held_out: Floats | None) -> GroupBases:
        """On the rows of this standardized R factor. `held_out` is that of any others that are to be predicted."""
        by_column, stacks = matrix[self._first :].T, []
        for n_kept, terms, columns in self._alike:
            stack, width = by_column[columns].swapaxes(1, 2), columns.shape[1]
            if width == 1 and not self._has_ridge:
                firsts = _first_of_twins(stack[:, :, 0])
                stack, terms, columns = stack[firsts], terms[firsts], columns[firsts]
            is_sound: Any = np.zeros(len(terms), dtype=bool)
            if stack.shape[1] >= width:
                r = (
                    upper_factor(stack)
                    if width > 1
                    else np.sqrt(np.einsum("gri,gri->gi", stack, stack))[:, None]
                )
                is_sound = (np.abs(r.diagonal(axis1=1, axis2=2)) > RANK_TOLERANCE).all(axis=1)
                r = r[is_sound, n_kept:, n_kept:]
                stacks.append(
                    (terms[is_sound], columns[is_sound, n_kept:], np.linalg.inv(r) if width > 1 else 1 / r)
                )
            for term, own in zip(terms[~is_sound], columns[~is_sound], strict=True):
                if (basis := self._basis_if_aliased(matrix, held_out, own, n_kept)).size:
                    stacks.append((term[None], own[None, n_kept:], basis[None]))
        return _joined(stacks, matrix.shape[1] - 1)

    def _basis_if_aliased(
        self, matrix: Floats, held_out: Floats | None, columns: Ints, n_kept: int
    ) -> Floats:
        """Of all the bases that fit these rows alike, the one that adds least to the held-out rows.

        So a level that these rows lack gets the average, whichever level is the reference.
        """
        columns, n_given = np.append(np.arange(self._first), columns), self._first + n_kept
        rotated, kept = echelon(matrix[:, columns], 1.0, len(columns))
        inverse = np.zeros((len(columns), kept.sum()))
        inverse[kept] = invert_upper(rotated[: kept.sum(), kept])
        basis = inverse[:, kept[:n_given].sum() :]
        if held_out is not None and basis.size:
            idle = np.eye(len(columns))[:, ~kept] - inverse @ rotated[: kept.sum(), ~kept]
            _, values, vectors = np.linalg.svd(held_out[:, columns] @ idle, full_matrices=False)
            idle = idle @ (vectors[values > RANK_TOLERANCE].T / values[values > RANK_TOLERANCE])
            basis = basis - idle @ ((held_out[:, columns] @ idle).T @ (held_out[:, columns] @ basis))
        return basis[n_given:]

    def members(self, bases: GroupBases, coordinates: Floats) -> Bools:
        """(fits, terms): those kept, those whose group is in, and all that they need."""
        members = self.kept.repeat(len(coordinates), axis=0)
        members[:, bases.terms] = bases.lengths(coordinates) > 0
        for term in np.flatnonzero(members.any(axis=0)).tolist():
            if self._needs[term]:
                members[:, list(self._needs[term])] |= members[:, term, None]
        return members


def _first_of_twins(columns: Floats) -> Ints | slice:
    """Of these rows, those that are no multiple of an earlier one. Two random directions tell them apart."""
    shadows = np.abs(columns @ np.random.default_rng(0).normal(size=(columns.shape[1], 2)))
    keys = np.round(shadows / np.maximum(lengths(columns.T), RANK_TOLERANCE)[:, None], 8) @ [1, 1j]
    firsts = np.unique(keys, return_index=True)[1]
    return np.sort(firsts) if len(firsts) < len(keys) else slice(None)


def _joined(stacks: list[tuple[Ints, Ints, Floats]], n_columns: int) -> GroupBases:
    """Each stack has some terms, their columns, and their bases as (terms, columns, coordinates)."""
    starts = np.append(0, np.cumsum(concatenate(np.full(len(b), b.shape[2]) for _, _, b in stacks)))
    heights = concatenate(np.full(len(b) * b.shape[2], b.shape[1]) for _, _, b in stacks)
    values = np.concatenate([[], *(bases.swapaxes(1, 2).ravel() for _, _, bases in stacks)])
    rows = concatenate(np.repeat(columns, bases.shape[2], axis=0).ravel() for _, columns, bases in stacks)
    to_columns = sparse.csc_array(
        (values, rows, np.append(0, np.cumsum(heights))), shape=(n_columns, starts[-1])
    )
    return GroupBases(to_columns, starts, concatenate(terms for terms, _, _ in stacks))
