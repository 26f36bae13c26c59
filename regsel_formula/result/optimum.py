"""What `optimum` finds."""

import math

import pandas as pd

from regsel_formula.result.held_out import Tables


class Optimum(Tables):
    """The stationary point of a second-order surface.

    >>> best = rs.fit("y ~ x1^2", cement).optimum()
    >>> best.kind, round(float(best.point["x1"]), 1), best.inside
    ('maximum', 29.0, False)
    """

    __slots__ = ()

    @property
    def point(self) -> pd.Series:
        """The value of each column of the surface, in the data's own units."""
        table = self._outcome[0].columns
        return pd.Series(table["point"], table["variable"], name="point", dtype=float)

    @property
    def kind(self) -> str:
        """Whether it is a "maximum", a "minimum" or a "saddle"."""
        return str(self._outcome[0].facts["kind"])

    @property
    def fit(self) -> float:
        """The fitted mean there."""
        return float(self._outcome[0].facts["fit"])

    @property
    def lower(self) -> float:
        """The lower 95% limit of that mean. It takes the point as given."""
        return float(self._outcome[0].facts["lower"])

    @property
    def upper(self) -> float:
        """The upper one."""
        return float(self._outcome[0].facts["upper"])

    @property
    def eigenvalues(self) -> list[float]:
        """Of the matrix of second-order coefficients, from the largest. All are negative at a maximum."""
        return list(self._outcome[0].facts["eigenvalues"])

    @property
    def inside(self) -> bool | None:
        """Whether the point lies among the rows. None where a loaded model cannot tell."""
        inside = self._outcome[0].facts["inside"]
        return None if inside is None or math.isnan(inside) else bool(inside)
