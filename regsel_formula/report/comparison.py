"""Models side by side: which of their statistics can be compared, and the tests between them."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import Any

from regsel_formula.design.batch import RowCounts
from regsel_formula.directives.analysis import Analysis, ResultTable
from regsel_formula.inference.comparison import Signature, have_same_likelihood, is_nested, nested_test
from regsel_formula.models.estimate import Estimate
from regsel_formula.models.ftest import FTest


@dataclass(frozen=True, eq=False)
class ComparedModel:
    """What a comparison keeps of an analysis, which is none of its rows.

    Attributes:
        validation: The facts of its last one, if any.
        conditions: The text of each `where`.
        counts: The rows that were read, and why some were left out.
    """

    estimate: Estimate
    criteria: Mapping[str, float]
    signature: Signature
    validation: Mapping[str, Any]
    has_chosen: bool
    selective: Callable[[], ResultTable] | None
    conditions: Sequence[str]
    counts: RowCounts

    @classmethod
    def of(cls, analysis: Analysis) -> ComparedModel:
        validation = found[-1].facts if (found := analysis.tables_of("validation")) else {}
        conditions = [condition.text for condition in analysis.conditions]
        rest = validation, analysis.has_chosen, analysis.selective, conditions, analysis.counts
        return cls(analysis.estimate, analysis.criteria, analysis.signature, *rest)

    @property
    def subject(self) -> Hashable:
        """Equal for models that set out from the same response and rows, before any were lost to gaps."""
        estimate, counts = self.estimate, self.counts
        return estimate.encoder.response_text, estimate.family.name, counts.read, counts.by_where

    @cached_property
    def statistics(self) -> dict[str, float]:
        estimate, validation = self.estimate, self.validation
        known = dict(self.criteria)
        if estimate.family.is_normal and not estimate.is_shrunken:
            known["sigma"] = estimate.covariance.dispersion**0.5
        known["rmse"] = validation.get("mspr_response", validation.get("mspr", math.nan)) ** 0.5
        known |= {
            "held_out_deviance": validation.get("deviance", math.nan),
            "auc": validation.get("auc", math.nan),
        }
        refused = {"deviance"} if estimate.family.has_theta else set()
        return {name: value for name, value in known.items() if name not in refused and not math.isnan(value)}


@dataclass(frozen=True, eq=False)
class SideBySide:
    """Some models, by name. `skipped` names the groups of `by` that could not be fitted."""

    models: Mapping[str, ComparedModel]
    skipped: Sequence[str] = ()

    @cached_property
    def row_names(self) -> dict[str, list[tuple[str, str]]]:
        """For each model's coefficients: the name, and what tells it from one of that name with other references."""
        layouts = {name: model.estimate.layout for name, model in self.models.items()}
        seen: dict[str, set[str]] = defaultdict(set)
        named = {
            model: [
                (name, ", ".join(own.values()))
                for name, own in zip(layout.names, layout.references, strict=True)
            ]
            for model, layout in layouts.items()
        }
        for name, levels in chain.from_iterable(named.values()):
            seen[name].add(levels)
        return {
            model: [
                (name, f" against {levels}" if levels and len(seen[name]) > 1 else "") for name, levels in own
            ]
            for model, own in named.items()
        }

    @cached_property
    def _likelihoods(self) -> dict[str, str]:
        """For each model, the first that has the same likelihood."""
        return {
            name: next(
                first
                for first, other in self.models.items()
                if first == name
                or have_same_likelihood(own.estimate, own.signature, other.estimate, other.signature)
            )
            for name, own in self.models.items()
        }

    def _basis(self, statistic: str, name: str) -> Hashable:
        """Equal for the models among which this statistic can be compared."""
        model, encoder = self.models[name], self.models[name].estimate.encoder
        if statistic in ("n", "p", "theta"):
            return None
        if statistic in ("R2", "adjR2", "sigma"):  # these mean the same on other rows
            offsets = frozenset(offset.text for offset in encoder.offsets)
            return (
                encoder.response_text,
                encoder.layout.intercept or statistic == "sigma",
                offsets,
                encoder.weight and encoder.weight.text,
            )
        if statistic in ("rmse", "auc"):
            return encoder.inverse.name if "mspr_response" in model.validation else encoder.response.name
        if statistic == "held_out_deviance":
            return self._likelihoods[name], model.estimate.family.name
        return self._likelihoods[name]

    def _values(self, statistic: str) -> list[dict[str, float]]:
        """In each set of models among which it can be compared."""
        alike: dict[Hashable, dict[str, float]] = defaultdict(dict)
        for name, model in self.models.items():
            if statistic in model.statistics:
                alike[self._basis(statistic, name)][name] = model.statistics[statistic]
        return list(alike.values())

    def comparable(self, statistic: str) -> list[dict[str, float]]:
        """Its values in each such set. One that is alone in its set is left out, lest it be read against another's."""
        sets = self._values(statistic)
        return [values for values in sets if len(values) > 1 or len(sets) == 1]

    def is_split(self, statistic: str) -> bool:
        return len(self._values(statistic)) > 1

    @property
    def sets(self) -> list[int]:
        """For each model, a number that it shares with those of the same likelihood."""
        firsts = list(dict.fromkeys(self._likelihoods.values()))
        return [firsts.index(first) + 1 for first in self._likelihoods.values()]

    @property
    def are_all_alike(self) -> bool:
        return len(set(self._likelihoods.values())) == 1

    @cached_property
    def tests(self) -> dict[str, tuple[str, FTest]]:
        """For each model, the test against the nearest earlier one that contains it or that it contains."""
        found, names = {}, list(self.models)
        for place, name in enumerate(names):
            for earlier in (
                own for own in reversed(names[:place]) if self._likelihoods[own] == self._likelihoods[name]
            ):
                small, large = sorted(
                    (self.models[earlier], self.models[name]), key=lambda own: own.estimate.rank
                )
                gain = large.criteria.get("loglik", 0) - small.criteria.get("loglik", 0)
                if is_nested(small.estimate, large.estimate) and (
                    test := nested_test(small.estimate, large.estimate, gain)
                ):
                    found[name] = earlier, test
                    break
        return found

    @property
    def parted_by_gaps(self) -> Iterator[tuple[str, str, list[str]]]:
        """Neighbours of which the larger model lost rows that the smaller kept, and the columns with those gaps."""
        for pair in pairwise(self.models):
            names = sorted(pair, key=lambda name: self.models[name].estimate.rank)
            small, large = (self.models[name] for name in names)
            columns = [name for name in large.counts.missing_in if name not in small.counts.missing_in]
            if (
                columns
                and large.counts.missing > small.counts.missing
                and small.subject == large.subject
                and set(small.estimate.layout.terms) < set(large.estimate.layout.terms)
                and not (small.estimate.is_shrunken or large.estimate.is_shrunken)
            ):
                yield names[0], names[1], columns
