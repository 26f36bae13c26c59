"""The pass over the rows that gives a model of a transformed response its Smearing."""

from functools import partial
from typing import Any

import numpy as np

from regsel_formula.design.batch import Batch
from regsel_formula.design.design import Design
from regsel_formula.linalg.quadrature import Quadrature
from regsel_formula.models.estimate import PointEstimate
from regsel_formula.models.prediction import linear_predictor
from regsel_formula.models.smearing import Smearing


def find_smearing(model: PointEstimate, design: Design) -> Smearing | None:
    """None unless the model is by least squares, and its left side's inverse gives every row its own value back."""
    if model.encoder.response.column or not (model.family.is_normal and model.encoder.inverse.steps):
        return None
    own, null, is_undone = design.frame.reduce(partial(_of_batch, model), _merge, "smearing")
    return Smearing(own, null) if is_undone else None


def _of_batch(model: PointEstimate, batch: Batch) -> tuple[Any, ...]:
    encoder = model.encoder
    _, y, offset, _, _ = encoder.observations(batch)
    inner = batch.evaluator(encoder.state).numbers(encoder.inverse.inner)
    own, null = (y - linear for linear in (linear_predictor(model, batch)[0], model.null_intercept + offset))
    is_undone = (np.abs(encoder.inverse(y) - inner) <= 1e-4 * np.abs(inner).max()).all()
    return Quadrature.of(own), Quadrature.of(null), is_undone


def _merge(a: tuple[Any, ...], b: tuple[Any, ...]) -> tuple[Any, ...]:
    return a[0].merge(b[0]), a[1].merge(b[1]), a[2] and b[2]
