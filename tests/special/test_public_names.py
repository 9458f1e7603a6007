"""Editors and type checkers read the package without running it."""

import ast
from pathlib import Path

import kgen
from kgen.api.dsl import DSL


def test_each_function_of_the_dsl_is_bound_by_name():
    source = Path(kgen.__file__)
    statements = ast.parse(source.read_text("utf-8")).body
    assert {each.targets[0].id for each in statements if isinstance(each, ast.Assign)} >= set(DSL)
    assert all(getattr(kgen, name).__name__ == name for name in DSL)
    assert source.with_name("py.typed").exists()
