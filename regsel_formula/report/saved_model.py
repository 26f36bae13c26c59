"""The part of a saved file that predicts. Variables are stored as formula text, and parsed again."""

from typing import Any

import numpy as np

from regsel_formula.design.blueprint import Blueprint
from regsel_formula.design.coding import Coding
from regsel_formula.design.layout import Layout
from regsel_formula.design.model import Model
from regsel_formula.design.survey import Levels, Numbers, Summary
from regsel_formula.language.parser import parse_arguments
from regsel_formula.language.terms import Term
from regsel_formula.language.variables import Variable, read_constant, read_variable
from regsel_formula.linalg.solution import Solution

_FIT_NUMBERS = ("sse", "sst", "floor")


def model_to_dict(model: Model) -> dict[str, Any]:
    blueprint, fit = model.blueprint, model.fit
    layout = blueprint.layout
    codings: list[list[Coding]] = [[] for _ in layout.terms]
    for run in layout.runs:
        codings[run.term].append(run.coding)
    return {
        "response": blueprint.response.text,
        "offsets": [offset.text for offset in blueprint.offsets],
        "variables": [variable.text for variable in blueprint.variables.values()],
        "summaries": {name: _summary_to_dict(summary) for name, summary in blueprint.summaries.items()},
        "scales": dict(blueprint.scales),
        "anchors": dict(blueprint.anchors),
        **({"orders": dict(blueprint.orders)} if blueprint.orders else {}),
        "intercept": layout.intercept,
        "levels": dict(layout.levels),
        "terms": [term.powers for term in layout.terms],
        "codings": codings,
        "mean": model.mean,
        "mean_weight": model.mean_weight,
        "sandwich": model.sandwich,
        **{name: getattr(fit, name) for name in ("n_rows", *_FIT_NUMBERS, "kept", "scale", "effects")},
        "r": [row[np.argmax(row != 0) :] for row in fit.r],  # a triangle: half of it is leading zeros
    }


def model_from_dict(saved: dict[str, Any], centers: dict[str, float]) -> Model:
    terms = [Term((name, int(power)) for name, power in powers) for powers in saved["terms"]]
    levels = {name: tuple(texts) for name, texts in saved["levels"].items()}
    variables = {variable.name: variable for variable in map(variable_from_text, saved["variables"])}
    blueprint = Blueprint(
        response=variable_from_text(saved["response"]),
        offsets=tuple(read_constant(parse_arguments(text)[0]) for text in saved["offsets"]),
        variables=variables,
        summaries={name: _summary_from_dict(summary) for name, summary in saved["summaries"].items()},
        scales={text: (mean, deviation) for text, (mean, deviation) in saved["scales"].items()},
        layout=Layout.coded(terms, saved["intercept"], levels, saved["codings"]),
        centers={name: float(centers[name]) for name in variables if name in centers},
        anchors=saved["anchors"],
        orders={name: tuple(levels) for name, levels in saved.get("orders", {}).items()},
    )
    rank, width = len(saved["effects"]), len(blueprint.layout.columns)
    r = np.zeros((rank, width))
    for row, values in zip(r, saved["r"], strict=True):
        row[width - len(values) :] = values
    fit = Solution(
        r=r,
        effects=np.array(saved["effects"], dtype=float),
        kept=np.array(saved["kept"], dtype=bool),
        scale=np.array(saved["scale"], dtype=float),
        n_rows=int(saved["n_rows"]),
        **{name: float(saved[name]) for name in _FIT_NUMBERS},
    )
    sandwich = (
        None if saved["sandwich"] is None else np.array(saved["sandwich"], dtype=float).reshape(rank, rank)
    )
    return Model(blueprint, fit, saved["mean"], saved.get("mean_weight", 1.0), sandwich)


def variable_from_text(text: str) -> Variable:
    return read_variable(parse_arguments(text)[0])


def _summary_to_dict(summary: Summary) -> dict[str, Any]:
    """A number's range and its distinct values are some row's data, so they stay out."""
    if isinstance(summary, Levels):
        return {"levels": summary.ordered}
    two_values = sorted(summary.values) if summary.values and len(summary.values) == 2 else None
    return {"n": summary.n, "mean": summary.mean, "squares": summary.squares, "two_values": two_values}


def _summary_from_dict(saved: dict[str, Any]) -> Summary:
    if "levels" in saved:
        return Levels(frozenset(saved["levels"]), tuple(saved["levels"]))
    n, mean, squares, two_values = saved["n"], saved["mean"], saved["squares"], saved["two_values"]
    return Numbers(n, mean, squares, np.nan, np.nan, two_values and frozenset(two_values))
