"""Undoing the functions and the arithmetic around a column, to get back to its own units."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from regsel_formula.design.evaluate import Evaluator
from regsel_formula.language.syntax import Node
from regsel_formula.language.transforms import TRANSFORMS, State
from regsel_formula.language.variables import name_of
from regsel_formula.linalg.arrays import Floats

type Step = Callable[[Any], Any]


@dataclass(frozen=True, slots=True)
class Inverse:
    """The way back from an expression to the innermost one that it is a monotone function of.

    Roots and reciprocals are taken to be of positive numbers. Past their range they give its end: 0, or infinity.

    Attributes:
        inner: A column, or such as `price/area`, which has no inverse.
    """

    inner: Node
    steps: tuple[Step, ...]

    @classmethod
    def of(cls, node: Node, state: State) -> Inverse:
        steps = []
        while found := _peel(node, Evaluator({}, 1, state)):
            node = found[0]
            steps += [found[1]] * (found[1] is not _same)
        return cls(replace(node, bracketed=False), tuple(steps))

    @property
    def name(self) -> str:
        return name_of(self.inner)

    def __call__(self, values: Any) -> Floats:
        with np.errstate(all="ignore"):
            for step in self.steps:
                values = step(values)
        return np.asarray(values)


def _same(values: Any) -> Any:
    return values


def _peel(node: Node, evaluator: Evaluator) -> tuple[Node, Step] | None:
    """The one operand that holds columns, and how to get its values from the node's."""
    varying = [at for at, part in enumerate(node.parts) if any(each.kind == "name" for each in part.walk())]
    if len(varying) != 1:
        return None
    inner, at = node.parts[varying[0]], varying[0]

    def with_inner(value: int) -> float:
        parts = (*node.parts[:at], Node("number", node.place, str(value)), *node.parts[at + 1 :])
        return float(evaluator.numbers(replace(node, parts=parts))[0])

    if node.kind == "call":
        inverse = TRANSFORMS[node.word].inverse
        return (
            (inner, _same if node.word == "I" else partial(inverse, **evaluator.parameters(node)))
            if inverse
            else None
        )
    if node.kind == "prefix" and node.word != "not":
        return inner, np.negative if node.word == "-" else _same
    if node.is_chain("+", "-"):
        shift, sign = with_inner(0), -1 if at and node.operators[at - 1] == "-" else 1
        return inner, lambda z: sign * (z - shift)
    if node.is_chain("*", "/"):
        factor, divides = with_inner(1), at and node.operators[at - 1] == "/"
        return inner, (lambda z: 1 / np.maximum(z / factor, 0)) if divides else (lambda z: z / factor)
    if node.kind == "power" and (other := float(evaluator.numbers(node.parts[1 - at])[0])):
        if at:
            return inner, lambda z: np.log(np.maximum(z, 0)) / np.log(other)
        is_odd = other > 0 and other % 2 == 1
        return (
            inner,
            lambda z: np.sign(z) * np.abs(z) ** (1 / other) if is_odd else np.maximum(z, 0) ** (1 / other),
        )
    return None
