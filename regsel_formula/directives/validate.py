"""validate: repeat everything to its left in each training part, and predict the rows held out."""

from collections.abc import Sequence
from functools import partial

from regsel_formula.design.partition import Partition
from regsel_formula.directives.analysis import ResultTable
from regsel_formula.directives.conclusion import conclude
from regsel_formula.directives.frequencies import SelectionFrequencies
from regsel_formula.directives.held_out import error_tables, with_refit
from regsel_formula.directives.study import Procedure, Study
from regsel_formula.errors import ModelError, RegselError
from regsel_formula.language.options import SEED, Directive, Option, share, whole
from regsel_formula.language.syntax import Node
from regsel_formula.language.variables import Variable, read_row_value
from regsel_formula.progress import progress
from regsel_formula.resampling import draws
from regsel_formula.resampling.held_out import held_out_errors
from regsel_formula.resampling.predictions import HeldOut, Predictor, Round
from regsel_formula.search.lockstep import alone, together


def read_folds(node: Node) -> int | Variable:
    return whole(2)(node) if node.number is not None else read_row_value(node)


def _check(validate: Directive) -> None:
    ways = [way for way in ("folds", "split", "holdout") if way in validate]
    if len(ways) > 1:
        raise validate.error(
            ways[1], f"{ways[1]} does not go with {ways[0]}.", "Choose one way to hold rows out."
        )
    is_random = "holdout" not in validate and isinstance(validate["folds"], int)
    if "seed" in validate and not is_random:
        raise validate.error("seed", "seed does not apply, as nothing here is random.", "Remove it.")
    if "repeats" in validate and ("split" in validate or not is_random):
        raise validate.error(
            "repeats", "repeats applies only to a number of folds.", "Remove it, or write folds=10."
        )


def _describe(study: Study, validate: Directive) -> list[ResultTable]:
    design = study.design
    if "split" in validate:
        split = draws.random_split(design, validate["split"], validate["seed"])
        return _single_split(study, split, f"a random {validate['split']:.0%} held out")
    if "holdout" in validate:
        split = draws.holdout(design, validate["holdout"])
        return _single_split(study, split, f"holding out {validate['holdout'].text}")
    by, repeats = validate["folds"], validate["repeats"]
    partitions = [draws.folds(design, by, validate["seed"], repeat) for repeat in range(repeats)]
    how = f"{len(partitions[0].held_out)} folds" + (f" by {by.name}" if isinstance(by, Variable) else "")
    return _cross_validate(study, partitions, how + (f", {repeats} times" if repeats > 1 else ""))


def _single_split(study: Study, split: Partition, scheme: str) -> list[ResultTable]:
    ((part, make_fitter),) = study.fitter.training(split)
    trained, held_out = alone(study.repeat_on(make_fitter)), study.design.frame.sample(split.inside(part))
    scored = HeldOut.of(held_out, Round({0: _predictor(trained)}))
    warnings = list(SelectionFrequencies(study.design, "training part").add(trained).warnings())
    tables = error_tables(scheme, scored, trained.fit.estimate, warnings)
    return with_refit(tables, conclude(trained), trained.design.encoder, held_out, bool(study.selections))


def _cross_validate(study: Study, partitions: Sequence[Partition], scheme: str) -> list[ResultTable]:
    folds, rounds = SelectionFrequencies(study.design, "fold"), []
    with progress("validating", sum(len(split.held_out) for split in partitions), "folds") as bar:
        for split in partitions:
            predictors = {}
            jobs = (study.repeat_on(make_fitter) for _, make_fitter in study.fitter.training(split))
            for part, trained in zip(split.held_out, together(jobs), strict=True):
                if isinstance(trained, RegselError):  # to skip the fold would be to leave out its rows
                    fold = split.labels[part] if split.labels else part + 1
                    raise ModelError(f"Fold {fold} cannot be validated, as its training rows fail. {trained}")
                folds.add(trained)
                predictors[part] = _predictor(trained)
                bar.advance()
            rounds.append(HeldOut.of(study.design.frame, Round(predictors, split.assign)))
    tables = error_tables(scheme, HeldOut.joined(rounds), study.fit.estimate, list(folds.warnings()))
    if study.selections:
        tables.append(folds.shares("fold_terms", "How often each term was chosen in the folds", study))
    return tables


def _predictor(trained: Study) -> Predictor:
    return partial(held_out_errors, trained.fit.point, trained.fitter.full_beside(trained.fit))


VALIDATE = Procedure(
    name="validate",
    example="validate(folds=10)",
    help="Repeat everything to the left on training rows, and score it on the rows held out.",
    options=(
        Option("folds", read_folds, "A number, or a column of fold labels.", 10),
        Option("repeats", whole(1, 10_000), "How many times to draw the folds.", 1),
        Option("split", share, "Instead of folds, hold out this share of the rows, at random."),
        Option(
            "holdout", read_row_value, "Instead of folds, hold out the rows for which this condition is true."
        ),
        SEED,
    ),
    check=_check,
    repeatable=False,
    sets_aside=True,
    describe=_describe,
    is_essential=True,
    repeats=True,
)
