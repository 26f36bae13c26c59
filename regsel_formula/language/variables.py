"""Variables: a column, or an expression of columns. They are checked here and evaluated in design/."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from regsel_formula.errors import meant_by, suggest
from regsel_formula.language.bare_names import name_around
from regsel_formula.language.foreign import arguments_cure, foreign_contrast, foreign_function
from regsel_formula.language.splines import Spline, read_spline
from regsel_formula.language.syntax import Node, quote_text, spell
from regsel_formula.language.transforms import TERM_FUNCTIONS, TRANSFORMS
from regsel_formula.quoting import backticked, quote_name

CONTRASTS = ("treatment", "sum", "helmert", "poly", "diff", "SAS")

# A column whose bare name could be read as an interaction, a power, a dummy or a call keeps its backticks.
_AMBIGUOUS = re.compile(rf"[:^`]|\w\[|^(?:{'|'.join((*TRANSFORMS, 'C', 'ns'))})\(|^$")


@dataclass(frozen=True, slots=True, eq=False)
class Variable:
    """A column of the table, or an expression of columns.

    Attributes:
        name: How results show it. No two variables of a formula share one.
        node: The expression; for C(g), the g.
        as_factor: Whether C() makes it categorical.
        reference, missing: For a factor, what to take as the first level, and as the level of a missing value.
        least: For a factor, the fewest rows that a level of its own needs.
        contrast: For a factor, one of CONTRASTS other than the first.
        spline: Makes it the curved part of a spline in `node`.
    """

    name: str
    node: Node
    as_factor: bool = False
    reference: Node | None = None
    missing: str | None = None
    least: int | None = None
    contrast: str | None = None
    spline: Spline | None = None

    @property
    def text(self) -> str:
        """How a formula spells it."""
        if not self.as_factor:
            return self.name if self.spline else spell(self.node)
        options = {
            "ref": self.reference and spell(self.reference),
            "missing": None if self.missing is None else quote_text(self.missing),
            "min": self.least,
            "contrast": self.contrast,
        }
        return (
            f"C({spell(self.node)}{''.join(f', {name}={value}' for name, value in options.items() if value)})"
        )

    @property
    def column(self) -> str | None:
        """The column, if the variable is just that, with or without C()."""
        return self.node.word if self.node.kind == "name" and not self.spline else None

    @property
    def base(self) -> Variable:
        """What a spline is in; for any other variable, itself."""
        return Variable(name_of(self.node), self.node) if self.spline else self

    @property
    def root(self) -> Variable:
        """The x of I(x^k); for any other variable, itself."""
        name, power = self.as_power
        return self if power == 1 else Variable(name, self.node.parts[0].parts[0])

    @property
    def refers_to_largest(self) -> bool:
        return self.reference is not None and is_largest(self.reference)

    def curved(self, spline: Spline) -> Variable:
        return Variable(f"ns({spell(self.node)}, {spline.text})", self.node, spline=spline)

    @property
    def columns(self) -> list[str]:
        if self.node.kind == "name":
            return [self.node.word]
        return list(dict.fromkeys(node.word for node in self.node.walk() if node.kind == "name"))

    @property
    def as_power(self) -> tuple[str, int]:
        """(x, k) for I(x^k), which hierarchy and degree treat as a power of x; otherwise (itself, 1)."""
        if self.node.word == "I" and self.node.parts and not self.as_factor and not self.spline:
            inner = self.node.parts[0]
            exponent = inner.parts[1].number if inner.kind == "power" else None
            if exponent and exponent > 1 and exponent.is_integer():
                return name_of(inner.parts[0]), int(exponent)
        return self.name, 1


def name_of(node: Node) -> str:
    return column_label(node.word) if node.kind == "name" else spell(node)


def column_label(column: str) -> str:
    return backticked(column) if _AMBIGUOUS.search(column) else column


def column_variable(column: str, at: Node) -> Variable:
    """The variable for a column that `at` stands for."""
    return Variable(column_label(column), Node("name", at.place, column))


def read_variable(node: Node) -> Variable:
    """A name, C(...), ns(...) of one variable, or any arithmetic."""
    if node.kind == "call" and node.word == "ns":
        argument, spline = read_spline(node)
        _check_arithmetic(argument)
        return read_variable(argument).curved(spline)
    if node.kind == "call" and node.word == "C":
        return _read_factor(node)
    _check_arithmetic(node)
    if not any(part.kind == "name" for part in node.walk()):
        raise node.error(f"{spell(node)} uses no column.", "Name a column of the data in it.")
    return Variable(name_of(node), node)


def read_row_value(node: Node) -> Variable:
    """Arithmetic that is worked out before the rows are chosen, when nothing can be learned yet."""
    _check_arithmetic(node)
    for call in learning_calls(node):
        raise call.error(
            f"{call.word}() is learned from the rows used, so it cannot help choose them.", "Remove it."
        )
    return read_variable(node)


def read_constant(node: Node) -> Variable:
    """Arithmetic that need not use a column."""
    _check_arithmetic(node)
    return Variable(spell(node), node)


def learning_calls(node: Node) -> Iterator[Node]:
    return (p for p in node.walk() if p.kind == "call" and TRANSFORMS[p.word].learn and len(p.parts) == 1)


def estimates_power(node: Node) -> bool:
    return node.kind == "call" and node.word == "boxcox" and len(node.parts) == 1


def is_largest(node: Node) -> bool:
    return node.kind == "name" and node.word.casefold() == "largest"


def truth_word(node: Node) -> bool | None:
    """The value of `true` or `false`, in any case."""
    return {"true": True, "false": False}.get(node.word.casefold()) if node.kind == "name" else None


def _read_factor(call: Node) -> Variable:
    usage = 'Write C(g), or with options: C(g, ref="b", missing="none", min=10) or C(g, contrast=sum).'
    if not call.parts or call.parts[0].kind == "keyword":
        raise call.error("C takes one variable.", usage)
    _check_arithmetic(call.parts[0])
    inner = read_variable(call.parts[0]).node
    given: dict[str, Node] = {}
    for option in call.parts[1:]:
        name = spell(option.parts[0]).casefold() if option.kind == "keyword" else ""
        if name not in ("ref", "missing", "min", "contrast") or name in given:
            raise foreign_contrast(inner, option) or option.error(
                'C takes one variable, and "ref", "missing", "min" and "contrast" once each.', usage
            )
        given[name] = option.parts[1]
    reference, missing, least = map(given.get, ("ref", "missing", "min"))
    contrast = _read_contrast(given["contrast"]) if "contrast" in given else None
    if (
        reference
        and reference.kind != "text"
        and reference.number is None
        and truth_word(reference) is None
        and not is_largest(reference)
    ):
        raise reference.error("A reference level is a number, text in quotes, or largest.", usage)
    if reference and contrast:
        raise reference.error(
            f"The contrast {contrast} has no reference level to choose.", "Keep one of the two."
        )
    if missing and (missing.kind != "text" or inner.kind != "name"):
        raise missing.error("missing takes text in quotes, and is for a plain column.", usage)
    if least and not (least.number and least.number >= 1 and least.number.is_integer()):
        raise least.error("min is a count of rows.", usage)
    options = (
        reference,
        missing.word if missing else None,
        int(least.number or 1) if least else None,
        contrast,
    )
    return Variable(f"C({spell(inner)})", replace(inner, bracketed=False), True, *options)


def _read_contrast(node: Node) -> str | None:
    """R's `contr.sum` is `sum` too."""
    word = (node.word if node.kind in ("name", "text") else spell(node)).removeprefix("contr.")
    if not (found := next((name for name in CONTRASTS if name.casefold() == word.casefold()), None)):
        raise node.error(f'There is no contrast "{word}".', suggest(word, CONTRASTS, "contrasts"))
    return None if found == CONTRASTS[0] else found


def _check_arithmetic(root: Node) -> None:
    for node in root.walk():
        if node.kind == "call":
            _check_call(node)
        elif node.kind == "keyword":
            raise node.error('"=" cannot stand here.', 'Write "==" to compare.')
        elif node.is_chain("%in%"):
            raise node.error(
                "In a condition, %in% takes a list.", 'Write g in ["a", "b"], or g in [1, 2, 3].'
            )
        elif node.kind == "list":
            raise node.error(
                "A list cannot stand here.", 'To compare with several values, write g in ["a", "b"].'
            )
        elif node.kind == "dot" or node.is_chain(":"):
            raise node.error(
                "This is not arithmetic.",
                'Here you can use columns, numbers, + - * / ^, comparisons, "and", "or", "not" and functions.',
            )
        for part in node.parts:
            if part.kind == "text" and not node.is_chain("==", "!=", "<", "<=", ">", ">="):
                raise _bare_text(part)
    if root.kind == "text":
        raise _bare_text(root)


def _bare_text(node: Node) -> Exception:
    return node.error("Text in quotes can only be compared.", f"For a column, write {quote_name(node.word)}.")


def _check_call(call: Node) -> None:
    if call.word in TERM_FUNCTIONS:
        raise call.error(f"{call.word}() makes terms, so it cannot stand here.", "Write it among the terms.")
    if call.word not in TRANSFORMS:
        raise foreign_function(call) or _unknown_function(call)
    if parameter := TRANSFORMS[call.word].parameter:
        if len(call.parts) != 1 and (len(call.parts) != 2 or call.parts[1].number is None):
            raise call.error(
                f"{call.word} takes a variable, and may take a number.",
                f"Write {call.word}(y), or fix the {parameter}: {call.word}(y, 0.5).",
            )
    elif len(call.parts) != 1:
        raise call.error(f"{call.word} takes one argument.", arguments_cure(call))


def _unknown_function(call: Node) -> Exception:
    """It may be a column whose name ends in brackets, such as CO(GT)."""
    known, place = [*TRANSFORMS, *TERM_FUNCTIONS], call.place
    cures = [suggest(call.word, known, "functions")]
    if name := name_around(place._replace(start=place.end - len(place.text.lstrip("( ")))):
        cures.insert(bool(meant_by(call.word, known)), f"For a column of that name, write {name}.")
    return call.error(f'There is no function "{call.word}".', " ".join(cures))
