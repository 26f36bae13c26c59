"""The selection criteria. One that depends on a model's deviance and size is just an entry in CRITERIA."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from regsel_formula.linalg.arrays import Floats, Ints

_OF_ROWS = ("n", "null_deviance", "floor", "full_deviance", "full_rank")


@dataclass(frozen=True, slots=True)
class CriterionContext:
    """What a criterion needs to know about the data, besides a model's own deviance and size.

    For least squares, the deviance is SSE and the null deviance is SST.

    Attributes:
        floor: The deviance at and below which a fit is exact to rounding. All such fits tie.
        full_deviance, full_rank: Of the model with all the formula's terms.
        log_likelihood: The family's, from a deviance and n.
        dispersion: The full model's, by Pearson's residuals; 1 where it is known.
        nuisance: How many parameters there are besides the coefficients: a dispersion, or theta.
        uncounted: How many of those AIC and BIC leave out. For least squares they leave out the variance.
    """

    n: int
    null_deviance: float
    floor: float
    intercept: bool
    n_candidates: int
    full_deviance: float
    full_rank: int
    log_likelihood: Callable[[Floats, int], Floats]
    dispersion: float = np.nan
    nuisance: int = 1
    uncounted: int = 1

    @classmethod
    def stacked(cls, contexts: Sequence[CriterionContext]) -> CriterionContext:
        """For searches on different rows: each fact about those is an array, with an entry for each search."""
        facts: dict[str, Any] = {name: np.array([getattr(c, name) for c in contexts]) for name in _OF_ROWS}
        return replace(contexts[0], **facts)

    def of(self, searches: Ints) -> CriterionContext:
        """Where it is stacked, the entries of these searches."""
        if not isinstance(self.n, np.ndarray):
            return self
        return replace(self, **{name: getattr(self, name)[searches] for name in _OF_ROWS})

    @property
    def full_dispersion(self) -> Any:
        df = self.n - self.full_rank
        return np.maximum(self.full_deviance, self.floor) / np.where(df, df, np.nan)


# A function of the context, p coefficients (the intercept counts) and k terms; p and k may be arrays.
type BySize = Callable[[CriterionContext, Any, Any], Any]
type ErrorKind = Literal["deviance", "press", "folds", "test"]


@dataclass(frozen=True, slots=True)
class Criterion:
    """A loss, the lower the better: slope * error + penalty, or -2 log-likelihood + penalty.

    Attributes:
        by_likelihood: Whether it has the second form.
        complement: The value shown is 1 - loss, so that high is good.
        error_kind: What the error is: the deviance, or a sum of prediction errors ("press" or "folds"), which
            is never below the deviance. "test" has no value: moves are judged by their p-values.
        penalizes: False if the full model always wins.
        stalls: Whether steps by it tend to stop early, so that a search should look further.
        defined: Whether the value means anything on this data.
    """

    name: str
    help: str
    slope: BySize = lambda c, p, k: 1.0
    penalty: BySize = lambda c, p, k: 0.0
    by_likelihood: bool = False
    complement: bool = False
    error_kind: ErrorKind = "deviance"
    penalizes: bool = True
    stalls: bool = False
    defined: Callable[[CriterionContext], bool] = lambda c: True

    @property
    def predicts(self) -> bool:
        """Whether its error is one of prediction."""
        return self.error_kind in ("press", "folds")

    @property
    def unpenalized(self) -> Criterion:
        return replace(self, penalty=lambda c, p, k: 0.0)

    def loss(self, context: CriterionContext, error: ArrayLike, p: ArrayLike, k: ArrayLike) -> Floats:
        """What searches compare. It rises with the error."""
        return self._apply(context, np.maximum(error, context.floor), p, k)

    def value(self, context: CriterionContext, error: ArrayLike, p: ArrayLike, k: ArrayLike) -> Floats:
        """What users are shown."""
        loss = self._apply(context, np.asarray(error), p, k)
        if not self.defined(context):
            return np.full_like(loss, np.nan)
        return 1 - loss if self.complement else loss

    def _apply(self, context: CriterionContext, error: Floats, p: ArrayLike, k: ArrayLike) -> Floats:
        with np.errstate(all="ignore"):
            penalty = self.penalty(context, np.asarray(p), k)
            if self.by_likelihood:
                return np.where(
                    np.isinf(penalty), np.inf, penalty - 2 * context.log_likelihood(error, context.n)
                )
            return np.asarray(self.slope(context, np.asarray(p), k) * error + penalty)


def _per_df(c: CriterionContext, p: Any, k: Any) -> Any:
    return np.where(p < c.n, 1 / (c.n - p), np.nan)


def _aic_penalty(c: CriterionContext, p: Any, k: Any) -> Any:
    return 2 * (p + c.nuisance - c.uncounted)


def _bic_penalty(c: CriterionContext, p: Any, k: Any) -> Any:
    return (p + c.nuisance - c.uncounted) * np.log(c.n)


def _per_dispersion(c: CriterionContext, p: Any, k: Any) -> Any:
    return 1 / max(c.dispersion, c.floor / c.n)


def _aicc_penalty(c: CriterionContext, p: Any, k: Any) -> Any:
    count = p + c.nuisance
    return _aic_penalty(c, p, k) + 2 * count * (count + 1) / np.maximum(c.n - count - 1, 0)


def _log_choose(n: Any, k: Any) -> Any:
    return special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(n - k + 1)


def _ebic_penalty(c: CriterionContext, p: Any, k: Any) -> Any:
    return _bic_penalty(c, p, k) + 2 * _log_choose(c.n_candidates, k)


def _ebicc_penalty(c: CriterionContext, p: Any, k: Any) -> Any:
    """EBIC's penalty falls again past half the candidates, and is too small where terms are many for the rows.

    In both places it can prefer a large model of pure noise. For noise, SSE / SST is Beta(a, b), which is below
    t with a chance of about t^a C(a + b - 1, a). So the best of all the models with k terms gains more than
    `by_chance` only once in (k + 1)^2 times.
    """
    a, b, capped = (c.n - p) / 2, (p - c.intercept) / 2, np.minimum(k, c.n_candidates // 2)
    log_odds = _log_choose(c.n_candidates, capped) + _log_choose(a + b - 1, a) + 2 * np.log1p(k)
    by_chance = np.where(a > 0, c.n / a * log_odds, np.inf) + _bic_penalty(c, c.intercept, k)
    return np.fmax(_ebic_penalty(c, p, capped), by_chance)


def _response_varies(c: CriterionContext) -> bool:
    return c.null_deviance > c.floor


CRITERIA = {
    criterion.name: criterion
    for criterion in [
        Criterion("SSE", "the residual sum of squares", penalizes=False),
        Criterion("MSE", "SSE / (n - p)", slope=_per_df),
        Criterion(
            "R2",
            "1 - SSE / SST",
            slope=lambda c, p, k: 1 / np.maximum(c.null_deviance, c.floor),
            complement=True,
            penalizes=False,
            defined=_response_varies,
        ),
        Criterion(
            "adjR2",
            "1 - MSE / (SST / (n - 1))",
            slope=lambda c, p, k: (
                _per_df(c, p, k) * (c.n - c.intercept) / np.maximum(c.null_deviance, c.floor)
            ),
            complement=True,
            defined=_response_varies,
        ),
        Criterion(
            "Cp",
            "SSE / (MSE of the full model) - (n - 2p)",
            slope=lambda c, p, k: 1 / c.full_dispersion,
            penalty=lambda c, p, k: 2 * p - c.n,
            defined=lambda c: c.full_deviance > c.floor,
        ),
        Criterion(
            "AIC", "n ln(SSE / n) + 2p, or -2 log-likelihood + 2p", penalty=_aic_penalty, by_likelihood=True
        ),
        Criterion("AICc", "AIC, corrected for few rows", penalty=_aicc_penalty, by_likelihood=True),
        Criterion("BIC", "as AIC, with p ln n for 2p", penalty=_bic_penalty, by_likelihood=True),
        Criterion("EBIC", "BIC + 2 ln C(candidates, terms)", penalty=_ebic_penalty, by_likelihood=True),
        Criterion(
            "EBICc",
            "EBIC, corrected for large models",
            penalty=_ebicc_penalty,
            by_likelihood=True,
            stalls=True,
        ),
        Criterion("deviance", "for a generalized model, what SSE is for least squares", penalizes=False),
        Criterion(
            "QAIC",
            "for a quasi family: deviance / (dispersion of the full model) + 2p",
            _per_dispersion,
            _aic_penalty,
        ),
        Criterion("QBIC", "as QAIC, with p ln n for 2p", _per_dispersion, _bic_penalty),
        Criterion("PRESS", "the sum of squared leave-one-out errors", error_kind="press"),
        Criterion(
            "CV",
            "the mean squared error over folds, or the mean deviance",
            slope=lambda c, p, k: 1 / c.n,
            error_kind="folds",
        ),
        Criterion("F", "partial F or likelihood-ratio tests, with enter= and remove=", error_kind="test"),
    ]
}
ALIASES = {"SBC": "BIC"}

_MOST_FALSE_TERMS = 0.5


def false_terms(n: int, n_candidates: int) -> float:
    """About how many of so many candidates BIC admits if all are noise: those whose chi-square is above ln n."""
    return float(n_candidates * special.chdtrc(1, np.log(n)))


def default_criterion(n: int, n_candidates: int, is_quasi: bool) -> Criterion:
    """BIC, unless there are so many candidates that it would admit noise."""
    if is_quasi:
        return CRITERIA["QBIC"]
    return CRITERIA["BIC" if false_terms(n, n_candidates) <= _MOST_FALSE_TERMS else "EBICc"]
