"""NumPy calls: a system of equations, half precision, threads, the cost of a call and of starting up."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from runpy import run_path

import jax
import ml_dtypes
import numba
import numexpr
import numpy as np
import sympy
from harness import Table, micro, options, prepare, race

import kgen
from kgen.activations import elu, gelu, relu, silu

NOISE = 0.95  # the least ratio that still counts as "no slower"
rng = np.random.default_rng(0)


def floats(size):
    return rng.standard_normal(size, np.float32)


def neuron_peers(model, state):
    symbols, equations = [model[name] for name in model["neuron"].operands], list(model["EQUATIONS"])
    on_numpy = sympy.lambdify(symbols, equations, cse=True)
    arrays = dict(zip(map(str, symbols), state, strict=True))
    texts = [str(equation.evalf(17)) for equation in equations]
    one_cell = numba.njit(sympy.lambdify(symbols, tuple(equations), "math", cse=True), fastmath=True)

    @numba.njit(fastmath=True, error_model="numpy")
    def on_numba(v, m, h, n, current):
        out = np.empty((4, v.size))
        for i in range(v.size):
            out[0, i], out[1, i], out[2, i], out[3, i] = one_cell(v[i], m[i], h[i], n[i], current[i])
        return out

    jax.config.update("jax_enable_x64", True)
    on_jax, on_device = jax.jit(sympy.lambdify(symbols, equations, "jax", cse=True)), jax.device_put(state)
    return {
        "lambdify": lambda: on_numpy(*state),
        "numexpr": lambda: [numexpr.evaluate(text, arrays) for text in texts],
        "Numba": lambda: on_numba(*state),
        "JAX": lambda: jax.block_until_ready(on_jax(*on_device)),
    }


def neurons(quick):
    model, cells = run_path(str(Path(__file__).parents[1] / "examples" / "hodgkin_huxley.py")), 65_536
    state = [rng.uniform(-80, 40, cells), *rng.uniform(0, 1, (3, cells)), rng.uniform(0, 20, cells)]
    neuron, peers = model["neuron"], neuron_peers(model, state)
    for call in peers.values():
        np.testing.assert_allclose(neuron(*state), np.asarray(call()), rtol=1e-7, atol=1e-10)
    np.empty(1 << 21)  # once it has freed a block this large, glibc spares the peers their page faults too
    times = race(peers | {"kgen": lambda: neuron(*state)})
    table = Table("Hodgkin-Huxley right-hand side, 65,536 float64 cells", "", "us", "over kgen")
    for label, seconds in times.items():
        table.row(label, micro(seconds), f"{seconds / times['kgen']:.2f}")
    return min(times[label] for label in peers) >= 2 * times["kgen"]


def half_precision(quick):
    table = Table("Half precision, us", "function", "elements", "float32", "float16", "bfloat16")
    passed = True
    for f in (gelu,) if quick else (relu, silu, gelu):
        for size in (1 << 20, 1 << 24):
            x = floats(size)
            types = np.float32, np.float16, ml_dtypes.bfloat16
            single, *halves = race({t: partial(f, x.astype(t)) for t in types}, rounds=5).values()
            table.row(f.name, f"{size:,}", *map(micro, [single, *halves]))
            passed &= size < 1 << 24 or single / max(halves) >= NOISE  # large means beyond the last cache
    return passed


def threads(quick):
    def on(count, f, x):
        kgen.set_num_threads(count)
        f(x)

    table = Table("Threads, float32", "function", "elements", "one, us", "two, us", "gain")
    passed = True
    for f in (gelu,) if quick else (gelu, relu):
        for size in (1 << power for power in (12, 16, 17, 18, 20, 23)):
            x = floats(size)
            one, two = race({count: partial(on, count, f, x) for count in (1, 2)}).values()
            table.row(f.name, f"{size:,}", micro(one), micro(two), f"{one / two:.2f}")
            passed &= one / two >= (1.6 if f is gelu and size == 1 << 20 else NOISE)
    return passed


def small_calls(quick):
    x, dy, out = floats((3, 256))
    times = race(
        {
            "np.tanh(x)": lambda: np.tanh(x),
            "gelu(x)": lambda: gelu(x),
            "gelu(x, out=out)": lambda: gelu(x, out=out),
            "gelu.vjp(dy, x)": lambda: gelu.vjp(dy, x),
            "gelu.value_and_grad(x)": lambda: gelu.value_and_grad(x),
            "gelu.ufunc(x)": lambda: gelu.ufunc(x),
            "elu(x, 0.5)": lambda: elu(x, 0.5),
            "elu(x, alpha=0.5)": lambda: elu(x, alpha=0.5),
        }
    )
    table = Table("A call on 256 float32", "call", "us", "over np.tanh")
    for label, seconds in times.items():
        table.row(f"`{label}`", micro(seconds), f"{seconds / times['np.tanh(x)']:.2f}")
    return times["gelu(x)"] <= 2 * times["np.tanh(x)"]


def starting(quick):
    def seconds(name, cache):
        code = (
            "import numpy, time; start = time.perf_counter(); import kgen; imported = time.perf_counter(); "
            f"kgen.activations.{name}(numpy.ones(256, 'f4')); "
            "print(imported - start, time.perf_counter() - imported)"
        )
        # With bytecode, as after an installation.
        settings = {"KGEN_CACHE_DIR": cache, "PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
        printed = subprocess.check_output([sys.executable, "-c", code], env=os.environ | settings)
        return [float(number) for number in printed.split()]

    with tempfile.TemporaryDirectory() as cache:
        seconds("relu", cache)  # builds the runtime
        _, cold = seconds("gelu", cache)
        importing, warm = np.min([seconds("gelu", cache) for _ in range(5)], axis=0)
    rows = {"import kgen": (importing, 0.1), "first call, cold": (cold, 3), "first call, warm": (warm, 0.05)}
    table = Table("Starting, with gelu", "", "ms", "limit")
    for label, (taken, limit) in rows.items():
        table.row(label, f"{taken * 1e3:,.0f}", f"{limit * 1e3:,.0f}")
    return all(taken <= limit for taken, limit in rows.values())


if __name__ == "__main__":
    quick = options(__doc__).parse_args().quick
    prepare(threads=2)
    missed = [] if threads(quick) else ["threads"]
    # The rest runs on one core. XLA has not started yet, and sizes its pool by the affinity.
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    kgen.set_num_threads(1)
    numexpr.set_num_threads(1)
    missed += [part.__name__ for part in (neurons, half_precision, small_calls, starting) if not part(quick)]
    sys.exit(f"Missed: {', '.join(missed)}" if missed else 0)
