"""Each special function beside SciPy's, PyTorch's and JAX's, on one core. Exits 1 if a target is missed."""

import os
import sys
from functools import partial
from statistics import geometric_mean

import numpy as np
from harness import Table, checked, options, prepare, race

import kgen

MEAN, LEAST = 3, 1.2  # the speed-ups that are asked for
POSITIVE, BOTH_SIGNS = (0.05, 20), (-20, 20)
INPUTS = {
    **dict.fromkeys(["gamma", "lgamma", "digamma", "polygamma"], POSITIVE),
    **{"erfinv": (-1, 1), "erfcx": (-3, 20), "ndtr": (-5, 5), "ndtri": (0, 1), "log_ndtr": (-10, 5)},
    **dict.fromkeys(["i0", "i1", "i0e", "i1e", "j0", "j1"], BOTH_SIGNS),
    **dict.fromkeys(["y0", "y1", "k0", "k1", "k0e", "k1e"], POSITIVE),
    **{"lambertw": (-0.3, 20), "wrightomega": BOTH_SIGNS},
}
QUICK = ["lgamma", "ndtr", "j0"]
PEERS = ["SciPy", "PyTorch", "JAX"]


def function_in(module, name):
    """Under any of the names that the libraries give it. polygamma is timed at order 1."""
    spellings = [name, f"bessel_{name}", f"modified_bessel_{name}", f"scaled_modified_bessel_{name[:2]}"]
    spellings = ["gammaln", name] if name == "lgamma" else spellings[: 3 + (name in ("k0e", "k1e"))]
    function = next((getattr(module, each) for each in spellings if hasattr(module, each)), None)
    return partial(function, 1) if name == "polygamma" else function


def contenders(name, x):
    import jax
    import jax.scipy.special
    import scipy.special
    import torch

    calls = {
        "kgen": partial(function_in(kgen, name), x),
        "SciPy": partial(function_in(scipy.special, name), x),
    }
    if function := function_in(torch.special, name):
        calls["PyTorch"] = partial(function, torch.tensor(x))
    if function := function_in(jax.scipy.special, name):
        jitted, on_device = jax.jit(function), jax.numpy.array(x)
        calls["JAX"] = lambda: jitted(on_device).block_until_ready()
    return calls


def measure(name, dtype, size):
    x = np.random.default_rng(0).uniform(*INPUTS[name], size).astype(dtype)
    calls = contenders(name, x)
    wanted = np.real(contenders(name, x.astype(float))["SciPy"]())
    checked(f"{name} {dtype}", calls["kgen"], wanted, 1e-5 if dtype == "float32" else 1e-12)
    return race(calls, rounds=7)


def main():
    parser = options(__doc__)
    parser.add_argument("names", nargs="*", help=" ".join(INPUTS))
    parser.add_argument("--size", type=int, default=65_536)
    parser.add_argument("--dtype", nargs="+", choices=["float32", "float64"], default=["float32", "float64"])
    parser.add_argument("--avx2", action="store_true", help="hold kgen and the peers to AVX2")
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in INPUTS]:
        parser.error(f"no special function named {', '.join(unknown)}. There are: {' '.join(INPUTS)}")
    os.environ["JAX_ENABLE_X64"] = "1"
    prepare(avx2=args.avx2, steady_heap=True)
    missed = False
    for dtype in args.dtype:
        title = f"Nanoseconds an element, on {args.size:,} {dtype}"
        table, ratios = Table(title, "Function", "Inputs", "kgen", *PEERS, "Speed-up"), []
        for name in args.names or (QUICK if args.quick else INPUTS):
            times = measure(name, dtype, args.size)
            ratios.append(min(times[peer] for peer in PEERS if peer in times) / times["kgen"])
            cells = [
                f"{times[each] / args.size * 1e9:.2f}" if each in times else "" for each in ("kgen", *PEERS)
            ]
            table.row(f"`{name}`", "{} to {}".format(*INPUTS[name]), *cells, f"{ratios[-1]:.1f}")
        print(f"\nGeometric mean {geometric_mean(ratios):.1f}, least {min(ratios):.1f}.")
        missed |= geometric_mean(ratios) < MEAN or min(ratios) < LEAST
    return f"The targets are a mean of {MEAN}, and {LEAST} at least." if missed else 0


if __name__ == "__main__":
    sys.exit(main())
