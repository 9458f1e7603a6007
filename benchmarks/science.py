"""Learnable activations and scientific formulas on one core, beside NumPy, torch.compile and JAX.

The peers run each formula as it is written. Every formula runs on 32 rows of 1,024 everyday inputs.
"""

import statistics
from functools import partial
from types import SimpleNamespace

import jax
import numpy as np
import science_formulas
import scipy.special
import torch
from fused import on_jax, on_torch_compile
from harness import Table, checked, micro, options, prepare, race

import kgen

ROWS, COLUMNS = 32, 1024
GROUPS = {
    "Learnable activations": science_formulas.learnable,
    "Scientific formulas": science_formulas.scientific,
}
NUMPY = SimpleNamespace(**vars(np), erf=scipy.special.erf)
TORCH = SimpleNamespace(**vars(torch), power=torch.pow)
JAX = SimpleNamespace(**vars(jax.numpy), erf=jax.scipy.special.erf)


def measure(name, define, dtype):
    """The time of kgen and of each peer, for the value and for the vjp."""
    formula, *ranges = define(kgen)[name]
    f, rng = kgen.activation(formula, name=name), np.random.default_rng(0)
    xs = [rng.uniform(*ends[:2], (ROWS, 1 if ends[2:] else COLUMNS)).astype(dtype) for ends in ranges]
    dy = rng.standard_normal((ROWS, COLUMNS)).astype(dtype)
    upstream, tensors = torch.tensor(dy), [torch.tensor(x) for x in xs]
    value, pull = torch.func.vjp(define(TORCH)[name][0], *[x.double() for x in tensors])
    contenders = {
        "kgen": (partial(f, *xs), partial(f.vjp, dy, *xs)),
        "NumPy": (partial(define(NUMPY)[name][0], *xs),),
        "torch.compile": on_torch_compile(define(TORCH)[name][0], upstream, tensors),
        "JAX": on_jax(define(JAX)[name][0], upstream, tensors),
    }
    for place, want in enumerate([value, pull(upstream.double())]):
        calls = {who: each[place] for who, each in contenders.items() if each[place:]}
        checked(name, calls["kgen"], want, 2e-3)
        yield race(calls, 9)


def main():
    parser = options(__doc__)
    parser.add_argument("--only", nargs="+")
    args = parser.parse_args()
    prepare(steady_heap=True)
    jax.config.update("jax_enable_x64", True)
    columns = [f"{which}, {dtype}" for dtype in ("float32", "float64") for which in ("Value", "vjp")]
    for title, define in GROUPS.items():
        table, ratios = (
            Table(f"{title}: speed-up over the fastest peer (kgen's microseconds)", "", *columns),
            [],
        )
        names = [name for name in define(kgen) if not args.only or name in args.only]
        for name in names[: 1 if args.quick else None]:
            races = [times for dtype in ("float32", "float64") for times in measure(name, define, dtype)]
            ours = [times.pop("kgen") for times in races]
            row = [min(times.values()) / own for times, own in zip(races, ours, strict=True)]
            table.row(name, *[f"{ratio:.2f} ({micro(own)})" for ratio, own in zip(row, ours, strict=True)])
            ratios += row
        if ratios:
            print(f"\nGeometric mean {statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}.")


if __name__ == "__main__":
    main()
