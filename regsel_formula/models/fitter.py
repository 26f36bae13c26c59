"""What a kind of model must be able to do with a design. Directives and resampling ask for nothing else."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import repeat

from regsel_formula.design.design import Design, learn_design
from regsel_formula.design.model_frame import Sampler
from regsel_formula.design.partition import Partition
from regsel_formula.errors import listed
from regsel_formula.language.terms import Term
from regsel_formula.linalg.arrays import Floats, concatenate
from regsel_formula.models.criteria import CriterionContext, ErrorKind
from regsel_formula.models.estimate import Estimate, PointEstimate
from regsel_formula.models.family import Family
from regsel_formula.models.ftest import FTest
from regsel_formula.models.residuals import Residuals, find_residuals
from regsel_formula.models.retransformation import find_smearing
from regsel_formula.models.scorer import Scorer
from regsel_formula.models.testing import Likelihood, Tester


class Fitter(ABC):
    """Fits any of a design's terms, which it knows by number.

    Attributes:
        robust: The kind of covariance that the formula asks for, if not the model's own.
    """

    def __init__(self, design: Design, family: Family, robust: str | None) -> None:
        self.design, self.family, self.robust = design, family, robust
        self.all_terms = tuple(range(len(design.encoder.layout.terms)))

    @abstractmethod
    def solve(self, terms: Sequence[int]) -> Estimate:
        """The estimate, with the covariance that the model itself implies."""

    @abstractmethod
    def scorer(
        self, terms: Sequence[int], hierarchical: bool, error_kind: ErrorKind, folds: Partition | None
    ) -> Scorer:
        """For a search among these terms. If it is `hierarchical`, every model has all its lower terms."""

    @property
    @abstractmethod
    def log_likelihood(self) -> Callable[[Floats, int], Floats]:
        """From a deviance and n. It must not hold the fitter, whose rows could then not be freed at once."""

    def likelihood(self, terms: Sequence[int]) -> Likelihood | None:
        """What can fit that model again under a hypothesis. Least squares needs none: its deviance is quadratic."""
        return None

    def fit(self, terms: Sequence[int]) -> Fit:
        return Fit(self, tuple(terms), partial(self._solve_as_coded_alone, terms))

    def _solve_as_coded_alone(self, terms: Sequence[int]) -> tuple[Estimate, Likelihood | None]:
        """A term that borrowed columns from one that has left gets them back, as in the smaller formula."""
        fitter, layout = self, self.design.encoder.layout
        if len(terms) < len(self.all_terms) and not set(terms).isdisjoint(layout.borrowers):
            fitter = self.on(self.design.recoded([layout.terms[term] for term in terms], layout.levels))
            terms = fitter.all_terms
        estimate = fitter.solve(terms)
        smearing = find_smearing(estimate.point, self.design)
        return replace(estimate, smearing=smearing) if smearing else estimate, fitter.likelihood(terms)

    def test_by_fit(
        self, candidates: Sequence[int], terms: Collection[int], tested: Collection[int], decides: bool
    ) -> FTest:
        """For a test that needs a whole fit, not only deviances. `terms` and `tested` are places in `candidates`."""
        places = sorted(terms)
        # In the search's own coding, so that the tested columns add just what their terms do.
        own = tuple(candidates[place] for place in places)
        fit = Fit(self, own, lambda: (self.solve(own), self.likelihood(own)))
        columns = fit.estimate.layout.coef_columns
        test = fit.tester.test_columns(concatenate(columns[places.index(place)] for place in tested))
        if decides:
            fit.tester.require_clusters(
                test.df, test.p_value, listed(fit.names[places.index(place)] for place in tested)
            )
        return test

    @property
    def for_search(self) -> Fitter:
        """One in which deleting any admissible terms' columns gives the model of the others."""
        return self if (design := self.design.self_contained()) is self.design else self.on(design)

    @cached_property
    def full(self) -> tuple[PointEstimate, CriterionContext]:
        """The model with all the terms, and what criteria need to know of it."""
        e, n_terms, family = self.solve(self.all_terms), len(self.all_terms), self.family
        nuisance = int((family.has_dispersion and not family.is_quasi) or family.has_theta)
        facts = e.n, e.null_deviance, e.floor, e.layout.intercept, n_terms, e.deviance, e.rank
        return e.point, CriterionContext(
            *facts, self.log_likelihood, e.covariance.dispersion, nuisance, int(family.is_normal)
        )

    def full_beside(self, fit: Fit) -> PointEstimate:
        """The model with all the terms, ready to predict as this fit does."""
        if fit.terms == self.all_terms and not fit.is_shrunken:
            return fit.point
        smearing = find_smearing(point := self.full[0], self.design)
        return replace(point, smearing=smearing) if smearing else point

    @property
    def context(self) -> CriterionContext:
        return self.full[1]

    def on(self, design: Design) -> Fitter:
        """One like this, for other rows."""
        return type(self)(design, self.family, self.robust)

    def resampled(self, sampler: Sampler) -> Fitter:
        """One for a sample of the rows, with all that it learns from them alone."""
        return self.on(learn_design(self.design.frame.sample(sampler), is_part=True))

    def training(self, partition: Partition) -> Iterator[tuple[int, Callable[[], Fitter]]]:
        """Each part that is held out, and what makes the fitter of the other rows, or fails to."""
        return ((part, partial(self.resampled, partition.outside(part))) for part in partition.held_out)


@dataclass(frozen=True, eq=False)
class Fit:
    """One model on a fitter's rows. Nothing is computed until it is asked for, as a resample wants only the terms.

    Attributes:
        solve: Gives the coefficients. A directive that shrinks or averages them brings its own.
        again: Fits all of another fitter's terms in the same way. They are these terms, coded otherwise.
        inclusion: In an average, each term's summed weight.
    """

    fitter: Fitter
    terms: tuple[int, ...]
    solve: Callable[[], tuple[Estimate, Likelihood | None]]
    again: Callable[[Fitter], Fit] = lambda fitter: fitter.fit(fitter.all_terms)
    inclusion: Sequence[float] | None = None

    @cached_property
    def _found(self) -> tuple[Estimate, Likelihood | None]:
        return self.solve()

    @property
    def _solved(self) -> Estimate:
        return self._found[0]

    @property
    def likelihood(self) -> Likelihood | None:
        return self._found[1]

    @property
    def tester(self) -> Tester:
        return Tester.of(self.estimate, self.likelihood)

    @property
    def point(self) -> PointEstimate:
        return self._solved.point

    @property
    def is_shrunken(self) -> bool:
        return self._solved.is_shrunken

    @property
    def robust(self) -> str | None:
        return None if self.is_shrunken else self.fitter.robust

    @cached_property
    def residuals(self) -> Residuals:
        return find_residuals(self._solved, self.fitter.design, self.robust)

    @property
    def estimate(self) -> Estimate:
        """With the covariance that the formula asks for. A robust one costs a pass over the rows."""
        return self.residuals.estimate if self.robust else self._solved

    @property
    def rank(self) -> int:
        return self._solved.rank

    @cached_property
    def term_list(self) -> list[Term]:
        candidates = self.fitter.design.encoder.layout.terms
        return [candidates[term] for term in self.terms]

    @property
    def shares(self) -> dict[str, float]:
        """How far each of its terms is in."""
        return dict(zip(self.names, self.inclusion or repeat(1.0), strict=False))

    @property
    def mostly_in(self) -> tuple[str, ...]:
        """Its terms; but of an average, only those with at least half the weight."""
        return tuple(name for name, share in self.shares.items() if share >= 0.5)

    @property
    def names(self) -> list[str]:
        return [term.name for term in self.term_list]
