"""Imports run one way."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import kgen

PACKAGE = Path(kgen.__file__).parent
# Each may import those before it.
LAYERS = [
    *("errors", "system"),
    *("ir", "targets", "numerics", "functions", "symbolic", "plan", "certify", "wide", "search", "passes"),
    *("frontend", "codegen", "runtime", "api", "activations", "interop", "torch"),
    *("stream", "exporting", "cli", "__main__"),
]
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}
del MODULES["kgen"]  # the public names, which the catalog uses as any user does


def imports(module):
    """The modules of kgen that it imports, inside functions too."""
    names = set()
    for node in ast.walk(ast.parse(MODULES[module].read_text("utf-8"))):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            dotted = (f"{node.module}.{alias.name}" for alias in node.names)
            names |= {name if name in MODULES else node.module for name in dotted}
    return names & MODULES.keys()


def layer(module):
    return module.split(".")[1]


def test_every_module_has_a_layer():
    assert set(map(layer, MODULES)) == set(LAYERS)


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_imports_only_earlier_ones(name):
    pairs = [(module, other) for module in MODULES if layer(module) == name for other in imports(module)]
    assert [pair for pair in pairs if LAYERS.index(layer(pair[1])) > LAYERS.index(name)] == []


def test_no_modules_import_each_other():
    order = TopologicalSorter({module: imports(module) for module in MODULES}).static_order()
    assert set(order) == set(MODULES)
