"""The arguments of ns(), the natural cubic spline."""

from dataclasses import dataclass

from regsel_formula.language.limits import MOST_POWER
from regsel_formula.language.syntax import Node, spell

_USAGE = "Write ns(x, 4) for 4 degrees of freedom, or ns(x, knots=[30, 50])."


@dataclass(frozen=True, slots=True)
class Spline:
    """What a formula asks of a spline. With the line, it has `df` columns; `knots` are the inner ones, if given."""

    df: int
    knots: tuple[float, ...] = ()

    @property
    def text(self) -> str:
        knots = ", ".join(repr(knot).removesuffix(".0") for knot in self.knots)
        return f"knots=[{knots}]" if knots else str(self.df)


def read_spline(call: Node) -> tuple[Node, Spline]:
    """What it is applied to, and its knots."""
    if len(call.parts) != 2 or call.parts[0].kind == "keyword":
        raise call.error("ns takes a variable, and its degrees of freedom or its knots.", _USAGE)
    argument, option = call.parts
    name, value = (
        (spell(option.parts[0]).casefold(), option.parts[1]) if option.kind == "keyword" else ("df", option)
    )
    if name == "df":
        if value.number is None or not value.number.is_integer() or not 2 <= value.number <= MOST_POWER:
            raise value.error(f"A spline has from 2 to {MOST_POWER} degrees of freedom.", _USAGE)
        return argument, Spline(int(value.number))
    if name != "knots":
        raise option.error(f'ns has no option "{spell(option.parts[0])}".', _USAGE)
    knots = [knot.number for knot in (value.parts if value.kind == "list" else [value])]
    numbers = sorted({knot for knot in knots if knot is not None})
    if len(numbers) != len(knots) or not 0 < len(knots) < MOST_POWER:
        raise value.error(f"The knots are from 1 to {MOST_POWER - 1} different numbers.", _USAGE)
    return argument, Spline(len(numbers) + 1, tuple(numbers))
