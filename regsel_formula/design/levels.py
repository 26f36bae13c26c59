"""Which levels a factor has in the design: merging the rare ones, and choosing the reference."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from regsel_formula.design.summaries import FactorSummary
from regsel_formula.errors import DataError, suggest
from regsel_formula.language.foreign import REF_IS_A_NAME
from regsel_formula.language.syntax import Node, quote_text
from regsel_formula.language.variables import Variable, truth_word
from regsel_formula.tables.model import Labels, level_text

OTHER = "other"


@dataclass(frozen=True, slots=True)
class LevelRules:
    """What `levels(...)` asks of all the factors."""

    least: int | None = None
    missing: str | None = None
    reference: Node | None = None

    def applied(self, variables: dict[str, Variable]) -> dict[str, Variable]:
        """To every variable that could be a factor, as only the rows show which columns are."""
        return variables if self == NO_RULES else {name: self._applied(v) for name, v in variables.items()}

    def _applied(self, variable: Variable) -> Variable:
        if not (variable.column or variable.as_factor):
            return variable
        return replace(
            variable,
            least=variable.least or self.least,
            missing=self.missing if variable.missing is None and variable.column else variable.missing,
            reference=variable.reference or (None if variable.contrast else self.reference),
        )

    @property
    def text(self) -> str:
        missing = None if self.missing is None else quote_text(self.missing)
        options = {"min": self.least, "missing": missing, "ref": self.reference and "largest"}
        return f"levels({', '.join(f'{name}={value}' for name, value in options.items() if value)})"


NO_RULES = LevelRules()


def merging_key(name: str) -> str:
    """Where the state holds what was learned of this factor's rare levels."""
    return f"levels({name})"


def learn_merging(variable: Variable, summary: FactorSummary) -> Mapping[str, Any] | None:
    """The levels that are kept, and the name of the rest; or None if none is rare. A named reference is kept."""
    spared = named_reference(variable)
    rare = {
        level
        for level, count in summary.counts.items()
        if count < (variable.least or 0) and level_text(level) != spared
    }
    if not rare or all(isinstance(level, bool) for level in summary.counts):
        return None
    other = next((text for text in summary.texts if text.casefold() == OTHER), OTHER)
    return {
        "kept": [level for level in summary.levels if level not in rare and level != other],
        "other": other,
    }


def merged(labels: Labels, kept: list[Any], other: str) -> Labels:
    """Every level that is not kept becomes the last, even one that was never seen."""
    places = {level_text(level): place for place, level in enumerate(kept)}
    codes = np.array([*(places.get(level_text(level), len(kept)) for level in labels.levels), -1])
    return Labels(codes[labels.codes], (*kept, other), declared=True)


def named_reference(variable: Variable) -> str | None:
    node = variable.reference
    if node is None or variable.refers_to_largest:
        return None
    truth = truth_word(node)
    return node.word if node.kind == "text" else level_text(node.number or 0.0 if truth is None else truth)


def reference_first(variable: Variable, summary: FactorSummary, is_part: bool) -> tuple[str, ...]:
    reference = named_reference(variable)
    if variable.refers_to_largest:
        # The merged levels are no category to compare with.
        levels = [level for level in summary.levels if not variable.least or str(level).casefold() != OTHER]
        reference = level_text(max(levels or summary.levels, key=summary.counts.__getitem__))
    if reference in summary.texts:
        return (reference, *(text for text in summary.texts if text != reference))
    if is_part or reference is None:
        return summary.texts
    raise DataError(
        f'{variable.name} has no level "{reference}" in the rows used, so that cannot be its reference. '
        + suggest(reference, summary.texts, "levels")
        + f" {REF_IS_A_NAME}" * (reference.isdecimal() and not summary.texts[0].isdecimal())
    )
