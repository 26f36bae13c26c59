"""The tables of a validation: the errors on held-out rows, and the model's terms fitted to those rows."""

from collections.abc import Sequence
from dataclasses import replace
from math import isclose

import numpy as np

from regsel_formula.design.batch import Batch
from regsel_formula.design.design import Design
from regsel_formula.design.encoder import Encoder
from regsel_formula.design.materializer import build_layout
from regsel_formula.design.model_frame import ModelFrame
from regsel_formula.design.schema import summarize_frame
from regsel_formula.design.summaries import FactorSummary
from regsel_formula.directives.analysis import Analysis, ResultTable
from regsel_formula.directives.conclusion import conclude
from regsel_formula.directives.study import Study
from regsel_formula.errors import ModelError, counted, listed
from regsel_formula.models.estimate import Estimate
from regsel_formula.resampling.held_out import HeldOutErrors


def errors_table(
    scheme: str, errors: HeldOutErrors, trained: Estimate, warnings: Sequence[str], notes: Sequence[str] = ()
) -> ResultTable:
    """`scheme` says how the rows were held out."""
    if not errors.n:
        raise ModelError(
            "No held-out row can be predicted: each has a level that its training rows lack. "
            "Leave that factor out, or hold rows out in another way."
        )
    mspr, full, null = (errors.squares / errors.n).tolist()
    if errors.left_out:
        lost = f"{counted(errors.left_out, 'held-out row')} had a level that the training rows lack, and did not count."
        warnings = [*warnings, lost]
    if errors.doubtful:
        rows = counted(errors.doubtful, "held-out row")
        notes = [
            *notes,
            f"For {rows} the training rows gave no information, as in an empty cell; they still count.",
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
    facts = {"mspr": mspr, "mspr_full": full, "mspr_null": null, "n": errors.n, "left_out": errors.left_out}
    points = {"observed": errors.points[0], "predicted": errors.points[1]}
    title = f"Validation: {scheme}"
    return ResultTable(
        "validation", title, columns, notes, warnings, facts | {"scheme": scheme}, points=points
    )


def with_refit(
    errors: ResultTable, trained: Analysis, encoder: Encoder, frame: ModelFrame
) -> list[ResultTable]:
    """Also fits the trained terms to the held-out rows alone. `encoder` has the training rows' candidates."""
    layout, estimate, encoder = (
        encoder.layout,
        trained.estimate,
        replace(encoder, weight=frame.formula.weight),
    )

    def with_known_levels(batch: Batch) -> Batch:
        is_unseen = layout.lacks_level(encoder.values(batch.evaluator(encoder.state)))
        return batch.take(np.flatnonzero(~np.broadcast_to(is_unseen, len(batch))))

    frame, chosen = frame.sample(with_known_levels), set(estimate.layout.terms)
    schema = summarize_frame(frame, encoder.state)
    terms = [number for number, term in enumerate(layout.terms) if term in chosen]
    fitter = estimate.family.fitter(
        Design(frame, schema, encoder), estimate.family, estimate.covariance.robust
    )
    own = alike = fitter.fit(terms)
    present = {name: s.texts for name, s in schema.summaries.items() if isinstance(s, FactorSummary)}
    factors = [name for name in layout.variables if name in layout.levels]
    levels = {name: tuple(text for text in layout.levels[name] if text in present[name]) for name in factors}
    lacking = {name: [text for text in layout.levels[name] if text not in levels[name]] for name in factors}
    if any(lacking.values()):
        smaller = build_layout(layout.terms, layout.intercept, encoder.variables, levels)
        own = fitter.on(Design(frame, schema, replace(encoder, layout=smaller))).fit(terms)
    named = [f"{name} = {text}" for name in estimate.layout.variables for text in lacking.get(name, ())]
    models = {"model": trained, "refit": conclude(Study(trained.source, own))}
    return [replace(errors, models=models), _side_by_side(trained, alike.estimate, named)]


def _side_by_side(trained: Analysis, held_out: Estimate, lacking: Sequence[str]) -> ResultTable:
    first, theirs, solution = trained.estimate.coef_table, trained.estimate.reported, held_out.reported
    # With aliased columns, a coefficient stands for a combination. The held-out rows must estimate the same one.
    meanings = np.eye(len(solution.kept)) if theirs.kept.all() else theirs.inverse @ theirs.r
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
        "p_value": second["p_value"],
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
