"""Backticks around column names, for formulas and for the messages that suggest one."""

import re

_PLAIN_NAME = re.compile(r"(?!(?:and|or|not)\Z)[^\W\d][\w.]*\Z")


def quote_name(name: str) -> str:
    """A column's name as a formula spells it."""
    return name if _PLAIN_NAME.match(name) else backticked(name)


def backticked(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"
