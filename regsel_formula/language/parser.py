"""The formula parser: it turns text into a syntax tree, by the grammar in grammar/formula.lark."""

import math
import re
import unicodedata
from contextvars import ContextVar
from dataclasses import replace
from functools import cache
from importlib.resources import files
from itertools import islice, pairwise
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken

from regsel_formula.errors import FormulaError
from regsel_formula.language.bare_names import name_around
from regsel_formula.language.foreign import MIXED
from regsel_formula.language.limits import MOST_BRACKETS, MOST_CHARACTERS
from regsel_formula.language.syntax import Node, NodeKind, Place

# Operators nest without brackets too (- - - x), and the stages that follow recurse over the tree.
_MOST_DEPTH = 2 * MOST_BRACKETS + 10
# What stands before "in" is worked out again for each value of the list.
_MOST_MEMBER_NODES = 30
_LIST_USAGE = 'Write g in ["a", "b"], or g not in [1, 2].'
_GROUPING = re.compile(r"\|\|?\s*([^()|~]+?)\s*\)")
_SYNONYMS = {"factor": "C", "as.factor": "C", "np.absolute": "abs"}
_source: ContextVar[str] = ContextVar("source")


def parse_formula(text: str) -> tuple[Node | None, Node, list[Node]]:
    """The response, the terms and the directives."""
    response, terms, *directives = _parse(text, "formula")
    return response, terms, directives


def parse_arguments(text: str) -> list[Node]:
    """Expressions and keywords, separated by commas."""
    return _parse(str(text), "arguments")


def _parse(text: str, start: str) -> list[Any]:
    if len(text) > MOST_CHARACTERS:
        raise FormulaError(
            f"The formula has {len(text):,} characters, and the limit is {MOST_CHARACTERS:,}. "
            'Write "." for all the other columns, and subtract those that you do not want.'
        )
    _source.set(text)
    parser = _lark().parse_interactive(text, start)
    opened: list[Token] = []
    seen: list[Token] = []
    try:
        for token in parser.iter_parse():
            seen.append(token)
            if token.type in ("OPEN", "OPEN_LIST"):
                opened.append(token)
                if len(opened) > MOST_BRACKETS:
                    raise _place(token).error(
                        f"Brackets nest more than {MOST_BRACKETS} deep.", "Remove some."
                    )
            elif token.type in ("CLOSE", "CLOSE_LIST") and opened and opened[-1] + token in ("()", "[]"):
                opened.pop()
        return list(parser.feed_eof())  # type: ignore[no-untyped-call]
    except UnexpectedCharacters as error:
        at = error.pos_in_stream or 0
        raise _stray_character(Place(text, at, at + 1)) from None
    except UnexpectedToken as error:
        raise _foreign(error.token, seen, opened) or _misplaced(error.token, error.expected, opened) from None


def _foreign(token: Token, seen: list[Token], opened: list[Token]) -> FormulaError | None:
    """For the syntax of R and of Stata, and for "in" without a list."""
    source, place = _source.get(), _place(token)
    if token.type == "_BAR" and opened and (group := _GROUPING.match(source, place.start)):
        called = {bracket.start_pos for name, bracket in pairwise(seen) if name.type == "NAME"}
        if not any(bracket.start_pos in called for bracket in opened):
            g = group[1] if re.fullmatch(r"[\w.]+|`[^`]*`", group[1]) else "g"
            return Place(source, opened[-1].start_pos or 0, group.end()).error(
                MIXED,
                f"Write C({g}) for a fixed effect of each group, or allow for the groups with | robust(cluster={g}).",
            )
    if (token == "in" and token.type == "NAME") or (
        token == "not" and re.match(r"\s+in\b", source[place.end :])
    ):
        return place.error('After "in" comes a list in square brackets.', _LIST_USAGE)
    if token == ":" and (
        package := re.search(r"[\w.]{1,40}:$", source[max(place.start - 41, 0) : place.start])
    ):
        return place._replace(start=place.start - len(package[0])).error(
            "A function is named without its package.", "Remove this."
        )
    if token == "if" and not opened:
        condition = source[place.end :].partition("|")[0].strip()
        return place.error('A formula has no "if".', f"Choose the rows with | where({condition}).")
    return None


def _stray_character(place: Place) -> FormulaError:
    letter = place.text
    cure = {
        "&": 'Write "and".',
        "!": 'Write "not".',
        "%": 'The only operator with "%" is %in%.',
        "−": 'Type the plain "-".',
        "–": 'Type the plain "-".',
        "“": 'Type the plain quote, ".',
        "{": "Arithmetic goes inside I(): I(a + b).",
    }.get(letter, "")
    if letter in "`\"'":
        return place.error(f"This {letter} is never closed.", f"Add a {letter} after the name or text.")
    if (plain := unicodedata.normalize("NFKC", letter)) != letter and plain.isascii():
        cure = f'Type the plain "{plain}".'
    name = name_around(place)
    if not cure:
        cure = f"A column whose name holds such a character goes in backticks: {name or '`price ($)`'}."
    elif name and letter in "%&":
        cure += f" If this is part of a column's name, write {name}."
    shown = f'"{letter}"' if letter.isprintable() else f"The character U+{ord(letter):04X}"
    return place.error(f"{shown} has no meaning in a formula.", cure)


def _misplaced(token: Token, expected: set[str], opened: list[Token]) -> FormulaError:
    source, wants_operand = _source.get(), "NUMBER" in expected
    if token.type == "$END":
        end = Place(source, len(source.rstrip()), len(source.rstrip()))
        if opened:
            return _place(opened[-1]).error("This bracket is never closed.", "Add the closing bracket.")
        if wants_operand and source.strip():
            return end.error(
                "The formula ends too soon.", "Add what is missing, or remove the last operator."
            )
        return end.error(
            'The formula has no "~".', "Write the response, then ~, then the terms: y ~ x1 + x2."
        )
    if token.type == "_BAR" and opened:
        cause, cure = '"|" starts a directive, so it cannot stand inside brackets.', 'Write "or".'
    elif token.type == "_EQUALS":
        cause, cure = '"=" is only for options.', 'Write "~" after the response, and "==" to compare.'
    elif token.type in ("CLOSE", "CLOSE_LIST") and not wants_operand:
        cause, cure = "This bracket closes nothing.", "Remove it, or add the bracket that it should close."
    elif token.type in ("AND", "OR", "NOT") and wants_operand:
        cause, cure = f'"{token}" is a reserved word.', f"For a column of that name, write `{token}`."
    elif wants_operand:
        cause, cure = f'A name or a number is missing before "{token}".', "Add it, or remove the operator."
    elif token.type == "OPEN_LIST":
        name = name_around(_place(token)) or "`g[T.b]`"
        cause = '"[" cannot stand here.'
        cure = f"The name of a column or of a dummy goes in backticks: {name}."
    elif token.type in ("COMPARE", "MEMBER"):
        cause, cure = "Comparisons cannot be chained.", 'Join them with "and": 1 < x and x < 5.'
    elif token.type in ("_TILDE", "_BAR", "_COMMA"):
        cause, cure = f'"{token}" cannot stand here.', "The form is: response ~ term + term | directive(...)."
    else:
        cause = f'An operator is missing before "{token[:40]}".'
        name = name_around(_place(token)) or "`2nd dose`"
        cure = f'Join terms with "+". A name with spaces, or that starts with a digit, goes in backticks: {name}.'
        if "~" not in source and not opened:
            cure += " A formula has its response before a ~: y ~ x1 + x2."
    return _place(token).error(cause, cure)


def _place(token: Token) -> Place:
    return Place(_source.get(), token.start_pos or 0, token.end_pos or 0)


def _branch(
    kind: NodeKind, place: Place, parts: list[Node], word: str = "", operators: tuple[str, ...] = ()
) -> Node:
    depth = 1 + max((part.depth for part in parts), default=0)
    if depth > _MOST_DEPTH:
        raise place.error(f"Operators and brackets nest more than {_MOST_DEPTH} deep.", "Simplify this part.")
    return Node(kind, place, word, tuple(parts), operators, depth=depth)


def _membership(left: Node, word: str, values: Node) -> Node:
    """`g in [1, 2]` as `g == 1 or g == 2`, so that it compares text, dates and gaps just as "==" does."""
    items = values.parts if _is_list(values) else (values,)
    for item in items or [values]:
        if item.kind not in ("text", "name") and item.number is None:
            raise item.error("This list takes one or more numbers, or texts in quotes.", _LIST_USAGE)
    if len(list(islice(left.walk(), _MOST_MEMBER_NODES + 1))) > _MOST_MEMBER_NODES:
        raise left.error(f'This is too long to stand before "{word}".', "Compute it as a column first.")
    compare, join = ("==", "or") if word == "in" else ("!=", "and")
    place = left.place.through(values.place)
    parts = [_branch("chain", place, [left, item], operators=(compare,)) for item in items]
    return _branch("chain", place, parts, word, (join,) * max(len(parts) - 1, 1))


def _is_list(node: Node) -> bool:
    return node.kind == "list" or (node.kind == "call" and node.word == "c")


def _unquoted(token: Token) -> str:
    return token[1:-1].replace(token[0] * 2, token[0])


class _Builder(Transformer[Token, Any]):
    """The builder of the syntax tree, with one method for each rule of the grammar.

    Lark calls each method as soon as its rule has matched, so no deep recursion is needed.
    """

    def formula(self, items: list[Any]) -> list[Any]:
        return items

    arguments = formula

    def name(self, items: list[Token]) -> Node:
        return Node("name", _place(items[0]), str(items[0]))

    def quoted_name(self, items: list[Token]) -> Node:
        return Node("name", _place(items[0]), _unquoted(items[0]))

    def text(self, items: list[Token]) -> Node:
        return Node("text", _place(items[0]), _unquoted(items[0]))

    def dot(self, items: list[Token]) -> Node:
        return Node("dot", _place(items[0]), ".")

    def number(self, items: list[Token]) -> Node:
        if math.isinf(float(items[0])):
            raise _place(items[0]).error("This number is too large.", "Use one below 1e308.")
        return Node("number", _place(items[0]), str(items[0]))

    def brackets(self, items: list[Any]) -> Node:
        inner: Node = items[1]
        return replace(inner, bracketed=True, place=_place(items[0]).through(_place(items[2])))

    def prefix(self, items: list[Any]) -> Node:
        return _branch("prefix", _place(items[0]).through(items[1].place), items[1:], str(items[0]))

    def power(self, items: list[Any]) -> Node:
        return _branch("power", items[0].place.through(items[2].place), items[::2])

    def keyword(self, items: list[Node]) -> Node:
        return _branch("keyword", items[0].place.through(items[1].place), items)

    def call(self, items: list[Any]) -> Node:
        name = _SYNONYMS.get(items[0], items[0].removeprefix("np."))
        return _branch("call", _place(items[0]).through(_place(items[-1])), items[2:-1], str(name))

    def listing(self, items: list[Any]) -> Node:
        return _branch("list", _place(items[0]).through(_place(items[-1])), items[1:-1])

    def sum(self, items: list[Any]) -> Node:
        place = items[0].place.through(items[-1].place)
        return _branch("chain", place, items[::2], operators=tuple(map(str, items[1::2])))

    expression = conjunction = comparison = product = interaction = sum

    def nesting(self, items: list[Any]) -> Node:
        if len(items) == 3 and _is_list(items[2]):  # R's g %in% c(1, 2), which binds more tightly than "in"
            return replace(_membership(items[0], "in", items[2]), bracketed=True)
        return self.sum(items)

    def membership(self, items: list[Any]) -> Node:
        return _membership(items[0], " ".join(items[1].split()), items[2])

    def membership_in_tuple(self, items: list[Any]) -> Node:
        return self.membership([*items[:2], self.listing(items[2:])])


@cache
def _lark() -> Lark:
    grammar = files("regsel_formula_grammar").joinpath("formula.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", lexer="basic", start=["formula", "arguments"], transformer=_Builder())
