"""Exact quantiles of rows that need not fit in memory."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from regsel_formula.design.batch import Batch
from regsel_formula.design.model_frame import ModelFrame
from regsel_formula.design.schema import Schema
from regsel_formula.design.summaries import NumericSummary
from regsel_formula.language.transforms import State
from regsel_formula.linalg.arrays import Floats

# A stretch with more rows than this is cut into bins, and the next pass looks only at those that matter.
_MOST_HELD, _BINS = 2**15, 4096


class _Stretch(NamedTuple):
    """The values of a variable from `low` to `high`. So many rows lie below them, and so many among them."""

    name: str
    low: float
    high: float
    below: int
    inside: int


def quantiles(frame: ModelFrame, schema: Schema, shares: Mapping[str, Floats]) -> dict[str, Floats]:
    """Those of each summarized variable, interpolated as R does by default."""
    places = {name: own * (schema.n - 1) for name, own in shares.items()}
    ranks = {name: np.unique([np.floor(own), np.ceil(own)]).astype(np.intp) for name, own in places.items()}
    found: dict[str, dict[int, float]] = {name: {} for name in shares}
    summaries = ((name, s) for name in shares if isinstance(s := schema.summaries[name], NumericSummary))
    stretches = [_Stretch(name, s.low, s.high, 0, schema.n) for name, s in summaries]
    most = schema.n if frame.scan.in_memory else _MOST_HELD
    while stretches:
        look = partial(_look, frame.formula.summarized, schema.state, stretches, most)
        narrower = []
        for stretch, seen in zip(stretches, frame.reduce(look, _merge, "quantiles"), strict=True):
            own = ranks[stretch.name] - stretch.below
            own = own[(own >= 0) & (own < stretch.inside)]
            if isinstance(seen, list):
                values = np.partition(np.concatenate(seen), own)[own]
            else:
                starts = np.cumsum(seen[0]) - seen[0]
                bins = np.searchsorted(starts, own, side="right") - 1
                values = seen[1, bins]  # right already where a bin has one value
                narrower += [
                    _Stretch(stretch.name, low, high, stretch.below + int(start), int(count))
                    for count, low, high, start in np.vstack([seen, starts]).T[np.unique(bins)]
                    if low < high
                ]
            found[stretch.name] |= zip((own + stretch.below).tolist(), values.tolist(), strict=True)
        stretches = narrower
    return {
        name: np.interp(places[name], own, [found[name][rank] for rank in own]) for name, own in ranks.items()
    }


def _look(
    variables: Mapping[str, Any], state: State, stretches: Sequence[_Stretch], most: int, batch: Batch
) -> list[Any]:
    """For each stretch, a list of its values; or (3, bins): each bin's count, its least value and its greatest."""
    evaluator, seen = batch.evaluator(state), list[Any]()
    for name, low, high, _, inside in stretches:
        values = evaluator.numbers(variables[name].node)
        values = values[(values >= low) & (values <= high)]
        if inside <= most:
            seen.append([values])
            continue
        bins = np.minimum((values - low) / (high - low) * _BINS, _BINS - 1).astype(np.intp)
        table = np.array(
            [np.bincount(bins, minlength=_BINS), np.full(_BINS, np.inf), np.full(_BINS, -np.inf)]
        )
        np.minimum.at(table[1], bins, values)
        np.maximum.at(table[2], bins, values)
        seen.append(table)
    return seen


def _merge(first: list[Any], second: list[Any]) -> list[Any]:
    return [
        a + b
        if isinstance(a, list)
        else np.array([a[0] + b[0], np.minimum(a[1], b[1]), np.maximum(a[2], b[2])])
        for a, b in zip(first, second, strict=True)
    ]
