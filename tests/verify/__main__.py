"""Sweep the DSL's functions and the one-variable catalog over all 2^32 float32 inputs, against libm.

KGEN_TARGET chooses the target. Exits 1 if a function misses its bound.
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from verify.spellings import CATALOG, DSL, SPECIAL
from verify.sweep import BOUNDS, sweep, within_bounds

import kgen
from kgen.runtime.target import current_target


def measure(row):
    group, name = row
    kgen.set_num_threads(1)
    if group == "kgen":
        order = [1] if name == "polygamma" else []
        f = kgen.activation(lambda x: getattr(kgen, name)(*order, x), name=name)
        return sweep(f, f.grad, (DSL | SPECIAL)[name], plain_ulp=name in DSL)
    f = getattr(kgen.activations, name)
    return sweep(f, f.grad, CATALOG[name], plain_ulp=False)


def cells(worst):
    return f"{worst.error:.2f} | {str(np.float32(worst.input)) if worst.error else ''}"


def main():
    parser = argparse.ArgumentParser(prog="make verify", description=__doc__)
    parser.add_argument("names", nargs="*", help="the functions to sweep (default: all)")
    names = parser.parse_args().names
    if unknown := [name for name in names if name not in DSL | SPECIAL | CATALOG]:
        parser.error(f"no reference for {', '.join(unknown)}. There are: {' '.join(DSL | SPECIAL | CATALOG)}")
    rows = [("kgen", name) for name in DSL | SPECIAL] + [("activations", name) for name in CATALOG]
    rows = [row for row in rows if row[1] in names or not names]

    print(f"All 2^32 float32 inputs on {current_target()}.")
    print("Values of the elementary functions are in ULP, and the rest in units.")
    print(f"The bounds are {BOUNDS[0]} for a value and {BOUNDS[1]} for a derivative.\n")
    print("| Function | Value | at | Derivative | at | |\n|---|--:|--:|--:|--:|---|")
    passed = 0
    with ProcessPoolExecutor(kgen.get_num_threads()) as pool:
        for row, worst in zip(rows, pool.map(measure, rows), strict=True):
            passed += within_bounds(worst)
            verdict = "ok" if within_bounds(worst) else "**miss**"
            print(f"| `{'.'.join(row)}` | {' | '.join(map(cells, worst))} | {verdict} |", flush=True)
    print(f"\n{passed} passed, {len(rows) - passed} failed")
    return int(passed < len(rows))


if __name__ == "__main__":
    sys.exit(main())
