"""Reading new rows for an encoder, and refusing those that it cannot encode."""

from collections.abc import Iterable, Sequence

import numpy as np

from regsel_formula.design.batch import Batch, RowError
from regsel_formula.design.encoder import Encoder
from regsel_formula.design.evaluate import UNSEEN
from regsel_formula.design.formula import columns_of, gap_keeping_columns, needed_columns, require_columns
from regsel_formula.design.request import merged_levels, request_for
from regsel_formula.errors import suggest
from regsel_formula.language.variables import Variable
from regsel_formula.linalg.arrays import Bools
from regsel_formula.tables.model import Level, Request, Scan, Table, level_text


def scan_inputs(
    table: Table,
    encoders: Sequence[Encoder],
    by: Variable | None = None,
    groups: Iterable[Level] = (),
    weight: Variable | None = None,
) -> Scan:
    """Of the columns that the encoders and a `weight` need, and those that place a row among the `groups` of `by`."""
    inputs, others = (
        [
            *{v.name: v for encoder in encoders for v in encoder.inputs}.values(),
            *([weight] if weight else []),
        ],
        [by] if by else [],
    )
    require_columns([*others, *inputs], table.header)
    if names := columns_of([*others, *inputs], frozenset(table.names)):
        own = {by.column: tuple(groups)} if by and by.column else {}
        levels = merged_levels([own, *(encoder.known_levels for encoder in encoders)])
        return table.scan(
            request_for(names, inputs, others, levels, trends=set().union(*(e.dates for e in encoders)))
        )
    # Even a model of the mean alone must read something, to count the rows.
    return table.scan(Request(table.names[:1], frozenset(table.names[:1])))


def checked_gaps(encoder: Encoder, batch: Batch, unseen: str) -> Bools:
    """Marks the rows with a missing input. Refuses an infinite value and, with unseen="error", a new level."""
    evaluator, is_blank = batch.evaluator(encoder.state), np.zeros(len(batch), dtype=bool)
    for _, gap in batch.gaps(
        needed_columns(encoder.inputs, frozenset(batch.columns)), gap_keeping_columns(encoder.inputs)
    ):
        is_blank |= gap
    for name, value in encoder.values(evaluator).items():
        variable = encoder.variables[name]
        if name not in encoder.layout.levels:
            batch.check_finite(variable, value, exempt=is_blank)
        elif unseen == "error" and (value == UNSEEN).any():
            labels, row = evaluator.labels(variable), int(np.argmax(value == UNSEEN))
            level = level_text(labels.levels[labels.codes[row]])
            raise RowError(
                f'{name} has the level "{level}", which the model has not seen, in',
                batch.index[row],
                f"{suggest(level, encoder.layout.levels[name], 'levels')} "
                'To get NaN for such rows, give unseen="nan" (--unseen nan).',
            )
    for offset in encoder.offsets:
        batch.check_finite(offset, evaluator.numbers(offset.node), exempt=is_blank)
    return is_blank
