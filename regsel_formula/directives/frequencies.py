"""How often each term and each model is chosen, in folds or in bootstrap samples."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

from regsel_formula.design.design import Design
from regsel_formula.directives.analysis import ResultTable
from regsel_formula.directives.study import Study
from regsel_formula.errors import ModelError, RegselError, counted, listed

_MOST_SHOWN = 30


@dataclass
class SelectionFrequencies:
    """A count of the models chosen on resamples of a design's rows, and of what went wrong there.

    Attributes:
        noun: What one resample is called.
        models: How often each was chosen, by the names of its terms.
        terms: The sum of each one's shares.
        thin_factors: How often each factor lost a level.
    """

    whole: Design
    noun: str
    models: Counter[tuple[str, ...]] = field(default_factory=Counter)
    terms: dict[str, float] = field(default_factory=dict)
    failures: list[RegselError] = field(default_factory=list)
    lost_level: int = 0
    thin_factors: Counter[str] = field(default_factory=Counter)
    unproven: int = 0

    def add(self, study: Study) -> Self:
        self.models[study.fit.mostly_in] += 1
        for name, share in study.fit.shares.items():
            self.terms[name] = self.terms.get(name, 0) + share
        own, whole = study.design.encoder.layout.levels, self.whole.encoder.layout.levels
        # A level that merges in a resample is not lost, and nor is one that is no longer the reference.
        variables = self.whole.encoder.variables
        thin = [
            name for name in whole if not variables[name].least and len(own.get(name, ())) < len(whole[name])
        ]
        self.thin_factors.update(thin)
        self.lost_level += bool(thin)
        self.unproven += not study.proven
        return self

    def require_one(self) -> None:
        if not self.models:
            raise ModelError(f"No {self.noun} could be fitted. {self.failures[0]}")

    def warnings(self) -> Iterator[str]:
        if self.failures:
            yield f"{counted(len(self.failures), self.noun)} could not be fitted and did not count. {self.failures[0]}"
        if self.lost_level:
            lost, factors = (
                counted(self.lost_level, self.noun),
                listed(name for name, _ in self.thin_factors.most_common()),
            )
            yield f"{lost} lost a level of {factors}, and ran without it."
        if self.unproven:
            yield (
                f"In {counted(self.unproven, self.noun)} the search hit its time limit, or a fit did not converge. "
                "For the first, raise time_limit=."
            )

    def shares(self, kind: str, title: str, study: Study) -> ResultTable:
        """The commonest first; `chosen` marks the terms of the model on all rows."""
        counts = {term.name: 0.0 for term in self.whole.encoder.layout.terms} | self.terms
        names, total, chosen = (
            sorted(counts, key=lambda name: -counts[name]),
            self.models.total(),
            study.fit.mostly_in,
        )
        note = "A term's share is its mean weight in the average. A model has the terms with at least half the weight."
        table = {
            "term": names,
            "share": [counts[name] / total for name in names],
            "chosen": [name in chosen for name in names],
        }
        ever = sum(count > 0 for count in counts.values())
        facts = {"runs": total, "failed": len(self.failures), "lost_level": self.lost_level}
        return ResultTable(
            kind,
            title,
            table,
            [note] * bool(study.fit.inclusion),
            facts=facts | {"shown": min(ever, _MOST_SHOWN)},
        )
