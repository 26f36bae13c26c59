"""Which models can be compared, and the test between two of which one contains the other."""

from collections.abc import Sequence
from math import isclose

from regsel_formula.design.summaries import NumericSummary
from regsel_formula.linalg.arrays import concatenate
from regsel_formula.models.estimate import Estimate
from regsel_formula.models.ftest import FTest
from regsel_formula.models.testing import Tester

# As `Residuals.shared_signature`. None in a model saved in format version 1.
type Signature = Sequence[float] | None


def have_same_likelihood(a: Estimate, of_a: Signature, b: Estimate, of_b: Signature) -> bool:
    """Whether they are of the same responses in the same rows, with the same weights and kind of distribution."""

    def basis(estimate: Estimate) -> tuple[object, ...]:
        family, encoder = estimate.family, estimate.encoder
        kind = "poisson" if family.has_theta else family.name  # both have a likelihood of the same counts
        return kind, estimate.n, bool(encoder.coding.trials)

    if basis(a) != basis(b):
        return False
    if of_a and of_b:
        return abs(of_a[0] - of_b[0]) <= 1e-13 * of_a[1] and isclose(of_a[2], of_b[2]) and of_a[3] == of_b[3]
    return all(
        isclose(getattr(a, name), getattr(b, name))
        for name in ("null_deviance", "null_intercept", "mean_weight")
    )


def is_nested(small: Estimate, large: Estimate) -> bool:
    """For two that have the same likelihood: whether the first is the second with some terms left out."""
    one, other = small.encoder, large.encoder
    if (small.family.name, small.family.link) != (large.family.name, large.family.link):
        return False
    if any(own.family.firth or own.is_shrunken for own in (small, large)):
        return False
    if not (
        set(small.layout.terms) <= set(large.layout.terms)
        and small.layout.intercept <= large.layout.intercept
    ):
        return False
    moved = [name for name in small.layout.variables if one.centers.get(name) != other.centers.get(name)]
    return (
        small.rank < large.rank
        and {offset.text for offset in one.offsets} == {offset.text for offset in other.offsets}
        and large.layout.can_shift(moved)
        and all(
            _is_alike(one.summaries[name], other.summaries[name])
            for name in small.layout.variables
            if name in one.summaries
        )
    )


def _is_alike(a: object, b: object) -> bool:
    """Two tables may have different columns of one name."""
    if isinstance(a, NumericSummary) and isinstance(b, NumericSummary):
        return isclose(a.squares, b.squares) and abs(a.mean - b.mean) <= 1e-9 * (a.sd + abs(a.mean))
    return getattr(a, "counts", None) == getattr(b, "counts", None)


def nested_test(small: Estimate, large: Estimate, gain_in_loglik: float) -> FTest | None:
    """By their deviances; or if the larger has robust errors, by its Wald test of the terms that it adds."""
    covariance, layout = large.covariance, large.layout
    if covariance.robust:
        if small.layout.intercept != layout.intercept:
            return None
        added = (
            own
            for term, own in zip(layout.terms, layout.coef_columns, strict=True)
            if term not in small.layout.terms
        )
        return Tester(large).test_columns(concatenate(added))
    # Each negative binomial model has its own theta, and so its own scale of deviance.
    gain = 2 * gain_in_loglik if large.family.has_theta else small.deviance - large.deviance
    return FTest.of(max(gain, 0), large.rank - small.rank, covariance.dispersion, covariance.df, large.floor)
