"""A table of means, slopes or differences, and the columns that are added to it once it is computed."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from regsel_formula.inference.multiplicity import holm, tukey
from regsel_formula.linalg.arrays import Floats, positions
from regsel_formula.models.covariance import Covariance
from regsel_formula.tables.model import Level


class EffectsTable(NamedTuple):
    """Its columns, with what a summary prints around them."""

    title: str
    columns: dict[str, Any]
    notes: list[str]


def with_adjusted(table: EffectsTable, covariance: Covariance, cells: int, method: str) -> EffectsTable:
    """The comparisons within each cell of the other columns are one family. Those cells vary fastest."""
    found = table.columns
    families = found["p_value" if method == "Holm" else covariance.statistic].reshape(-1, cells).T
    adjusted = [holm(own) if method == "Holm" else tukey(own, max(covariance.df, 1)) for own in families]
    columns = list(found.items())
    columns.insert(list(found).index("p_value") + 1, ("p_adjusted", np.transpose(adjusted).ravel()))
    family = "comparisons in each cell" if cells > 1 else f"{np.isfinite(families).sum():,} comparisons"
    note = f"p_adjusted is {method}'s, for the {family}. The limits are not adjusted."
    return EffectsTable(
        table.title,
        dict(columns),
        table.notes + [note] * (families.shape[1] > 1 and covariance.gives == "tests"),
    )


def stacked(tables: Sequence[EffectsTable], references: Sequence[Level]) -> EffectsTable:
    """Tables of differences as one, with the level that each row is compared with."""
    first, *rest = tables[0].columns
    columns: dict[str, Any] = {
        name: [value for t in tables for value in t.columns[name]] for name in [first, *rest]
    }
    numbers = {
        name: np.array(columns[name]) for name in rest if isinstance(tables[0].columns[name], np.ndarray)
    }
    versus = [level for t, level in zip(tables, references, strict=False) for _ in t.columns[first]]
    return tables[0]._replace(columns={first: columns[first], "versus": versus} | columns | numbers)


def as_sum(multipliers: Floats, names: Sequence[str]) -> str:
    parts = []
    for position in positions(multipliers):
        size, name = f"{abs(multipliers[position]):.4g}", names[position]
        text = f"{size} (offset)" if position == len(names) - 1 else name if size == "1" else f"{size}*{name}"
        parts.append(f"{'-' if multipliers[position] < 0 else '+'} {text}")
    return " ".join(parts).removeprefix("+ ") or "0"
