"""Tabu search on a matrix of cross products, which proposes models that no single improving step would reach.

Each step adds or drops the term that is best for SSE plus a price for each coefficient, even if that is for the
worse. A term that has just moved is *tabu* for a few steps, so the walk cannot simply turn back. When it stops
finding better models, a random term is forced in or out, with all that the hierarchy moves with it.

A step is one sweep of the matrix. That is quick and not very accurate, so whatever is found must be fitted again.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas

from regsel_formula.linalg.arrays import Bools, Floats, Ints, positions

# On columns of unit length. It lets aliased columns come and go, and is far above the rounding that they cause.
RIDGE = 1e-7
# A term stays tabu for between so many steps, and a forced one for longer. A term is forced after so many idle steps.
_TENURE, _FORCED_TENURE, _MOST_IDLE = (2, 12), 15, 30
_BARRED = 1e100


@dataclass(frozen=True, eq=False)
class Pool:
    """The terms that may move, numbered from 0, with all the model's other columns projected out.

    Attributes:
        products: Of the terms' columns in order, and then the response, with RIDGE on the columns' diagonal.
        df: The rank that each term adds to those that it needs.
        needs: [a, b] is whether a needs b.
        fewest, most, most_df: The limits on the number of these terms, and on the sum of their df.
    """

    products: Floats
    widths: Ints
    df: Ints
    needs: Bools
    fewest: int
    most: int
    most_df: int


def walk(
    pool: Pool, start: Bools, price: float, n_steps: int, rng: np.random.Generator
) -> tuple[Bools, Floats, Ints]:
    """For each df, the terms of the best model met within the limits; and those models' SSE and df."""
    here, count = _Position(pool, start), len(pool.df)
    # Of two terms that are equally good, the earlier is a little cheaper, so that rounding does not decide.
    prices = price * np.maximum(pool.df, 1) * (1 + 1e-4 * np.arange(count) / count)
    free_at, records = np.zeros(count, np.intp), dict[int, tuple[Bools, float]]()
    least, idle = np.inf, _MOST_IDLE
    for step, tenure in enumerate(rng.integers(*_TENURE, n_steps).tolist()):
        changes = here.signs * prices - here.gains() + _BARRED * (here.obstacles + (free_at > step))
        if here.size >= pool.most or here.df >= pool.most_df:
            changes[~here.members] = _BARRED
        if here.size < pool.fewest:
            changes[here.members] = _BARRED
        term = int(changes.argmin())
        if idle < _MOST_IDLE and changes[term] < _BARRED / 2:
            here.flip(term)
            free_at[term] = step + 1 + tenure
        else:
            here.force(term := int(rng.integers(count)))
            free_at[:], free_at[term], least = 0, step + 1 + _FORCED_TENURE, np.inf
        sse, idle = here.sse, idle + 1
        if sse + price * here.df < least:
            least, idle = sse + price * (here.df - 1e-6), 0
        is_admissible = pool.fewest <= here.size <= pool.most and here.df <= pool.most_df
        if is_admissible and (here.df not in records or sse < records[here.df][1] * (1 - 1e-9)):
            records[here.df] = here.members.copy(), sse
    members = np.array([members for members, _ in records.values()], bool).reshape(-1, count)
    return members, np.array([sse for _, sse in records.values()]), np.array(list(records), np.intp)


class _Position:
    """A model, with the cross products swept on its columns.

    Attributes:
        signs: 1 for a term that can only enter, and -1 for one that can only leave.
        obstacles: For each term, how many that it needs are out, or how many that need it are in.
    """

    def __init__(self, pool: Pool, start: Bools) -> None:
        self._pool, self._swept = pool, np.array(pool.products, order="F")
        self._starts = np.cumsum(pool.widths) - pool.widths
        self._columns = [
            range(start, start + width) for start, width in np.c_[self._starts, pool.widths].tolist()
        ]
        self._df, self._links = pool.df.tolist(), pool.needs.astype(float) - pool.needs.T
        self._diagonal, self._response = self._swept.diagonal()[:-1], self._swept[:-1, -1]
        alike = (np.flatnonzero(pool.widths == width) for width in set(pool.widths.tolist()) - {1})
        self._blocks = [
            (terms, np.array([self._columns[term] for term in terms], np.intp)) for terms in alike
        ]
        self.members, self.signs = np.zeros_like(start), np.ones(len(pool.df))
        self.obstacles, self.size, self.df = pool.needs.sum(axis=1, dtype=float), 0, 0
        for term in positions(start):
            self.flip(term)

    @property
    def sse(self) -> float:
        return float(self._swept[-1, -1])

    def gains(self) -> Floats:
        """How far SSE would fall if each term entered or left."""
        gains: Floats = self._response * self._response / self._diagonal
        if self._blocks:
            gains = gains.take(self._starts, mode="clip")
        for terms, columns in self._blocks:
            own = self._response[columns][:, :, None]
            solved = np.linalg.solve(self._swept[columns[:, :, None], columns[:, None]], own)
            gains[terms] = (own * solved).sum(axis=(1, 2))
        return gains

    def flip(self, term: int) -> None:
        swept, sign = self._swept, -1 if self.members[term] else 1
        for column in self._columns[term]:
            row, inverse = swept[:, column].copy(), 1 / swept[column, column]
            blas.dger(-inverse, row, row, a=swept, overwrite_a=True)
            swept[column] = swept[:, column] = row * (sign * inverse)
            swept[column, column] = -inverse
        self.members[term], self.signs[term] = sign > 0, -sign
        self.obstacles += sign * self._links[term]
        self.size, self.df = self.size + sign, self.df + sign * self._df[term]

    def force(self, term: int) -> None:
        needs, members = self._pool.needs, self.members
        for each in [*positions(needs[:, term] & members if members[term] else needs[term] > members), term]:
            self.flip(each)
