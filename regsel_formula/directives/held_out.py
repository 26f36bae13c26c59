"""The tables of a validation: the errors on held-out rows, and the model's terms fitted to those rows."""

from collections.abc import Sequence
from dataclasses import replace
from math import isclose

import numpy as np

from regsel_formula.design.design import Design
from regsel_formula.design.encoder import Encoder
from regsel_formula.design.model_frame import ModelFrame
from regsel_formula.design.schema import summarize_frame
from regsel_formula.design.summaries import FactorSummary
from regsel_formula.directives.analysis import Analysis, ResultTable
from regsel_formula.directives.conclusion import conclude
from regsel_formula.directives.study import Study
from regsel_formula.errors import counted, listed
from regsel_formula.models.estimate import Estimate
from regsel_formula.resampling.held_out import HeldOutErrors


def errors_table(
    scheme: str, errors: HeldOutErrors, trained: Estimate, warnings: Sequence[str], notes: Sequence[str] = ()
) -> ResultTable:
    """`scheme` says how the rows were held out."""
    mspr, full, null = (errors.squares / errors.n).tolist()
    if errors.unseen:
        rows = counted(errors.unseen, "held-out row")
        notes = [
            *notes,
            f"For {rows}, the training rows lack a level or a cell. There that term gives its average.",
        ]
    if not isclose(trained.mean_weight, 1):
        notes = [*notes, "The MSE is divided by the mean weight, to be on the scale of the unweighted MSPR."]
    if mspr >= null:
        notes = [*notes, "The model predicts no better than the mean alone."]
    columns = {
        "error": ["MSE, training rows", "MSPR, this model", "MSPR, full model", "MSPR, mean alone"],
        "value": [trained.covariance.dispersion / trained.mean_weight, mspr, full, null],
        "rows": [trained.n, *[errors.n] * 3],
    }
    facts = {"mspr": mspr, "mspr_full": full, "mspr_null": null, "n": errors.n, "left_out": errors.unseen}
    points = {"observed": errors.points[0], "predicted": errors.points[1]}
    title = f"Validation: {scheme}"
    return ResultTable(
        "validation", title, columns, notes, warnings, facts | {"scheme": scheme}, points=points
    )


def with_refit(
    errors: ResultTable, trained: Analysis, encoder: Encoder, frame: ModelFrame
) -> list[ResultTable]:
    """Also fits the trained terms to the held-out rows alone. `encoder` has the training rows' candidates."""
    estimate, schema = trained.estimate, summarize_frame(frame, encoder.state)
    layout, family, chosen = encoder.layout, estimate.family, set(estimate.layout.terms)
    terms = [number for number, term in enumerate(layout.terms) if term in chosen]
    seen = {name: layout.levels[name] for name in layout.variables if name in layout.levels}
    present = {
        name: s.texts for name, s in schema.summaries.items() if name in seen and isinstance(s, FactorSummary)
    }
    both = {name: tuple(dict.fromkeys([*seen[name], *present[name]])) for name in seen}
    own = {name: tuple(filter(set(present[name]).__contains__, both[name])) for name in seen}
    summaries = {
        **encoder.summaries,
        **{name: s for name, s in schema.summaries.items() if isinstance(s, FactorSummary)},
    }
    held_out = replace(
        encoder, weight=frame.formula.weight, summaries=summaries, cross_tables=schema.cross_tables
    )
    design = Design(frame, schema, held_out)
    refit = alike = family.fitter(design.recoded(layout.terms, own), family, estimate.covariance.robust).fit(
        terms
    )
    lacking = [
        f"{name} = {text}"
        for name in estimate.layout.variables
        for text in seen.get(name, ())
        if text not in own[name]
    ]
    if lacking:  # the comparison needs the training rows' reference levels
        wider = refit.fitter.on(design.recoded(estimate.layout.terms, both))
        alike = wider.fit(wider.all_terms)
    models = {"model": trained, "refit": conclude(Study(trained.source, refit))}
    return [replace(errors, models=models), _side_by_side(trained, alike.estimate, lacking)]


def _side_by_side(trained: Analysis, held_out: Estimate, lacking: Sequence[str]) -> ResultTable:
    first, theirs, solution = trained.estimate.coef_table, trained.estimate.reported, held_out.reported
    # With aliased columns, a coefficient stands for a combination. The held-out rows must estimate the same one.
    meanings, place = np.zeros((len(theirs.kept), len(solution.kept))), held_out.layout.spec.column_indices
    columns_there = [place[name] for name in trained.estimate.layout.names]
    meanings[:, columns_there] = np.eye(len(theirs.kept)) if theirs.kept.all() else theirs.inverse @ theirs.r
    is_alike = solution.null_space.estimable(meanings)
    second = held_out.covariance.table(
        np.where(is_alike & theirs.kept, meanings @ solution.coef, np.nan), meanings @ solution.inverse
    )
    columns = {
        "coefficient": trained.estimate.layout.names,
        "training": first["estimate"],
        "training_se": first["se"],
        "held_out": second["estimate"],
        "held_out_se": second["se"],
        "p_value": np.where(trained.estimate.is_estimable, second["p_value"], np.nan),
    }
    notes, warnings = ["The p-values are the held-out rows' own, so no search has touched them."], []
    if not is_alike.all():
        why = (
            f"they have no row with {listed(lacking)}"
            if lacking
            else "a cell is empty, or columns are aliased"
        )
        warnings = [
            f"The held-out rows cannot estimate {counted(int((~is_alike).sum()), 'coefficient')}: {why}."
        ]
    return ResultTable("refit", f"Refit: {trained.formula}", columns, notes, warnings)
