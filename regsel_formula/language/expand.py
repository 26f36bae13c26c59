"""The algebra of terms: from the tree of a right side to its candidate terms."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from math import comb

from regsel_formula.errors import FormulaError
from regsel_formula.language.limits import MOST_COLUMNS, MOST_POWER, MOST_VARIABLES
from regsel_formula.language.splines import read_spline
from regsel_formula.language.syntax import Node, spell
from regsel_formula.language.terms import INTERCEPT, Term
from regsel_formula.language.variables import Variable, column_variable, read_constant, read_variable

# An ordered set of terms. The value says that only poly or quad asked for the term, which lets the data
# strike it out: they give no power to a categorical variable. The same goes for the curves of ns(., 4).
type Terms = dict[Term, bool]

# Those struck out never become columns, so poly and quad may count somewhat past the limit here.
_MOST_TENTATIVE = 2 * MOST_COLUMNS
_MOST_PRODUCTS = 10 * MOST_COLUMNS


@dataclass(frozen=True, slots=True, eq=False)
class Expansion:
    """A right side, multiplied out into its terms.

    Attributes:
        variables: All that the right side names, subtracted ones too.
        from_dot: The columns that only `.` brought in.
        alone: The variables that are added or subtracted by themselves, and not only within an interaction.
    """

    terms: Terms
    intercept: bool
    offsets: tuple[Variable, ...]
    variables: dict[str, Variable]
    from_dot: frozenset[str] = frozenset()
    alone: frozenset[str] = frozenset()


def expand(node: Node, dot: Sequence[str]) -> Expansion:
    """`dot` holds the columns that `.` stands for."""
    expander = _Expander(dot)
    terms = expander.terms(node, single=False, on_top=True)
    ordered = dict(sorted(terms.items(), key=lambda item: len(item[0])))
    from_dot = frozenset(dot).difference(part.word for part in node.walk() if part.kind == "name")
    alone = frozenset(term.powers[0][0] for term in [*terms, *expander.summands] if len(term) == 1)
    return Expansion(
        ordered, expander.intercept, tuple(expander.offsets.values()), expander.variables, from_dot, alone
    )


def named_terms(node: Node, dot: Sequence[str] = ()) -> list[Term]:
    """The terms that a directive's argument names: there, x^2 is that one term."""
    terms = _Expander(dot).terms(node, single=True)
    if not terms or (node.is_chain("+", "-") and any(part.kind == "number" for part in node.parts)):
        raise node.error(
            "This names no term, or the intercept.", "Name terms of the formula, such as x or x:z."
        )
    return list(terms)


def too_many_columns(node: Node, count: str) -> FormulaError:
    return node.error(
        f"This makes {count} candidate columns, and the limit is {MOST_COLUMNS:,}.",
        "Cross fewer variables or lower the degree; or select main effects first, and cross those chosen.",
    )


class _Expander:
    """Walks the tree of a right side, collecting its variables, offsets and intercept on the way."""

    def __init__(self, dot: Sequence[str]) -> None:
        self.dot = dot
        self.intercept = True
        self.is_subtracting = False
        self.offsets: dict[str, Variable] = {}
        self.variables: dict[str, Variable] = {}
        self.summands: list[Term] = []
        self.products = 0

    def terms(self, node: Node, single: bool, on_top: bool = False) -> Terms:
        """With `single`, x^2 is one term. `on_top` says that the node is a summand of the whole formula."""
        if node.kind == "name":
            return {self._main_effect(read_variable(node)): False}
        if node.is_chain("+", "-"):
            return self._sum(node, zip(("+", *node.operators), node.parts, strict=True), single, on_top)
        if node.kind == "prefix" and node.word != "not":
            return self._sum(node, [(node.word, node.parts[0])], single, on_top)
        if node.is_chain(":", "*", "/", "%in%"):
            return self._product(node, single)
        if node.kind == "power":
            return self._power(node, single)
        if node.kind == "dot":
            self._spend(node, len(self.dot))
            if len(self.dot) > _MOST_TENTATIVE:
                raise too_many_columns(node, f"{len(self.dot):,}")
            return {self._main_effect(column_variable(column, node)): False for column in self.dot}
        if node.kind == "number":
            return self._constant(node)
        if node.kind == "call" and node.word in ("poly", "quad"):
            return self._polynomial(node)
        if node.kind == "call" and node.word == "ns":
            return self._spline(node, single)
        if node.kind == "call" and node.word == "offset":
            return self._offset(node, on_top)
        if node.kind in ("chain", "prefix"):
            raise node.error("A condition is not a term.", f"Write I({spell(node)}), or use | where(...).")
        return {self._main_effect(read_variable(node)): False}

    def _main_effect(self, variable: Variable) -> Term:
        known = self.variables.setdefault(variable.name, variable)
        if known is not variable and known.as_factor and known.text != variable.text:
            raise variable.node.error(
                f"{variable.name} is written with different options.", f"Write {known.text} each time."
            )
        return Term([(variable.name, 1)])

    def _constant(self, node: Node) -> Terms:
        if node.number not in (0, 1):
            raise node.error(
                f"The number {node.word} is not a term.",
                "Only 1 and 0, with and without an intercept, are. Arithmetic goes inside I(): I(2*x).",
            )
        self.intercept = (node.number == 1) != self.is_subtracting
        return {}

    def _offset(self, node: Node, on_top: bool) -> Terms:
        if not on_top or len(node.parts) != 1:
            raise node.error("An offset is one expression, added to the other terms.", "Write + offset(z).")
        offset = read_constant(node.parts[0])
        self.offsets[offset.name] = offset
        return {}

    def _sum(self, node: Node, summands: Iterable[tuple[str, Node]], single: bool, on_top: bool) -> Terms:
        total: Terms = {}
        added: list[Node] = []
        subtracted: dict[str, Node] = {}
        for sign, part in summands:
            if sign == "+":
                _unite(total, terms := self.terms(part, single, on_top))
                self.summands += terms
                added.append(part)
                continue
            self.is_subtracting ^= True
            for term in self.terms(part, single=True):
                self.summands.append(term)
                if total.pop(term, None) is not None and len(term) == 1 and term.powers[0][1] == 1:
                    subtracted[term.name] = part
            self.is_subtracting ^= True
        if subtracted and any(part.kind == "dot" for summand in added for part in summand.walk()):
            self._refuse_half_removal(total, added, subtracted)
        return _within_limit(node, total)

    def _refuse_half_removal(self, total: Terms, added: list[Node], subtracted: dict[str, Node]) -> None:
        named = {part.word for summand in added for part in summand.walk() if part.kind == "name"}
        for term in total:
            for name, _ in term.powers:
                variable = self.variables[name]
                if name in subtracted and variable.column not in named:
                    raise subtracted[name].error(
                        f"This is ambiguous: it would remove {name} but keep {term.name}.",
                        f"To leave the column out, write (. - {variable.text})^2 or quad(. - {variable.text}).",
                    )

    def _product(self, node: Node, single: bool) -> Terms:
        for number in (part for part in node.parts if part.kind == "number"):
            raise number.error(
                "A number cannot be crossed with a term.", "Arithmetic goes inside I(): I(2*x)."
            )
        left = self.terms(node.parts[0], single)
        for operator, part in zip(node.operators, node.parts[1:], strict=True):
            right = self.terms(part, single)
            self._spend(node, len(left))
            if operator == ":":
                left = self._cross(node, left, right)
            elif operator == "*":
                left = _unite(_unite(dict(left), right), self._cross(node, left, right))
            elif operator == "/":
                left = _unite(dict(left), self._cross(node, self._joined(node, left), right))
            else:
                left = self._cross(node, left, self._joined(node, right))
            _within_limit(node, left)
        return left

    def _joined(self, node: Node, terms: Terms) -> Terms:
        """The one term that holds all their variables."""
        joined = INTERCEPT
        for term in terms:
            joined = self._multiply(node, joined, term)
        return {joined: any(terms.values())}

    def _cross(self, node: Node, left: Terms, right: Terms) -> Terms:
        self._spend(node, len(left) * len(right))
        crossed: Terms = {}
        for a, a_tentative in left.items():
            for b, b_tentative in right.items():
                term = self._multiply(node, a, b)
                crossed[term] = (a_tentative or b_tentative) and crossed.get(term, True)
            if len(crossed) > _MOST_TENTATIVE:
                break
        return _within_limit(node, crossed)

    def _multiply(self, node: Node, a: Term, b: Term) -> Term:
        powers = dict(a.powers)
        for name, power in b.powers:
            if powers.setdefault(name, power) != power:
                x = self.variables[name].text
                raise node.error(
                    f"This multiplies two powers of {name}, which is ambiguous.",
                    f"Write {x}^{power + powers[name]} for the higher power, or quad({x}, z) for all products.",
                )
        for curve in [self.variables[name] for name in powers if self.variables[name].spline]:
            # As a:a is a, so x crossed with its own spline is that spline.
            if powers.pop(curve.base.name, 1) > 1:
                raise node.error(
                    f"This multiplies {curve.name} by a power of {curve.base.name}.", "Keep one of the two."
                )
        if len(powers) > MOST_VARIABLES:
            raise _too_many_variables(node)
        return Term(powers.items())

    def _spend(self, node: Node, products: int) -> None:
        self.products += products
        if self.products > _MOST_PRODUCTS:
            raise too_many_columns(node, f"up to {self.products:,} or more")

    def _power(self, node: Node, single: bool) -> Terms:
        base, power = node.parts[0], _degree(node.parts[1])
        terms = self.terms(base, single)
        if base.kind == "call" and base.word == "ns":
            raise node.error("A spline has no powers.", "Raise its degrees of freedom instead.")
        is_variable = base.kind == "name" or (base.kind == "call" and base.word not in ("poly", "quad"))
        if is_variable:
            (name,) = (term.name for term in terms)
            x = self.variables[name].text
            if self.variables[name].as_factor and power > 1:
                raise node.error(f"{name} is categorical, so it has no powers.", f"Write {x}.")
            if base.bracketed:
                raise node.error(
                    f"({x})^{power} is ambiguous: crossing one variable with itself adds nothing.",
                    f"Write {x}^{power} for the centered polynomial, or I({x}^{power}) for the plain power.",
                )
            return {Term([(name, k)]): False for k in range(power if single else 1, power + 1)}
        if any(k > 1 for term in terms for _, k in term.powers):
            raise node.error(
                "Crossing terms that hold powers is ambiguous.",
                "Write quad(x, z) for the second-order model, or x^2*z to cross the powers of x with z.",
            )
        return self._crossing(node, terms, power)

    def _crossing(self, node: Node, terms: Terms, power: int) -> Terms:
        if all(len(term) == 1 for term in terms):
            if min(power, len(terms)) > MOST_VARIABLES:
                raise _too_many_variables(node)
            if (count := sum(comb(len(terms), k) for k in range(1, power + 1))) > MOST_COLUMNS:
                raise too_many_columns(node, f"at least {count:,}")
        total, newest = dict(terms), terms
        for _ in range(power - 1):
            newest = {t: v for t, v in self._cross(node, newest, terms).items() if t not in total}
            _within_limit(node, _unite(total, newest))
        return total

    def _is_one_variable(self, term: Term) -> bool:
        return len(term) == 1 and term.powers[0][1] == 1 and not self.variables[term.name].spline

    def _spline(self, call: Node, single: bool) -> Terms:
        argument, spline = read_spline(call)
        lines = self.terms(argument, single=True)
        is_offer = any(part.kind == "dot" for part in argument.walk())
        found: Terms = {}
        is_sum = not argument.is_chain("*", "/") and not any(
            part.kind == "number" for part in argument.parts if argument.is_chain("+", "-")
        )
        if not is_sum or not all(map(self._is_one_variable, lines)):
            raise argument.error(
                "ns takes single variables.", "Write ns(x, 4) or ns(., 4); arithmetic goes inside I()."
            )
        for line in lines:
            variable = self.variables[line.name]
            if variable.as_factor and not is_offer:
                raise argument.error(
                    f"{variable.name} is categorical, so it has no spline.", f"Write {variable.text}."
                )
            found |= {} if single else {line: False}
            found |= {} if variable.as_factor else {self._main_effect(variable.curved(spline)): is_offer}
        return found

    def _polynomial(self, call: Node) -> Terms:
        arguments, degree = list(call.parts), 2
        if call.word == "poly":
            last = arguments.pop() if arguments else call
            if last.kind == "keyword" and spell(last.parts[0]).casefold() == "degree":
                last = last.parts[1]
            elif last.number is None:
                is_raw = last.kind == "keyword" and last.parts[0].word == "raw"
                cure = _raw_powers(arguments) if is_raw else "Write poly(x, z, degree=3)."
                raise last.error("poly needs a degree, and has no other option.", cure)
            degree = _degree(last)
        names: dict[str, None] = {}
        for argument in arguments:
            terms = {INTERCEPT: False} if argument.kind == "keyword" else self.terms(argument, single=True)
            if not all(map(self._is_one_variable, terms)):
                raise argument.error(
                    f"{call.word} takes single variables.", "Write quad(a, b) or poly(a, b, degree=3)."
                )
            names |= dict.fromkeys(term.name for term in terms)
        if not arguments:
            raise call.error(f"{call.word} needs variables.", "Write quad(a, b) or poly(a, b, degree=3).")
        if min(degree, len(names)) > MOST_VARIABLES:
            raise _too_many_variables(call)
        if (count := comb(len(names) + degree, degree) - 1) > _MOST_TENTATIVE:
            raise too_many_columns(call, f"{count:,}")
        self._spend(call, 3 * count)
        products = (chosen for k in range(degree) for chosen in combinations_with_replacement(names, k + 1))
        return {Term(Counter(chosen).items()): True for chosen in products}


def _unite(total: Terms, more: Terms) -> Terms:
    for term, tentative in more.items():
        total[term] = tentative and total.get(term, True)
    return total


def _within_limit(node: Node, terms: Terms) -> Terms:
    if len(terms) > _MOST_TENTATIVE or (
        len(terms) > MOST_COLUMNS and len(terms) - sum(terms.values()) > MOST_COLUMNS
    ):
        raise too_many_columns(node, f"at least {len(terms):,}")
    return terms


def _degree(node: Node) -> int:
    value = node.number
    if value is None or value < 1 or not value.is_integer():
        raise node.error(
            "Among terms, a power is a whole number from 1.", "For arithmetic, use I(): I(x^0.5)."
        )
    if value > MOST_POWER:
        raise node.error(f"The power {value:g} is above the limit of {MOST_POWER}.", "Use a lower one.")
    return int(value)


def _too_many_variables(node: Node) -> FormulaError:
    return node.error(
        f"This makes interactions of more than {MOST_VARIABLES} variables, which is the limit.",
        "Cap their order: (a + b + c)^2 stops at pairs.",
    )


def _raw_powers(arguments: list[Node]) -> str:
    """The cure for R's poly(x, 3, raw=TRUE), given what stands before `raw`."""
    if len(arguments) != 2 or arguments[0].kind not in ("name", "call"):
        return "Remove this. The powers are then centered, and raw_coef has the raw ones."
    x, last = spell(arguments[0]), arguments[1]
    degree = _degree(last.parts[1] if last.kind == "keyword" else last)
    return f"For raw powers, write {' + '.join([x, *(f'I({x}^{k})' for k in range(2, degree + 1))])}."
