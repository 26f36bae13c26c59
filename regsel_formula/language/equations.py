"""The arguments of `test`: terms, names of coefficients, and linear equations in them."""

from regsel_formula.language.expand import named_terms
from regsel_formula.language.syntax import Node


def read_hypothesis(node: Node) -> Node:
    if node.kind == "keyword" or node.is_chain("!=", "<", "<=", ">", ">="):
        raise node.error("A hypothesis is a term or an equation.", 'Write it with "==": test(x1 == x2).')
    if node.is_chain("=="):
        for side in node.parts:
            linear_parts(side)
    else:
        named_terms(node)
    return node


def looks_like_coefficient(node: Node) -> bool:
    """Whether it could name a coefficient that is no term: the intercept, or a dummy."""
    return node.kind == "name" and (
        (node.word == "Intercept" and node.place.text == node.word) or "]" in node.word
    )


def linear_parts(node: Node) -> list[tuple[float, Node | None]]:
    """Summands: a number times a coefficient, or times None for a constant."""
    if node.number is not None:
        return [(node.number, None)]
    if node.is_chain("+", "-") or (node.kind == "prefix" and node.word != "not"):
        signs = ("+", *node.operators) if node.operators else (node.word,)
        signed = zip(signs, map(linear_parts, node.parts), strict=True)
        return [(-k if sign == "-" else k, name) for sign, parts in signed for k, name in parts]
    if not node.is_chain("*", "/"):
        named_terms(node)
        return [(1.0, node)]
    total = linear_parts(node.parts[0])
    for operator, part in zip(node.operators, map(linear_parts, node.parts[1:]), strict=True):
        if operator == "*" and any(name for _, name in part):
            total, part = part, total
        factor = sum(k for k, _ in part)
        if any(name for _, name in part) or (operator == "/" and not factor):
            raise node.error(
                "A hypothesis must be linear in the coefficients.", "For an interaction's, write a:b."
            )
        total = [(k * factor if operator == "*" else k / factor, name) for k, name in total]
    return total
