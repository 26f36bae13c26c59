"""How the coefficients vary over the resamples of `stability`, as Heinze, Wallisch and Dunkler (2018) report it."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from regsel_formula.directives.analysis import ResultTable
from regsel_formula.directives.study import Study
from regsel_formula.errors import listed
from regsel_formula.inference.groups import on_common_coding
from regsel_formula.linalg.arrays import Floats
from regsel_formula.models.fitter import Fit

_MOST_SHOWN = 30
# Stands for a coefficient that runs away, so that percentiles can be interpolated beside it.
_FAR = 1e300


@dataclass
class CoefficientDraws:
    """Each resample's values of the candidates' coefficients, coded and centered as on all the rows."""

    study: Study
    values: list[Floats] = field(default_factory=list)
    shares: list[Floats] = field(default_factory=list)

    def add(self, fit: Fit) -> None:
        self.values.append(self._of(fit))
        self.shares.append(self._holding(fit.shares))

    def _holding(self, shares: Mapping[str, float]) -> Floats:
        """For each coefficient, its term's share, or 1 for the intercept."""
        layout = self.study.design.encoder.layout
        held = np.ones(len(layout.names))
        for term, columns in zip(layout.terms, layout.coef_columns, strict=True):
            held[columns] = shares.get(term.name, 0)
        return held

    def _of(self, fit: Fit) -> Floats:
        """0 for a term that is absent, and NaN for a coefficient of one that is present but not estimable."""
        whole = self.study.design.encoder
        estimate, chosen = on_common_coding(fit, whole), self._holding(fit.shares) > 0
        coef = (
            estimate.coef
            if estimate.rank == len(estimate.coef)
            else np.where(estimate.is_estimable, estimate.coef, np.nan)
        )
        own = dict(zip(estimate.layout.names, coef.tolist(), strict=True))
        if not own.keys() <= set(
            whole.layout.names
        ):  # without an intercept, another factor has taken its part
            return np.full(len(chosen), np.nan)
        return np.where(chosen, [own.get(name, np.nan) for name in whole.layout.names], 0)

    def _full(self) -> tuple[Floats, Floats]:
        """With its standard errors; NaN if there are too few rows for all the candidates."""
        fitter, count = self.study.fitter, len(self.study.design.encoder.layout.names)
        if count >= self.study.design.schema.n:
            return np.full(count, np.nan), np.full(count, np.nan)
        estimate = fitter.fit(fitter.all_terms).estimate
        full, se = (
            np.where(estimate.is_estimable, estimate.coef_table[name], np.nan) for name in ("estimate", "se")
        )
        return full, se

    def tables(self) -> list[ResultTable]:
        values, chosen, (full, se) = np.array(self.values), np.array(self.shares), self._full()
        names = self.study.design.encoder.layout.names
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of columns without a value
            found = np.nanpercentile(values.clip(-_FAR, _FAR), [50, 2.5, 97.5], axis=0)
            median, lower, upper = np.where(np.abs(found) > _FAR**0.9, found * np.inf, found)
            rmsd = np.sqrt(np.nanmean((values - full) ** 2, axis=0))
            columns = {
                "coefficient": np.array(names, object),
                "full": full,
                "full_se": se,
                "estimate": self._of(self.study.fit),
                "share": chosen.mean(axis=0),
                "median": median,
                "lower": lower,
                "upper": upper,
                "rmsd_ratio": rmsd / se,
                "bias": np.nanmean(np.where(chosen, values, np.nan), axis=0) / full - 1,
                "kept": self._holding(dict.fromkeys(self.study.kept, 1)) > 0,
            }
        order = np.argsort(-chosen.mean(axis=0), kind="stable")
        notes = [
            "A coefficient counts as 0 where its term was not chosen. The limits hold 95% of the samples.",
            "rmsd_ratio is their root mean square distance from full, over its standard error. "
            "bias is their mean when chosen, over full, less 1.",
        ]
        counts = zip(names, np.count_nonzero(~np.isnan(values), axis=0), strict=True)
        if fewer := [f"{name} ({count:,})" for name, count in counts if count < len(values)]:
            notes.append(
                f"Not every sample estimates these as they are coded here, so they rest on fewer: {listed(fewer)}."
            )
        shown = {"shown": min(int(chosen.any(axis=0).sum()), _MOST_SHOWN), "runs": len(values)}
        table = {name: column[order].tolist() for name, column in columns.items()}
        return [
            ResultTable("stability_coef", "The coefficients in those samples", table, notes, facts=shown),
            ResultTable(
                "stability_draws", "", dict(zip(names, values.T, strict=True)), facts={"printed": False}
            ),
        ]
