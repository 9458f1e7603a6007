"""Arrays on a GPU: kgen's repaired formulas beside the textbook ones in PyTorch and JAX."""

import argparse
import os
import time
from functools import partial
from types import SimpleNamespace

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # PyTorch needs memory too

import jax
import jax.numpy as jnp
import torch
from harness import Table, checked, micro

import kgen

SHAPES = {"4,096": (1, 64, 64), "67 million": (16, 256, 16_384)}  # parameters go by the middle axis
JAX = SimpleNamespace(**vars(jnp), erf=jax.scipy.special.erf)


def formulas(m):
    def acon(x, p, q, beta):
        return (p - q) * x / (1 + m.exp(-beta * (p - q) * x)) + q * x

    return {
        "gelu": lambda x: x * (1 + m.erf(x / 2**0.5)) / 2,
        "mish": lambda x: x * m.tanh(m.log(1 + m.exp(x))),
        "x / (1 - exp(-x))": lambda x: x / (1 - m.exp(-x)),
        "snake": lambda x, alpha: x + m.sin(alpha * x) ** 2 / alpha,
        "acon": acon,
    }


def seconds(call, wait):
    """The least time a call over five bursts, each of which ends by waiting for the device."""
    times = []
    for _ in range(6):
        start = time.perf_counter()
        for _ in range(30):
            result = call()
        wait(result)
        times.append((time.perf_counter() - start) / 30)
    return min(times[1:])


def in_torch(f, operands, dy):
    """The value or, given its upstream gradient, the value and then the gradients."""
    if dy is None:
        return lambda: (f(*operands),)
    leaves = [x.detach().requires_grad_() for x in operands]
    return lambda: torch.autograd.grad(f(*leaves), leaves, dy)


def in_jax(f, operands, dy):
    def both(dy, *operands):
        y, pull = jax.vjp(f, *operands)
        return *pull(dy), y

    arrays = [jnp.from_dlpack(x) for x in (operands if dy is None else [dy, *operands])]
    return partial(jax.jit((lambda *operands: (f(*operands),)) if dy is None else both), *arrays)


def row(name, shape, trains):
    f = kgen.activation(formulas(kgen)[name])
    x = torch.randn(shape, device="cuda")
    x += 0.05 * x.sign() + (x == 0)  # the textbook spellings cancel nearer to 0
    operands = [x, *(0.5 + torch.rand(shape[1], 1, device="cuda") for _ in f.operands[1:])]
    dy, written = torch.ones_like(x) if trains else None, formulas(torch)[name]
    torch.compiler.reset()
    calls = [in_torch(g, operands, dy) for g in (f, written, torch.compile(written, dynamic=False))]
    calls += [in_jax(g, operands, dy) for g in (f, formulas(JAX)[name])]
    want = in_torch(written, [each.double() for each in operands], dy if dy is None else dy.double())()[0]
    for call in calls:
        checked(
            name,
            lambda call=call: torch.from_dlpack(call()[0].detach() if call in calls[:3] else call()[0])[
                0, :8
            ].cpu(),
            want[0, :8].cpu(),
            1e-3,
        )
    waits = 3 * [lambda _: torch.cuda.synchronize()] + 2 * [jax.block_until_ready]
    return list(map(seconds, calls, waits))


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, JAX {jax.__version__}")
    columns = "Values", "kgen on tensors", "Eager", "torch.compile", "kgen under jax.jit", "jax.jit"
    for trains in (False, True):
        table = Table(
            f"{'Forward and backward' if trains else 'Forward'} in float32: microseconds", "", *columns
        )
        for name in formulas(kgen):
            for size, shape in SHAPES.items():
                table.row(name, size, *map(micro, row(name, shape, trains)))


if __name__ == "__main__":
    main()
