"""An estimate whose coefficients were shrunk or averaged. It predicts as any other, and refuses what it cannot give."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from regsel_formula.design.layout import Layout
from regsel_formula.design.recoding import recenter
from regsel_formula.errors import ModelError
from regsel_formula.linalg.arrays import Floats, positions
from regsel_formula.linalg.solution import GivenSolution
from regsel_formula.models.covariance import Inference
from regsel_formula.models.estimate import Estimate

REFUSALS = {
    "lasso": "its coefficients are biased by design, and its terms were chosen on the same rows",
    "average": "it is no one model, and its coefficients do not follow a t distribution",
}
_CURE = (
    "Add validate(split=0.3) and read its refit, or use select(...), whose p_search allows for the search."
)


def refusal(kind: str, wanted: str) -> tuple[str, str]:
    """The cause and the cure."""
    return (
        f"{'A lasso' if kind == 'lasso' else 'An average of models'} has no {wanted}, as {REFUSALS[kind]}.",
        _CURE,
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class ShrunkenEstimate(Estimate):
    """Its layout has only the terms that are in, so that new rows need no others.

    Attributes:
        directive: The text that gives it again from all the terms `among` which it was fitted.
    """

    solution: GivenSolution
    kind: Literal["lasso", "average"]
    directive: str
    among: Layout

    @property
    def rank(self) -> int:
        return len(self.solution.values)

    @property
    def aliased(self) -> list[str]:
        return [self.layout.names[column] for column in positions(~self.is_estimable)]

    def require(self, wanted: str, needs: Inference = "tests") -> None:
        if needs != self.covariance.gives:
            raise ModelError(" ".join(refusal(self.kind, wanted)))

    @cached_property
    def reported(self) -> GivenSolution:
        encoder, layout = self.encoder, self.layout
        if encoder.working_centers == encoder.centers:
            return self.solution
        change = recenter(np.eye(layout.width), layout, encoder.centers, encoder.working_centers)
        return self.solution.mapped(change[layout.first :, layout.first :].__matmul__)

    @cached_property
    def with_zeros(self) -> Estimate:
        if len(self.among.terms) == len(self.layout.terms):
            return self
        places = [self.among.spec.column_indices[name] for name in self.layout.names]

        def padded(values: Floats) -> Floats:
            wide = np.zeros((len(self.among.names), *values.shape[1:]))
            wide[places] = values
            return wide

        encoder = self.encoder.with_layout(self.among, keep_working_centers=False)
        return replace(self, encoder=encoder, solution=self.reported.mapped(padded))
