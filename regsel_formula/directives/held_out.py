"""The tables of a validation: the errors on held-out rows, and the model's terms fitted to those rows."""

from collections.abc import Sequence
from dataclasses import replace
from math import isclose

import numpy as np

from regsel_formula.design.encoder import Encoder
from regsel_formula.design.model_frame import ModelFrame
from regsel_formula.directives.analysis import Analysis, ResultTable
from regsel_formula.directives.conclusion import conclude
from regsel_formula.directives.study import Study
from regsel_formula.errors import counted, listed
from regsel_formula.inference.refit import comparable_table, lacking_levels, refit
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
    """The table of errors, now with the two fits; and their coefficients side by side."""
    estimate, fit = trained.estimate, refit(trained.estimate, encoder, frame)
    table, is_estimable = comparable_table(estimate, fit)
    columns = {
        "coefficient": estimate.layout.names,
        "training": estimate.coef_table["estimate"],
        "training_se": estimate.coef_table["se"],
        "held_out": table["estimate"],
        "held_out_se": table["se"],
        "p_value": np.where(estimate.is_estimable, table["p_value"], np.nan),
    }
    notes, warnings = ["The p-values are the held-out rows' own, so no search has touched them."], []
    if count := int((~is_estimable).sum()):
        lacking = listed(f"{name} = {level}" for name, level in lacking_levels(estimate, fit))
        why = f"they have no row with {lacking}" if lacking else "a cell is empty, or columns are aliased"
        warnings = [f"The held-out rows cannot estimate {counted(count, 'coefficient')}: {why}."]
    models = {"model": trained, "refit": conclude(Study(trained.source, fit))}
    return [
        replace(errors, models=models),
        ResultTable("refit", f"Refit: {trained.formula}", columns, notes, warnings),
    ]
