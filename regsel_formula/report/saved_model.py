"""The part of a saved file that predicts. Variables are stored as formula text."""

from typing import Any

import numpy as np

from regsel_formula.design.encoder import Encoder
from regsel_formula.design.materializer import build_layout
from regsel_formula.design.summaries import FactorSummary, NumericSummary, Summary
from regsel_formula.language.parser import parse_arguments
from regsel_formula.language.terms import Term
from regsel_formula.language.variables import Variable, read_constant, read_variable
from regsel_formula.linalg.solution import Solution
from regsel_formula.models.covariance import Covariance
from regsel_formula.models.estimate import Estimate
from regsel_formula.models.families import FAMILIES


def estimate_to_dict(estimate: Estimate) -> dict[str, Any]:
    encoder, solution = estimate.encoder, estimate.solution
    return {
        "family": estimate.family.name,
        "response": encoder.response.text,
        "offsets": [offset.text for offset in encoder.offsets],
        "variables": [variable.text for variable in encoder.variables.values()],
        "summaries": {name: _summary_to_dict(summary) for name, summary in encoder.summaries.items()},
        "state": dict(encoder.state),
        "orders": dict(encoder.orders),
        "intercept": encoder.layout.intercept,
        "levels": dict(encoder.layout.levels),
        **_terms_to_dict(encoder),
        "n_rows": estimate.n,
        "deviance": estimate.deviance,
        "sse": solution.sse,
        "sst": estimate.null_deviance,
        "floor": estimate.floor,
        "mean": estimate.null_intercept,
        "mean_weight": estimate.mean_weight,
        "dispersion": estimate.covariance.dispersion,
        "df": estimate.covariance.df,
        "sandwich": estimate.covariance.sandwich,
        **{name: getattr(solution, name) for name in ("kept", "scale", "effects")},
        "r": [row[np.argmax(row != 0) :] for row in solution.r],  # triangular, so half of it is leading zeros
    }


def _terms_to_dict(encoder: Encoder) -> dict[str, Any]:
    codings: list[list[Any]] = [[] for _ in encoder.layout.terms]
    for product in encoder.layout.products:
        codings[product.term].append([(name, bool(levels.start)) for name, levels in product.dummies])
    terms = [term.powers for term in encoder.layout.terms]
    return {"terms": terms, "codings": codings, "anchors": dict(encoder.working_centers)}


def estimate_from_dict(saved: dict[str, Any], weight: str | None, robust: str | None) -> Estimate:
    variables = {variable.name: variable for variable in map(variable_from_text, saved["variables"])}
    levels = {name: tuple(texts) for name, texts in saved["levels"].items()}
    terms = [Term((name, int(power)) for name, power in powers) for powers in saved["terms"]]
    encoder = Encoder(
        layout=build_layout(terms, saved["intercept"], variables, levels, saved["codings"]),
        state=saved["state"],
        working_centers=saved["anchors"],
        response=variable_from_text(saved["response"]),
        offsets=tuple(read_constant(parse_arguments(text)[0]) for text in saved["offsets"]),
        weight=variable_from_text(weight) if weight else None,
        variables=variables,
        summaries={name: _summary_from_dict(summary) for name, summary in saved["summaries"].items()},
        orders={name: tuple(levels) for name, levels in saved["orders"].items()},
    )
    effects, scale = (np.array(saved[name], dtype=float) for name in ("effects", "scale"))
    rank, r = len(effects), np.zeros((len(effects), len(encoder.layout.columns)))
    for row, values in zip(r, saved["r"], strict=True):
        row[len(row) - len(values) :] = values
    sandwich = (
        None if saved["sandwich"] is None else np.array(saved["sandwich"], dtype=float).reshape(rank, rank)
    )
    return Estimate(
        encoder=encoder,
        family=FAMILIES[saved["family"]],
        solution=Solution(r, effects, np.array(saved["kept"], dtype=bool), scale, float(saved["sse"])),
        covariance=Covariance(number_from_json(saved["dispersion"]), int(saved["df"]), robust, sandwich),
        n=int(saved["n_rows"]),
        deviance=float(saved["deviance"]),
        null_deviance=float(saved["sst"]),
        floor=float(saved["floor"]),
        null_intercept=saved["mean"],
        mean_weight=saved["mean_weight"],
    )


def number_from_json(value: Any) -> float:
    return np.nan if value is None else float(value)  # float() reads "Infinity"


def variable_from_text(text: str) -> Variable:
    return read_variable(parse_arguments(text)[0])


def _summary_to_dict(summary: Summary) -> dict[str, Any]:
    """A number's range and its distinct values are some row's data, so they stay out."""
    if isinstance(summary, FactorSummary):
        return {"levels": summary.levels}
    return {"n": summary.n, "mean": summary.mean, "squares": summary.squares, "two_values": summary.levels}


def _summary_from_dict(saved: dict[str, Any]) -> Summary:
    if "levels" in saved:
        return FactorSummary(frozenset(saved["levels"]), tuple(saved["levels"]))
    n, mean, squares, two_values = saved["n"], saved["mean"], saved["squares"], saved["two_values"]
    return NumericSummary(n, mean, squares, np.nan, np.nan, two_values and frozenset(two_values))
