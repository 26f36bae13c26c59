"""Texts that a formula compares a column with, and that no row has. They are most likely misspelt."""

import numpy as np

from regsel_formula.design.comparisons import compare_text
from regsel_formula.design.formula import ResolvedFormula
from regsel_formula.design.request import comparisons_in
from regsel_formula.errors import meant_by
from regsel_formula.language.syntax import Node, quote_text
from regsel_formula.quoting import quote_name
from regsel_formula.tables.dates import ISO_DATE
from regsel_formula.tables.model import Labels, Scan


def absent_level_warnings(scan: Scan, formula: ResolvedFormula) -> list[str]:
    """Of the whole table, before `where` and `by`. A large one is read only until every text has been met."""
    sought: dict[tuple[str, str], Node] = {}
    for node in comparisons_in([*formula.conditions, *formula.modelled, *formula.helpers]):
        sides = {part.kind: part.word for part in node.parts}
        is_of_level = node.is_chain("==", "!=") and sides.keys() == {"name", "text"}
        if is_of_level and sides["name"] in formula.known and not ISO_DATE.fullmatch(sides["text"]):
            sought[sides["name"], sides["text"]] = node
    near: dict[tuple[str, str], str | None] = {}
    for chunk in scan.chunks() if sought else ():
        present = {name: _present(chunk.columns[name]) for name in {name for name, _ in sought}}
        for (name, text), node in list(sought.items()):
            if _has(node, present[name], text):
                del sought[name, text]
            elif not near.get((name, text)):
                near[name, text] = meant_by(text, present[name])
        if not sought:
            break
    return [
        f"No row has {quote_text(text)} in the column {quote_name(name)}. "
        + (
            f"Did you mean {quote_text(meant)}?"
            if (meant := near.get((name, text)))
            else "Check its spelling."
        )
        for name, text in sought
    ]


def _present(column: object) -> tuple[str, ...]:
    if not isinstance(column, Labels):
        return ()
    is_present = np.zeros(len(column.levels) + 1, dtype=bool)  # the last is for the gaps
    is_present[column.codes] = True
    return tuple(str(column.levels[at]) for at in np.flatnonzero(is_present[:-1]))


def _has(node: Node, levels: tuple[str, ...], text: str) -> bool:
    """As the comparison itself finds, to which "9:30" is "09:30"."""
    if text in levels:
        return True
    rows = np.arange(len(levels))
    outcomes = compare_text(node, Labels(rows, levels), Labels(np.zeros_like(rows), (text,)))
    return bool((outcomes == node.is_chain("==")).any())
