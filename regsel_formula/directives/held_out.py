"""The tables of a validation: the errors on held-out rows, and the model's terms fitted to those rows."""

from collections.abc import Sequence
from dataclasses import replace
from math import isclose

import numpy as np

from regsel_formula.design.encoder import Encoder
from regsel_formula.design.model_frame import ModelFrame
from regsel_formula.design.response import is_zero_or_one
from regsel_formula.directives.analysis import Analysis, Columns, ResultTable
from regsel_formula.directives.conclusion import conclude
from regsel_formula.directives.study import Study
from regsel_formula.errors import counted, listed
from regsel_formula.inference.refit import comparable_table, lacking_levels, refit
from regsel_formula.language.variables import estimates_power
from regsel_formula.models.estimate import Estimate
from regsel_formula.resampling.predictions import HeldOut


def error_tables(
    scheme: str, held_out: HeldOut, trained: Estimate, warnings: Sequence[str], notes: Sequence[str] = ()
) -> list[ResultTable]:
    """The errors; then for a binomial model, the calibration. `scheme` says how the rows were held out."""
    errors = held_out.errors
    mspr, full, null = squares = (errors.squares / errors.n).tolist()
    family, notes, calibration = trained.family, list(notes), []
    facts = {"mspr": mspr, "mspr_full": full, "mspr_null": null, "n": errors.n, "left_out": errors.unseen}
    facts |= {"mae": errors.absolute / errors.n, "slope": held_out.slope(family)}
    measures = {
        "RMSE": mspr**0.5,
        "MAE": facts["mae"],
        "R2": 1 - mspr / null if null else np.nan,
        "calibration slope": facts["slope"],
    }
    if known := [f"{name} {value:.4g}" for name, value in measures.items() if np.isfinite(value)]:
        notes.insert(0, f"On the held-out rows this model has {listed(known)}.")
    if facts["slope"] < 0 and "folds" in scheme:
        notes.append(
            "Pooled folds give a model that predicts nothing a negative slope, as each lacks its own rows."
        )
    if errors.unseen:
        rows = counted(errors.unseen, "held-out row")
        notes.append(
            f"For {rows}, the training rows lack a level or a cell. There that term gives its average."
        )
    own, unit = (errors.own_squares / errors.n).tolist(), trained.encoder.inverse.name
    if trained.smearing:
        facts |= dict(zip(("mspr_response", "mspr_full_response", "mspr_null_response"), own, strict=True))
        if np.inf in own:
            notes.append(
                "An error is infinite, as a negative power takes some held-out rows past its pole. "
                "The logarithm has none."
            )
    if trained.smearing and estimates_power(trained.encoder.response.node):
        columns: Columns = {
            "model": ["this model", "full model", "mean alone"],
            f"MSPR of {unit}": squares,
            f"root, in units of {unit}": np.sqrt(own),
            "rows": [errors.n] * 3,
        }
        notes.append(f"Each training part has its own power, so the errors are of {unit} itself.")
    elif family.is_normal:
        columns = {
            "error": ["MSE, training rows", "MSPR, this model", "MSPR, full model", "MSPR, mean alone"],
            "value": [trained.covariance.dispersion / trained.mean_weight, *squares],
            **({f"root, in units of {unit}": np.sqrt([np.nan, *own])} if trained.smearing else {}),
            "rows": [trained.n, *[errors.n] * 3],
        }
        if not isclose(trained.mean_weight, 1):
            notes.append("The MSE is divided by the mean weight, to be on the scale of the unweighted MSPR.")
    else:
        deviances = (errors.deviances / errors.n).tolist()
        facts |= dict(zip(("deviance", "deviance_full", "deviance_null"), deviances, strict=True))
        is_binary = family.is_binomial and is_zero_or_one(errors.points[0])
        columns = {
            "model": ["this model", "full model", "mean alone"],
            "deviance": deviances,
            "Brier" if is_binary else "MSPR": squares,
            "rows": [errors.n] * 3,
        }
        if np.inf in deviances[:2]:
            cure = " firth=true prevents that." * family.is_binomial
            notes.append(f"A deviance is infinite, as a fit gave no chance to a held-out response.{cure}")
    if family.is_binomial:
        facts["auc"], bins = errors.probabilities.summary()
        pooled = ", or less when folds are pooled, as each is predicted without its own events" * (
            "folds" in scheme
        )
        notes.append(
            f"The area under the ROC curve (AUC) is {facts['auc']:.3f}. Chance gives 0.5{pooled}."
            if facts["auc"] >= 0
            else "The held-out rows are all of one class, so there is no ROC curve."
        )
        calibration = [
            ResultTable("calibration", "Calibration: held-out rows, by predicted probability", bins)
        ]
    if null <= mspr < np.inf:
        notes.append("The model predicts no better than the mean alone.")
    points = None if family.is_binomial else {"observed": errors.points[0], "predicted": errors.points[1]}
    title = f"Validation: {scheme}"
    return [
        ResultTable(
            "validation",
            title,
            columns,
            notes,
            warnings,
            facts | {"scheme": scheme},
            points=points,
            predictions=held_out.table,
        ),
        *calibration,
    ]


def with_refit(
    errors: Sequence[ResultTable], trained: Analysis, encoder: Encoder, frame: ModelFrame, is_chosen: bool
) -> list[ResultTable]:
    """The tables of errors, now with the two fits; and their coefficients side by side."""
    estimate, fit = trained.estimate, refit(trained.estimate, encoder, frame)
    table, is_estimable = comparable_table(estimate, fit)
    columns = {
        "coefficient": estimate.layout.names,
        "training": estimate.coef_table["estimate"],
        **({} if estimate.covariance.gives == "nothing" else {"training_se": estimate.coef_table["se"]}),
        "held_out": table["estimate"],
        "held_out_se": table["se"],
        "p_value": np.where(estimate.is_estimable, table["p_value"], np.nan),
    }
    notes = ["The p-values are the held-out rows' own" + ", so no search has touched them" * is_chosen + "."]
    warnings = []
    if count := int((~is_estimable).sum()):
        lacking = listed(f"{name} = {level}" for name, level in lacking_levels(estimate, fit))
        why = f"they have no row with {lacking}" if lacking else "a cell is empty, or columns are aliased"
        why = "they are too few" if fit.estimate.rank == fit.estimate.n and not lacking else why
        warnings = [f"The held-out rows cannot estimate {counted(count, 'coefficient')}: {why}."]
    models = {"model": trained, "refit": conclude(Study(trained.source, fit))}
    formula = "its terms, unshrunken on the held-out rows" if estimate.is_shrunken else trained.formula
    return [
        replace(errors[0], models=models),
        *errors[1:],
        ResultTable("refit", f"Refit: {formula}", columns, notes, warnings),
    ]
