"""Numbers as a paper prints them: 448,200 and 0.00012, and only beyond those 4.5×10¹²."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from decimal import ROUND_HALF_EVEN, Context, Decimal, localcontext

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
# The powers of ten that are written out.
_PLAIN = range(-5, 9)
_MOST_DIGITS = 15


@contextmanager
def _own_precision() -> Iterator[None]:
    """Decimals round by the thread's context, which the user's program may have changed."""
    with localcontext(Context(28, ROUND_HALF_EVEN, traps=[])):
        yield


@_own_precision()
def number(value: float, digits: int = 4, zeros: bool = False) -> str:
    """To so many significant digits, of which trailing zeros are kept only if asked for."""
    if not math.isfinite(value):
        return "?" if math.isnan(value) else "∞" if value > 0 else "−∞"
    rounded = Decimal(f"{value:.{digits - 1}e}")
    return _written(rounded if zeros and value else rounded.normalize(), abs(rounded))


def distinct_numbers(values: Iterable[float], digits: int = 4) -> list[str]:
    """With more digits where it takes them to tell the values apart."""
    values = list(values)
    count = len({number(value, 12) for value in values})
    while len(set(texts := [number(value, digits) for value in values])) < count:
        digits += 1
    return texts


@_own_precision()
def interval_numbers(values: Sequence[float], last_place: int) -> list[str]:
    """An estimate and its limits, to that power of ten, or a lower one that gives their distance two digits."""
    largest, width = max(map(abs, values)), max(values) - min(values)
    place = min(last_place, Decimal(width).adjusted() - 1) if 0 < width < math.inf else last_place
    size = Decimal(largest).adjusted()
    if largest == math.inf or size not in _PLAIN or size - place >= _MOST_DIGITS - 5:
        return distinct_numbers(values, 3)
    unit = Decimal(1).scaleb(min(place, 0) if size < 6 else place)
    return [_written(Decimal(value).quantize(unit), Decimal(largest), 1000) for value in values]


@_own_precision()
def tick_numbers(values: Iterable[float]) -> list[str]:
    """Round numbers in one style, all to the same last place."""
    values = list(values)
    if not (largest := Decimal(max(map(abs, values), default=0))):
        return ["0"] * len(values)
    noise = Decimal(1).scaleb(largest.adjusted() - _MOST_DIGITS + 1)
    exact = [Decimal(value).quantize(noise).normalize() for value in values]
    last = min(int(value.as_tuple().exponent) for value in exact if value)
    if largest.adjusted() in _PLAIN:
        exact = [value.quantize(Decimal(1).scaleb(min(last, 0))) for value in exact]
    return [_written(value, largest) for value in exact]


def _written(value: Decimal, largest: Decimal, commas_from: int = 10_000) -> str:
    """In the style that suits `largest`. By default four digits get no comma, as they may be a year."""
    sign, size = "−" * (value < 0), abs(value)
    if not largest or largest.adjusted() in _PLAIN:
        return sign + format(size, ",f" if largest >= commas_from else "f")
    if not size:
        return "0"
    power = size.adjusted()
    return sign + f"{size.scaleb(-power):f}×".removeprefix("1×") + "10" + str(power).translate(_SUPERSCRIPTS)
