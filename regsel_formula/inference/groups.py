"""A group's coefficients on the reference levels, centers and scales that all the groups share."""

from dataclasses import replace

import numpy as np

from regsel_formula.design.encoder import Encoder
from regsel_formula.models.estimate import Estimate
from regsel_formula.models.fitter import Fit


def common_coefficients(fit: Fit, common: Encoder) -> dict[str, tuple[float, float]]:
    """Each one's estimate and the margin of its 95% interval; NaN where the group cannot estimate it."""
    estimate = on_common_coding(fit, common)
    covariance, coef = estimate.covariance, estimate.coef
    half_widths = covariance.quantile(0.95) * np.sqrt(np.abs(covariance.variances(estimate.reported.inverse)))
    half_widths[estimate.is_unbounded] = np.nan
    if estimate.aliased:
        coef, half_widths = np.where(estimate.is_estimable, [coef, half_widths], np.nan)
    return dict(
        zip(estimate.layout.names, zip(coef.tolist(), half_widths.tolist(), strict=True), strict=True)
    )


def on_common_coding(fit: Fit, common: Encoder) -> Estimate:
    estimate, design = fit.estimate, fit.fitter.design
    own, layout = estimate.encoder, estimate.layout
    factors = [name for name in layout.variables if name in layout.levels]
    # Other contrasts than treatment depend on all the levels.
    references = {
        name: common.layout.levels[name][: None if name in layout.contrasts else 1] for name in factors
    }
    if all(layout.levels[name][: len(first)] == first for name, first in references.items()):
        moved = {name for name in layout.variables if own.centers.get(name) != common.centers.get(name)}
        is_scaled_alike = own.learned == common.learned
        if is_scaled_alike and not moved:
            return estimate
        if is_scaled_alike and layout.can_shift(moved):
            return replace(estimate, encoder=replace(own, state=common.state))
    # A reference level that the group lacks has a place and no rows, so what depends on it is not estimable.
    # Rare levels merge as they do in the whole.
    others = {name: (common.layout if own.variables[name].least else layout).levels[name] for name in factors}
    levels = {name: tuple(dict.fromkeys([*first, *others[name]])) for name, first in references.items()}
    fitter = fit.fitter.on(replace(design, encoder=common).recoded(layout.terms, levels))
    return fit.again(fitter).estimate
