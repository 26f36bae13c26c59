"""A formula resolved against a table's column names: which variables there are, and which columns to read."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property

from regsel_formula.design.evaluate import Orders
from regsel_formula.design.levels import NO_RULES, LevelRules
from regsel_formula.design.request import KnownLevels, comparisons_in, numeric_columns, request_for
from regsel_formula.design.response import ResponseCoding
from regsel_formula.design.roles import column_cure, left_out_of_dot, refuse_bare_names, refuse_stata_crossing
from regsel_formula.errors import DataError, suggest
from regsel_formula.language.expand import Expansion
from regsel_formula.language.plan import Plan, response_of
from regsel_formula.language.syntax import Node, spell
from regsel_formula.language.variables import (
    Variable,
    column_label,
    column_variable,
    learning_calls,
    read_variable,
    truth_word,
)
from regsel_formula.tables.model import Header, Request


@dataclass(frozen=True, eq=False)
class ResolvedFormula:
    """A formula whose `.` is expanded, and whose every name is a column of the table.

    Attributes:
        variables: Those of the candidate terms.
        known: The table's columns.
        helpers: The other variables that directives read, such as a column of fold labels.
        centers: What `center` asked for: a value, or None for the mean.
        cluster: What `robust` names to label the rows that are not independent.
        left_out, markers: As `left_out_of_dot` gives them.
        levels, orders, dates: For new data: the levels that the model knows, the order in which it compares them,
            and the columns that it counts in days.
    """

    expansion: Expansion
    response: Variable
    variables: dict[str, Variable]
    weight: Variable | None
    conditions: tuple[Variable, ...]
    known: frozenset[str]
    helpers: tuple[Variable, ...] = ()
    centers: dict[str, tuple[Node, float | None]] = field(default_factory=dict)
    centers_all: bool = False
    left_out: dict[str, str] = field(default_factory=dict)
    markers: tuple[Node, ...] = ()
    levels: KnownLevels | None = None
    orders: Orders = field(default_factory=dict)
    coding: ResponseCoding = field(default_factory=ResponseCoding)
    level_rules: LevelRules = NO_RULES
    dates: frozenset[str] | None = None
    cluster: Variable | None = None

    def with_coding(self, coding: ResponseCoding) -> ResolvedFormula:
        """The same formula once the response's classes are known. What it has already worked out is kept."""
        formula = copy(self)
        object.__setattr__(formula, "coding", coding)
        return formula

    @cached_property
    def modelled(self) -> list[Variable]:
        extras = [*self.expansion.offsets, *filter(None, [self.weight, self.coding.trials])]
        return [self.response, *self.variables.values(), *extras]

    @cached_property
    def learning_calls(self) -> dict[str, Node]:
        """The calls of transforms that learn from the rows, by their text."""
        return {spell(call): call for v in self.modelled if v.node.parts for call in learning_calls(v.node)}

    @cached_property
    def needed(self) -> tuple[str, ...]:
        return needed_columns([*self.modelled, *filter(None, [self.cluster])], self.known)

    @cached_property
    def keeps_gaps(self) -> set[str]:
        return gap_keeping_columns(self.modelled)

    @cached_property
    def summarized(self) -> dict[str, Variable]:
        """The predictors, and the columns inside them: estimated means hold those at typical values."""
        inner = {}
        for variable in [*self.variables.values(), *self.expansion.offsets]:
            if variable.column is None or variable in self.expansion.offsets:
                for column in columns_of([variable], self.known):
                    plain = column_variable(column, variable.node)
                    inner[plain.name] = plain
        bases = {v.base.name: v.base for v in self.variables.values() if v.spline}
        return inner | bases | {name: v for name, v in self.variables.items() if not v.spline}

    @cached_property
    def crossed(self) -> list[tuple[str, ...]]:
        """The sets of two or more summarized variables that share a term."""
        terms = (
            term
            for term in self.expansion.terms
            if len(term) > 1 or self.variables[term.powers[0][0]].node.parts
        )
        carriers = column_variables(self.summarized.values())
        groups = (
            summarized_names([self.variables[name] for name, _ in term.powers], carriers) for term in terms
        )
        return [group for group in dict.fromkeys(groups) if len(group) > 1]

    @cached_property
    def compared(self) -> set[str]:
        """The columns that stand on one side of a comparison."""
        comparisons = comparisons_in([*self.modelled, *self.conditions, *self.helpers])
        return {part.word for node in comparisons for part in node.parts if part.kind == "name"}

    @cached_property
    def request(self) -> Request:
        others = [*self.conditions, *(replace(helper, as_factor=True) for helper in self.helpers)]
        names = columns_of([*self.modelled, *others], self.known)
        from_dot = self.expansion.from_dot
        named = (v for v in self.variables.values() if v.base.column not in from_dot)
        trends = numeric_columns(named) if self.dates is None else self.dates
        return request_for(names, self.modelled, others, self.levels, from_dot, trends)


def resolve(plan: Plan, coding: ResponseCoding, header: Header) -> ResolvedFormula:
    columns, index = header.names, header.index_names
    response, known = response_of(plan), frozenset(columns)
    conditions = tuple(directive["condition"] for directive in plan.named("where"))
    weight = next((directive["weight"] for directive in plan.named("weights")), None)
    listed = [item for directive in plan.directives for item in directive.items if isinstance(item, Variable)]
    refuse_bare_names(plan, columns)
    refuse_stata_crossing(plan, known)
    for node in [plan.right_side, *(variable.node for variable in [*plan.set_aside, *conditions, *listed])]:
        for column in _column_nodes(node):
            if column.word not in known:
                cure = f"{column_cure(column, columns)} {header.cure_for(column.word)}".strip()
                raise column.error(f'The data has no column "{column.word}".', cure)
    expansion = plan.expansion([column for column in columns if column not in index])
    left_out, markers = left_out_of_dot(plan, expansion, columns) if plan.has_dot else ({}, [])
    if plan.has_dot:
        plan.check_mentions(expansion)
    rules = next(
        (LevelRules(each["min"], each["missing"], each["ref"]) for each in plan.named("levels")), NO_RULES
    )
    variables = {name: expansion.variables[name] for term in expansion.terms for name, _ in term.powers}
    variables = rules.applied(variables)
    if response.name in variables:
        raise variables[response.name].node.error(
            "The response is also a term.", "Remove it from the right side."
        )
    centers, centers_all = {}, False
    for node, value in (item for directive in plan.named("center") for item in directive.items):
        if node.kind == "dot":
            centers_all = True
            continue
        name = read_variable(node).name
        if name not in variables:
            raise node.error(f"{name} is not a variable of the terms.", suggest(name, variables, "variables"))
        if name in centers:
            raise node.error(f"{name} is centered twice.", "Keep one.")
        centers[name] = node, value
    helpers = tuple(v for v in [*plan.set_aside, *listed] if v not in (response, weight, coding.trials))
    return ResolvedFormula(
        expansion,
        response,
        variables,
        weight,
        conditions,
        known,
        helpers,
        centers,
        centers_all,
        left_out,
        tuple(markers),
        coding=coding,
        level_rules=rules,
        cluster=next((directive["cluster"] for directive in plan.named("robust")), None),
    )


def column_variables(variables: Iterable[Variable]) -> dict[str, str]:
    """For each column that these use, the name of its summary. A column that stands in C() is a factor."""
    variables = list(variables)
    plain = {column: column_label(column) for variable in variables for column in variable.columns}
    return plain | {v.column: v.name for v in variables if v.as_factor and v.column}


def summarized_names(variables: Iterable[Variable], carriers: Mapping[str, str]) -> tuple[str, ...]:
    """Those of these variables' columns, as `column_variables` gives them, and of those that are expressions."""
    names: set[str] = set()
    for variable in variables:
        names.update(carriers[column] for column in variable.columns if column in carriers)
        if variable.base.column is None:
            names.add(variable.base.name)
    return tuple(sorted(names))


def columns_of(variables: Iterable[Variable], known: frozenset[str]) -> tuple[str, ...]:
    """`true` and `false` are columns only in a table that has them."""
    names = dict.fromkeys(column for variable in variables for column in variable.columns)
    return tuple(name for name in names if name in known)


def needed_columns(variables: Iterable[Variable], known: frozenset[str]) -> tuple[str, ...]:
    """Those in which a missing value costs the row, unless they are among the `gap_keeping_columns`."""
    return columns_of(
        (variable for variable in variables if variable.missing is None or not variable.as_factor), known
    )


def gap_keeping_columns(variables: Sequence[Variable]) -> set[str]:
    """Those whose gaps are a level, if they prove to be categorical."""
    others = {column for v in variables if v.missing is None and not v.spline for column in v.columns}
    return {v.column for v in variables if v.missing is not None and v.column} - others


def absent_columns(variables: Iterable[Variable], columns: Sequence[str]) -> list[str]:
    """Those that the variables need, and new data lacks."""
    known = set(columns)
    return [node.word for v in variables for node in _column_nodes(v.node) if node.word not in known]


def require_columns(variables: Iterable[Variable], header: Header) -> None:
    for name in absent_columns(variables, header.names):
        cure = header.cure_for(name) or f"Add or rename it. {suggest(name, header.names, 'columns')}"
        raise DataError(f'The new data has no column "{name}", which the model needs. {cure}')


def _column_nodes(root: Node) -> Iterator[Node]:
    """The names that must be columns."""
    exempt: set[Node] = set()
    for node in root.walk():
        if node.kind == "keyword":
            exempt.update(node.parts)
        elif node.is_chain("==", "!="):
            exempt.update(part for part in node.parts if truth_word(part) is not None)
        elif node.kind == "name" and node not in exempt:
            yield node
