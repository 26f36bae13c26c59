"""Refusals and warnings. Each message names the cause and the cure."""

import importlib
import re
from collections.abc import Iterable
from types import ModuleType


class RegselError(ValueError):
    """Any refusal.

    >>> try:
    ...     rs.fit("y ~ x9", cement)
    ... except rs.RegselError as error:
    ...     print(type(error).__name__)
    FormulaError
    """

    @property
    def cause(self) -> str:
        """The message, without any underlined formula."""
        return str(self.args[0])

    def __str__(self) -> str:
        return "\n".join(map(str, self.args))

    @property
    def kind(self) -> str:
        """The name of its public class."""
        return next(
            c.__name__ for c in type(self).__mro__ if c in (FormulaError, DataError, ModelError, RegselError)
        )


class FormulaError(RegselError):
    """The formula is at fault. The message underlines the place."""


class DataError(RegselError):
    """The data, or a file, is at fault."""


class TooFewRows(DataError):
    """The rows at hand cannot carry the formula. In a group or a resample, the others still run."""


class AllLeftOut(TooFewRows):
    """`where` keeps no row. A group like that was not wanted."""


class ModelError(RegselError):
    """The formula and the data are sound, but this model cannot answer the question."""


class RegselWarning(UserWarning):
    """The result is right, and something about it needs the user's eye."""


def suggest(name: str, known: Iterable[str], kind: str = "choices", most: int = 20) -> str:
    """The cure for an unknown name: the known one of which it is a slip of the hand, or else what there is."""
    choices = list(known)
    if (near := meant_by(name, choices)) is not None:
        return f'Did you mean "{near}"?'
    return f"The {kind} are {listed(choices, most)}." if choices else f"There are no {kind}."


def meant_by(name: str, known: Iterable[str]) -> str | None:
    """The known name that differs in case and separators, by one slip or if it is long by two, or was cut short."""
    typed = _folded(name)
    choices = [(choice, _folded(choice)) for choice in known]
    near = (choice for slips in range(3) for choice, own in choices if _is_slip(typed, own, slips))
    longer = [choice for choice, own in choices if len(typed) > 3 and own.startswith(typed)]
    return next(near, longer[0] if len(longer) == 1 else None)


def _folded(name: str) -> str:
    return re.sub(r"[\s_.]", "", name.casefold()) or name


def _is_slip(typed: str, meant: str, slips: int) -> bool:
    """In a short name, most changes of one letter make another name: bs is not abs, nor CO cos."""
    shorter = min(len(typed), len(meant))
    if not slips or not shorter:
        return typed == meant
    if slips > 1 and (shorter < 8 or re.sub(r"\D", "", typed) != re.sub(r"\D", "", meant)):
        return False
    if shorter < 5 and typed[0] != meant[0] and typed[:2] != meant[1::-1]:
        return False
    if (len(typed) < 3 or shorter < 2) and typed[-1] != meant[-1]:
        return False
    return _within(typed, meant, slips)


def _within(a: str, b: str, slips: int) -> bool:
    """Whether so many letters added, dropped, changed or swapped make them equal. A changed digit is no slip."""
    if a == b or not slips or abs(len(a) - len(b)) > slips:
        return a == b
    same = next((at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))
    a, b = a[same:], b[same:]
    rests = [(a[1:], b), (a, b[1:])]
    if not (a[:1].isdigit() and b[:1].isdigit()):
        rests.append((a[1:], b[1:]))
    if a[:2] == b[1::-1]:
        rests.append((a[2:], b[2:]))
    return any(_within(*rest, slips - 1) for rest in rests)


def listed(items: Iterable[object], most: int = 8) -> str:
    """Items for a message, shortened when many."""
    names = [str(item) for item in items]
    if len(names) > most:
        return f"{', '.join(names[: most - 1])} and {len(names) - most + 1:,} more"
    return ", ".join(names)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional library, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise RegselError(
            f"{purpose} needs {module.partition('.')[0]}, which is not installed. "
            f'In your clone of regsel-formula, run: pip install ".[{extra}]"'
        ) from error
