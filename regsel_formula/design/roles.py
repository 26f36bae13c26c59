"""What a formula means on one table: which columns `.` leaves out, and names that could be read two ways."""

import re
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import product

from regsel_formula.errors import FormulaError, meant_by, suggest
from regsel_formula.language.expand import Expansion
from regsel_formula.language.plan import Plan
from regsel_formula.language.stata import stata_crossing, stata_cure
from regsel_formula.language.syntax import Node, Place
from regsel_formula.quoting import backticked, quote_name

_SIGN, _CLOSE_SUM = re.compile(r"[-+*/]"), re.compile(r"\S[-+]|[-+]\S")


def left_out_of_dot(
    plan: Plan, expansion: Expansion, columns: Sequence[str]
) -> tuple[dict[str, str], list[Node]]:
    """The columns that `.` does not stand for, each with its role; and those of them that must prove to be markers.

    A column that is nothing but a weight, a fold or a group is no predictor. One inside an expression may well be
    both, so the formula must say. The exception is a marker of held-out rows: text, or a number with two values.
    """
    named = {variable.column for name, variable in expansion.variables.items() if name in expansion.alone}
    assert plan.response
    roles = dict.fromkeys(plan.response.columns, "the response")
    roles |= {column: "an offset" for offset in expansion.offsets for column in offset.columns}
    inside: list[tuple[Node, str, str, Node]] = []
    for directive in (directive for directive in plan.directives if directive.signature.sets_aside):
        for option, variable in directive.variables.items():
            role = (
                f"{directive.name}({option}=)"
                if len(directive.signature.options) > 1
                else f"{directive.name}()"
            )
            if variable.column and option != "holdout":
                roles.setdefault(variable.column, role)
            else:
                inside += [
                    (name, option, role, variable.node)
                    for name in variable.node.walk()
                    if name.kind == "name"
                ]
    markers = []
    for name, option, role, expression in inside:
        if name.word in roles or name.word in named or name.word not in columns:
            continue
        if option != "holdout":
            raise undecided(name)
        roles[name.word] = role
        if not _is_compared_with_text(name, expression):
            markers.append(name)
    return {c: role for c, role in roles.items() if c not in named and c in columns}, markers


def undecided(name: Node) -> FormulaError:
    x = quote_name(name.word)
    return name.error(
        f'{x} is used here, so it is not clear whether "." takes it as a predictor too.',
        f"Write . + {x} to make it one, or . - {x} to leave it out.",
    )


def _is_compared_with_text(name: Node, expression: Node) -> bool:
    return any(
        name in node.parts and any(part.kind == "text" for part in node.parts) for node in expression.walk()
    )


def refuse_bare_names(plan: Plan, columns: Iterable[str]) -> None:
    """`post-pre` is a removal or a difference, but where a column has that very name it was hardly meant so."""
    suspects = [c for c in columns if _SIGN.search(c) and c in plan.text]
    others = [
        *([plan.response.node] if plan.response else []),
        *(directive.node for directive in plan.directives),
    ]
    for root in [plan.right_side, *others] if suspects else ():
        operands = dict(_operands(root, is_term=root is plan.right_side))
        ends = {place.end for place in operands}
        for (first, is_term), column in product(operands.items(), suspects):
            span = first._replace(end=first.start + len(column))
            # A result's own formula must stay valid, and it writes "a + b" and "I(a/b - c)".
            is_our_spelling = " + " in column or not (is_term or _CLOSE_SUM.search(column))
            if span.text == column and span.end in ends and span.end > first.end and not is_our_spelling:
                raise span.error(
                    f"The data has a column {backticked(column)}, but without its backticks this is an operation.",
                    "Write the backticks for the column. For the operation, change the spaces around its sign.",
                )


def refuse_stata_crossing(plan: Plan, columns: Container[str]) -> None:
    for node in plan.right_side.walk() if "#" in plan.text else ():
        if error := stata_crossing(node, columns):
            raise error


def column_cure(name: Node, columns: Sequence[str]) -> str:
    """For a name that is no column. It may be part of one that needs backticks, as mA is of I(mA)."""
    source, start, end = name.place
    awkward = [column for column in columns if quote_name(column) != column]
    around = [c for c in awkward if name.word in c and c in source[max(end - len(c), 0) : start + len(c)]]
    if around:
        return f"Write {backticked(max(around, key=len))}, with the backticks."
    near = meant_by(name.word, columns) or next((c for c in awkward if c.startswith(name.word)), None)
    if cure := stata_cure(name.word, columns):
        return cure
    if near in awkward:
        return f"Did you mean {backticked(near)}?"
    return suggest(name.word, map(quote_name, columns), "columns")


def _operands(node: Node, is_term: bool) -> Iterator[tuple[Place, bool]]:
    """The place of each name, number and call, and whether it stands among terms rather than in arithmetic."""
    if node.kind == "call" or not node.parts:
        yield node.place, is_term
    for part in node.parts:
        yield from _operands(part, is_term and (node.kind != "call" or node.word in ("poly", "quad")))
