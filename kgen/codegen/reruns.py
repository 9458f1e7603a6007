"""The C++ of wide programs: each as a table of rows, and the interpreter and the steps that they share."""

from collections.abc import Sequence
from hashlib import blake2b

from kgen.codegen.folder import TEMPLATES
from kgen.codegen.templating import macro
from kgen.ir.dtypes import FLOAT64
from kgen.wide.program import ROW, Program


def interpreter() -> str:
    return (TEMPLATES / "wide.h").read_text("utf-8")


def program_struct(name: str, program: Program) -> str:
    return macro("rerun.cpp.j2", "program", name, program, *map(_table_name, _tables(program)))


def program_tables(program: Program) -> list[str]:
    """They hold for every target, and are named by their content, so a file needs each once."""
    kinds = ("uint16_t", ROW), ("uint64_t", 4)
    return [
        macro("rerun.cpp.j2", "table", _table_name(rows), rows, *kind)
        for rows, kind in zip(_tables(program), kinds, strict=True)
    ]


def _tables(program: Program) -> tuple[list[str], list[str]]:
    """Its rows and its constants."""
    bits = [[f"{FLOAT64.encode(float(part)):#x}u" for part in parts] for parts in program.constants]
    return [_braced([*map(str, row)], "0") for row in program.rows], [_braced(each, "0x0u") for each in bits]


def _table_name(rows: Sequence[str]) -> str:
    return f"wide_{blake2b(''.join(rows).encode(), digest_size=6).hexdigest()}"


def _braced(texts: list[str], zero: str) -> str:
    """Without the zeros at the end, which C++ fills in."""
    while texts and texts[-1] == zero:
        texts.pop()
    return f"{{{','.join(texts)}}}"
