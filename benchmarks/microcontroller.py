"""The scalar target on an emulated Cortex-M4, beside each formula on newlib. These are counts, not timings.

It needs arm-none-eabi-g++ with newlib, and qemu-system-arm. Exits 1 if one of the catalog or ACON takes more
instructions than newlib, or more than 512 bytes of stack.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import Table, checked, options

import kgen

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from board_formulas import CASES, Case, board_with, everyday, of_every_size, programs
from boards import TOOLS

OTHERS = {
    "tanh": Case(kgen.activations.tanh, "tanhf(x)", {}),
    "sigmoid": Case(kgen.activations.sigmoid, "1 / (1 + expf(-x))", {}),
    "softplus": Case(kgen.activations.softplus, "log1pf(expf(beta * x)) / beta", {"beta": 1.3}),
    "swish": Case(
        kgen.activation(lambda x, b: x / (1 + kgen.exp(-b * x))), "x / (1 + expf(-b * x))", {"b": 1.3}
    ),
    "dyt": Case(
        kgen.activation(lambda x, a, gain, bias: gain * kgen.tanh(a * x) + bias),
        "gain * tanhf(a * x) + bias",
        {"a": 0.5, "gain": 1.1, "bias": 0.2},
    ),
    "snake_beta": Case(
        kgen.activation(lambda x, a, b: x + kgen.sin(a * x) ** 2 / (b + 1e-9)),
        "x + square(sinf(a * x)) / (b + 1e-9f)",
        {"a": 1.3, "b": 0.8},
    ),
    "rational": Case(
        kgen.activation(lambda x, a, b, c: (a * x + b * x * x) / (1 + abs(c * x))),
        "(a * x + b * x * x) / (1 + fabsf(c * x))",
        {"a": 0.5, "b": 0.3, "c": 0.6},
    ),
}
SPREADS = (1, 4)


def main():
    cases = CASES if options(__doc__).parse_args().quick else CASES | OTHERS
    if missing := [tool for tool in TOOLS if not shutil.which(tool)]:
        return print(f"Not run: {' and '.join(missing)} not installed.")
    columns = [f"Instructions a value, spread {spread}" for spread in SPREADS]
    table, missed = Table("kgen (newlib)", "", *columns, "Stack, bytes", "Flash, bytes"), []
    with tempfile.TemporaryDirectory() as folder:
        board = board_with(cases, Path(folder))
        for name, case in cases.items():
            both, x = programs(board, name, case), everyday(4)
            for program in both:
                want = case.f(x.astype(np.float64), **case.parameters)
                checked(name, lambda call=program, a=case.arrays(x): call(*a)[0].copy(), want, tolerance=1e-5)  # noqa: B008
            rows = [[each.instructions(*case.arrays(everyday(s))) for each in both] for s in SPREADS]
            stacks = [each(*case.arrays(of_every_size()))[1] for each in both]
            flashes = [board.flash(symbol) for symbol in (f"acts_{name}_f32", f"newlib_{name}")]
            table.row(name, *(f"{ours:,.0f} ({theirs:,.0f})" for ours, theirs in [*rows, stacks, flashes]))
            if name in CASES and (stacks[0] > 512 or any(ours > theirs for ours, theirs in rows)):
                missed.append(name)
    return f"These missed a target: {', '.join(missed)}" if missed else 0


if __name__ == "__main__":
    sys.exit(main())
