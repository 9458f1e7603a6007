"""Activations in PyTorch and JAX: through autograd, on small tensors, and in whole training steps."""

import copy
import subprocess
import sys
from functools import partial
from itertools import pairwise
from statistics import geometric_mean

import jax
import numpy as np
import torch
import torch.nn.functional as F
from formulas import FORMULAS, NUMPY, backward, forward
from harness import Table, checked, micro, options, prepare, race
from peers import torch_forward
from torch import nn

import kgen

NAMES = ("gelu", "silu", "mish", "lisht", "tanhshrink", "relu3")
STEPS = 30
MLP_RATE, CONV_RATE = 0.5, 0.02


def compiled(function):
    return torch.compile(function, dynamic=False, fullgraph=True)


def forward_and_backward(function, x, dy):
    y = function(x)
    return y, *torch.autograd.grad(y, x, dy)


def through_autograd(names, setting):
    """Whether kgen is at 2x the faster peer in the geometric mean, and at 1.2x in each row."""
    title = f"Forward and backward on 512x512 float32, {setting}: microseconds"
    table = Table(title, "", "kgen", "Eager", "torch.compile", "Speed-up")
    x, dy, ratios = torch.randn(512, 512, requires_grad=True), torch.randn(512, 512), []
    doubles = dy.double().numpy(), x.detach().double().numpy()
    for name in names:
        torch.compiler.reset()
        eager = torch_forward(name)
        want = forward(FORMULAS[name], NUMPY)(doubles[1]), backward(FORMULAS[name], NUMPY)(*doubles)
        functions = {"kgen": getattr(kgen.activations, name), "eager": eager}
        functions["compiled"] = compiled(lambda t, eager=eager: eager(t))
        calls = {who: partial(forward_and_backward, f, x, dy) for who, f in functions.items()}
        times = race({who: checked(f"{who} {name}", call, want, 1e-5) for who, call in calls.items()}, 40)
        ratios.append(min(times["eager"], times["compiled"]) / times["kgen"])
        table.row(name, *map(micro, times.values()), f"{ratios[-1]:.2f}")
    table.row("Geometric mean (need 2, and 1.2 in each row)", "", "", "", f"{geometric_mean(ratios):.2f}")
    return geometric_mean(ratios) >= 2 and min(ratios) >= 1.2


def small_call():
    """Whether a call costs at most 2.5 times PyTorch's own."""
    table = Table("A call on 256 floats without gradients: microseconds", "", "kgen", "PyTorch", "Cost")
    x, silu = torch.randn(256), kgen.activations.silu
    rows = {"silu (at most 2.5)": (silu, F.silu), "As a module": (kgen.torch.Module(silu), nn.SiLU())}
    costs = []
    for title, pair in rows.items():
        calls = [checked(title, partial(f, x), F.silu(x.double()), 1e-6) for f in pair]
        ours, theirs = race(dict(enumerate(calls)), 40).values()
        costs.append(ours / theirs)
        table.row(title, micro(ours), micro(theirs), f"{costs[-1]:.2f}")
    return costs[0] <= 2.5


def mlp(activation):
    """On batches of 512 x 64."""
    hidden = [layer for size in (64, 256) for layer in (nn.Linear(size, 256), activation())]
    return nn.Sequential(*hidden, nn.Linear(256, 10))


def conv_net(activation):
    """On batches of 32 x 3 x 32 x 32."""
    first, second = nn.Conv2d(3, 16, 3, padding=1), nn.Conv2d(16, 32, 3, stride=2, padding=1)
    return nn.Sequential(first, activation(), second, activation(), nn.Flatten(), nn.Linear(32 * 16 * 16, 10))


def torch_steps(build, shape, rate, name, layer):
    """A training step for each contender, from the same weights on the same batch."""
    torch.compiler.reset()
    ours = build(partial(kgen.torch.Module, getattr(kgen.activations, name)))
    eager = build(layer)
    eager.load_state_dict(ours.state_dict())
    x, labels = torch.randn(shape), torch.randint(10, shape[:1])

    def step(model, optimizer):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), labels)
        loss.backward()
        optimizer.step()
        return loss.item()

    models = {"kgen": ours, "eager": eager, "compiled": compiled(copy.deepcopy(eager))}
    return {who: partial(step, m, torch.optim.SGD(m.parameters(), lr=rate)) for who, m in models.items()}


def jax_steps(name):
    """The same MLP."""
    random = np.random.default_rng(0)
    x, labels = jax.numpy.array(random.standard_normal((512, 64), np.float32)), random.integers(10, size=512)
    sizes = pairwise((64, 256, 256, 10))
    start = [(random.standard_normal((m, n), np.float32) / m**0.5, np.zeros(n, np.float32)) for m, n in sizes]

    def stepper(activation):
        def loss(layers, hidden):
            for weight, bias in layers[:-1]:
                hidden = activation(hidden @ weight + bias)
            logits = hidden @ layers[-1][0] + layers[-1][1]
            return -jax.nn.log_softmax(logits)[np.arange(512), labels].mean()

        @jax.jit
        def update(layers, batch):
            value, gradients = jax.value_and_grad(loss)(layers, batch)
            return value, jax.tree.map(lambda weight, slope: weight - MLP_RATE * slope, layers, gradients)

        def step(layers=start[:]):
            value, layers[:] = jax.block_until_ready(update(layers, x))
            return float(value)

        return step

    native = partial(jax.nn.gelu, approximate=False) if name == "gelu" else getattr(jax.nn, name)
    return {"kgen": stepper(getattr(kgen.activations, name)), "compiled": stepper(native)}


def training(layers, setting):
    """Whether the loss curves agree."""
    columns = (
        "kgen",
        "Eager",
        "Compiled",
        "Over eager",
        "Over compiled",
        f"Loss in {STEPS} steps",
        "Curves differ by",
    )
    table, agree = Table(f"A whole training step, {setting}: microseconds", "", *columns), True
    for name, layer in layers.items():
        rows = {
            "PyTorch MLP": partial(torch_steps, mlp, (512, 64), MLP_RATE, name, layer),
            "PyTorch conv net": partial(torch_steps, conv_net, (32, 3, 32, 32), CONV_RATE, name, layer),
            "JAX MLP": partial(jax_steps, name),
        }
        for title, make in rows.items():
            steps = make()
            curves = np.array([[step() for _ in range(STEPS)] for step in steps.values()])
            gap = np.abs(curves[1:] / curves[0] - 1).max()
            agree &= bool(gap < 1e-4 and curves[0, -1] < curves[0, 0])
            times, peers = race(steps, 25), ("eager", "compiled")
            cells = [micro(times[who]) if who in times else "" for who in ("kgen", *peers)]
            cells += [f"{times[who] / times['kgen']:.2f}" if who in times else "" for who in peers]
            table.row(f"{title}, {name}", *cells, f"{curves[0, 0]:.4f} to {curves[0, -1]:.4f}", f"{gap:.0e}")
    return agree


def main():
    parser = options(__doc__)
    parser.add_argument("--threads", type=int, help="by default one thread, and then two")
    args = parser.parse_args()
    if args.threads is None:
        runs = [subprocess.run([*sys.orig_argv, f"--threads={n}"]) for n in (1, 2)[: 2 - args.quick]]
        sys.exit(any(run.returncode for run in runs))
    prepare(args.threads, steady_heap=True)
    torch.manual_seed(0)
    setting = "one thread" if args.threads == 1 else f"{args.threads} threads"
    held = [through_autograd(NAMES[::2] if args.quick else NAMES, setting)]
    held += [small_call()] if args.threads == 1 else []
    held += [training({"mish": nn.Mish} if args.quick else {"gelu": nn.GELU, "mish": nn.Mish}, setting)]
    sys.exit(None if all(held) else f"A target was missed on {setting}.")


if __name__ == "__main__":
    main()
