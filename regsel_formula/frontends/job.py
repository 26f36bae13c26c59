"""One analysis of files, as `regsel fit` and `regsel run` ask for it."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from regsel_formula.directives import runner
from regsel_formula.directives.analysis import Analysis, GroupedAnalysis
from regsel_formula.directives.new_data import validate_on
from regsel_formula.errors import RegselError
from regsel_formula.language.plan import Plan, response_of
from regsel_formula.tables import ReadOptions, open_table
from regsel_formula.tables.model import Table
from regsel_formula.tables.source import matching


@dataclass(frozen=True, slots=True)
class Data:
    """A path or glob, and how to read it."""

    path: str
    options: ReadOptions

    def open(self) -> Table:
        return open_table(self.path, self.options)


@dataclass(frozen=True, slots=True)
class Job:
    """A formula, its data, and any new data to validate it on."""

    plan: Plan
    data: Data
    validation: Data | None

    def __post_init__(self) -> None:
        response_of(self.plan)
        if self.validation and self.plan.named("by"):
            raise RegselError(
                "A validation file does not go with by(). Leave the file out, and use validate() in the formula."
            )

    def run(self) -> Analysis | GroupedAnalysis:
        table, new = self.data.open(), self.validation and self.validation.open()  # both before a long search
        outcome = runner.run(self.plan, table)
        if not new or isinstance(outcome, GroupedAnalysis):
            return outcome
        return replace(outcome, tables=[*outcome.tables, *validate_on(outcome, new)])


def check_outputs(outputs: Iterable[str | Path | None], inputs: Iterable[str | None]) -> None:
    """Before the work: a slip in a path should cost neither a long search nor the data."""
    files = [file for path in inputs if path is not None for file in [path, *matching(path)]]
    taken = dict.fromkeys(map(os.path.realpath, files), "is also read")
    for output in (path for path in outputs if path is not None):
        real = os.path.realpath(output)
        if os.path.isdir(real):
            taken[real] = "is a folder"
        elif not os.path.isdir(os.path.dirname(real)):
            taken[real] = "is in a folder that does not exist"
        if real in taken:
            raise RegselError(f'Cannot write "{output}": it {taken[real]}. Name another file.')
        taken[real] = "is named for two outputs"
