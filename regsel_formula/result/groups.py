"""The results of a formula with `by`."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from regsel_formula.directives.analysis import GroupedAnalysis
from regsel_formula.errors import listed
from regsel_formula.models.prediction import PredictionOptions
from regsel_formula.report.comparison import ComparedModel, SideBySide
from regsel_formula.report.outline import grouped_outline
from regsel_formula.report.paper_table import PaperTable
from regsel_formula.report.sections import Section
from regsel_formula.result.boundary import frame, joined, read_table, transformed_scale
from regsel_formula.result.comparison import Comparison, Exportable
from regsel_formula.result.routing import predict_by_group
from regsel_formula.result.single import Result
from regsel_formula.result.story import Savable
from regsel_formula.tables.model import Level, Table


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class GroupResults(Savable, Exportable, Mapping[Level, Result]):
    """What a formula with `by` gives: a mapping from each level to its Result.

    >>> groups = rs.fit("y ~ x1 | by(x2 > 50)", cement)
    >>> list(groups), groups[True].criteria["n"]
    ([False, True], 7)
    """

    _outcome: GroupedAnalysis

    def _sections(self) -> Iterable[Section]:
        return grouped_outline(self._outcome)

    @property
    def _compared(self) -> SideBySide:
        models = {str(level): ComparedModel.of(own) for level, own in self._outcome.groups.items()}
        return SideBySide(models, list(map(str, self._outcome.skipped)))

    def _table(self, **options: Any) -> PaperTable:
        return Comparison._of(self._compared, options)._table()

    def __getitem__(self, level: Level) -> Result:
        if level in self._outcome.skipped:
            raise KeyError(f"The group {level} could not be fitted. {self._outcome.skipped[level]}")
        if level not in self._outcome.groups:
            raise KeyError(f"There is no group {level!r}. The groups are {listed(map(repr, self))}.")
        return Result(self._outcome.groups[level])

    def _ipython_key_completions_(self) -> list[Level]:
        return list(self)

    def __iter__(self) -> Iterator[Level]:
        return iter(self._outcome.groups)

    def __len__(self) -> int:
        return len(self._outcome.groups)

    @property
    def comparison(self) -> pd.DataFrame:
        """One row for each group: its size, fit and coefficients."""
        table = frame(self._outcome.comparison.columns)
        return table.set_index(table.columns[0])

    @property
    def skipped(self) -> dict[Level, str]:
        """The groups that could not be fitted, and why."""
        return dict(self._outcome.skipped)

    def predict(
        self,
        data: object,
        interval: str | None = None,
        level: float = 0.95,
        *,
        unseen: str = "error",
        weight: float | None = None,
        scale: str | None = None,
        **options: Any,
    ) -> pd.Series | pd.DataFrame:
        """As `Result.predict`, each row by its own group's model. A group that has none counts as unseen.

        >>> groups = rs.fit("y ~ 1 | by(x2 > 50)", cement)
        >>> groups.predict({"x2": [30, 70]}).round(1).tolist()
        [85.4, 104.0]
        """
        chosen = PredictionOptions(interval, level, unseen, weight, scale)
        return joined(self._predictions(read_table(data, options), chosen), self._scale(scale))

    def _scale(self, scale: str | None) -> str | None:
        return transformed_scale(next(iter(self._outcome.groups.values())).estimate, scale)

    def _predictions(self, table: Table, options: PredictionOptions) -> Iterator[pd.DataFrame]:
        return predict_by_group(self._outcome, table, options)
