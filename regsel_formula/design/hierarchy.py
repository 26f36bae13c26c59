"""How terms relate: their degree, which contains which, and which needs which."""

from collections import Counter, defaultdict
from collections.abc import Collection, Container, Mapping, Sequence
from itertools import product
from math import prod

from regsel_formula.design.layout import Layout, margins
from regsel_formula.language.terms import INTERCEPT, Term
from regsel_formula.language.variables import Variable


def monomial(term: Term, variables: Mapping[str, Variable]) -> Counter[str]:
    """The term's powers, with I(x^k) counted as x to the k."""
    powers: Counter[str] = Counter()
    for name, power in term.powers:
        base, inner = variables[name].as_power
        powers[base] += inner * power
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
    direct = lower_terms(terms, variables) if strong else [frozenset()] * len(terms)
    numbers = {term: number for number, term in enumerate(terms)} if factors else {}
    for term, number in numbers.items():
        direct[number] |= {numbers[margin] for margin in margins(term, factors) if margin in numbers} - {
            number
        }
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


def powered_variables(terms: Sequence[Term]) -> dict[str, None]:
    return {name: None for term in terms for name, power in term.powers if power > 1}


def automatic_centering(terms: Sequence[Term], intercept: bool) -> tuple[list[str], dict[str, Term]]:
    """The variables with powers that are centered unasked; and the others, each with a lower term that it lacks.

    Without all its lower terms, centering a variable would change the fitted values.
    """
    if not (powered := powered_variables(terms)):
        return [], {}
    present = {*terms, *[INTERCEPT] * intercept}
    lowered = (
        (name, term.lowered(name)) for term in reversed(terms) for name, _ in term.powers if name in powered
    )
    lacking = {name: lower for name, lower in lowered if lower not in present}
    return [name for name in powered if name not in lacking], lacking


def unshiftable(layout: Layout, names: Container[str]) -> set[str]:
    """Of the named variables, those whose shift would change what some term adds to the terms before it."""
    spanned = {INTERCEPT} if layout.intercept else set()
    stuck: set[str] = set()
    for term in layout.terms:
        stuck.update(name for name, _ in term.powers if name in names and term.lowered(name) not in spanned)
        spanned.add(term)
        if all(name in layout.levels for name, _ in term.powers):
            spanned.add(INTERCEPT)
    return stuck
