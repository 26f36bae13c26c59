"""A whole formula, checked as far as it can be without data."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from regsel_formula.errors import suggest
from regsel_formula.language.expand import Expansion, expand, named_terms
from regsel_formula.language.foreign import foreign_directive
from regsel_formula.language.options import Directive, Option, Signature, bind, required, whole
from regsel_formula.language.parser import parse_formula
from regsel_formula.language.syntax import Node, Place, spell
from regsel_formula.language.terms import Term
from regsel_formula.language.variables import (
    Variable,
    estimates_power,
    is_largest,
    read_row_value,
    read_variable,
)
from regsel_formula.quoting import backticked


@dataclass(frozen=True, eq=False)
class Plan:
    """A parsed formula: its response, its terms and its directives. `rs.parse` returns one.

    >>> plan = rs.parse("y ~ a*b + x^2 | select(AIC)")
    >>> plan.terms
    ['a', 'b', 'x', 'x^2', 'a:b']
    """

    text: str
    response: Variable | None = field(repr=False)
    right_side: Node = field(repr=False)
    directives: tuple[Directive, ...] = field(repr=False)

    @cached_property
    def has_dot(self) -> bool:
        return any(node.kind == "dot" for node in self.right_side.walk())

    @property
    def terms(self) -> list[str] | None:
        """The candidates' names; None if they depend on the data's columns."""
        return None if self.has_dot else [term.name for term in self.expansion().terms]

    def named(self, name: str) -> list[Directive]:
        return [directive for directive in self.directives if directive.name == name]

    def expansion(self, columns: Sequence[str] | None = None) -> Expansion:
        """The candidate terms, given the table's columns. Without them, `.` gets stand-ins, for checking."""
        if not self.has_dot:
            return self._fixed_expansion
        if columns is None:
            columns = [".1", ".2", *(node.word for node in self.right_side.walk() if node.kind == "name")]
        taken = {column for variable in self.set_aside for column in variable.columns}
        for node in self.right_side.walk():
            if node.kind == "call" and node.word == "offset":
                taken.update(part.word for part in node.walk() if part.kind == "name")
        return expand(self.right_side, [column for column in dict.fromkeys(columns) if column not in taken])

    @cached_property
    def _fixed_expansion(self) -> Expansion:
        return expand(self.right_side, ())

    @property
    def set_aside(self) -> list[Variable]:
        """The variables that have another role than that of a predictor."""
        roles = [v for d in self.directives if d.signature.sets_aside for v in d.variables.values()]
        return [self.response, *roles] if self.response else roles

    def check_mentions(self, expansion: Expansion) -> None:
        """Refuse a directive that names a term which is no candidate."""
        for directive in self.directives:
            for node in directive.signature.mentions(directive):
                find_terms([node], list(expansion.terms), expansion.variables, "a candidate term")
            for node in directive.signature.predictors(directive):
                used = [expansion.variables[name] for term in expansion.terms for name, _ in term.powers]
                columns = {
                    column: None for variable in [*used, *expansion.offsets] for column in variable.columns
                }
                if node.word not in columns:
                    raise node.error(
                        f'The terms do not use "{node.word}".', suggest(node.word, columns, "columns")
                    )


def read_plan(text: str, signatures: Mapping[str, Signature]) -> Plan:
    response, right_side, calls = parse_formula(text)
    directives = tuple(_read_directive(call, signatures) for call in calls)
    seen = set()
    for directive in directives:
        if directive.name in seen and not directive.signature.repeatable:
            raise directive.error(None, f"{directive.name} stands twice.", "Keep one.")
        seen.add(directive.name)
    for node in right_side.walk():
        if node.kind == "call" and node.word in signatures and not _is_from_numpy(node):
            cure = f"Put it after the terms: ... | {spell(node)}."
            if node.word == "center":
                cure = f"Write the variable among the terms, and after them: ... | {spell(node)}."
            elif len(node.parts) == 1 and node.parts[0].kind == "name":
                cure += f" For a column of that name, write {backticked(node.place.text)}."
            raise node.error(f"{node.word} is a directive, not a term.", cure)
    plan = Plan(text, read_variable(response) if response else None, right_side, directives)
    _check_calls(response, right_side)
    expansion = plan.expansion()
    if not plan.has_dot:
        plan.check_mentions(expansion)
    return plan


def _is_from_numpy(call: Node) -> bool:
    """np.where and np.select share only their names with directives."""
    return call.place.text.startswith("np.") or (call.word == "where" and len(call.parts) == 3)


def _check_calls(response: Node | None, right_side: Node) -> None:
    if response and response.kind == "call" and response.word == "ns":
        raise response.error("A spline is for a predictor.", "For the response, try boxcox(y).")
    for node in [*(response.walk() if response else ()), *right_side.walk()]:
        if estimates_power(node) and node is not response:
            cause = "The power of boxcox is estimated only where it is the whole left side."
            raise node.error(cause, f"Give it here: boxcox({spell(node.parts[0])}, 0.5).")


def response_of(plan: Plan) -> Variable:
    if plan.response is None:
        start = plan.text.rfind("~", 0, plan.right_side.place.start)
        raise Place(plan.text, start, start + 1).error(
            "The formula has no response.", "Name it before the ~: y ~ x."
        )
    return plan.response


def find_terms(
    nodes: Iterable[Node], terms: Sequence[Term], variables: Mapping[str, Variable], among: str
) -> list[int]:
    """The positions in `terms` of those that the nodes name. A plain g also finds C(g)."""
    position = {term: i for i, term in enumerate(terms)}
    wrapped = {v.column: v.name for v in variables.values() if v.as_factor and v.column}
    found = []
    for node in nodes:
        for term in named_terms(node):
            same = term if term in position else Term((wrapped.get(v, v), k) for v, k in term.powers)
            if same not in position:
                cure = suggest(term.name, (known.name for known in terms), "terms")
                raise node.error(f'"{term.name}" is not {among}.', cure)
            found.append(position[same])
    return list(dict.fromkeys(found))


def _read_directive(call: Node, signatures: Mapping[str, Signature]) -> Directive:
    signature = signatures.get(call.word.casefold()) if call.kind in ("call", "name") else None
    if call.kind == "call" and signature:
        return bind(signature, call)
    if call.kind in ("call", "name") and (error := foreign_directive(call)):
        raise error
    if call.kind == "call":
        cure = suggest(call.word, signatures, "directives", most=len(signatures))
        raise call.error(f'There is no directive "{call.word}".', cure)
    cure = (
        f"Write {signature.name}()."
        if signature
        else 'Write, say, | select(BIC). In a condition, write "or".'
    )
    if call.kind == "name" and not signature:  # as fixest writes a fixed effect
        cure += f" For a fixed effect of a column, add C({spell(call)}) to the terms."
    raise call.error('After "|" comes one directive, with its brackets.', cure)


def _read_center(node: Node) -> tuple[Node, float | None]:
    target, value = node.parts if node.kind == "keyword" else (node, None)
    if value and (value.number is None or target.kind == "dot"):
        raise node.error("A center is one variable's number.", "Write center(x=30).")
    if target.kind != "dot":
        read_variable(target)
    return target, value.number if value else None


def _read_missing(node: Node) -> str:
    if node.kind != "text":
        raise node.error("missing takes text in quotes.", 'Write missing="none".')
    return node.word


def _read_largest(node: Node) -> Node:
    if not is_largest(node):
        raise node.error(
            "For all the factors, the only reference is largest.", 'For one, write C(g, ref="b").'
        )
    return node


def _check_levels(levels: Directive) -> None:
    if not levels.given:
        raise levels.error(None, "levels needs an option.", f"Write, say, {levels.signature.example}.")


# The directives that describe the data. They may stand anywhere, and design/ reads them from the Plan.
DATA_DIRECTIVES = (
    Signature(
        name="center",
        example="center(x, log(z), age=30)",
        help="Also center these at their means, or at a given value (0 turns centering off). "
        "center(.) centers every numeric predictor.",
        items=_read_center,
        keyword_items=True,
    ),
    Signature(
        name="levels",
        example='levels(min=10, missing="none", ref=largest)',
        help="For all the factors at once, unless a C(...) says otherwise.",
        options=(
            Option(
                "min", whole(1), 'Levels with fewer rows merge into "other", which also takes unseen levels.'
            ),
            Option("missing", _read_missing, "Missing values become this level, instead of costing the row."),
            Option("ref", _read_largest, "With largest, the commonest level is the reference."),
        ),
        check=_check_levels,
        repeatable=False,
    ),
    Signature(
        name="weights",
        example="weights(w)",
        help="Weighted least squares. Rows of weight 0 are not used.",
        options=(Option("weight", read_row_value, "A column, or arithmetic such as 1/sd^2."),),
        positional=1,
        check=required("weight"),
        repeatable=False,
        sets_aside=True,
    ),
    Signature(
        name="where",
        example='where(age >= 18 and not site == "B")',
        help="Use only the rows for which the condition is true.",
        options=(Option("condition", read_row_value, "Comparisons, joined by and, or and not."),),
        positional=1,
        check=required("condition"),
    ),
)
