"""The candidate terms as masks of columns, and what dropping each would cost an expansion of the deviance."""

import numpy as np

from regsel_formula.linalg.arrays import Bools, Floats, Ints
from regsel_formula.models.glm.quadratics import Quadratics
from regsel_formula.models.glm.subspaces import Subspaces
from regsel_formula.search.problem import Problem


class TermMasks:
    """Sets of terms are (models, terms), and sets of columns (models, columns).

    Attributes:
        columns: Each term's own.
        leaving: For each term, those that leave with it: itself, and all that need it.
        sure_widths: The rank that each term is sure to add to a listed model. `narrowest` is the least of them.
    """

    def __init__(self, problem: Problem, subspaces: Subspaces) -> None:
        each, self._intercept = np.eye(problem.n_terms, dtype=bool), int(problem.context.intercept)
        self.columns = subspaces.candidates.column_masks(each)[:, :-1]
        self.columns[:, 0] = False
        self._owner, self._widths = self.columns.argmax(axis=0), self.columns.sum(axis=1)
        self.leaving = problem.members(*problem.needs).T | each
        self._leaving_columns = self.columns_of(self.leaving)
        self._to_terms = self._leaving_columns.T.astype(float)
        self._is_joint = self._leaving_columns.sum(axis=1) > 1
        # A term that could leave, and adds no rank, keeps its model off the shortlist.
        could_leave = (
            (self.leaving.sum(axis=1) == 1) & ~problem.members(problem.keep)[0] & (not problem.min_size)
        )
        self.sure_widths = np.maximum((self.columns > subspaces.is_entangled).sum(axis=1), could_leave)
        self.narrowest = int(self.sure_widths.min())
        self._has_needs = any(problem.needs)

    def with_dependents(self, terms: Bools) -> Bools:
        return np.asarray(terms @ self.leaving.astype(np.float32) > 0) if self._has_needs else terms

    def columns_of(self, terms: Bools) -> Bools:
        """Without the intercept's."""
        columns = terms[:, self._owner]
        columns[:, 0] = False
        return columns

    def width(self, terms: Bools) -> Ints:
        """With the intercept's column."""
        return np.asarray(terms @ self._widths + self._intercept)

    def least_rank(self, terms: Bools, nullity: Ints | None) -> Ints:
        """Of these terms, among whose columns at most `nullity` are aliased, if that is known."""
        sure = terms @ self.sure_widths + self._intercept
        return np.asarray(sure if nullity is None else np.maximum(sure, self.width(terms) - nullity))

    def costs(self, quadratics: Quadratics, is_free: Bools) -> Floats:
        """The Wald statistic of each free term with those that leave with it, and -1 for the others.

        It is infinite where it is no guide, so that such terms are decided first.
        """
        variances = np.einsum("mii->mi", quadratics.inverse)
        costs = np.where(quadratics.free, quadratics.coef**2 / variances, 0) @ self._to_terms
        if self._is_joint.any():
            node, term = np.nonzero(is_free & self._is_joint)
            costs[node, term] = quadratics.costs(node, self._leaving_columns[term] & quadratics.free[node])
        if quadratics.is_faint.any():
            costs[quadratics.is_faint @ self._to_terms > 0] = np.inf
        return np.where(is_free, np.where(costs >= 0, costs, np.inf), -1)

    def way_down(self, root: Quadratics, is_kept: Bools) -> tuple[Bools, Floats, Floats]:
        """Backward elimination on one expansion: each model's terms, its coefficients and its value."""
        present, coef, inverse = np.ones(len(is_kept), dtype=bool), root.coef[0], root.inverse[0].copy()
        path, own = (
            [(present, coef, float(root.value[0]))],
            self.columns / np.maximum(self._widths, 1)[:, None],
        )
        needed_by, is_in = (self.leaving > np.eye(len(present))).astype(float), root.free[0].copy()
        while (is_free := (present > is_kept) & (needed_by @ present == 0)).any():
            costs = own @ np.where(is_in, coef**2 / inverse.diagonal(), 0) + 1e9 * (own @ root.is_faint[0])
            term, value = np.where(is_free, np.fmin(costs, 1e300), np.inf).argmin(), path[-1][2]
            for column in np.flatnonzero(self.columns[term] & is_in):
                row = inverse[column] / inverse[column, column]
                value, coef = value + coef[column] ** 2 / inverse[column, column], coef - coef[column] * row
                inverse -= np.multiply.outer(inverse[column], row)
            present, is_in = present > self.leaving[term], is_in > self.columns[term]
            path.append((present, coef, value))
        members, coefs, values = map(np.array, zip(*path, strict=True))
        return members, coefs, values
