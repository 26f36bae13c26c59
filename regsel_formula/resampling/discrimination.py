"""How predicted probabilities rank the held-out events, and how well they match them."""

from dataclasses import dataclass

import numpy as np

from regsel_formula.linalg.arrays import Floats

# Past so many rows, those with nearly the same probability are pooled, so that memory stays bounded.
_MOST_KEPT = 2**20
_BINS = 10


@dataclass(frozen=True, slots=True)
class Probabilities:
    """Held-out rows of a binomial model. Those of separate rows merge.

    Attributes:
        parts: Each is (3, rows): the probability, the trials and the events.
    """

    parts: tuple[Floats, ...] = ()

    @classmethod
    def of(cls, probability: Floats, y: Floats, trials: Floats | None) -> Probabilities:
        trials = np.ones(len(y)) if trials is None else trials
        return cls((np.array([probability, trials, y * trials]),))

    def merge(self, other: Probabilities) -> Probabilities:
        merged = Probabilities(self.parts + other.parts)
        is_large = sum(part.shape[1] for part in merged.parts) > _MOST_KEPT
        return Probabilities((merged._pooled(bits=12),)) if is_large else merged

    def _pooled(self, bits: int = 40) -> Floats:
        """In order, with one entry for probabilities whose log odds agree to so many binary places."""
        probability, trials, events = np.hstack(self.parts)
        with np.errstate(divide="ignore"):
            log_odds = np.log(probability) - np.log1p(-probability)
        codes = np.unique(np.round(log_odds * 2.0**bits), return_inverse=True)[1]
        expected, trials, events = (
            np.bincount(codes, values) for values in (probability * trials, trials, events)
        )
        return np.array([np.minimum(expected / trials, 1), trials, events])

    def summary(self) -> tuple[float, dict[str, Floats]]:
        """The area under the ROC curve, in which a tie counts half; and a table of bins of about equal size."""
        probability, trials, events = self._pooled()
        others = trials - events
        pairs = events.sum() * others.sum()
        auc = float(events @ (np.cumsum(others) - others / 2) / pairs) if pairs > 0 else np.nan
        count = min(_BINS, max(int(trials.sum()) // 20, 2))
        bins = np.unique((np.cumsum(trials) - trials / 2) * count // trials.sum(), return_inverse=True)[1]
        expected, sizes, seen = (
            np.bincount(bins, values) for values in (probability * trials, trials, events)
        )
        return auc, {
            "n": np.round(sizes).astype(int),
            "predicted": expected / sizes,
            "observed": seen / sizes,
        }
