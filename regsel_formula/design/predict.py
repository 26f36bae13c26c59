"""Predictions for new data: one row out for each row in."""

import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from regsel_formula.design.evaluate import is_missing
from regsel_formula.design.model import Model
from regsel_formula.design.recipe import columns_of, needed_columns, require_columns
from regsel_formula.design.rows import Frame, RowFault, frames_of, locating
from regsel_formula.errors import RegselError, RegselWarning, suggest
from regsel_formula.language.variables import Variable
from regsel_formula.linalg.arrays import Bools, Floats
from regsel_formula.linalg.threads import threads_for
from regsel_formula.parallel import ahead
from regsel_formula.tables.model import Labels, Request, Table, level_text


def predict(
    model: Model, table: Table, interval: str | None, level: float, unseen: str
) -> Iterator[pd.DataFrame]:
    """Some rows at a time, with the column `fit`, and with an interval `lower` and `upper`."""
    _check_choice("interval", interval, ("confidence", "prediction", None))
    _check_choice("unseen", unseen, ("error", "nan"))
    if not isinstance(level, float) or not 0 < level < 1:
        raise RegselError(f"level={level!r} is not between 0 and 1. For a 95% interval, give 0.95.")
    blueprint = model.blueprint
    require_columns(blueprint.inputs, table.names)
    request = request_for(blueprint.inputs, blueprint.factor_columns, table)
    scan, doubtful = table.scan(request), 0
    # Where a bad input is sure to spoil its prediction, only spoilt predictions need the inputs checked.
    shows_faults = model.fit.kept.all() and all(variable.column for variable in blueprint.inputs)

    def predicted(frame: Frame) -> tuple[dict[str, Floats], int]:
        frame = frame.ordered(blueprint.orders)
        if not shows_faults:
            return predict_frame(model, frame, interval, level, _check_frame(model, frame, unseen))
        columns, count = predict_frame(model, frame, interval, level)
        if not np.isfinite(columns["fit"]).all():
            blank = _check_frame(model, frame, unseen)
            columns = {name: np.where(blank, np.nan, values) for name, values in columns.items()}
        return columns, count

    with locating(scan):
        for chunk in scan.chunks():
            with threads_for(len(chunk.index), blueprint.layout.width):
                for frame, (columns, count) in ahead(predicted, frames_of(chunk)):
                    doubtful += count
                    yield pd.DataFrame(columns, index=frame.index, copy=False)
    if interval == "prediction" and not 0.9 < model.mean_weight < 1.1:
        warnings.warn(
            f"These intervals are for new rows of weight 1, and the fitted weights average {model.mean_weight:.4g}. "
            f"For a typical row's, fit with the weights divided by {model.mean_weight:.4g}.",
            RegselWarning,
            stacklevel=4,
        )
    if doubtful:
        warnings.warn(
            f"{doubtful:,} of the new rows lie where the data gave no information, as in an empty cell: their "
            "predictions take the aliased coefficients as zero. Drop the aliased terms, or distrust those rows.",
            RegselWarning,
            stacklevel=4,
        )


def request_for(variables: Iterable[Variable], as_factor: frozenset[str], table: Table) -> Request:
    names = columns_of(variables, frozenset(table.names))
    # Even a model of the mean alone must read something, to count the rows.
    return Request(names, as_factor) if names else Request(table.names[:1], frozenset(table.names[:1]))


def _check_frame(model: Model, frame: Frame, unseen: str) -> Bools:
    """Refuses what has no prediction, and marks the rows with a missing input."""
    blueprint, blank = model.blueprint, np.zeros(len(frame), dtype=bool)
    evaluator = frame.evaluator(blueprint.scales)
    for name in needed_columns(blueprint.inputs, frozenset(frame.columns)):
        blank |= is_missing(frame.columns[name])
    for name, value in blueprint.values(evaluator).items():
        if name not in blueprint.layout.levels:
            frame.check_finite(blueprint.variables[name], value, exempt=blank)
        elif unseen == "error" and (value == -2).any():
            raise _unseen_level(model, frame, name, int(np.argmax(value == -2)))
    for offset in blueprint.offsets:
        frame.check_finite(offset, evaluator.numbers(offset.node), exempt=blank)
    return blank


def predict_frame(
    model: Model, frame: Frame, interval: str | None = None, level: float = 0.95, blank: Bools | None = None
) -> tuple[dict[str, Floats], int]:
    """The columns, and how many of the rows are not estimable. Blank rows and unseen levels get NaN."""
    blueprint, fit = model.blueprint, model.fit
    evaluator = frame.evaluator(blueprint.scales)
    values, blank = blueprint.values(evaluator), np.zeros(len(frame), dtype=bool) if blank is None else blank
    for name in values.keys() & blueprint.layout.levels.keys():
        blank = blank | (values[name] < 0)
    mean, variance, doubtful = np.empty(len(frame)), np.empty(len(frame)), 0
    with np.errstate(invalid="ignore"), threads_for(len(frame), blueprint.layout.width):
        for rows, block in blueprint.blocks(values, mean):
            mean[rows] = model.predict(block)
            doubtful += int((~fit.estimable(block[:, blueprint.layout.first : -1]) & ~blank[rows]).sum())
            if interval:
                variance[rows] = model.variance(model.coordinates(block))
        mean += blueprint.offset(evaluator)
        mean[blank] = np.nan
        if not interval:
            return {"fit": mean}, doubtful
        margin = model.quantile(level) * np.sqrt(variance + fit.mse * (interval == "prediction"))
    return {"fit": mean, "lower": mean - margin, "upper": mean + margin}, doubtful


def _unseen_level(model: Model, frame: Frame, name: str, row: int) -> RowFault:
    column = frame.evaluator(model.blueprint.scales).value(model.blueprint.variables[name])
    level = level_text(column.levels[column.codes[row]] if isinstance(column, Labels) else float(column[row]))
    return RowFault(
        f'{name} has the level "{level}", which the model has not seen, in',
        frame.index[row],
        f"{suggest(level, model.blueprint.layout.levels[name], 'levels')} "
        'To get NaN for such rows, give unseen="nan" (--unseen nan).',
    )


def _check_choice(option: str, value: Any, choices: tuple[str | None, ...]) -> None:
    if value not in choices:
        raise RegselError(f"There is no {option}={value!r}. {suggest(str(value), filter(None, choices))}")
