"""The state that directives pass from left to right, and what a directive is."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from regsel_formula.design.design import Design
from regsel_formula.directives.analysis import ResultTable
from regsel_formula.language.options import Directive, Signature
from regsel_formula.models.family import Family
from regsel_formula.models.fitter import Fit, Fitter
from regsel_formula.search.choice_sets.lines import FindHoles
from regsel_formula.search.lockstep import Job


@dataclass(frozen=True, slots=True)
class Selection:
    """The model that a directive chooses. A resample wants only that, so its tables are made on demand.

    Attributes:
        find_holes: For least squares: where else it would choose otherwise. None if it cannot tell.
        is_interrupted: Whether Ctrl-C ended its search.
    """

    fit: Fit
    tables: Callable[[], Iterable[ResultTable]]
    proven: bool | None = None
    kept: frozenset[str] = frozenset()
    find_holes: FindHoles | None = None
    is_interrupted: bool = False


@dataclass(frozen=True, kw_only=True)
class Procedure(Signature):
    """A directive that runs on the model before it. It either chooses another model or describes this one.

    Attributes:
        choose: May be a Job, so that its searches are stacked with those of other samples or groups.
        needs_selection: Whether it is pointless without a directive on its left that chooses.
        needs_plain_fit: Whether it cannot follow a directive that shrinks or averages.
        is_essential: Whether the analysis fails if it does. Otherwise a warning takes its table's place.
        repeats: Whether it makes the selections again, on other rows.
        check_family: Refuses what does not apply to the family.
    """

    choose: Callable[[Study, Directive], Selection | Job[Selection]] | None = None
    describe: Callable[[Study, Directive], Iterable[ResultTable]] | None = None
    needs_selection: bool = False
    needs_plain_fit: bool = False
    is_essential: bool = False
    repeats: bool = False
    check_family: Callable[[Directive, Family], None] = lambda directive, family: None


@dataclass(frozen=True, eq=False)
class Study:
    """An analysis under way: the current model, and how it was reached.

    Attributes:
        source: The formula as it was given.
        stands_alone: False for one of many, on a sample or a group. Ctrl-C must then stop them all.
        selections: The directives that chose the model.
        proven: False if any of those hit its time limit.
        kept: The names of the terms that none of them could drop.
        find_holes: That of each selection.
        is_interrupted: Whether Ctrl-C ended any of them.
    """

    source: str
    fit: Fit
    stands_alone: bool = False
    selections: tuple[Directive, ...] = ()
    proven: bool = True
    kept: frozenset[str] = frozenset()
    find_holes: tuple[FindHoles | None, ...] = ()
    is_interrupted: bool = False

    @classmethod
    def start(cls, source: str, fitter: Fitter, stands_alone: bool = False) -> Study:
        return cls(source, fitter.fit(fitter.all_terms), stands_alone)

    @property
    def fitter(self) -> Fitter:
        return self.fit.fitter

    @property
    def design(self) -> Design:
        return self.fit.fitter.design

    def choose(self, directive: Directive) -> Job[tuple[Study, Selection]]:
        assert isinstance(directive.signature, Procedure) and directive.signature.choose
        chosen = directive.signature.choose(self, directive)
        selection = chosen if isinstance(chosen, Selection) else (yield from chosen)
        proven = self.proven and selection.proven is not False
        kept = self.kept & selection.kept if self.selections else selection.kept
        selections, find_holes = (*self.selections, directive), (*self.find_holes, selection.find_holes)
        history = selections, proven, kept, find_holes, self.is_interrupted or selection.is_interrupted
        return Study(self.source, selection.fit, self.stands_alone, *history), selection

    def repeat_on(self, make_fitter: Callable[[], Fitter]) -> Job[Study]:
        """Make the same selections afresh on other rows."""
        study = Study.start(self.source, make_fitter())
        for directive in self.selections:
            study, _ = yield from study.choose(directive)
        return study
