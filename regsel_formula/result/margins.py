"""What a result says about its fitted surface: means, slopes, differences and the optimum."""

from collections.abc import Sequence

import pandas as pd

from regsel_formula.directives.analysis import Analysis
from regsel_formula.directives.optimum import optimum_table
from regsel_formula.inference import effects
from regsel_formula.inference.effects_table import EffectsTable, as_ratios
from regsel_formula.result.boundary import (
    frame,
    labelled,
    on_one_blas_thread,
    transformed_scale,
)
from regsel_formula.result.optimum import Optimum


class WithMargins:
    """A result of one model, with its tables in the data's own units."""

    __slots__ = ()
    _outcome: Analysis

    @on_one_blas_thread
    def means(
        self,
        *columns: str,
        by: str | Sequence[str] = (),
        at: effects.At = None,
        weights: str | None = None,
        scale: str | None = None,
    ) -> pd.DataFrame:
        """The fitted mean of each cell. Other numbers sit at their means.

        Other factors are averaged by their shares of the rows, or with `weights="equal"` equally. A generalized
        model gives probabilities or rates, or with `scale="link"` the linear predictor.

        >>> rs.fit("y ~ x1*x2", cement).means("x1", at=[5, 10]).x1.tolist()
        [5, 10]
        """
        return self._framed(self._effects(weights, scale).means([*columns, *_several(by)], at), scale)

    @on_one_blas_thread
    def slopes(
        self,
        column: str,
        by: str | Sequence[str] = (),
        at: effects.At = None,
        weights: str | None = None,
        scale: str | None = None,
        ratios: bool = False,
    ) -> pd.DataFrame:
        """The derivative of the response in a column, in its own units, powers and interactions included.

        In a generalized model it is that of the linear predictor, unless `scale="response"`. With `ratios` it is
        the odds or rate ratio for one unit more.

        >>> rs.fit("y ~ x1*x2", cement).slopes("x1", at={"x2": 40}).combination[0]
        'x1 + 40*x1:x2'
        """
        return self._framed(self._effects(weights, scale).slopes(column, _several(by), at), scale, ratios)

    @on_one_blas_thread
    def differences(
        self,
        column: str,
        by: str | Sequence[str] = (),
        at: effects.At = None,
        weights: str | None = None,
        scale: str | None = None,
        pairs: str = "reference",
        ratios: bool = False,
    ) -> pd.DataFrame:
        """Each level's fitted mean less the reference level's; on the link's scale, unless `scale="response"`.

        `p_adjusted` is Holm's. With `pairs="all"` every pair is compared, and it is Tukey's. With `ratios` the
        differences become odds or rate ratios.

        >>> mixes = cement.assign(rich=cement.x2 > 50)
        >>> rs.fit("y ~ x1*rich", mixes).differences("rich", at={"x1": 10}).combination[0]
        'rich[T.True] + 10*x1:rich[T.True]'
        """
        table = self._effects(weights, scale).differences(column, _several(by), at, pairs)
        return self._framed(table, scale, ratios)

    @on_one_blas_thread
    def optimum(self, weights: str | None = None, scale: str | None = None) -> Optimum:
        """Where a second-order surface is level. Other columns are held or averaged as in `means`.

        >>> rs.fit("y ~ quad(x1, x2)", cement).optimum().kind
        'saddle'
        """
        return Optimum([optimum_table(self._effects(weights, scale), self._outcome.residuals)])

    def _effects(self, weights: str | None, scale: str | None) -> effects.MarginalEffects:
        return effects.MarginalEffects(self._outcome.estimate, self._outcome.percentiles, weights, scale)

    def _framed(self, table: EffectsTable, scale: str | None, ratios: bool = False) -> pd.DataFrame:
        if ratios:
            table = as_ratios(table, self._outcome.estimate.family, scale)
        return labelled(frame(table.columns), self._scale(scale))

    def _scale(self, scale: str | None) -> str | None:
        return transformed_scale(self._outcome.estimate, scale)


def _several(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())
