"""A table's values as the strings that are printed. Each column has one notation."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from regsel_formula.directives.analysis import Columns
from regsel_formula.language.syntax import printable

_LONGEST_SUM = 120  # characters of a hypothesis or a combination
_OF_A_RATIO = ("ratio", "lower", "upper")
_DECIMALS = {
    **dict.fromkeys(["t", "z", "chi2", "F", "percent", "relax", "rmsd_ratio", "bias", "delta", "loglik"], 2),
    **dict.fromkeys(["Cp", "AIC", "AICc", "BIC", "EBIC", "EBICc", "QAIC", "QBIC"], 2),
    **dict.fromkeys(["GVIF", "GVIF^(1/df)", "studentized", "dffits", "dfbetas"], 2),
    **dict.fromkeys(["R2", "adjR2"], 4),
}


@dataclass(frozen=True, slots=True)
class PrintedColumn:
    """A column, ready to print."""

    heading: str
    cells: list[str]
    is_numeric: bool


def show(table: Columns) -> list[PrintedColumn]:
    spans = _spans_of_ratios(table)
    return [
        _column(name, values.tolist() if isinstance(values, np.ndarray) else values, spans.get(name, []))
        for name, values in table.items()
    ]


def _spans_of_ratios(table: Columns) -> dict[str, list[float]]:
    """Their columns need the digits of these too, or a ratio for a small unit and its limits all read 1.000."""
    if "estimate" in table or not table.keys() >= set(_OF_A_RATIO):
        return {}
    ratio, lower, upper = (np.asarray(table[name], float) for name in _OF_A_RATIO)
    with np.errstate(invalid="ignore"):
        spans = np.where(lower < upper, upper - lower, np.abs(ratio - 1))
    return dict.fromkeys(_OF_A_RATIO, spans[np.isfinite(spans) & (spans > 0)].tolist())


def _column(name: str, values: Sequence[Any], spans: Sequence[float]) -> PrintedColumn:
    if any(isinstance(value, (str, tuple, bool)) for value in values):
        return PrintedColumn(printable(name), [printable(_words(name, value)) for value in values], False)
    if all(isinstance(value, int) for value in values):
        return PrintedColumn(printable(name), [str(value) for value in values], True)
    style = _style(name, [abs(value) for value in values if value and math.isfinite(value)], spans)
    return PrintedColumn(printable(name), [_number(name, value, style) for value in values], True)


def _words(name: str, value: Any) -> str:
    if isinstance(value, tuple):
        return " + ".join(value) or "1"
    if name in ("chosen", "kept") and isinstance(value, bool):
        return "yes" * value
    if name in ("hypothesis", "combination"):
        return textwrap.shorten(value, _LONGEST_SUM, placeholder=" ...", break_on_hyphens=False)
    return str(value)


def _style(name: str, sizes: list[float], spans: Sequence[float]) -> str:
    """One number of decimals: enough for five digits of the largest, three of the smallest and two of each span."""
    if name in ("share", "weight", "inclusion"):
        return ".1%"
    if not sizes or (name in _DECIMALS and max(sizes) < 1e9):
        return f"z.{_DECIMALS.get(name, 0)}f"
    # What is only the rounding of the largest needs no digits of its own.
    sizes = [size for size in sizes if size > 1e-13 * max(sizes)]
    largest, smallest = (math.floor(math.log10(size)) for size in (max(sizes), min(sizes)))
    decimals = max(4 - largest, 2 - smallest, 0)
    decimals = max(decimals, min(1 - math.floor(math.log10(min(spans, default=10))), 8))
    return f"z.{decimals}f" if decimals <= 8 and largest + decimals <= 11 else ".4e"


def _number(name: str, value: float, style: str) -> str:
    if math.isnan(value):
        return "NaN" if name in ("estimate", "ratio", "value", "Cp", "held_out", "training") else ""
    return p_text(value) if name in ("p_value", "p_adjusted", "p_search") else format(value, style)


def p_text(value: float) -> str:
    return "<0.0001" if value < 1e-4 else f"{value:.4f}"


def p_clause(name: str, value: float) -> str:
    return f"{name} < 0.0001" if value < 1e-4 else f"{name} = {value:.4f}"
