"""What to ask of a table: which columns some variables need, and how they use each."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from regsel_formula.design.comparisons import COMPARISONS, is_ordering, long_literal
from regsel_formula.language.syntax import Node
from regsel_formula.language.variables import Variable
from regsel_formula.tables.dates import ISO_DATE, SHORT_DATE
from regsel_formula.tables.model import Level, Request

# The levels that a model knows, for each column that it takes as a factor.
type KnownLevels = Mapping[str, tuple[Level, ...]]


def request_for(
    names: tuple[str, ...],
    modelled: Sequence[Variable],
    others: Sequence[Variable],
    levels: KnownLevels | None = None,
    from_dot: frozenset[str] = frozenset(),
    trends: Iterable[str] = (),
) -> Request:
    """`others` are conditions, and the factors that name groups or folds. `levels` is given for a model's new data.

    `trends` are the columns that count in days if they hold dates.
    """
    variables = [*modelled, *others]
    as_terms = {v.column for v in modelled if v.column and not v.as_factor} - set(levels or ())
    as_factor = {v.column for v in variables if v.as_factor and v.column}
    # Such as by(dose * 2), where every digit counts as it does in a comparison.
    compared = {c for v in variables if v.as_factor and not v.column for c in v.columns}
    texts: dict[str, tuple[Level, ...]] = {}
    for node in comparisons_in(variables):
        columns = [part.word for part in node.parts if part.kind == "name"]
        text = next((part.word for part in node.parts if part.kind == "text"), None)
        if text is not None or any(long_literal(part) for part in node.parts):
            as_factor.update(columns)
        if text is None or ISO_DATE.fullmatch(text) or (levels is None and _could_mean_a_date(node, text)):
            compared.update(part.word for part in node.walk() if part.kind == "name")
        elif levels is not None:  # new data must keep its spelling, even if all of it looks like numbers
            texts |= {column: (*texts.get(column, levels.get(column, ())), text) for column in columns}
    # Where a column also stands as it is, a stray cell must not turn it into a factor.
    as_factor = (as_factor | set(levels or ())) - as_terms
    known = {**(levels or {}), **texts}
    return Request(
        names,
        frozenset(as_factor),
        from_dot,
        frozenset(compared),
        frozenset(as_terms),
        known,
        frozenset(trends) - set(levels or ()),
        frozenset(names) - as_factor - (as_terms if levels is None else set()),
    )


def numeric_columns(variables: Iterable[Variable]) -> set[str]:
    """Those that the variables may use as numbers: not only in C(), or as one whole side of a comparison."""
    found = set()
    for variable in (variable for variable in variables if not (variable.as_factor and variable.column)):
        sides = {part for node in comparisons_in([variable]) for part in node.parts}
        found |= {node.word for node in variable.node.walk() if node.kind == "name" and node not in sides}
    return found


def merged_levels(parts: Iterable[KnownLevels]) -> KnownLevels:
    merged: dict[str, dict[Level, None]] = {}
    for part in parts:
        for column, levels in part.items():
            merged.setdefault(column, {}).update(dict.fromkeys(levels))
    return {column: tuple(levels) for column, levels in merged.items()}


def comparisons_in(variables: Iterable[Variable]) -> Iterator[Node]:
    return (node for v in variables if v.node.parts for node in v.node.walk() if node.is_chain(*COMPARISONS))


def _could_mean_a_date(node: Node, text: str) -> bool:
    """Then a column of dates is read as such, so that a literal which is not ISO is refused.

    Equality with a word such as "unknown", or with a code such as "10-10-10", is a matter of text.
    """
    return is_ordering(node) or (any(map(str.isdigit, text)) and not SHORT_DATE.fullmatch(text))
