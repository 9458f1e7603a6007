"""WaveNets of the sizes of Neural Amp Modeler's presets, beside the peak rate of multiply-adds."""

import ctypes
import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from harness import Table, checked, options, prepare, race

import kgen
from kgen.ir.dtypes import FLOAT32
from kgen.runtime.target import runnable_targets

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
from nam_files import array, played, wavenet

SAMPLES, RATE, STEPS = 4096, 48_000, 100_000
BLOCKS = (SAMPLES, 64, 16)
OCTAVES = [2**k for k in range(10)]
PRIMES = [1, 3, 7, 17, 41, 101, 239]


def a2(channels):
    head = {"out_channels": 1, "kernel_size": 16, "bias": True}
    kernels = [6] * 14 + [15] * 2 + [6] * 7
    dilations = [*PRIMES, *PRIMES, 1, 13, *PRIMES]
    return [array(1, channels, 1, dilations, kernel_sizes=kernels, activation="LeakyReLU", head=head)]


QUICK = {
    "Standard": [array(1, 16, 8, OCTAVES), array(16, 8, 1, OCTAVES, head_bias=True)],
    "A2, size 1": a2(8),
    "A2, size 0": a2(3),
}
MORE = {
    "21 channels": [array(1, 21, 1, OCTAVES)],
    "24 channels": [array(1, 24, 1, OCTAVES)],
    "8 channels, gated": [array(1, 8, 1, OCTAVES, gated=True)],
}


def peak_of(target, folder):
    """A function that does 12 * STEPS independent multiply-adds of whole vectors."""
    register = "zmm" if target.name == "avx512" else "ymm"
    block = "".join(f"vfmadd231ps %{register}14, %{register}15, %{register}{k};" for k in range(12))
    source = f'void peak(void) {{ asm("vzeroall"); for (int i = 0; i < {STEPS}; i++) asm("{block}"); }}'
    library = f"{folder}/{target.name}.so"
    subprocess.run(["cc", "-O2", "-shared", "-xc", "-", "-o", library], input=source, text=True, check=True)
    return ctypes.CDLL(library).peak


def measure(name, document, peak, folder):
    """The multiply-adds of a sample, and the seconds that each contender takes."""
    (path := Path(folder, "amp.nam")).write_text(json.dumps(document), "utf-8")
    model = kgen.stream.load(path)
    x = np.random.default_rng(0).uniform(-0.5, 0.5, (SAMPLES, 1)).astype(np.float32)
    y, want = np.empty_like(x), played(document, x)

    def run(blocks, process=model.process):
        for block, out in blocks:
            process(block, out)

    calls = {"peak": peak}
    for size in BLOCKS:
        call = partial(
            run, list(zip(np.split(x, SAMPLES // size), np.split(y, SAMPLES // size), strict=True))
        )
        checked(f"{name}, {size}", lambda call=call: (model.reset(), call(), y)[-1], want, 1e-4)
        calls[size] = call
    return sum(layer.weight.size for layer in model.layers if hasattr(layer, "weight")), race(calls)


def main():
    quick = options(__doc__).parse_args().quick
    prepare()
    documents = {name: wavenet(*arrays) for name, arrays in (QUICK if quick else QUICK | MORE).items()}
    targets = [target for target in runnable_targets() if target.name in ("avx512", "avx2")]
    columns = "Multiply-adds", "Long blocks", "Blocks of 64", "Blocks of 16", "Times real time", "Of the peak"
    with tempfile.TemporaryDirectory() as folder:
        for target in targets[:1] if quick else targets:
            os.environ["KGEN_TARGET"] = target.name
            table, peak = Table(f"WaveNets on {target}: ns a sample", "", *columns), peak_of(target, folder)
            for name, document in documents.items():
                products, seconds = measure(name, document, peak, folder)
                ns = [seconds[size] / SAMPLES * 1e9 for size in BLOCKS]
                floor = products * seconds["peak"] * 1e9 / (12 * STEPS * target.lanes(FLOAT32))
                cells = [f"{each:.0f}" for each in (*ns, 1e9 / RATE / ns[1])]
                table.row(name, f"{products:,}", *cells, f"{floor / ns[1]:.0%}")


if __name__ == "__main__":
    main()
