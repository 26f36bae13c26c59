"""What the first pass learns of a generalized model's response, from which fits start and tolerances follow."""

from typing import NamedTuple

import numpy as np

from regsel_formula.design.batch import Batch
from regsel_formula.design.encoder import Encoder
from regsel_formula.models.distributions import Responses
from regsel_formula.models.family import Family
from regsel_formula.models.links import INVERSE


class Totals(NamedTuple):
    """Sums over the rows: of their weights, of y and of the offset times those, and of the likelihood's constant.

    Attributes:
        least_offset: Not a sum.
        at_edges: The weight of the rows whose response is at an edge of the range.
    """

    weight: float
    response: float
    offset: float
    constant: float
    at_edges: float
    least_offset: float

    @classmethod
    def of(cls, encoder: Encoder, family: Family, batch: Batch) -> Totals:
        """Refuses a response that is out of the family's range."""
        _, y, offset, weights, trials = encoder.observations(batch)
        rows = Responses(y, 1.0 if weights is None else weights, trials)
        family.check_range(encoder, batch, rows)
        constant = 0.0 if family.is_quasi else family.distribution.constant(rows)
        at_edges = sum((y == edge) * rows.weights for edge in family.distribution.edges)
        each = rows.weights, y * rows.weights, offset * rows.weights, constant, at_edges
        sums = (float(np.sum(part) if np.ndim(part) else part * len(y)) for part in each)
        return cls._make([*sums, float(np.min(offset))])

    def merge(self, other: Totals) -> Totals:
        sums = Totals(*(a + b for a, b in zip(self, other, strict=True)))
        return sums._replace(least_offset=min(self.least_offset, other.least_offset))

    def level(self, family: Family) -> float:
        """About the intercept of the model without terms, and finite even if no row has an event."""
        mean, edges = self.response / self.weight, family.distribution.edges
        # Under the inverse link, eta must be above 0 in every row.
        offset = self.least_offset if family.link is INVERSE else self.offset / self.weight
        return float(family.link.apply(abs(mean - 0.01) if mean in edges else mean)) - offset

    def unit(self, family: Family) -> float:
        """About the deviance of a row of weight 1. For quasi counts, it shrinks with their unit."""
        is_count = family.distribution.edges and not family.is_binomial
        return min(self.response / self.weight, 1) or 1 if is_count else 1

    def floor(self, family: Family) -> float:
        """The deviance of a perfect fit: its rounding, and what Newton's method leaves of rows at the edge."""
        if not family.distribution.edges:
            return 1e-18 * self.weight
        return 1e-10 * self.weight * self.unit(family) * (self.at_edges > 0) + 1e-15 * self.response
