"""lasso: its options, the penalty that they ask for, and the tables of its path."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from regsel_formula.directives import posing
from regsel_formula.directives.analysis import ResultTable, as_columns
from regsel_formula.directives.shrunken import shrunken_fit, surface_of, written
from regsel_formula.directives.study import Procedure, Selection, Study
from regsel_formula.errors import ModelError
from regsel_formula.language.options import SEED, Directive, Option, between, switch
from regsel_formula.language.syntax import Node
from regsel_formula.linalg.arrays import Floats
from regsel_formula.models.criteria import CRITERIA
from regsel_formula.models.family import Family
from regsel_formula.models.fitter import Fit, Fitter
from regsel_formula.models.shrinkage.groups import PenalizedGroups
from regsel_formula.models.shrinkage.lasso import BLENDS, Lasso, Tuning
from regsel_formula.models.shrinkage.surface import Coefficients
from regsel_formula.search.problem import Problem

_MOST_IN_PATH = 60


def _fraction(node: Node) -> float:
    return (
        node.number if node.number == 0 or node.number == 1 else between(0, 1, "a number from 0 to 1")(node)
    )


def lasso_of(problem: Problem, mix: float = 1.0) -> Lasso:
    surface = surface_of(problem.scorer)
    return Lasso(
        surface, PenalizedGroups(surface.candidates, problem.needs, problem.keep, has_ridge=mix < 1), mix
    )


def _read_relax(node: Node) -> tuple[float, ...]:
    """The blends to choose from."""
    if node.number is not None:
        return (_fraction(node),)
    return BLENDS if switch(node) else (0.0,)


def _blends(directive: Directive) -> tuple[float, ...]:
    blends: tuple[float, ...] = directive.given.get("relax", (0.0,))
    return blends


def _is_tuned(directive: Directive) -> bool:
    return "penalty" not in directive or len(_blends(directive)) > 1


def _check(directive: Directive) -> None:
    posing.check_seed(directive)
    for option in ["rule"] if _is_tuned(directive) else ["rule", "folds", "seed"]:
        if "penalty" in directive and option in directive:
            raise directive.error(
                option, f"{option} does not apply, as penalty= is given.", "Remove one of the two."
            )


def _check_family(directive: Directive, family: Family) -> None:
    if family.firth:
        cause = "The lasso's penalty keeps the coefficients finite, and does not go with Firth's."
        raise directive.error(None, cause, "Remove firth=true.")


def _choose(study: Study, directive: Directive) -> Selection:
    problem = posing.pose(study, directive, CRITERIA["CV" if _is_tuned(directive) else "SSE"])
    lasso, penalty, blend = lasso_of(problem, directive["mix"]), directive["penalty"], _blends(directive)[0]
    tuning = lasso.tune(penalty, _blends(directive)) if _is_tuned(directive) else None
    if tuning:
        if np.isinf(tuning.errors).all():
            cure = "Give a larger penalty=, a smaller relax=, or more folds."
            raise ModelError(f"No penalty has a finite cross-validated error. {cure}")
        row, column = tuning.choice(directive["rule"] == "one_se")
        penalty, blend = float(tuning.penalties[column]), tuning.blends[row]
    fit = _fit(study, directive, lasso, penalty, blend)

    def tables() -> list[ResultTable]:
        penalties = lasso.way_to(penalty) if "penalty" in directive else lasso.penalties
        path = tuning.fits if tuning and "penalty" not in directive else lasso.path(penalties)
        facts = {"penalty": penalty, "mix": directive["mix"], "relax": blend}
        found = [
            _choice_table(study, directive, tuning, facts),
            *_path_tables(study, lasso, penalties, path, penalty),
        ]
        return [*found, _curve_table(tuning, facts)] if tuning and len(tuning.penalties) > 1 else found

    return Selection(fit, tables, kept=posing.kept_names(study, problem))


def _fit(study: Study, directive: Directive, lasso: Lasso, penalty: float, blend: float) -> Fit:
    found = lasso.fit(penalty, blend)
    if np.isnan(found.coef).any():
        raise ModelError(
            "The terms that the lasso leaves have no unshrunken refit, as they fit rows perfectly. "
            "Give a larger penalty=, or remove relax=."
        )

    def again(fitter: Fitter) -> Fit:
        other = Study.start(study.source, fitter)
        return _fit(
            other,
            directive,
            lasso_of(posing.pose(other, directive, CRITERIA["SSE"]), lasso.mix),
            penalty,
            blend,
        )

    own = [
        f"penalty={penalty!r}",
        *[f"mix={lasso.mix!r}"] * (lasso.mix != 1),
        *[f"relax={blend!r}"] * (blend > 0),
    ]
    text = written(directive, *(argument.removesuffix(".0") for argument in own))
    return shrunken_fit(study, directive, text, lasso.surface, found, again)


def _choice_table(
    study: Study, directive: Directive, tuning: Tuning | None, facts: dict[str, float]
) -> ResultTable:
    name = {0: "Ridge", 1: "Lasso"}.get(directive["mix"], f"Elastic net, mix {directive['mix']:g}")
    title = f"{name}: penalty {facts['penalty']:.4g}" + f", {facts['relax']:.0%} relaxed" * (
        facts["relax"] > 0
    )
    if not tuning:
        return ResultTable("lasso", title, {}, facts=facts)
    rows = []
    for rule in ("min", "one_se")[: 1 + (len(tuning.penalties) > 1)]:
        place = blend, penalty = tuning.choice(rule == "one_se")
        rows.append(
            {
                "rule": rule,
                "penalty": tuning.penalties[penalty],
                **({"relax": tuning.blends[blend]} if any(tuning.blends) else {}),
                "size": int(tuning.fits.members[penalty].sum()),
                "CV": tuning.errors[place],
                "se": tuning.standard_errors[place],
                "chosen": rule == directive["rule"],
            }
        )
    notes = ["CV chose this, so it understates the error on new rows. validate() gives an honest one."]
    if len(tuning.penalties) > 1 and facts["penalty"] == tuning.penalties[-1]:
        notes.append("That is the least penalty tried, so a smaller one, given as penalty=, may do better.")
    if np.isnan(tuning.fits.coef).any():
        notes.append("The path ends early, as a fit did not converge at a smaller penalty.")
    if len(tuning.penalties) == 1 and "penalty" not in directive:
        notes = ["No term is left to penalize or could come in, so any penalty gives this fit."]
    folds = directive["folds"]
    title += f", by {folds} folds" if isinstance(folds, int) else f", by the folds of {folds.name}"
    return ResultTable("lasso", title, as_columns(rows, list(rows[0])), notes, facts=facts)


def _curve_table(tuning: Tuning, facts: dict[str, float]) -> ResultTable:
    count = len(tuning.blends)
    columns = {
        "penalty": np.tile(tuning.penalties, count),
        **({"relax": np.repeat(tuning.blends, len(tuning.penalties))} if any(tuning.blends) else {}),
        "size": np.tile(tuning.fits.members.sum(axis=1), count),
        "CV": tuning.errors.ravel(),
        "se": tuning.standard_errors.ravel(),
    }
    return ResultTable("lasso_cv", "", columns, facts=facts | {"printed": False})


def _path_tables(
    study: Study, lasso: Lasso, penalties: Floats, path: Coefficients, penalty: float
) -> Iterator[ResultTable]:
    """The standardized coefficients that are largest at the chosen penalty, and then the next to come in."""
    names = study.design.self_contained().encoder.layout.only(study.fit.terms).names
    coef, names = (
        path.coef[:, 1:] / lasso.surface.weight(None) ** 0.5,
        names[lasso.surface.candidates.intercept :],
    )
    is_in = np.abs(coef) > 0
    order = np.lexsort((-is_in.sum(axis=0), -np.abs(coef[np.abs(penalties - penalty).argmin()])))
    order = order[is_in.any(axis=0)[order]][:_MOST_IN_PATH]
    columns = {
        "penalty": np.tile(penalties, len(order)),
        "coefficient": [names[column] for column in order for _ in penalties],
        "standardized": coef[:, order].T.ravel(),
    }
    facts = {"printed": False, "penalty": penalty, "coefficients": int(is_in.any(axis=0).sum())}
    yield ResultTable("lasso_path", "", columns, facts=facts)


LASSO = Procedure(
    name="lasso",
    example="lasso(rule=one_se)",
    help="Shrink the coefficients, some of them to zero. A factor or a spline comes and goes whole.",
    options=(
        Option(
            "penalty",
            between(1e-200, 1e200, "a positive number, or leave it out to have it cross-validated"),
            "Of the absolute standardized coefficients, as glmnet's lambda. Default: by cross-validation.",
        ),
        Option("mix", _fraction, "The lasso's share of the penalty; the rest is the ridge's.", 1),
        Option(
            "relax",
            _read_relax,
            "The share of the unshrunken refit in the fit; true cross-validates it.",
            False,
        ),
        posing.RULE,
        replace(posing.KEEP, help="Terms that are not penalized, as in keep=[x1, g]."),
        posing.HIERARCHY,
        posing.FOLDS,
        SEED,
    ),
    positional=1,
    check=_check,
    check_family=_check_family,
    mentions=lambda directive: directive["keep"] or (),
    sets_aside=True,
    choose=_choose,
)
