"""Refusals and warnings. Each message names the cause and the cure."""

import difflib
import importlib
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


def suggest(name: str, known: Iterable[str], kind: str = "choices") -> str:
    """The cure for an unknown name: the nearest known one, or else what there is."""
    choices = list(known)
    folded = {choice.casefold(): choice for choice in reversed(choices)}
    # Cut, because matching is quadratic in the length and a name can be a whole pasted page.
    near = difflib.get_close_matches(name.casefold()[:100], folded, n=1)
    if near:
        return f'Did you mean "{folded[near[0]]}"?'
    return f"The {kind} are {listed(choices, 12)}." if choices else f"There are no {kind}."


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
