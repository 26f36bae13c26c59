"""A term, and a set of them as formula text."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import product

from regsel_formula.language.variables import Variable

type Powers = tuple[tuple[str, int], ...]


class Term:
    """A product of powers of variables, known by their names. The order of the factors does not matter."""

    __slots__ = ("key", "powers")

    def __init__(self, powers: Iterable[tuple[str, int]] = ()) -> None:
        self.powers: Powers = tuple(powers)
        self.key = frozenset(self.powers)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Term) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __len__(self) -> int:
        return len(self.powers)

    def __repr__(self) -> str:
        return self.name

    @property
    def name(self) -> str:
        return ":".join([raised(variable, power) for variable, power in self.powers])

    def text(self, variables: Mapping[str, Variable]) -> str:
        return ":".join(raised(variables[variable].text, power) for variable, power in self.powers)

    def lowered(self, variable: str) -> Term:
        """With one power of this variable less."""
        return Term((v, k - (v == variable)) for v, k in self.powers if (v, k) != (variable, 1))

    def implied(self, variables: Mapping[str, Variable]) -> Iterator[Term]:
        """What its text expands to among the terms: x^2:g gives x:g and x^2:g, and ns(x, 4) gives x too."""
        each = (
            [(variables[v].base.name, k) for k in range(1, power + 1)] + [(v, power)]
            for v, power in self.powers
        )
        return map(Term, product(*map(dict.fromkeys, each)))


INTERCEPT = Term()


def raised(name: str, power: int) -> str:
    return name if power == 1 else f"{name}^{power}"


def write_terms(terms: Iterable[Term], variables: Mapping[str, Variable]) -> list[str]:
    """Summands that expand to exactly these terms, in this order."""
    summands, written = [], set()
    variables = {v.base.name: v.base for v in variables.values() if v.spline} | dict(variables)
    for term in terms:
        written.add(term)
        summands.append(term.text(variables))
        if any(power > 1 or variables[name].spline for name, power in term.powers):
            summands[-1] += "".join(
                f" - {lower.text(variables)}" for lower in term.implied(variables) if lower not in written
            )
    return summands
