"""Predicting for a formula with `by`: each row goes to its own group's model, in one pass."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from regsel_formula.design.batch import Batch, RowError
from regsel_formula.design.evaluate import UNSEEN, recode
from regsel_formula.design.new_rows import scan_inputs
from regsel_formula.design.partition import split_by
from regsel_formula.directives.analysis import GroupedAnalysis
from regsel_formula.errors import ModelError, suggest
from regsel_formula.language.variables import estimates_power
from regsel_formula.models.prediction import (
    PredictionOptions,
    Predictions,
    Trouble,
    predict_batch,
    predict_scan,
)
from regsel_formula.tables.model import Table, level_text


def predict_by_group(
    grouped: GroupedAnalysis, table: Table, options: PredictionOptions
) -> Iterator[pd.DataFrame]:
    estimates = [analysis.estimate for analysis in grouped.groups.values()]
    for estimate in estimates:
        options.check(estimate)
    encoders = [estimate.encoder for estimate in estimates]
    if options.scale != "response" and estimates_power((response := encoders[0].response).node):
        raise ModelError(
            f"Each group has its own power of {response.name}, so their predictions share no scale but the "
            'response\'s. Give scale="response" (--scale response), or fix the power, as in boxcox(y, 0.5).'
        )
    positions = {level_text(group): at for at, group in enumerate(grouped.groups)}

    def of_batch(batch: Batch) -> Predictions:
        labels = batch.ordered(encoders[0].orders, options.unseen).evaluator({}).labels(grouped.by)
        codes, troubles = recode(labels, positions), Counter[Trouble]()
        if options.unseen == "error" and (codes == UNSEEN).any():
            row = int(np.argmax(codes == UNSEEN))
            raise _no_model(grouped, level_text(labels.levels[labels.codes[row]]), batch.index[row])
        columns = {name: np.full(len(batch), np.nan) for name in options.columns}
        for group, rows in split_by(codes).items():
            own, counts = predict_batch(estimates[group], options, batch.take(rows))
            troubles += counts
            for name, values in own.items():
                columns[name][rows] = values
        return columns, troubles

    return predict_scan(
        scan_inputs(
            table,
            encoders,
            replace(grouped.by, as_factor=True),
            [*grouped.groups, *grouped.skipped],
            options.row_weight(estimates[0], table),
        ),
        of_batch,
        encoders[0].layout.width,
    )


def _no_model(grouped: GroupedAnalysis, level: str, row: object) -> RowError:
    is_skipped = level in map(level_text, grouped.skipped)
    cure = (
        "That group could not be fitted."
        if is_skipped
        else suggest(level, map(level_text, grouped.groups), "groups")
    )
    cause = f'{grouped.by.name} has the level "{level}", for which there is no model, in'
    return RowError(cause, row, f'{cure} To get NaN for such rows, give unseen="nan".')
