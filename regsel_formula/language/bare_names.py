"""Finding a column's name that was typed without the backticks that it needs."""

import re

from regsel_formula.language.syntax import Place
from regsel_formula.language.transforms import TERM_FUNCTIONS, TRANSFORMS
from regsel_formula.quoting import backticked

_WORD = r"""(?!(?:and|or|not)\b)(?:[^-\s~+|,*/:^=<>!()\[\]"'`]|(?<=\w)-(?=\w))+"""
_UNIT = r" ?(?:\([^()\n]{0,60}\)|\[[^\[\]\n]{0,60}\])"
_FUNCTIONS = "|".join([*TRANSFORMS, *TERM_FUNCTIONS])
# What is quoted, and the heads of directives and functions, are matched only to be passed over.
_PIECE = re.compile(
    rf"""`[^`]*`|"[^"]*"|'[^']*'|\|\s*\w+\s*\(|(?:np\.)?(?:{_FUNCTIONS})\s*\(|(?:and|or|not)\b"""
    rf"|(?P<name>{_WORD}(?: {_WORD}|{_UNIT}(?:{_WORD})?){{0,12}})"
)


def name_around(fault: Place) -> str | None:
    """In backticks, the words and bracketed units around a fault, as in `Wind speed (m/s)`."""
    for piece in _PIECE.finditer(fault.source):
        if piece["name"] and piece.start() <= fault.start < piece.end():
            name = piece["name"]
            return backticked(name) if 1 < len(name) <= 100 and name.isprintable() else None
    return None
