"""The part of a saved file that predicts. Variables are stored as formula text."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from regsel_formula.design.cells import CrossTable
from regsel_formula.design.encoder import Encoder
from regsel_formula.design.layout import Layout
from regsel_formula.design.levels import LevelRules
from regsel_formula.design.materializer import Levels, build_layout
from regsel_formula.design.response import ResponseCoding
from regsel_formula.design.summaries import FactorSummary, NumericSummary, Summary
from regsel_formula.language.parser import parse_arguments
from regsel_formula.language.terms import Term
from regsel_formula.language.transforms import State
from regsel_formula.language.variables import Variable, read_constant, read_variable
from regsel_formula.linalg.absorbed_solution import AbsorbedSolution, AnySolution
from regsel_formula.linalg.arrays import Bools, Floats
from regsel_formula.linalg.arrow import ArrowMatrix
from regsel_formula.linalg.quadrature import Quadrature
from regsel_formula.linalg.solution import GivenSolution, NullSpace, Solution
from regsel_formula.models.covariance import Covariance
from regsel_formula.models.estimate import Estimate, PointEstimate
from regsel_formula.models.families import FAMILIES
from regsel_formula.models.family import LARGEST_THETA
from regsel_formula.models.links import LINKS
from regsel_formula.models.separation import Separation
from regsel_formula.models.shrinkage.estimate import ShrunkenEstimate
from regsel_formula.models.smearing import Smearing
from regsel_formula.tables.model import plain_level


def estimate_to_dict(estimate: Estimate) -> dict[str, Any]:
    encoder, solution, tables = estimate.encoder, estimate.solution, estimate.encoder.cross_tables
    return {
        "family": estimate.family.name,
        "link": estimate.family.link.name,
        "firth": estimate.family.firth,
        "theta": estimate.family.theta if estimate.family.theta < LARGEST_THETA else None,
        "separation": _separation_to_dict(estimate.separation),
        "smearing": _smearing_to_dict(estimate.smearing),
        "shrinkage": _shrinkage_to_dict(estimate) if isinstance(estimate, ShrunkenEstimate) else None,
        "level_rules": {
            "min": encoder.level_rules.least,
            "missing": encoder.level_rules.missing,
            "largest": bool(encoder.level_rules.reference),
        },
        "response": encoder.response.text,
        "cluster": encoder.cluster and encoder.cluster.text,
        "classes": encoder.coding.classes,
        "trials": encoder.coding.trials and encoder.coding.trials.text,
        "offsets": [offset.text for offset in encoder.offsets],
        "variables": [variable.text for variable in encoder.variables.values()],
        "summaries": {name: _summary_to_dict(summary) for name, summary in encoder.summaries.items()},
        "cross_tables": None if tables is None else [_table_to_dict(*item) for item in tables.items()],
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
        "tests_all": estimate.tests_all,
        "dispersion": estimate.covariance.dispersion,
        "df": estimate.covariance.df,
        "sandwich": _sandwich_to_json(estimate.covariance.sandwich),
        **_solution_to_dict(solution),
    }


def _solution_to_dict(solution: AnySolution) -> dict[str, Any]:
    lower, absorbed = solution, None
    if isinstance(solution, AbsorbedSolution):
        lower, absorbed = solution.lower, {"weights": solution.weights, "means": solution.means.T}
    assert isinstance(lower, Solution)
    return {
        "kept": solution.kept,
        "scale": solution.scale,
        "absorbed": absorbed,
        "effects": lower.effects,
        "r": [row[np.argmax(row != 0) :] for row in lower.r],  # triangular, so half of it is leading zeros
    }


def _solution_from_dict(saved: dict[str, Any], encoder: Encoder) -> AnySolution:
    effects, scale = (np.array(saved[name], dtype=float) for name in ("effects", "scale"))
    kept = np.array(saved["kept"], dtype=bool)

    def triangular(kept: Bools, scale: Floats) -> Solution:
        r = np.zeros((len(effects), len(kept)))
        for row, values in zip(r, saved["r"], strict=True):
            row[len(row) - len(values) :] = values
        return Solution(r, effects, kept, scale, float(saved["sse"]))

    if not (absorbed := saved.get("absorbed")):
        return triangular(kept, scale)
    if not encoder.large_factor:
        raise ValueError("no factor is absorbed")
    columns = encoder.large_factor.columns.of_coefficients(encoder.layout.first)
    weights, means = (np.array(absorbed[name], dtype=float) for name in ("weights", "means"))
    own = np.pad(kept[columns.others], (0, int((~kept[columns.dummies]).sum())))
    return AbsorbedSolution(columns, weights, means.T, triangular(own, np.ones(len(own))), kept, scale)


def _sandwich_to_json(sandwich: Floats | ArrowMatrix | None) -> Any:
    if not isinstance(sandwich, ArrowMatrix):
        return sandwich
    links = {
        "ends": sandwich.links.indptr[1:],
        "columns": sandwich.links.indices,
        "values": sandwich.links.data,
    }
    return {
        "diagonal": sandwich.diagonal,
        "links": links,
        "border": sandwich.border.T,
        "corner": sandwich.corner,
    }


def _sandwich_from_json(saved: Any, rank: int) -> Floats | ArrowMatrix | None:
    if not isinstance(saved, dict):
        return None if saved is None else np.array(saved, dtype=float).reshape(rank, rank)
    diagonal, border, corner = (
        np.array(saved[name], dtype=float) for name in ("diagonal", "border", "corner")
    )
    size, few, own = len(diagonal), rank - len(diagonal), saved["links"]
    parts = (
        np.array(own["values"], float),
        np.array(own["columns"], np.intp),
        np.array([0, *own["ends"]], np.intp),
    )
    links = csr_array(parts, (len(own["ends"]), size))
    links.check_format()  # SciPy's products do not check the indices
    return ArrowMatrix(diagonal, links, border.reshape(few, size).T.copy(), corner.reshape(few, few))


def _terms_to_dict(encoder: Encoder) -> dict[str, Any]:
    return _layout_to_dict(encoder.layout) | {"anchors": dict(encoder.working_centers)}


def _layout_to_dict(layout: Layout) -> dict[str, Any]:
    return {"terms": [term.powers for term in layout.terms], "codings": layout.codings}


def _shrinkage_to_dict(estimate: ShrunkenEstimate) -> dict[str, Any]:
    solution = estimate.solution
    own = {
        "kind": estimate.kind,
        "directive": estimate.directive,
        "coef": solution.values,
        "root": solution.root,
    }
    return own | _layout_to_dict(estimate.among) | solution.idle._asdict()


def _as_shrunken(estimate: Estimate, saved: dict[str, Any]) -> ShrunkenEstimate:
    encoder, coef = estimate.encoder, np.array(saved["coef"], dtype=float)
    root = np.array(saved["root"], dtype=float) if len(coef) else np.zeros((0, 0))
    own: dict[str, Any] = {
        "solution": GivenSolution.of(
            coef,
            root,
            _null_space(saved) if len(coef) else NullSpace.empty(0),
            estimate.solution.scale,
            estimate.deviance,
        ),
        "covariance": replace(
            estimate.covariance, gives="errors" if saved["kind"] == "average" else "nothing"
        ),
        "among": _layout_from_dict(
            saved, encoder.layout.intercept, encoder.variables, encoder.layout.levels, encoder.state
        ),
    }
    shared = {field.name: getattr(estimate, field.name) for field in fields(estimate)}
    return ShrunkenEstimate(**shared | own, kind=saved["kind"], directive=saved["directive"])


def _layout_from_dict(
    saved: dict[str, Any], intercept: bool, variables: Mapping[str, Variable], levels: Levels, state: State
) -> Layout:
    terms = [Term((name, int(power)) for name, power in powers) for powers in saved["terms"]]
    return build_layout(terms, intercept, variables, levels, state, saved["codings"])


def full_to_dict(full: PointEstimate) -> dict[str, Any]:
    """The model with all the candidates, as far as it differs from the chosen one: a few numbers for each column."""
    fitted = {
        "coef": full.balanced.coef,
        "separation": _separation_to_dict(full.separation),
        "smearing": _smearing_to_dict(full.smearing),
    }
    return _terms_to_dict(full.encoder) | fitted | full.null_space._asdict()


def _separation_to_dict(separation: Separation | None) -> dict[str, Any] | None:
    if separation is None:
        return None
    return {"rows": separation.n_rows, "drift": separation.drift, **separation.unbounded._asdict()}


def _separation_from_dict(saved: dict[str, Any] | None) -> Separation | None:
    return saved and Separation(int(saved["rows"]), _null_space(saved), np.array(saved["drift"], dtype=float))  # type: ignore[return-value]


def _smearing_to_dict(smearing: Smearing | None) -> dict[str, Any] | None:
    return None if smearing is None else {"own": smearing.own, "null": smearing.null}


def _smearing_from_dict(saved: dict[str, Any] | None) -> Smearing | None:
    if saved is None:
        return None
    own, null = (Quadrature(*np.array(saved[name], dtype=float)) for name in ("own", "null"))
    return Smearing(own, null)


def _null_space(saved: dict[str, Any]) -> NullSpace:
    return NullSpace(*(np.array(saved[name], dtype=float) for name in NullSpace._fields))


def full_from_dict(saved: dict[str, Any], chosen: PointEstimate) -> PointEstimate:
    encoder, coef = chosen.encoder, np.array(saved["coef"], dtype=float)
    layout = _layout_from_dict(
        saved, encoder.layout.intercept, encoder.variables, encoder.layout.levels, encoder.state
    )
    null_space = _null_space(saved) if len(coef) else NullSpace.empty(0)
    encoder = replace(encoder, layout=layout, working_centers=saved["anchors"])
    return PointEstimate(
        encoder,
        chosen.family,
        coef,
        null_space,
        chosen.null_intercept,
        smearing=_smearing_from_dict(saved["smearing"]),
        separation=_separation_from_dict(saved["separation"]),
    )


def estimate_from_dict(saved: dict[str, Any], weight: str | None, robust: str | None) -> Estimate:
    variables = {variable.name: variable for variable in map(variable_from_text, saved["variables"])}
    given = saved["level_rules"]
    rules = LevelRules(
        given["min"] and int(given["min"]),
        given["missing"],
        parse_arguments("largest")[0] if given["largest"] else None,
    )
    variables = rules.applied(variables)
    levels = {name: tuple(texts) for name, texts in saved["levels"].items()}
    tables = saved["cross_tables"]
    encoder = Encoder(
        layout=_layout_from_dict(saved, saved["intercept"], variables, levels, saved["state"]),
        cross_tables=None if tables is None else dict(map(_table_from_dict, tables)),
        state=saved["state"],
        level_rules=rules,
        working_centers=saved["anchors"],
        response=variable_from_text(saved["response"]),
        coding=ResponseCoding(
            tuple(map(plain_level, saved["classes"])),
            saved["trials"] and _constant_from_text(saved["trials"]),
        ),
        offsets=tuple(map(_constant_from_text, saved["offsets"])),
        weight=variable_from_text(weight) if weight else None,
        cluster=saved["cluster"] and variable_from_text(saved["cluster"]),
        variables=variables,
        summaries={name: _summary_from_dict(summary) for name, summary in saved["summaries"].items()},
        orders={name: tuple(levels) for name, levels in saved["orders"].items()},
    )
    solution = _solution_from_dict(saved, encoder)
    sandwich = _sandwich_from_json(saved["sandwich"], solution.rank)
    estimate_df = int(df) if np.isfinite(df := number_from_json(saved["df"])) else df
    estimate = Estimate(
        encoder=encoder,
        family=replace(
            FAMILIES[saved["family"]],
            link=LINKS[saved["link"]],
            firth=saved["firth"],
            theta=saved["theta"] or LARGEST_THETA,
        ),
        solution=solution,
        covariance=Covariance(number_from_json(saved["dispersion"]), estimate_df, robust, sandwich),
        n=int(saved["n_rows"]),
        deviance=float(saved["deviance"]),
        null_deviance=number_from_json(saved["sst"]),
        floor=float(saved["floor"]),
        null_intercept=saved["mean"],
        mean_weight=saved["mean_weight"],
        tests_all=saved["tests_all"],
        smearing=_smearing_from_dict(saved["smearing"]),
        separation=_separation_from_dict(saved["separation"]),
    )
    return _as_shrunken(estimate, saved["shrinkage"]) if saved["shrinkage"] else estimate


def number_from_json(value: Any) -> float:
    return np.nan if value is None else float(value)  # float() reads "Infinity"


def variable_from_text(text: str) -> Variable:
    return read_variable(parse_arguments(text)[0])


def _constant_from_text(text: str) -> Variable:
    return read_constant(parse_arguments(text)[0])


def _summary_to_dict(summary: Summary) -> dict[str, Any]:
    """A number's range is some row's data, so it stays out; so do its values, unless they are few."""
    if isinstance(summary, FactorSummary):
        return {"levels": summary.levels, "counts": [summary.counts[level] for level in summary.levels]}
    return {
        "n": summary.n,
        "mean": summary.mean,
        "squares": summary.squares,
        "values": summary.few_values,
        "far": summary.far,
    } | ({"dates": "UTC" if summary.has_zone else "local"} if summary.is_date else {})


def _summary_from_dict(saved: dict[str, Any]) -> Summary:
    if "levels" in saved:
        return FactorSummary(
            dict(zip(saved["levels"], map(int, saved["counts"]), strict=True)), tuple(saved["levels"])
        )
    values = saved["values"] and frozenset(map(float, saved["values"]))
    return NumericSummary(
        int(saved["n"]),
        saved["mean"],
        saved["squares"],
        np.nan,
        np.nan,
        values,
        "dates" in saved,
        saved.get("dates") == "UTC",
        saved.get("far"),
    )


def _table_to_dict(group: tuple[str, ...], table: CrossTable) -> dict[str, Any]:
    return {
        "term": group,
        "factors": list(table.levels),
        "levels": list(table.levels.values()),
        "counts": table.counts,
    }


def _table_from_dict(saved: dict[str, Any]) -> tuple[tuple[str, ...], CrossTable]:
    levels = dict(zip(saved["factors"], saved["levels"], strict=True))
    return tuple(saved["term"]), CrossTable(levels, np.array(saved["counts"], dtype=float))
