"""Comparing a config's analyses. Their criteria stand side by side only where they can be compared."""

import json
import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from operator import add
from typing import Any

import pandas as pd

from regsel_formula.directives.analysis import Analysis, GroupedAnalysis, as_columns
from regsel_formula.errors import counted
from regsel_formula.models.residuals import ResidualTable
from regsel_formula.report.outline import Section, show

# Not Cp or R2, which depend on each analysis's own full model, intercept and offset.
_COMPARED = ("p", "MSE", "deviance", "AIC", "AICc", "BIC", "PRESS")


@dataclass(frozen=True, slots=True)
class Entry:
    """What the comparison keeps of one analysis.

    Attributes:
        basis: Equal for analyses of the same response, weights and rows; None where there are no criteria.
    """

    model: str
    basis: Hashable = None
    subject: str = ""
    values: Mapping[str, Any] | None = None

    @classmethod
    def of(cls, outcome: Analysis | GroupedAnalysis, data: dict[str, Any]) -> "Entry":
        """`data` is the record of its files."""
        if isinstance(outcome, GroupedAnalysis):
            return cls(f"one for each of {counted(len(outcome.groups), 'group')} of {outcome.by.name}")
        response, n = outcome.estimate.encoder.response_text, outcome.estimate.n
        assert outcome.residuals
        rows = outcome.residuals.reduce(_hash_rows, add, "rows") if outcome.counts.losses else None
        content = [file["sha256"] for file in data["files"]], data["options"]
        weight = outcome.estimate.encoder.weight
        family, trials = outcome.estimate.family, outcome.estimate.encoder.coding.trials
        kind = "poisson" if family.has_theta else family.name  # both have a likelihood of the same counts
        basis = json.dumps(content), kind, response, weight and weight.text, trials and trials.text, n, rows
        last = next(reversed(outcome.tables_of("validation")), None)
        values = {
            name: math.nan if name in family.refused else outcome.criteria.get(name, math.nan)
            for name in _COMPARED
        } | {
            "MSPR": last.facts["mspr"] if last else math.nan,
            "validation": last.facts["scheme"] if last else "",
        }
        return cls(outcome.formula, basis, f"{response}, on the same {counted(n, 'row')}", values)


def _hash_rows(part: ResidualTable) -> int:
    return sum(pd.util.hash_array(part.index.to_numpy()).tolist())


def compare(entries: Mapping[str, Entry]) -> Iterator[Section]:
    alike = defaultdict(list)
    for name, entry in entries.items():
        if entry.values:
            alike[entry.basis].append({"analysis": name, **entry.values})
    note = "Criteria are compared only among analyses with the same response, kind of likelihood, weights and rows."
    models = show({"analysis": list(entries), "model": [entry.model for entry in entries.values()]})
    yield Section("overview", "Analyses", table=models, notes=[note] * (len(alike) > 1))
    for rows in (rows for rows in alike.values() if len(rows) > 1):
        is_validated = any(row["validation"] for row in rows)
        known = [name for name in _COMPARED if not all(math.isnan(row[name]) for row in rows)]
        table = as_columns(rows, ["analysis", *known, *["MSPR", "validation"] * is_validated])
        notes = ["Lower is better. These criteria do not allow for the search, and so favour a wide one."]
        notes += ["MSPR does allow for it; compare it where the same rows were held out."] * is_validated
        title = f"Comparison: {entries[rows[0]['analysis']].subject}"
        yield Section("comparison", title, table=show(table), notes=notes)
