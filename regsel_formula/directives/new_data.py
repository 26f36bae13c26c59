"""Validating a finished model on newly collected data."""

from functools import partial

from regsel_formula.design.batch import Batch, RowCounts
from regsel_formula.design.encoder import Encoder
from regsel_formula.design.formula import ResolvedFormula, absent_columns, require_columns
from regsel_formula.design.model_frame import ModelFrame
from regsel_formula.design.schema import no_rows, summarize_frame
from regsel_formula.directives.analysis import Analysis, ResultTable
from regsel_formula.directives.held_out import error_tables, with_refit
from regsel_formula.errors import DataError, counted
from regsel_formula.language.expand import Expansion
from regsel_formula.language.variables import Variable
from regsel_formula.resampling.held_out import held_out_errors
from regsel_formula.resampling.predictions import HeldOut, Round
from regsel_formula.tables.model import Table


def validate_on(analysis: Analysis, table: Table) -> list[ResultTable]:
    """The model's own columns decide the rows. The full model and the weights join in if they cost none."""
    chosen, weight = analysis.estimate.point, analysis.estimate.encoder.weight
    encoder = chosen.encoder
    require_columns([*encoder.outcomes, *encoder.inputs], table.header)
    conditions = tuple(c for c in analysis.conditions if not absent_columns([c], table.names))
    notes = [
        f"The new data lacks a column of where({c.text}), so that is not applied."
        for c in analysis.conditions
        if c not in conditions
    ]
    frame, counts = _model_frame(table, encoder, None, conditions)
    if counts.read and counts.by_where == counts.read:
        notes.append(
            "No new row meets the formula's where(), so they are taken as the rows that it kept back."
        )
        conditions = ()
        frame, counts = _model_frame(table, encoder, None, conditions)
    if not counts.used:
        raise no_rows(counts, encoder.response)

    def widened(wider: Encoder, weight: Variable | None) -> tuple[ModelFrame, RowCounts]:
        require_columns([*wider.inputs, *([weight] if weight else [])], table.header)
        frame, found = _model_frame(table, wider, weight, conditions)
        if found.missing > counts.missing or not found.used:
            raise DataError(f"Rows would be lost: {'; '.join(found.losses)}.")
        return frame, found

    try:
        frame, counts = widened(encoder, weight) if weight else (frame, counts)
    except DataError as error:
        notes.append(f"The refit is not weighted. {error}")
    try:
        full = chosen if analysis.is_full else analysis.full
        if full is None:
            raise DataError("This saved model holds only the chosen terms.")
        wider = frame if full is chosen else widened(full.encoder, frame.formula.weight)[0]
        errors = HeldOut.of(wider, Round({0: partial(held_out_errors, chosen, full)}))
        frame, encoder = wider, full.encoder
    except DataError as error:
        notes.append(f"The full model is not scored. {error}")
        errors = HeldOut.of(frame, Round({0: partial(held_out_errors, chosen, None)}))
    if encoder.cluster and not absent_columns([encoder.cluster], table.names):
        clustered, found = _model_frame(table, encoder, frame.formula.weight, conditions, encoder.cluster)
        frame = clustered if found.missing == counts.missing else frame
    if encoder.cluster and not frame.formula.cluster:
        notes.append(f"New rows lack {encoder.cluster.name}, so the refit takes them as independent.")
    if counts.losses:
        notes.append(f"Of {counted(counts.read, 'new row')}: {'; '.join(counts.losses)}.")
    scored = error_tables("new data", errors, analysis.estimate, (), notes)
    return with_refit(scored, analysis, encoder, frame, analysis.has_chosen)


def _model_frame(
    table: Table,
    encoder: Encoder,
    weight: Variable | None,
    conditions: tuple[Variable, ...],
    cluster: Variable | None = None,
) -> tuple[ModelFrame, RowCounts]:
    layout, classes = encoder.layout, encoder.coding.classes or ()
    column = encoder.response.column
    variables = {name: encoder.variables[name] for name in layout.variables}
    formula = ResolvedFormula(
        expansion=Expansion(dict.fromkeys(layout.terms, False), layout.intercept, encoder.offsets, variables),
        response=encoder.response,
        variables=variables,
        weight=weight,
        conditions=conditions,
        known=frozenset(table.names),
        levels={**encoder.known_levels, **dict.fromkeys([column] if classes and column else (), classes)},
        coding=encoder.coding,
        cluster=cluster,
        helpers=(cluster,) if cluster else (),
        dates=frozenset(encoder.dates),
        orders=encoder.orders,
    )
    frame = ModelFrame.of(table.scan(formula.request), formula)
    if encoder.dates:
        frame.reduce_all(partial(Batch.check_dates, dates=encoder.dates), lambda a, b: None, "reading")
    return frame, summarize_frame(frame, encoder.state).counts
