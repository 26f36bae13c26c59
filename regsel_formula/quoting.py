"""Backticks around column names, for formulas and for the messages that suggest one."""

import re

_PLAIN_NAME = re.compile(r"(?!(?:and|or|not)\Z)[^\W\d][\w.]*\Z")
_TEXT_OR_NAME = re.compile(r'"[^"]*"|`((?:[^`]|``)*)`')


def quote_name(name: str) -> str:
    """A column's name as a formula spells it."""
    return name if _PLAIN_NAME.match(name) else backticked(name)


def backticked(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def without_backticks(text: str) -> str:
    """Part of a formula, for a reader who will not type it."""
    return _TEXT_OR_NAME.sub(lambda found: found[1].replace("``", "`") if found[1] else found[0], text)
