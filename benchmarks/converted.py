"""Whole models after `kgen.torch.convert`, beside eager and compiled PyTorch."""

import copy
import math
import sys
from functools import partial

import torch
from harness import Table, checked, micro, options, prepare, race
from torch import nn

import kgen


class Snake(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.alpha = nn.Parameter(0.5 + torch.rand(1, channels, 1))

    def forward(self, x):
        return x + torch.sin(self.alpha * x) ** 2 / (self.alpha + 1e-9)


class TanhGelu(nn.Module):
    """Spelled out, as GPT-2 has it."""

    def forward(self, x):
        return 0.5 * x * (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def mish_network():
    """Separable convolutions, as in a detector for phones."""
    layers = [nn.Conv2d(3, 32, 3, padding=1), nn.Mish()]
    for _ in range(3):
        layers += [nn.Conv2d(32, 32, 3, padding=1, groups=32), nn.Mish(), nn.Conv2d(32, 32, 1), nn.Mish()]
    return nn.Sequential(*layers), torch.randn(4, 3, 64, 64)


def snake_decoder():
    """It upsamples audio in stages, as a neural codec does."""
    layers = []
    for wide, narrow in ((128, 64), (64, 32), (32, 16)):
        layers += [Snake(wide), nn.ConvTranspose1d(wide, narrow, 8, stride=4, padding=2)]
        layers += [Snake(narrow), nn.Conv1d(narrow, narrow, 7, padding=3)]
        layers += [Snake(narrow), nn.Conv1d(narrow, narrow, 1)]
    return nn.Sequential(*layers), torch.randn(1, 128, 256)


def transformer():
    layers = [nn.TransformerEncoderLayer(128, 4, 512, 0.0, TanhGelu(), batch_first=True) for _ in range(2)]
    return nn.Sequential(*layers), torch.randn(4, 128, 128)


TARGETS = {mish_network: 1.3, snake_decoder: 1.3, transformer: 1}  # times eager's speed


def forward(model, x):
    with torch.no_grad():
        return model(x)


def training(model, x):
    """The gradient of the first weight, after working out all of them."""
    return torch.autograd.grad(model(x).square().mean(), list(model.parameters()))[0]


def main():
    quick = options(__doc__).parse_args().quick
    prepare(steady_heap=True)
    torch.manual_seed(0)
    peers = ["Eager"] if quick else ["Eager", "torch.compile"]
    table, met = (
        Table("Converted models in float32: microseconds", "", "kgen", *peers, "Speed-up over eager"),
        [],
    )
    for build, target in TARGETS.items():
        model, x = build()
        models = [kgen.torch.convert(copy.deepcopy(model), x), model]
        models += [] if quick else [torch.compile(model, dynamic=False)]
        for step in (forward, training):
            title = f"{build.__name__}, {step.__name__}"
            calls = [checked(title, partial(step, each, x), step(model, x), 1e-4) for each in models]
            times = list(race(dict(enumerate(calls)), 10).values())
            table.row(title, *map(micro, times), f"{times[1] / times[0]:.2f} (need {target})")
            met.append(times[1] / times[0] >= target)
    return 0 if all(met) else "A converted model missed its target."


if __name__ == "__main__":
    sys.exit(main())
