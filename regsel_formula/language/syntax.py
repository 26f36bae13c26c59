"""The tree of a formula. Every node remembers its place, so that any later stage can underline it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from regsel_formula.errors import FormulaError
from regsel_formula.quoting import quote_name

_CONTEXT = 60


class Place(NamedTuple):
    """A stretch of a formula's text, which an error can underline."""

    source: str
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.source[self.start : self.end]

    def through(self, last: Place) -> Place:
        return Place(self.source, self.start, last.end)

    def error(self, cause: str, cure: str) -> FormulaError:
        before = self.source[: self.start].rpartition("\n")[2].lstrip()
        line = self.source[self.start :].partition("\n")[0]
        marked, after = line[: self.end - self.start], line[self.end - self.start :].rstrip()
        before = before if len(before) <= _CONTEXT else "..." + before[-_CONTEXT:]
        if len(marked) > 2 * _CONTEXT:
            marked, after = marked[: 2 * _CONTEXT], "..."
        after = after if len(after) <= _CONTEXT else after[:_CONTEXT] + "..."
        before, marked, after = (printable(part) for part in (before, marked, after))
        carets = " " * width(before) + "^" * max(width(marked), 1)
        return FormulaError(printable(cause), f"    {before}{marked}{after}\n    {carets}\n{cure}")


def printable(text: str) -> str:
    """Without the control characters that would break a line or drive a terminal."""
    return text if text.isprintable() else "".join(letter if letter.isprintable() else " " for letter in text)


def width(text: str) -> int:
    """How many cells of a terminal printable text takes."""
    if text.isascii():
        return len(text)
    from wcwidth import wcswidth

    return int(wcswidth(text))


type NodeKind = Literal[
    "name", "number", "text", "dot", "prefix", "chain", "power", "call", "list", "keyword"
]


@dataclass(frozen=True, slots=True, eq=False)
class Node:
    """One construct of a formula: a name, a number, an operation or a call.

    Attributes:
        word: A name, a number as written, a text, a prefix operator, or the function called. For a chain, it is
            "in" or "not in" if the chain stands for that: `g in [1, 2]` is held as `g == 1 or g == 2`.
        parts: The operands or arguments; for "keyword", what stands on either side of "=".
        operators: For "chain", those between its parts, all of one precedence.
    """

    kind: NodeKind
    place: Place
    word: str = ""
    parts: tuple[Node, ...] = ()
    operators: tuple[str, ...] = ()
    bracketed: bool = False
    depth: int = 0

    def error(self, cause: str, cure: str) -> FormulaError:
        return self.place.error(cause, cure)

    def walk(self) -> Iterator[Node]:
        """This node and all below it, in the order of the text."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending.extend(reversed(node.parts))

    @property
    def number(self) -> float | None:
        """The value of a number with or without a sign."""
        if self.kind == "prefix" and self.word != "not" and (value := self.parts[0].number) is not None:
            return -value if self.word == "-" else value
        return float(self.word) if self.kind == "number" else None

    def is_chain(self, *operators: str) -> bool:
        return self.kind == "chain" and self.operators[0] in operators


def quote_text(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def spell(node: Node, outermost: bool = True) -> str:
    """The node as text with standard spacing, so that equal expressions get equal names."""
    parts = [spell(part, node.kind in ("call", "list", "keyword")) for part in node.parts]
    match node.kind:
        case "name":
            text = quote_name(node.word)
        case "text":
            text = quote_text(node.word)
        case "prefix":
            text = ("not " if node.word == "not" else node.word) + parts[0]
        case "chain" if node.word:
            values = ", ".join(spell(part.parts[1]) for part in node.parts)
            text = f"{spell(node.parts[0].parts[0], False)} {node.word} [{values}]"
        case "chain":
            spaced = [op if op in "*/:" else f" {op} " for op in node.operators]
            text = "".join(part + op for part, op in zip(parts, [*spaced, ""], strict=True))
        case "power":
            text = "^".join(parts)
        case "call":
            text = f"{node.word}({', '.join(parts)})"
        case "list":
            text = f"[{', '.join(parts)}]"
        case "keyword":
            text = "=".join(parts)
        case _:
            text = node.word
    return f"({text})" if node.bracketed and node.parts and node.kind != "call" and not outermost else text
