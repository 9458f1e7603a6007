"""A program that calls the array functions of an export, and what they should give."""

import platform
from typing import NamedTuple

import numpy as np
from codegen_programs import differing
from toolchains import STRICT, compiler_for, require, run

from kgen.ir.dtypes import DTYPES
from kgen.ir.evaluate import evaluate, without_last_resort
from kgen.runtime import arrays
from kgen.runtime.lowering import lowered
from kgen.runtime.routine import routine
from kgen.runtime.target import runnable_targets
from kgen.targets.records import AVX2, NEON, PORTABLE

SIZE = 1301
OLDER_CPUS = {AVX2: "Haswell-noTSX", PORTABLE: "Nehalem"}


class Call(NamedTuple):
    f: object
    suffix: str  # "", "_grad" or "_vjp"
    dtype: str

    @property
    def symbol(self):
        return f"acts_{self.f.name}{self.suffix}_f{self.dtype[-2:]}"

    def request(self, target):
        by = {"": [()], "_grad": [self.f.operands[:1]], "_vjp": [(name,) for name in self.f.required]}
        return self.f.request(None, DTYPES[self.dtype], target, tuple(by[self.suffix]), self.suffix == "_vjp")

    def expected(self, target, data, compiled=False):
        """From the JIT if `compiled`, or else from the evaluator, which other tests hold equal to it.

        An export has no last resort, so the few lanes that take it come from the evaluator without.
        """
        kernel, _ = lowered(self.request(target))
        operands = tuple(data[: len(kernel.inputs)].astype(self.dtype))
        named = {node.value: operand for node, operand in zip(kernel.inputs, operands, strict=True)}
        with without_last_resort():
            standalone = evaluate(kernel.outputs[:1], named, target)[0]
        if not compiled:
            return standalone
        jitted = arrays.call(routine(self.request(target), self.f.name, several=True), operands)[0]
        takes_last_resort = differing(evaluate(kernel.outputs[:1], named, target)[0], standalone)
        return np.where(takes_last_resort, standalone, jitted)


def calls_of(functions, dtypes, grad):
    suffixes = ["", "_grad", "_vjp"] if grad else [""]
    return [Call(f, suffix, dtype) for f in functions for dtype in dtypes for suffix in suffixes]


def operands(special=()):
    random = np.random.default_rng(0)
    data = random.normal(0, 1, (3, SIZE)) * random.choice([1e-3, 1, 4, 30], (3, SIZE))
    data[:, : len(special)] = special
    return random.permuted(data, axis=1)


def write_main(folder, calls):
    """It reads three arrays of doubles, and writes the first output of each call."""
    lines = []
    for call in calls:
        kernel, _ = lowered(call.request(PORTABLE))
        data, inputs = f"data{call.dtype[-2:]}", len(kernel.inputs)
        places = [*range(inputs), *range(3, 3 + len(kernel.outputs))]
        lines.append(f"{call.symbol}({''.join(f'{data}[{place}], ' for place in places)}{SIZE});")
        lines.append(f"fwrite({data}[3], sizeof {data}[3], 1, stdout);")
    (folder / "main.cpp").write_text(f"""
        #include <stdio.h>
        #include "acts.h"
        float data32[5][{SIZE}];
        double data64[5][{SIZE}];
        int main() {{
          if (fread(data64, sizeof data64[0], 3, stdin) != 3) return 1;
          for (int row = 0; row < 3; ++row)
            for (int i = 0; i < {SIZE}; ++i) data32[row][i] = float(data64[row][i]);
          {" ".join(lines)}
        }}""")


def build(folder, family, flags, cross=False):
    """The commands that run the program, by the target that it should choose."""
    best = NEON if cross else runnable_targets()[0]
    compiler, emulator = compiler_for(best, family)
    run(*compiler, *STRICT, *flags, "acts.cpp", "main.cpp", "-o", "main", cwd=folder)
    return {best: [*emulator, folder / "main"]}


def on_older_cpus(folder):
    if platform.machine() != "x86_64":
        return {}
    require("qemu-x86_64")
    return {target: ["qemu-x86_64", "-cpu", cpu, folder / "main"] for target, cpu in OLDER_CPUS.items()}


def results(command, calls, data):
    output, start = run(*command, input=data.tobytes()), 0
    for call in calls:
        result = np.frombuffer(output, call.dtype, SIZE, start)
        start += result.nbytes
        yield call, result
