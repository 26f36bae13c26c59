"""Rules for the source that no linter holds."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import regsel_formula

ROOT = Path(regsel_formula.__file__).parent
MODULES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_bytes()
    )
    for path in ROOT.rglob("*.py")
}
CLASSES = [node for tree in MODULES.values() for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]


def imported(tree):
    """Inside functions too, and for type checking alone."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (name.name for name in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{name.name}" for name in node.names)
            yield from (name if name in MODULES else node.module for name in names)


def test_no_circle_of_imports():
    graph = {name: MODULES.keys() & set(imported(tree)) for name, tree in MODULES.items()}

    assert len(list(TopologicalSorter(graph).static_order())) == len(MODULES)


def test_no_class_name_is_defined_twice():
    assert [
        name for name, count in Counter(node.name.lstrip("_") for node in CLASSES).items() if count > 1
    ] == []


def test_every_module_and_class_begins_by_saying_what_it_is():
    docstrings = {
        name: ast.get_docstring(node) for name, node in [*MODULES.items(), *((c.name, c) for c in CLASSES)]
    }

    assert [name for name, text in docstrings.items() if not text or text.startswith("Attributes")] == []
