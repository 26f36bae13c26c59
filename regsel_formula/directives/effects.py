"""means, slopes and differences: their options."""

from dataclasses import dataclass, replace

from regsel_formula.directives.analysis import ResultTable
from regsel_formula.directives.study import Procedure, Study
from regsel_formula.inference.effects import PAIRS, WEIGHTS, At, MarginalEffects
from regsel_formula.inference.effects_table import as_ratios
from regsel_formula.language.options import Directive, Option, each, one_of, required, switch
from regsel_formula.language.syntax import Node, spell
from regsel_formula.language.variables import read_variable, truth_word
from regsel_formula.models.estimate import SCALES
from regsel_formula.tables.model import Level


def _read_column(node: Node) -> Node:
    inner = node.parts[0] if node.kind == "call" and node.word == "C" and node.parts else node
    if inner.kind != "name":
        if inner.kind == "call":
            read_variable(inner)  # which shows a column such as CO(GT) in its backticks
        raise node.error(
            f"{spell(node)} is not a column.", "Name the column itself: results are in its own units."
        )
    return inner


@dataclass(frozen=True, slots=True)
class _AtOption:
    """The values of at=, and the columns that it names."""

    values: At
    columns: tuple[Node, ...] = ()


def _read_at(node: Node) -> _AtOption:
    items = each(node)
    if items and all(item.kind == "keyword" for item in items):
        columns = tuple(_read_column(item.parts[0]) for item in items)
        if len({column.word for column in columns}) < len(columns):
            raise node.error("at= names a column twice.", "Give all its values in one list.")
        values = [[_read_value(value) for value in each(item.parts[1])] for item in items]
        return _AtOption(dict(zip((column.word for column in columns), values, strict=True)), columns)
    return _AtOption([_read_value(item) for item in items])


def _read_value(node: Node) -> Level:
    value = node.word if node.kind == "text" else truth_word(node) if node.number is None else node.number
    if value is None:
        raise node.error(
            "A value is a number, or text in quotes.", 'Write at=[20, 30] or at=[BMI=[20, 30], site="west"].'
        )
    return value


def _columns(directive: Directive) -> list[Node]:
    own = directive.items or [directive["column"]]
    return [*own, *(directive["by"] or ()), *(directive["at"].columns if "at" in directive else ())]


def _describe(study: Study, directive: Directive) -> list[ResultTable]:
    by, at = [node.word for node in directive["by"] or ()], directive["at"] and directive["at"].values
    effects = MarginalEffects(
        study.fit.estimate, study.fit.residuals.percentiles, directive["weights"], directive["scale"]
    )
    if directive.name == "means":
        found = effects.means([node.word for node in directive.items] + by, at)
    elif directive.name == "slopes":
        found = effects.slopes(directive["column"].word, by, at)
    else:
        found = effects.differences(directive["column"].word, by, at, directive["pairs"])
    if directive.name != "means" and directive["ratios"]:
        found = as_ratios(found, study.fit.estimate.family, directive["scale"])
    return [ResultTable(directive.name, *found)]


AVERAGING = (
    Option(
        "weights",
        one_of("There are no weights", WEIGHTS),
        "How other factors are averaged: proportional to their rows, or equal.",
        WEIGHTS[0],
    ),
    Option(
        "scale",
        one_of("There is no scale", SCALES),
        "response: a probability, a rate, or after log(y) y itself. link: the linear predictor.",
    ),
)
_WITHIN = (
    Option(
        "by",
        lambda node: tuple(map(_read_column, each(node))),
        "One column or a list: a row for each of their values.",
    ),
    Option(
        "at",
        _read_at,
        "Values for the numeric column, at=[20, 30], or for several: at=[BMI=[20, 30], age=50].",
    ),
    *AVERAGING,
)
_RATIOS = Option("ratios", switch, "Odds or rate ratios, under a logit or log link.", False)
MEANS = Procedure(
    name="means",
    example="means(sex, group)",
    help="The fitted mean of each cell.",
    options=_WITHIN,
    items=_read_column,
    predictors=_columns,
    describe=_describe,
)
SLOPES = Procedure(
    name="slopes",
    example="slopes(BMI, by=group)",
    help="How fast the response changes with a numeric column, powers and interactions included.",
    options=(Option("column", _read_column, "The numeric column."), *_WITHIN, _RATIOS),
    positional=1,
    check=required("column"),
    predictors=_columns,
    describe=_describe,
)
DIFFERENCES = replace(
    SLOPES,
    name="differences",
    example="differences(group, by=BMI, at=[20, 25, 30])",
    help="Each level's fitted mean minus the reference level's, or that of every other.",
    options=(
        Option("column", _read_column, "The factor."),
        *_WITHIN,
        Option(
            "pairs",
            one_of("There are no pairs", PAIRS),
            "reference: each level against the first. all: every pair.",
            PAIRS[0],
        ),
        _RATIOS,
    ),
)
