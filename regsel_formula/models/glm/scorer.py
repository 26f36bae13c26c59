"""The scorer of generalized models."""

from collections.abc import Collection

from regsel_formula.models.glm.neighborhood import GlmNeighborhood
from regsel_formula.models.glm.subset_fits import SubsetFits
from regsel_formula.models.scorer import Neighborhood


class GlmScorer(SubsetFits):
    """The fits of any sets of terms, and the stepwise moves that rest on them."""

    def neighborhood(self, terms: Collection[int]) -> Neighborhood:
        return GlmNeighborhood(self, terms)
