"""What the summary says about a model's form: its power, knots, merged levels, dates and units."""

from collections.abc import Iterator

from regsel_formula.design.boxcox import POWERS
from regsel_formula.design.design import Design
from regsel_formula.design.levels import merging_key
from regsel_formula.design.summaries import FactorSummary, NumericSummary
from regsel_formula.directives.analysis import ResultTable
from regsel_formula.errors import listed
from regsel_formula.models.estimate import Estimate
from regsel_formula.tables.model import level_text


def boxcox_tables(design: Design) -> Iterator[ResultTable]:
    if not (profile := design.power_profile):
        return
    found, (powers, heights) = profile.described()
    notes = ["The limits are 95% ones. Standard errors and tests below take the power as known."]
    at_end = (
        f"The best power lies at or past {found['power']:g}, where the search for it ends. "
        "No power may suit this response."
    )
    yield ResultTable(
        "boxcox",
        f"Box-Cox power of {design.encoder.inverse.name}, with all the terms",
        {name: [value] for name, value in found.items()},
        notes,
        [at_end] * (found["power"] in POWERS[[0, -1]]),
        {"powers": powers.tolist(), "heights": heights.tolist()},
        early=True,
    )


def design_notes(design: Design) -> Iterator[str]:
    encoder, state = design.encoder, design.encoder.state
    if dates := [
        name for name, s in encoder.summaries.items() if isinstance(s, NumericSummary) and s.is_date
    ]:
        yield f"Dates count in days since 1970-01-01: {listed(dates)}."
    merged = []
    for name in (name for name in encoder.variables if merging_key(name) in state):
        # A refit has the training rows' state, and its own rows may lack some of those levels, or the column.
        if isinstance(summary := design.schema.arguments.get(merging_key(name)), FactorSummary):
            rare = set(summary.texts) - set(map(level_text, state[merging_key(name)]["kept"]))
            merged.append(f"{name} ({len(rare):,} of {len(summary.counts):,})")
    if merged:
        yield f'Rare levels are merged into "other", which also takes unseen ones: {listed(merged)}.'


def model_notes(estimate: Estimate) -> Iterator[str]:
    encoder = estimate.encoder
    knots = []
    for name in (name for name in estimate.layout.curves if name in estimate.layout.variables):
        summary = encoder.summaries[encoder.variables[name].base.name]
        assert isinstance(summary, NumericSummary)
        knots.append(f"{name} at {', '.join(map(summary.shown, encoder.state[name]['knots'][1:-1]))}")
    if knots:
        yield (
            "A spline's coefficients are its heights above the line through its two ends, at its inner knots: "
            f"{'; '.join(knots[:8])}{' and more' * (len(knots) > 8)}."
        )
    if estimate.smearing:
        yield (
            f"Coefficients, criteria, means and predictions are of {encoder.response.text}. "
            f'For the mean of {encoder.inverse.name} itself, give scale="response".'
        )
