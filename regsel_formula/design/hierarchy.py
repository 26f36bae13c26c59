"""How terms relate: their degree, which contains which, and which needs which."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from itertools import product
from math import prod

from regsel_formula.design.layout import marginal_terms
from regsel_formula.language.terms import Term
from regsel_formula.language.variables import Variable


def monomial(term: Term, variables: Mapping[str, Variable]) -> Counter[str]:
    """The term's powers, with I(x^k) counted as x to the k. A spline counts as its variable times one more."""
    powers: Counter[str] = Counter()
    for name, power in term.powers:
        base, inner = variables[name].as_power
        powers[base] += inner * power
        if variables[name].spline:
            line, k = variables[name].base.as_power
            powers[line] += k
    return powers


def degree(term: Term, variables: Mapping[str, Variable]) -> int:
    return monomial(term, variables).total()


def lower_terms(terms: Sequence[Term], variables: Mapping[str, Variable]) -> list[frozenset[int]]:
    """For each term, the others that it contains."""
    monomials = [monomial(term, variables) for term in terms]
    having: dict[frozenset[tuple[str, int]], list[int]] = defaultdict(list)
    for number, powers in enumerate(monomials):
        having[frozenset(powers.items())].append(number)

    def contained(powers: Counter[str]) -> frozenset[int]:
        if powers.total() == 1:
            return frozenset()
        if prod(power + 1 for power in powers.values()) > max(len(terms), 256):
            return frozenset(number for number, other in enumerate(monomials) if other < powers)
        choices = ([(name, k) for k in range(power + 1)] for name, power in powers.items())
        divisors = [frozenset(part for part in parts if part[1]) for parts in product(*choices)][:-1]
        return frozenset(number for divisor in divisors for number in having.get(divisor, ()))

    return [contained(powers) for powers in monomials]


def needs(
    terms: Sequence[Term],
    factors: Collection[str],
    variables: Mapping[str, Variable],
    strong: bool,
) -> tuple[frozenset[int], ...]:
    """For each term, all that must be in a model with it.

    Besides the hierarchy, that is any of its margins that is a term, as its dummy coding leans on those: then
    deleting a term's columns gives the very model that the smaller formula would.
    """
    return _needs(tuple(terms), frozenset(factors), tuple(variables.values()), strong)


@lru_cache(maxsize=8)  # every sample and group asks again
def _needs(
    terms: tuple[Term, ...], factors: frozenset[str], variables: tuple[Variable, ...], strong: bool
) -> tuple[frozenset[int], ...]:
    direct = lower_terms(terms, {v.name: v for v in variables}) if strong else [frozenset()] * len(terms)
    numbers = {term: number for number, term in enumerate(terms)} if factors else {}
    for term, number in numbers.items():
        direct[number] |= {
            numbers[margin] for margin in marginal_terms(term, factors) if margin in numbers
        } - {number}
    closed = list(direct)
    pending = [number for number, needed in enumerate(direct) if needed]
    while pending:
        wider = {
            number: closed[number].union(*(closed[other] for other in closed[number])) for number in pending
        }
        pending = [number for number in pending if wider[number] != closed[number]]
        for number in pending:
            closed[number] = wider[number]
    return tuple(closed)
