"""What a directive accepts. One Signature drives both the checking of a call and its help."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from regsel_formula.errors import FormulaError, suggest
from regsel_formula.language.syntax import Node, Place, spell
from regsel_formula.language.variables import Variable


@dataclass(frozen=True, slots=True)
class Option:
    """A named argument of a directive. `read` checks its tree and gives its value."""

    name: str
    read: Callable[[Node], Any]
    help: str
    default: Any = None


@dataclass(frozen=True, kw_only=True)
class Signature:
    """A directive's name, help and arguments.

    Attributes:
        positional: How many of the first options may be given without their names.
        items: Reads each of any number of unnamed arguments, if the directive takes those.
        keyword_items: Whether `name=value` is an item too, as in center(x=30).
        optional_items: Whether there may be none.
        check: Refuses options that do not go together.
        mentions: The arguments that must be candidate terms.
        predictors: The arguments that must name columns which the candidate terms use.
        sets_aside: Whether the columns in its options have a role that keeps them out of `.`.
    """

    name: str
    example: str
    help: str
    options: tuple[Option, ...] = ()
    positional: int = 0
    items: Callable[[Node], Any] | None = None
    keyword_items: bool = False
    optional_items: bool = False
    check: Callable[[Directive], None] = lambda directive: None
    mentions: Callable[[Directive], Iterable[Node]] = lambda directive: ()
    predictors: Callable[[Directive], Iterable[Node]] = lambda directive: ()
    repeatable: bool = True
    sets_aside: bool = False

    def manual(self, options: bool = True) -> str:
        lines = [self.example, self.help]
        for option in self.options if options else ():
            default = str(option.default).lower() if isinstance(option.default, bool) else option.default
            lines.append(
                f"{option.name}: {option.help}" + ("" if default is None else f" Default: {default}.")
            )
        return "\n    ".join(lines)


@dataclass(frozen=True, eq=False)
class Directive:
    """A checked call. `directive[name]` is an option's value; `name in directive`, whether it was given."""

    signature: Signature
    node: Node
    items: tuple[Any, ...] = ()
    given: Mapping[str, Any] = field(default_factory=dict)
    places: Mapping[str, Place] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.signature.name

    @property
    def variables(self) -> dict[str, Variable]:
        """The options that name columns or expressions of them."""
        return {name: value for name, value in self.given.items() if isinstance(value, Variable)}

    def __contains__(self, name: str) -> bool:
        return name in self.given

    def __getitem__(self, name: str) -> Any:
        if name in self.given:
            return self.given[name]
        return next(option.default for option in self.signature.options if option.name == name)

    def error(self, option: str | None, cause: str, cure: str) -> FormulaError:
        """Underlines the option if it was given, and otherwise the whole call."""
        return self.places.get(option or "", self.node.place).error(cause, cure)


def bind(signature: Signature, call: Node) -> Directive:
    name, usage = signature.name, f"Write, say, {signature.example}."
    options = {option.name: option for option in signature.options}
    items: list[Any] = []
    given: dict[str, Any] = {}
    places: dict[str, Place] = {}
    for position, argument in enumerate(call.parts):
        if signature.items and (argument.kind != "keyword" or signature.keyword_items):
            items.append(signature.items(argument))
            continue
        if argument.kind == "keyword":
            key, value = argument.parts
            option = options.get(key.word.casefold()) if key.kind == "name" else None
            if not option:
                cure = suggest(spell(key), options, "options") if len(options) > 1 else usage
                if signature.sets_aside or name == "where":
                    cure = f'{cure} To compare, write "==".'
                raise key.error(f'{name} has no option "{spell(key)}".', cure)
        elif position < signature.positional:
            option, value = signature.options[position], argument
        else:
            has_more = len(options) > signature.positional
            raise argument.error(
                f"This option of {name} needs its name." if has_more else f"{name} takes no more arguments.",
                usage,
            )
        if option.name in given:
            raise argument.error(f'{name} is given "{option.name}" twice.', "Keep one.")
        given[option.name], places[option.name] = option.read(value), argument.place
    if signature.items and not items and not signature.optional_items:
        raise call.error(f"{name} needs at least one argument.", usage)
    directive = Directive(signature, call, tuple(items), given, places)
    signature.check(directive)
    return directive


def required(option: str) -> Callable[[Directive], None]:
    def check(directive: Directive) -> None:
        if option not in directive:
            raise directive.error(
                None, f"{directive.name} needs a {option}.", f"Write, say, {directive.signature.example}."
            )

    return check


def one_of(
    what: str, choices: Collection[str], aliases: Mapping[str, str] | None = None
) -> Callable[[Node], str]:
    """Reads a word, in any case and with or without quotes. `what` begins the refusal."""

    def read(node: Node) -> str:
        spellings = {choice: choice for choice in choices} | dict(aliases or {})
        folded = {spelling.casefold(): choice for spelling, choice in spellings.items()}
        word = node.word if node.kind in ("name", "text") else spell(node)
        if word.casefold() not in folded:
            raise node.error(f'{what} "{word}".', suggest(word, spellings))
        return folded[word.casefold()]

    return read


def whole(least: int, most: int = 10**9) -> Callable[[Node], int]:
    def read(node: Node) -> int:
        value = node.number
        if value is None or not value.is_integer() or not least <= value <= most:
            raise node.error(
                f"{spell(node)} does not fit here.", f"Give a whole number from {least} to {most:,}."
            )
        return int(value)

    return read


def between(low: float, high: float, wanted: str) -> Callable[[Node], float]:
    """Reads a number strictly between the two."""

    def read(node: Node) -> float:
        if node.number is None or not low < node.number < high:
            raise node.error(f"{spell(node)} does not fit here.", f"Give {wanted}.")
        return node.number

    return read


def switch(node: Node) -> bool:
    return one_of("This is true or false, not", ["true", "false"])(node) == "true"


def each(node: Node) -> tuple[Node, ...]:
    """The items of a list, or the one that stands in its place."""
    return node.parts if node.kind == "list" else (node,)


share = between(0, 1, "a number between 0 and 1, such as 0.05")
SEED = Option("seed", whole(0, 2**53), "Fixes the random draws.", 0)
