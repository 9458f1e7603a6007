"""Biased, gated and per-channel activations on 512x512 float32, beside torch.compile and JAX on one core."""

import sys
from functools import partial

import jax
import torch
import torch.nn.functional as F
from harness import Table, checked, micro, options, prepare, race

import kgen
from kgen.activations import geglu, mish, snake

SIZE, NEED = 512, 1.5
PASSES = ("forward", "backward", "both")


def cases():
    """The formula for kgen, PyTorch and JAX, and its operands."""
    x, halves = torch.randn(SIZE, SIZE), torch.randn(SIZE, 2 * SIZE).chunk(2, dim=1)
    return {
        "mish(x + bias)": (
            kgen.activation(lambda x, bias: mish(x + bias), name="biased_mish"),
            lambda x, bias: F.mish(x + bias),
            lambda x, bias: jax.nn.mish(x + bias),
            (x, torch.randn(SIZE)),
        ),
        "GEGLU": (
            geglu,
            lambda gate, up: F.gelu(gate) * up,
            lambda gate, up: jax.nn.gelu(gate, approximate=False) * up,
            halves,
        ),
        "Snake": (
            snake,
            lambda x, alpha: x + torch.sin(alpha * x) ** 2 / alpha,
            lambda x, alpha: x + jax.numpy.sin(alpha * x) ** 2 / alpha,
            (x, torch.rand(SIZE, 1) + 0.5),
        ),
    }


def through_autograd(function, dy, *operands):
    y = function(*operands)
    return y, *torch.autograd.grad(y, operands, dy)


def on_tensors(forward, backward, dy, operands):
    leaves = [x.detach().requires_grad_() for x in operands]
    both = partial(through_autograd, forward, dy, *leaves)
    return partial(forward, *operands), partial(backward, dy, *operands), both


def on_arrays(f, dy, operands):
    dy, arrays = dy.numpy(), [x.numpy() for x in operands]
    return partial(f, *arrays), partial(f.vjp, dy, *arrays), lambda: (f(*arrays), *f.vjp(dy, *arrays))


def on_torch_compile(function, dy, operands):
    torch.compiler.reset()
    backward = lambda dy, *xs: torch.func.vjp(function, *xs)[1](dy)  # noqa: E731
    compiled = [torch.compile(each, dynamic=False, fullgraph=True) for each in (function, backward)]
    return on_tensors(*compiled, dy, operands)


def on_jax(function, dy, operands):
    """Both passes are one program, so XLA may share their work, as it could not inside a network."""
    arrays = [jax.numpy.array(x.numpy()) for x in (dy, *operands)]

    def both(dy, *xs):
        y, pull = jax.vjp(function, *xs)
        return y, *pull(dy)

    def finished(program):
        results = program(*arrays)
        results[0].block_until_ready()
        return results

    programs = lambda dy, *xs: (function(*xs),), lambda *inputs: both(*inputs)[1:], both
    return [partial(finished, jax.jit(program)) for program in programs]


def main():
    options(__doc__).parse_args()
    prepare(steady_heap=True)
    torch.manual_seed(0)
    dy, ratios = torch.randn(SIZE, SIZE), []
    ours, peers = ("kgen on arrays", "kgen on tensors"), ("torch.compile", "JAX")
    title = (
        f"Fused operands on 512x512 float32: microseconds, and speed-up over the faster peer (need {NEED})"
    )
    table = Table(title, "", *ours, *peers, "On arrays", "On tensors")
    for name, (f, in_torch, in_jax, operands) in cases().items():
        exact = through_autograd(in_torch, dy.double(), *[x.double().requires_grad_() for x in operands])
        contenders = (
            on_arrays(f, dy, operands),
            on_tensors(f, f.vjp, dy, operands),
            on_torch_compile(in_torch, dy, operands),
            on_jax(in_jax, dy, operands),
        )
        for which, want, *calls in zip(PASSES, (exact[:1], exact[1:], exact), *contenders, strict=True):
            labelled = zip(ours + peers, calls, strict=True)
            # A parameter's gradient is a sum of 512 terms, each with a rounding error.
            times = race(
                {who: checked(f"{name} {which}, {who}", call, want, 2e-4) for who, call in labelled}, 40
            )
            row = [min(times[peer] for peer in peers) / times[who] for who in ours]
            table.row(f"{name}, {which}", *map(micro, times.values()), *[f"{ratio:.2f}" for ratio in row])
            ratios += row
    sys.exit(None if min(ratios) >= NEED else f"The least speed-up is {min(ratios):.2f}.")


if __name__ == "__main__":
    main()
