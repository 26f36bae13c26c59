"""Bringing a saved file of an earlier format version up to the next, so that one reader serves them all."""

from collections.abc import Callable
from typing import Any

from regsel_formula.language.parser import parse_formula
from regsel_formula.language.syntax import spell
from regsel_formula.language.transforms import with_centers


def _from_version_1(saved: dict[str, Any]) -> dict[str, Any]:
    """Of an analysis, of the groups of `by`, or of tables alone."""
    new = dict(saved)
    if "groups" in saved:
        (call,) = (call for call in parse_formula(saved["source"])[2] if call.word.casefold() == "by")
        column = call.parts[0].parts[1] if call.parts[0].kind == "keyword" else call.parts[0]
        new |= {"by_text": spell(column), "groups": [_from_version_1(group) for group in saved["groups"]]}
        new["half_widths"] = _half_widths(saved)
    if "findings" in saved:
        new["findings"] = [
            table | {"models": {name: _from_version_1(model) for name, model in table["models"].items()}}
            for table in saved["findings"]
        ]
    if model := saved.get("model"):
        scales = {call: {"mean": mean, "sd": sd} for call, (mean, sd) in model["scales"].items()}
        df = model["n_rows"] - len(model["effects"])
        added = {
            "family": "gaussian",
            "link": "identity",
            "firth": False,
            "classes": [],
            **dict.fromkeys(["theta", "separation", "smearing", "trials", "shrinkage"]),
            "cluster": None,
            "level_rules": {"min": None, "missing": None, "largest": False},
            "state": with_centers(scales, {name: float(center) for name, center in saved["centers"].items()}),
            "deviance": model["sse"],
            "dispersion": model["sse"] / df if df else None,
            "df": df,
            "cross_tables": None,
            "tests_all": True,
            "summaries": {
                name: own
                | ({"counts": [1] * len(own["levels"])} if "levels" in own else {"values": own["two_values"]})
                for name, own in model["summaries"].items()
            },
        }
        new |= {"model": {"orders": {}, "mean_weight": 1.0} | model | added}
        new |= {"full": None, "selective": None, "signature": None, "overall": None, "percentiles": {}}
    return new


def _half_widths(saved: dict[str, Any]) -> dict[str, list[float | None]]:
    """The comparison's last columns are the groups' coefficients, as they are in each group's own table."""
    half_widths: dict[str, list[float | None]] = {}
    for at, group in enumerate(saved["groups"]):
        for name, upper in group["coef_table"]["upper"].items():
            own = half_widths.setdefault(name, [None] * len(saved["groups"]))
            own[at] = None if upper is None else upper - group["coef"][name]
    headings = [column["name"] for column in saved["comparison"]["columns"]][-len(half_widths) :]
    return dict(zip(headings, half_widths.values(), strict=False))


# By the version that each one reads.
MIGRATIONS: dict[int, Callable[[dict[str, Any]], dict[str, Any]]] = {1: _from_version_1}
