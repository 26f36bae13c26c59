"""Stata's prefixes and crossings, each with its equivalent here."""

import re
from collections import Counter
from collections.abc import Container

from regsel_formula.errors import FormulaError
from regsel_formula.language.foreign import COMPUTE, REF_IS_A_NAME
from regsel_formula.language.syntax import Node, Place, spell

_STATA_PREFIX = re.compile(r"(i|c|i?b(\d+)|[LFD]\d*)\.(.+)")
# Without a prefix, what follows a # is taken for a comment unless the formula could go on after it.
_STATA_CROSS = re.compile(r"(?:##?(?:(?:[ic]|i?b\d+)\.[\w.]+|[\w.]+(?=\s*(?:[-+#|)]|$)))){1,6}", re.MULTILINE)


def stata_cure(name: str, columns: Container[str]) -> str | None:
    """For a column with one of Stata's prefixes, as in i.region."""
    match = _STATA_PREFIX.fullmatch(name)
    if not match or match[3] not in columns:
        return None
    if match[1][0] in "LFD":
        return f"Lags and differences of rows are not supported. {COMPUTE}"
    if match[1] == "c":
        return f"Write {match[3]}, or I({match[3]}) for the codes if its values have labels."
    return f"Write {_stata_variable(name)}." + f" If its values have labels, {REF_IS_A_NAME}" * bool(match[2])


def stata_crossing(node: Node, columns: Container[str]) -> FormulaError | None:
    """In `a#b`, all from the # on is a comment, but where b is a column it was hardly meant so."""
    source, start, end = node.place
    cross = (
        None if node.kind in ("chain", "prefix") and not node.bracketed else _STATA_CROSS.match(source, end)
    )
    names = re.split("#+", cross[0])[1:] if cross else []
    if not cross or not (names[0] in columns or stata_cure(names[0], columns)):
        return None
    cause = '"#" starts a comment, and does not cross terms as in Stata.'
    comment = "For a comment, put a space before the #."
    if node.kind != "name":
        return Place(source, end, end + 1).error(cause, f'Terms are crossed by ":" and "*". {comment}')
    groups = [
        [_stata_variable(name) for name in part.split("#")] for part in (spell(node) + cross[0]).split("##")
    ]
    cure = f"Write {_stata_terms(groups)}."
    if not all(map(_STATA_PREFIX.fullmatch, [node.word, *names])):
        cure += " As in Stata, that takes a name without c. as a factor: for a number, leave out its C()."
    if any(name.startswith("c.") for name in [node.word, *names]):
        cure += " A number whose values have labels goes inside I()."
    if "ref=" in cure:
        cure += f" If the values have labels, {REF_IS_A_NAME}"
    return Place(source, start, cross.end()).error(cause, f"{cure} {comment}")


def _stata_variable(name: str) -> str:
    match = _STATA_PREFIX.fullmatch(name)
    if not match or match[1][0] in "LFD":
        return f"C({name})"
    return match[3] if match[1] == "c" else f"C({match[3]}{f', ref={match[2]}' if match[2] else ''})"


def _stata_terms(groups: list[list[str]]) -> str:
    """`groups` are joined by ##, and the variables in each by #. A number times itself is a power."""
    every = [name for group in groups for name in group]
    if len(set(every)) == len(every):
        return "*".join(map(":".join, groups))
    products = [Counter[str]()]
    for group in groups:
        products += [product + Counter(group) for product in products]
    terms = (
        ":".join(name if k == 1 or name.startswith("C(") else f"I({name}^{k})" for name, k in product.items())
        for product in products[1:]
    )
    return " + ".join(dict.fromkeys(terms))
