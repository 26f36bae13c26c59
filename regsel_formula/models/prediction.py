"""Predictions for new data: one row out for each row in."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from regsel_formula.design.batch import Batch, batches_of, locating
from regsel_formula.design.new_rows import checked_gaps, scan_inputs
from regsel_formula.errors import RegselError, RegselWarning, suggest
from regsel_formula.linalg.arrays import Bools, Floats
from regsel_formula.linalg.threads import threads_for
from regsel_formula.models.estimate import Estimate, Predictor
from regsel_formula.parallel import ahead
from regsel_formula.tables.model import Scan, Table


@dataclass(frozen=True, slots=True)
class PredictionOptions:
    """The arguments of `predict`, checked."""

    interval: str | None = None
    level: float = 0.95
    unseen: str = "error"

    def __post_init__(self) -> None:
        for option, choices in [
            ("interval", ("confidence", "prediction", None)),
            ("unseen", ("error", "nan")),
        ]:
            if (value := getattr(self, option)) not in choices:
                raise RegselError(
                    f"There is no {option}={value!r}. {suggest(str(value), filter(None, choices))}"
                )
        if not isinstance(self.level, float) or not 0 < self.level < 1:
            raise RegselError(f"level={self.level!r} is not between 0 and 1. For a 95% interval, give 0.95.")

    @property
    def columns(self) -> list[str]:
        return ["fit", "lower", "upper"] if self.interval else ["fit"]


# The columns of a batch's predictions, and how many of its rows are not estimable.
Predictions = tuple[dict[str, Floats], int]


def predict(estimate: Estimate, table: Table, options: PredictionOptions) -> Iterator[pd.DataFrame]:
    scan = scan_inputs(table, [estimate.encoder])
    if options.interval == "prediction" and not 0.9 < estimate.mean_weight < 1.1:
        warnings.warn(
            f"These intervals are for new rows of weight 1, and the fitted weights average {estimate.mean_weight:.4g}. "
            f"For a typical row's, fit with the weights divided by {estimate.mean_weight:.4g}.",
            RegselWarning,
            stacklevel=4,
        )
    return predict_scan(scan, partial(predict_batch, estimate, options), estimate.layout.width)


def predict_scan(scan: Scan, of_batch: Callable[[Batch], Predictions], width: int) -> Iterator[pd.DataFrame]:
    """Some rows at a time, on the table's own index. `width` is that of the design matrix."""
    not_estimable = 0
    with locating(scan):
        for chunk in scan.chunks():
            with threads_for(len(chunk.index), width):
                for batch, (columns, count) in ahead(of_batch, batches_of(chunk)):
                    not_estimable += count
                    yield pd.DataFrame(columns, index=batch.index, copy=False)
    if not_estimable:
        warnings.warn(
            f"{not_estimable:,} of the new rows lie where the data gave no information, as in an empty cell: their "
            "predictions take the aliased coefficients as zero. Drop the aliased terms, or distrust those rows.",
            RegselWarning,
            stacklevel=4,
        )


def predict_batch(estimate: Estimate, options: PredictionOptions, batch: Batch) -> Predictions:
    encoder, covariance, mean_of = estimate.encoder, estimate.covariance, estimate.family.inverse_link
    batch, variance = batch.ordered(encoder.orders, options.unseen), np.empty(len(batch))

    def note_variance(rows: slice, block: Floats) -> None:
        variance[rows] = covariance.variances(estimate.coordinates(block))

    linear, is_estimable = linear_predictor(
        estimate.predictor, batch, note_variance if options.interval else None
    )
    # Where a bad input is sure to spoil its prediction, only spoilt predictions need the inputs checked.
    shows_faults = estimate.solution.kept.all() and all(variable.column for variable in encoder.inputs)
    if not (shows_faults and np.isfinite(linear).all()):
        linear[checked_gaps(encoder, batch, options.unseen)] = np.nan
    columns = {"fit": mean_of(linear)}
    if options.interval:
        variance += covariance.dispersion * (options.interval == "prediction")
        with np.errstate(invalid="ignore"):
            margin = covariance.quantile(options.level) * np.sqrt(variance)
        columns |= {"lower": mean_of(linear - margin), "upper": mean_of(linear + margin)}
    return columns, int(np.count_nonzero(~np.isnan(linear[~is_estimable])))


def linear_predictor(
    predictor: Predictor, batch: Batch, visit: Callable[[slice, Floats], None] | None = None
) -> tuple[Floats, Bools]:
    """Its value in each row, NaN for a missing or unseen level; and whether the row is estimable.

    `visit` is also given each block of the design matrix, and may overwrite it.
    """
    encoder, evaluator = predictor.encoder, batch.evaluator(predictor.encoder.state)
    values, linear, is_estimable = encoder.values(evaluator), np.empty(len(batch)), np.empty(len(batch), bool)
    with np.errstate(invalid="ignore"):
        for rows, block in encoder.blocks(values, linear):
            linear[rows], is_estimable[rows] = predictor.linear(block), predictor.estimable(block)
            if visit:
                visit(rows, block)
        linear += encoder.offset(evaluator)
    linear[encoder.layout.lacks_level(values)] = np.nan
    return linear, is_estimable
