"""A table of means, slopes or differences, and the columns that are added to it once it is computed."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from regsel_formula.errors import ModelError
from regsel_formula.inference.multiplicity import holm, tukey
from regsel_formula.linalg.arrays import Floats, positions
from regsel_formula.models.covariance import Covariance
from regsel_formula.models.family import Family
from regsel_formula.quoting import backticked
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


def as_ratios(table: EffectsTable, family: Family, scale: str | None) -> EffectsTable:
    """Differences or slopes of the linear predictor as odds or rate ratios, which have the same tests."""
    if not family.ratio:
        raise ModelError(
            f"Effects are ratios only under a logit or log link, and this model's is {family.link.name}. "
            "Leave ratios out."
        )
    if scale == "response":
        raise ModelError("Ratios come from the link's scale, not the response's. Leave scale or ratios out.")
    names = {"estimate": "ratio", "ratio": backticked("ratio")}
    with np.errstate(over="ignore"):
        columns = {
            names.get(name, name): np.exp(values) if name in ("estimate", "lower", "upper") else values
            for name, values in table.columns.items()
            if name not in ("se", "combination")
        }
    title = table.title.removesuffix(f", on the {family.link.name} scale")
    return EffectsTable(f"{title}, as {family.ratio} ratios", columns, table.notes)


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
