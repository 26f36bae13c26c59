"""Predictions for new data: one row out for each row in."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from math import isfinite
from numbers import Real

import numpy as np
import pandas as pd

from regsel_formula.design.batch import Batch, batches_of, locating
from regsel_formula.design.encoder import Encoder, LargeFactor
from regsel_formula.design.evaluate import is_missing, recode
from regsel_formula.design.formula import absent_columns
from regsel_formula.design.model_frame import check_weights
from regsel_formula.design.new_rows import checked_gaps, scan_inputs
from regsel_formula.design.summaries import NumericSummary
from regsel_formula.errors import DataError, ModelError, RegselError, RegselWarning, suggest
from regsel_formula.language.variables import Variable
from regsel_formula.linalg.absorbed_solution import AbsorbedColumns
from regsel_formula.linalg.arrays import Bools, Floats
from regsel_formula.linalg.solution import NullSpace
from regsel_formula.linalg.sparse_rows import Matrix
from regsel_formula.linalg.threads import threads_for
from regsel_formula.models.estimate import SCALES, Estimate, PointEstimate
from regsel_formula.models.links import IDENTITY
from regsel_formula.models.margins import Points, averaged_rows, pieces
from regsel_formula.parallel import ahead
from regsel_formula.tables.model import Labels, Scan, Table


@dataclass(frozen=True, slots=True)
class PredictionOptions:
    """The arguments of `predict`, checked."""

    interval: str | None = None
    level: float = 0.95
    unseen: str = "error"
    weight: float | None = None
    scale: str | None = None

    def __post_init__(self) -> None:
        for option, choices in [
            ("interval", ("confidence", "prediction", None)),
            ("unseen", ("error", "nan")),
            ("scale", (*SCALES, None)),
        ]:
            if (value := getattr(self, option)) not in choices:
                raise RegselError(
                    f"There is no {option}={value!r}. {suggest(str(value), filter(None, choices))}"
                )
        if not isinstance(self.level, Real) or not 0 < self.level < 1:
            raise RegselError(f"level={self.level!r} is not between 0 and 1. For a 95% interval, give 0.95.")
        if self.weight is not None and self.interval != "prediction":
            raise RegselError(
                'weight= applies only to prediction intervals. Give interval="prediction", or remove it.'
            )
        if self.weight is not None and not (isinstance(self.weight, Real) and 0 < self.weight < np.inf):
            raise RegselError(
                f"weight={self.weight!r} is not a positive number. For a row of weight 1, give 1."
            )

    def check(self, estimate: Estimate) -> None:
        """Refuse what this model cannot give."""
        if self.interval:
            estimate.require("limits for its predictions", "errors")
        if self.interval == "prediction" and not estimate.family.is_normal:
            raise ModelError(
                f"A prediction interval needs normal errors, and this model has family({estimate.family.name}). "
                'For the limits of the mean, give interval="confidence" (--interval confidence).'
            )
        estimate.check_scale(self.scale)

    def row_weight(self, estimate: Estimate, table: Table) -> Variable | None:
        """The expression that gives each new row its weight, if that is needed for its spread."""
        encoder = estimate.encoder
        if self.interval != "prediction" or self.weight is not None or not encoder.weight:
            return None
        if absent := absent_columns([encoder.weight], table.names):
            raise DataError(
                f"A prediction interval needs each new row's weight, {encoder.weight.text}, and the new data has no "
                f'column "{absent[0]}". Add it, or give all the rows one weight: weight=1 (--weight 1).'
            )
        return encoder.weight

    @property
    def columns(self) -> list[str]:
        return ["fit", "lower", "upper"] if self.interval else ["fit"]


@dataclass(frozen=True, slots=True)
class Trouble:
    """A warning about some new rows. Equal ones are counted together, and keep the `example` of the first.

    Attributes:
        verbs: For one row, and for several.
    """

    verbs: tuple[str, str]
    rest: str
    example: str = field(default="", compare=False)

    def text(self, count: int) -> str:
        return f"{count:,} of the new rows {self.verbs[count > 1]} {self.rest} {self.example}".strip()


# The columns of a batch's predictions, and how many of its rows each warning is about.
type Predictions = tuple[dict[str, Floats], Counter[Trouble]]
_LIE, _HAVE = ("lies", "lie"), ("has", "have")
_NOT_ESTIMABLE = Trouble(
    _LIE,
    "where the data gave no information, as in an empty cell. "
    "There a term gives its average contribution, and no interval.",
)
_PAST_POLE = Trouble(
    _HAVE,
    "an infinite mean, as a residual takes such a row past the range of the left side. "
    "A negative power has such an end, and the logarithm has none.",
)
_NO_MEAN = Trouble(
    _LIE, "where the model has no mean, as its linear predictor has passed 0. Such a row gets NaN."
)


def predict(estimate: Estimate, table: Table, options: PredictionOptions) -> Iterator[pd.DataFrame]:
    options.check(estimate)
    scan = scan_inputs(table, [estimate.encoder], weight=options.row_weight(estimate, table))
    return predict_scan(scan, partial(predict_batch, estimate, options), estimate.layout.width)


def predict_scan(scan: Scan, of_batch: Callable[[Batch], Predictions], width: int) -> Iterator[pd.DataFrame]:
    """Some rows at a time, on the table's own index. `width` is that of the design matrix."""
    troubles: Counter[Trouble] = Counter()
    with locating(scan):
        for chunk in scan.chunks():
            with threads_for(len(chunk.index), width):
                for batch, (columns, counts) in ahead(of_batch, batches_of(chunk)):
                    troubles += counts
                    yield pd.DataFrame(columns, index=batch.index, copy=False)
    for trouble, count in troubles.items():
        warnings.warn(trouble.text(count), RegselWarning, stacklevel=4)


def predict_batch(estimate: Estimate, options: PredictionOptions, batch: Batch) -> Predictions:
    encoder, covariance = estimate.encoder, estimate.covariance
    batch, variance = encoder.new_batch(batch, options.unseen), np.empty(len(batch))

    def note_variance(rows: slice, block: Matrix) -> None:
        variance[rows] = covariance.variances(estimate.coordinates(block))

    linear, is_estimable = linear_predictor(
        estimate.point, batch, note_variance if options.interval else None
    )
    # Where a bad input is sure to spoil its prediction, only spoilt predictions need the inputs checked.
    shows_faults = estimate.solution.kept.all() and all(variable.column for variable in encoder.inputs)
    if not (shows_faults and np.isfinite(linear).all()):
        linear[checked_gaps(encoder, batch, options.unseen)] = np.nan
    if len(hard := np.flatnonzero(~is_estimable & ~np.isnan(linear))):
        linear[hard], variance[hard] = _from_averages(estimate.point, batch.take(hard)), np.nan
    link, is_smeared = estimate.link_to(options.scale), options.scale == "response" and estimate.smearing
    columns, troubles = {"fit": link.mean(linear)}, Counter({_NOT_ESTIMABLE: len(hard)})
    has_no_mean = np.isnan(columns["fit"]) > np.isnan(linear) if link is not IDENTITY else False
    troubles.update(_far_outside(encoder, batch))
    troubles[_NO_MEAN] = int(np.count_nonzero(has_no_mean))
    troubles[_PAST_POLE] = int(np.count_nonzero(np.isinf(columns["fit"]))) if is_smeared else 0
    if options.interval:
        with np.errstate(invalid="ignore", divide="ignore"):
            if options.interval == "prediction":
                weights = options.weight or _weights(encoder, batch, ~np.isnan(linear))
                variance += covariance.dispersion / weights
                # The limits of one row are quantiles, which any monotone function carries over as they are.
                link = replace(link, inverse=encoder.inverse) if is_smeared else link
            margin = covariance.quantile(float(options.level)) * np.sqrt(variance)
            linear = np.where(np.isinf(linear) | has_no_mean, np.nan, linear)
            columns["lower"], columns["upper"] = link.interval(linear, margin)
    return columns, troubles


def _far_outside(encoder: Encoder, batch: Batch) -> dict[Trouble, int]:
    """For each variable of which some of these rows are, the warning and their count."""
    evaluator, found = batch.evaluator(encoder.state), {}
    for name in encoder.layout.variables if len(batch) else ():
        if isinstance(summary := encoder.summaries.get(name), NumericSummary) and (far := summary.far):
            nearer = summary.sd * (name in encoder.layout.powered)  # a polynomial goes astray sooner
            low, high = far[0] + nearer, far[1] - nearer
            values = evaluator.numbers(encoder.variables[name].node)
            is_clear = low <= values.min() and values.max() <= high  # not so with a NaN
            if not is_clear and len(beyond := values[(values < low) | (values > high)]):
                side, bound = ("below", low) if beyond[0] < low else ("above", high)
                example = (
                    f"The value {summary.shown(beyond[0])} is {side} the bound of {summary.shown(bound)}"
                )
                if isfinite(summary.low):
                    example += f", and the data run from {summary.shown(summary.low)} to {summary.shown(summary.high)}"
                rest = f"a value of {name} far outside the data, where only the model's form speaks."
                found[Trouble(_HAVE, rest, f"{example}.")] = len(beyond)
    return found


def _weights(encoder: Encoder, batch: Batch, wanted: Bools) -> Floats | float:
    """NaN where a column of the weight is missing."""
    if not encoder.weight:
        return 1.0
    for column in batch.columns.keys() & set(encoder.weight.columns):
        wanted = wanted & ~np.asarray(is_missing(batch.columns[column]))
    weights = batch.evaluator({}).numbers(encoder.weight.node)
    check_weights(batch, encoder.weight, weights, wanted)
    return weights


def predict_every_row(model: PointEstimate, batch: Batch) -> tuple[Floats, Bools]:
    """The linear predictor of rows without gaps; and which have a level or a cell that the model has not seen."""
    linear, is_estimable = linear_predictor(model, batch)
    if (is_unseen := ~is_estimable | np.isnan(linear)).any():
        linear[is_unseen] = _from_averages(model, batch.take(np.flatnonzero(is_unseen)))
    return linear, is_unseen


def _from_averages(model: PointEstimate, batch: Batch) -> Floats:
    if (large := model.encoder.apart) and not model.separation:
        columns = large.columns.of_coefficients(model.encoder.layout.first)
        if model.estimable_coefficients()[columns.dummies].all():
            return _beside_levels(model.balanced, large, columns, batch)
    points = Points(len(batch), batch.columns)
    by_piece = (averaged_rows(model, points.take(rows)) for rows in pieces(len(batch), len(model.coef)))
    return np.concatenate(
        [_at_limit(model.balanced.linear(rows) + rows[:, -1], model.ends(rows)) for rows in by_piece]
    )


def _beside_levels(
    model: PointEstimate, large: LargeFactor, columns: AbsorbedColumns, batch: Batch
) -> Floats:
    """The same, where a large factor has no part in any aliasing, and so is averaged by itself."""
    encoder, others, effects = model.encoder, columns.others, columns.by_level(model.coef)
    null_space = NullSpace(*(part[others] for part in model.null_space))
    rest = replace(model, encoder=large.rest, coef=model.coef[others], null_space=null_space, solution=None)
    levels, counts = encoder.layout.levels[large.name], encoder.summaries[large.name].counts
    seen = recode(Labels(np.arange(len(counts)), tuple(counts)), levels)
    codes = recode(batch.evaluator(encoder.state).value(encoder.variables[large.name]), levels)
    average = np.average(effects[seen], weights=list(counts.values()))
    return np.asarray(
        _from_averages(rest, batch) + np.where(codes < 0, average, effects[np.maximum(codes, 0)])
    )


def _at_limit(linear: Floats, ends: Floats | float) -> Floats:
    """Where the data leave its sign open, a prediction that runs away keeps the side that it is on."""
    return linear + np.where(np.isnan(ends), np.copysign(np.inf, linear), ends)


def linear_predictor(
    model: PointEstimate, batch: Batch, visit: Callable[[slice, Matrix], None] | None = None
) -> tuple[Floats, Bools]:
    """Its value in each row, NaN for a missing or unseen level; and whether the row is estimable.

    `visit` is also given each block of the design matrix, and may overwrite it.
    """
    encoder, evaluator = model.encoder, batch.evaluator(model.encoder.state)
    values, linear = encoder.values(evaluator), np.empty(len(batch))
    is_estimable, ends = np.empty(len(batch), bool), np.empty(len(batch))
    with np.errstate(invalid="ignore"):
        for rows, block in model.blocks(values, linear):
            linear[rows], is_estimable[rows] = model.linear(block), model.estimable(block)
            if model.separation:
                ends[rows] = model.ends(block)
            if visit:
                visit(rows, block)
        linear += encoder.offset(evaluator)
        if model.separation:
            linear = _at_limit(linear, ends)
    linear[encoder.layout.lacks_level(values)] = np.nan
    return linear, is_estimable
