"""kgen through each way of calling it, and on awkward data, beside PyTorch doing the same."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import product

import jax
import ml_dtypes
import numpy as np
import torch
import torch.nn.functional as F
from formulas import activation, expected
from harness import SIZES, Table, checked, micro, options, prepare, race
from peers import on_torch

from kgen.activations import geglu, gelu, softplus
from kgen.cli.peers import jax_native

aten = torch.ops.aten


def tensor(array):
    """With the same strides."""
    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def on(x):
    return partial(gelu, x), partial(F.gelu, tensor(x))


def into(x, out):
    return partial(gelu, x, out=out), partial(aten.gelu.out, tensor(x), out=tensor(out.copy()))


def both(ours, theirs, *arrays):
    return partial(ours, *arrays), partial(theirs, *map(tensor, arrays))


def trained(function, dy, x):
    x.grad = None
    function(x).backward(dy)
    return x.grad


def curvature(x):
    square = x * x
    return (2 - square) * (square * -0.5).exp_() * 0.3989422804014327


def ways(size):
    """For each way of calling, kgen's call and PyTorch's."""
    random, side = np.random.default_rng(0), 2 ** (size.bit_length() // 2)
    wide = random.standard_normal(2 * size, np.float32)
    x, dy, ones = wide[:size], wide[size:], torch.ones(size)
    matrix, halves = x.reshape(side, -1), np.split(wide.reshape(side, -1), 2, axis=1)
    poisoned, t = partial(np.full_like, fill_value=np.nan), tensor(x)

    def gated(gate, up):
        return F.gelu(gate).mul_(up)

    def gated_backward(dy, gate, up):
        return aten.gelu_backward(dy * up, gate), F.gelu(gate).mul_(dy).sum(0)

    yield "`f(x)`", on(x)
    yield "`out=`", into(x, poisoned(x))
    yield "`f.ufunc`", both(gelu.ufunc, F.gelu, x)
    yield "`x[::2]`", on(wide[::2])
    yield "`x[::-1]`", (partial(gelu, x[::-1]), lambda: F.gelu(t.flip(0)))
    yield "`x.T`", on(matrix.T)
    yield "`x[:, :k]`", on(halves[0])
    yield "4 columns of 8", on(wide.reshape(-1, 8)[:, :4])
    yield "`out=y[::2]`", into(x, poisoned(wide)[::2])
    yield "GEGLU of two halves", both(geglu, gated, *halves)
    yield "GEGLU with a row", both(geglu, gated, matrix, halves[1][0])
    yield "GEGLU with a column", both(geglu, gated, matrix, dy[:side, None])
    yield "its `vjp` with a row", both(geglu.vjp, gated_backward, dy.reshape(side, -1), matrix, halves[1][0])
    yield "softplus with `beta=2.0`", (partial(softplus, x, beta=2.0), partial(F.softplus, t, 2.0))
    for dtype in (np.float64, np.float16, ml_dtypes.bfloat16):
        yield dtype.__name__, on(x.astype(dtype))
    yield "int32", both(gelu, lambda whole: F.gelu(whole.double()), (2 * x).astype(np.int32))
    yield "`f.grad`", both(gelu.grad, partial(aten.gelu_backward, ones), x)
    yield "`f.vjp`", both(gelu.vjp, aten.gelu_backward, dy, x)
    yield (
        "`f.value_and_grad`",
        both(gelu.value_and_grad, lambda t: (F.gelu(t), aten.gelu_backward(ones, t)), x),
    )
    yield "`f.grad.grad`", both(gelu.grad.grad, curvature, x)
    yield "a PyTorch tensor", (partial(gelu, t), partial(F.gelu, t))
    leaves = [t.clone().requires_grad_() for _ in range(2)]
    yield (
        "autograd",
        [partial(trained, f, tensor(dy), leaf) for f, leaf in zip((gelu, F.gelu), leaves, strict=True)],
    )
    jitted, array = map(jax.jit, (gelu, jax_native("gelu"))), jax.numpy.array(x)
    yield "`jax.jit`, beside `jax.nn`", [lambda f=f: f(array).block_until_ready() for f in jitted]


def beside(ours, theirs):
    times = race({"ours": ours, "theirs": theirs}, rounds=9)
    return f"{micro(times['ours'])} ({times['theirs'] / times['ours']:.1f}x)"


def interfaces(sizes):
    cells = {}
    for size in sizes:
        for title, (ours, theirs) in ways(size):
            checked(title, ours, theirs(), 2e-2 if "float16" in title else 1e-3)
            cells.setdefault(title, []).append(beside(ours, theirs))
    title = "Ways of calling GELU: microseconds (speed-up over eager PyTorch)"
    table = Table(title, "", *(f"{size:,}" for size in sizes))
    for title, row in cells.items():
        table.row(title, *row)


def awkward_data(names, size):
    random = np.random.default_rng(0)
    normal, dy = random.standard_normal((2, size), np.float32)
    kinds = {
        "Normal": normal,
        "Spread 4": 4 * normal,
        "Saturated": np.copysign(20 + 30 * abs(normal), normal),
        "Huge": 1e20 * normal,
        "Tiny": 1e-20 * normal,
        "Subnormal": 1e-40 * normal,
        "Zeros": np.maximum(normal, 0),
        "10% NaN": np.where(random.random(size) < 0.1, np.nan, normal),
    }
    table = Table(f"Data, {size:,} float32: microseconds (speed-up over eager PyTorch)", "", *kinds)
    for name, is_backward in product(names, (False, True)):
        f, title = activation(name), f"{name} {'backward' if is_backward else 'forward'}"
        ours, theirs, cells = f.vjp if is_backward else f, on_torch(name, is_backward, "float32"), []
        for kind, x in kinds.items():
            arrays = [dy] * is_backward + [x]
            want = expected(name, is_backward, arrays)
            # Huge floats lie many periods apart, so any slope in a wave's range is within a unit.
            tolerance = 4 * abs(dy).max() if (title, kind) == ("snake backward", "Huge") else 1e-3
            call = checked(f"{title} on {kind}", partial(ours, *arrays), want, tolerance)
            cells.append(beside(call, theirs(*arrays)))
        table.row(title, *cells)


def command_line(commands):
    table = Table("The command line: seconds", "", "Empty cache", "Again")
    for command in commands:
        with tempfile.TemporaryDirectory() as folder:
            environment, seconds = os.environ | {"KGEN_CACHE_DIR": os.path.join(folder, "cache")}, []
            for _ in range(2):
                start = time.perf_counter()
                words = [sys.executable, "-m", "kgen", *command.split()]
                subprocess.run(words, cwd=folder, env=environment, check=True, capture_output=True)
                seconds.append(time.perf_counter() - start)
        table.row(f"`kgen {command}`", *(f"{each:.2f}" for each in seconds))


def main():
    quick = options(__doc__).parse_args().quick
    prepare()
    np.seterr(all="ignore")
    interfaces(SIZES[:2] if quick else SIZES)
    names = ["gelu", "mish", "gompertz", "tanh", "sigmoid", "silu", "elu", "relu3", "serf", "snake"]
    awkward_data(names[:3] if quick else names, SIZES[1])
    commands = ["--help", "show gelu", "info", "check gelu", "export gelu -o out", "plot gelu -o gelu.png"]
    command_line(commands[:2] if quick else commands)


if __name__ == "__main__":
    main()
