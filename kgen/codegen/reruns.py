"""The C++ of wide programs: each as a table of rows, and the interpreter and the steps that they share."""

from collections.abc import Sequence

from kgen.codegen.folder import TEMPLATES
from kgen.codegen.templating import macro
from kgen.ir.dtypes import FLOAT64
from kgen.wide.program import Program


def interpreter() -> str:
    return (TEMPLATES / "wide.h").read_text("utf-8")


def program_struct(name: str, program: Program) -> str:
    rows = [f"{{{row[0]},{row[1]},{{{_list(row[2:])}}}}}" for row in program.rows]
    constants = [
        "{" + ",".join(f"{FLOAT64.encode(float(part)):#x}u" for part in parts) + "}"
        for parts in program.constants
    ]
    return macro("rerun.cpp.j2", "program", name, program, rows, constants)


def _list(numbers: Sequence[int]) -> str:
    """Without the zeros at the end, which C++ fills in."""
    texts = list(map(str, numbers))
    while texts and texts[-1] == "0":
        texts.pop()
    return ",".join(texts)
