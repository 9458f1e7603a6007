"""Every benchmark in turn, as one Markdown report. Exits 1 if a result is wrong or a target is missed."""

import os
import platform
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from harness import options

from kgen.runtime import compiler

RUNS = ["catalog.py", "interfaces.py", "arrays.py", "fused.py", "frameworks.py", "exported.py", "stream.py"]
RUNS += ["stream_nam.py", "special.py", "likelihoods.py", "converted.py", "science.py", "microcontroller.py"]
VARIANTS = ["--spread 4", "--dtype float64", "--tolerance 1e-3", "--avx2"]
LIBRARIES = ["numpy", "torch", "jax", "numba", "numexpr", "onnxruntime", "ai-edge-litert"]


def main():
    if options(__doc__).parse_args().quick:
        runs = [f"{run} --quick" for run in RUNS]
    else:
        runs = RUNS + [f"catalog.py smooth custom untuned --sizes 65536 {variant}" for variant in VARIANTS]
    built_by = subprocess.check_output([compiler.command()[0], "--version"], text=True).splitlines()[0]
    print(f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, {built_by}.")
    print(
        f"Python {platform.python_version()}, {', '.join(f'{name} {version(name)}' for name in LIBRARIES)}."
    )
    failed = []
    for run in runs:
        print(f"\n## `benchmarks/{run}`", flush=True)
        script, *arguments = run.split()
        if subprocess.run([sys.executable, Path(__file__).with_name(script), *arguments]).returncode:
            failed.append(run)
    return f"These failed or missed a target: {'; '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main())
