"""Fitting a model's terms again to held-out rows, and comparing the two sets of coefficients."""

from dataclasses import replace

import numpy as np

from regsel_formula.design.design import Design
from regsel_formula.design.encoder import Encoder
from regsel_formula.design.model_frame import ModelFrame
from regsel_formula.design.schema import summarize_frame
from regsel_formula.design.summaries import FactorSummary
from regsel_formula.linalg.arrays import Bools, Floats
from regsel_formula.linalg.sparse_rows import SparseRows, one_in_each_row
from regsel_formula.models.estimate import Estimate
from regsel_formula.models.fitter import Fit


def refit(trained: Estimate, encoder: Encoder, frame: ModelFrame) -> Fit:
    """The trained terms on these rows, with the training rows' centers and order of levels.

    `encoder` is that of the training rows, with all the candidates that these rows have values for.
    """
    schema, layout = summarize_frame(frame, encoder.state), encoder.layout
    factors = {name: s for name, s in schema.summaries.items() if isinstance(s, FactorSummary)}
    levels = {}
    for name in (name for name in layout.variables if name in layout.levels):
        order = dict.fromkeys([*layout.levels[name], *factors[name].texts])
        levels[name] = tuple(filter(set(factors[name].texts).__contains__, order))
    summaries = {**encoder.summaries, **factors}
    encoder = replace(
        encoder,
        weight=frame.formula.weight,
        cluster=frame.formula.cluster,
        summaries=summaries,
        cross_tables=schema.cross_tables,
    )
    design, chosen = Design(frame, schema, encoder).recoded(layout.terms, levels), set(trained.layout.terms)
    robust = "HC1" if trained.encoder.cluster and not encoder.cluster else trained.covariance.robust
    fitter = trained.family.fitter(design, trained.family, robust)
    fit: Fit = fitter.fit([number for number, term in enumerate(layout.terms) if term in chosen])
    return fit


def lacking_levels(trained: Estimate, held_out: Fit) -> list[tuple[str, str]]:
    """The factors and levels of the trained model that have no held-out row."""
    layout, levels = trained.layout, held_out.fitter.design.encoder.layout.levels
    present = {name: set(own) for name, own in levels.items()}
    return [
        (v, level) for v in layout.variables for level in layout.levels.get(v, ()) if level not in present[v]
    ]


def comparable_table(trained: Estimate, held_out: Fit) -> tuple[dict[str, Floats], Bools]:
    """The held-out rows' table of the trained coefficients, and which of those they can estimate."""
    # Each level and column needs its place, or the others would change their meaning. Without an intercept, a
    # shrunken model has columns that its terms' own formula lacks.
    if lacking_levels(trained, held_out) or not set(trained.layout.names) <= set(
        held_out.estimate.layout.names
    ):
        design, own = held_out.fitter.design, held_out.fitter.design.encoder.layout.levels
        levels = {v: tuple(dict.fromkeys([*trained.layout.levels[v], *own[v]])) for v in own}
        fitter = held_out.fitter.on(design.recoded(trained.layout.terms, levels, trained.layout.codings))
        held_out = fitter.fit(fitter.all_terms)
    estimate, first = held_out.estimate, trained.reported
    second, place = estimate.reported, estimate.layout.spec.column_indices
    # With aliased columns, a coefficient stands for a combination. The held-out rows must estimate the same one.
    columns = np.array([place[name] for name in trained.layout.names], np.intp)
    aliased = np.flatnonzero(~first.kept)
    picks = np.zeros((len(columns), len(aliased)))
    picks[aliased, np.arange(len(aliased))] = 1
    itself = one_in_each_row(np.where(first.kept, columns, -1), np.ones(len(columns)), len(second.kept))
    meanings = SparseRows(
        itself, first.inverse @ (first.r @ picks) if len(aliased) else picks, columns[aliased]
    )
    # With a new level, other contrasts than treatment mean something else.
    is_alike = all(trained.layout.levels[v] == estimate.layout.levels[v] for v in estimate.layout.contrasts)
    is_estimable = second.null_space.estimable(meanings) & is_alike
    values = np.where(is_estimable & first.kept, meanings @ second.coef, np.nan)
    coordinates = meanings @ second.inverse
    return estimate.covariance.table(estimate.limits(coordinates, values), coordinates), is_estimable
