"""What running a formula leaves. It is plain data, so one renderer and one file format serve every directive."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import pandas as pd

from regsel_formula.design.batch import RowCounts
from regsel_formula.directives.on_demand import Deferring, OnDemand
from regsel_formula.errors import listed
from regsel_formula.inference.hypotheses import overall_test
from regsel_formula.language.variables import Variable
from regsel_formula.models.estimate import Estimate, PointEstimate
from regsel_formula.models.ftest import FTest
from regsel_formula.models.residuals import Percentiles, Residuals
from regsel_formula.models.testing import Likelihood
from regsel_formula.tables.model import Level

# A table, column by column: lists or arrays of equal length.
type Columns = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class ResultTable(Deferring):
    """One table that a directive made, with its title and remarks.

    Attributes:
        kind: What a Result finds it by, such as "steps".
        warnings: Notes that are also issued as a RegselWarning.
        facts: Single values. "shown" caps the rows that a summary prints, and "printed" can bar them all;
            "rows" counts those of `longer`.
        early: Whether it comes before the final model in the summary.
        models: Fits of its own, such as that to the training rows.
        longer: Where `columns` holds only the first rows: computes the first so many, or all.
        points: Some rows of the data, for a plot. They are never saved.
        predictions: Gives those of the held-out rows. They are never saved either.
    """

    kind: str
    title: str
    columns: OnDemand[Columns] = OnDemand()
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()
    facts: Mapping[str, Any] = field(default_factory=dict)
    early: bool = False
    models: Mapping[str, Analysis] = field(default_factory=dict)
    longer: Callable[[int | None], Columns] | None = None
    points: Columns | None = None
    predictions: Callable[[], pd.DataFrame] | None = None

    def in_full(self) -> Columns:
        return self.longer(None) if self.longer else self.columns


@dataclass(frozen=True, eq=False)
class Analysis(Deferring):
    """A finished analysis: the final model, and all that the directives found.

    Attributes:
        source: The formula as it was given; `formula` is that of the final model.
        design_notes, notes: What to know about the candidates, and about the final model.
        residuals, likelihood: None in a loaded model, which has no rows.
        full: The model with all the candidates. None if it was saved in format version 1.
        signature: As `Residuals.shared_signature`. Version 1 has none.
        selective: After a search, makes the table that allows for it, the first time that it is called.
    """

    source: str
    candidates: Sequence[str]
    counts: RowCounts
    conditions: Sequence[Variable]
    estimate: Estimate
    tables: Sequence[ResultTable]
    warnings: Sequence[str]
    formula: OnDemand[str] = OnDemand()
    criteria: OnDemand[Mapping[str, float]] = OnDemand()
    design_notes: OnDemand[Sequence[str]] = OnDemand()
    notes: OnDemand[Sequence[str]] = OnDemand()
    residuals: OnDemand[Residuals | None] = OnDemand()
    signature: OnDemand[Sequence[float] | None] = OnDemand()
    full: PointEstimate | None = None
    saved_percentiles: Mapping[str, Sequence[float]] = field(default_factory=dict)
    saved_overall: FTest | None = None
    likelihood: Likelihood | None = None
    selective: Callable[[], ResultTable] | None = None

    def settle(self) -> Self:
        for table in self.tables:
            table.settle()
        return super().settle()

    @property
    def percentiles(self) -> Percentiles:
        return self.residuals.percentiles if self.residuals else self.saved_percentiles.get

    @cached_property
    def overall(self) -> FTest | None:
        """The test of all the terms together."""
        return self.saved_overall or overall_test(self.estimate, self.likelihood)

    @property
    def terms(self) -> list[str]:
        return [term.name for term in self.estimate.layout.terms]

    @property
    def all_warnings(self) -> list[str]:
        return [*self.warnings, *(text for table in self.tables for text in table.warnings)]

    @property
    def is_full(self) -> bool:
        """Whether the final model is the plain fit of all the candidates."""
        return len(self.terms) == len(self.candidates) and not self.estimate.is_shrunken

    @property
    def has_chosen(self) -> bool:
        return (
            bool(self.selective)
            or self.estimate.is_shrunken
            or any(t.early and t.kind != "boxcox" for t in self.tables)
        )

    @property
    def named_tables(self) -> dict[str, ResultTable]:
        seen: Counter[str] = Counter()
        named = {}
        for table in (table for table in self.tables if table.kind != "omitted"):
            seen[table.kind] += 1
            named[table.kind + (f"_{seen[table.kind]}" if seen[table.kind] > 1 else "")] = table
        return named

    def tables_of(self, *kinds: str) -> list[ResultTable]:
        return [table for table in self.tables if table.kind in kinds]


@dataclass(frozen=True, eq=False)
class GroupedAnalysis:
    """An Analysis for each level of `by`.

    Attributes:
        skipped: The reason for each group that could not be fitted.
        half_widths: Half the width of the 95% interval of each coefficient in `comparison`, by group.
    """

    source: str
    by: Variable
    groups: Mapping[Level, Analysis]
    skipped: Mapping[Level, str]
    comparison: ResultTable
    half_widths: Mapping[str, Sequence[float]]

    @property
    def all_warnings(self) -> list[str]:
        raised: dict[str, list[Level]] = {}
        for level, analysis in self.groups.items():
            for text in analysis.all_warnings:
                raised.setdefault(text, []).append(level)
        own = [f"For {self.by.name} = {listed(levels, 4)}: {text}" for text, levels in raised.items()]
        return [*self.comparison.warnings, *own]


def as_columns(rows: Sequence[Mapping[str, Any]], names: Sequence[str]) -> Columns:
    return {name: [row[name] for row in rows] for name in names}
