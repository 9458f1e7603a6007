"""Trained modules as C++, with their parameters baked in."""

import re

import cffi
import numpy as np
import pytest
import torch
from boards import TOOLS, Board
from toolchains import STRICT, compiler_for, require, run
from torch import nn

import kgen
from kgen.runtime.target import current_target
from kgen.torch import Module

CHANNELS = 5
LEAN = {"targets": ["portable"], "dtypes": ["float32"], "grad": False}
leaky = kgen.activations.leaky_relu


@kgen.activation
def bend(x, gain, inner, shift=0.5):
    return gain * x / (1 + abs(inner * x)) + shift


def trained(*shape):
    return nn.Parameter(torch.rand(shape, generator=torch.Generator().manual_seed(sum(shape))) + 0.5)


def built(folder, items, **options):
    """The library, with the declarations that its own header has."""
    kgen.export(items, folder, targets=[current_target().name], **options)
    compiler, _ = compiler_for(current_target())
    run(*compiler, *STRICT, "-O1", "-shared", "-fPIC", "acts.cpp", "-o", "acts.so", cwd=folder)
    ffi = cffi.FFI()
    ffi.cdef("\n".join(re.findall(r"^(?:void|enum) .*;$", (folder / "acts.h").read_text(), re.MULTILINE)))
    return ffi.dlopen(str(folder / "acts.so"))


def called(function, inputs, *sizes):
    """The one output, which must stay within its array."""
    space = np.full(inputs[0].numel() + 64, 7, inputs[0].numpy().dtype)
    kind = "float[]" if space.itemsize == 4 else "double[]"
    function(*(cffi.FFI().from_buffer(kind, a) for a in (*(x.numpy() for x in inputs), space)), *sizes)
    assert (space[-64:] == 7).all()
    return torch.from_numpy(space[:-64]).view(inputs[0].shape)


@pytest.fixture(scope="module")
def layers(tmp_path_factory):
    modules = {
        "narrow": Module(bend, dim=1, gain=trained(CHANNELS), inner=trained(1)),
        "wide": Module(bend, dim=1, gain=trained(700), inner=trained(1)),
    }
    folder = tmp_path_factory.mktemp("layers")
    return modules, built(folder, modules, dtypes=["float32"], grad=False), folder


@pytest.mark.parametrize("inner", [0, 1, 2, 17, 103, 255, 256, 1100])
@pytest.mark.parametrize("outer", [0, 1, 3, 130])
@pytest.mark.parametrize("name", ["narrow", "wide"])
def test_any_shape_gives_the_module_s_bits(layers, name, outer, inner):
    modules, library, _ = layers
    channels = getattr(library, f"acts_{name}_channels")
    assert channels == len(modules[name].gain)
    x = torch.randn(outer if inner < 100 else min(outer, 3), channels, inner)
    y = called(getattr(library, f"acts_{name}_f32"), [x], len(x), inner)
    assert torch.equal(y, modules[name](x))


def test_layers_that_differ_only_in_numbers_share_their_code(layers):
    source = (layers[2] / "acts.cpp").read_text()
    assert len(set(re.findall(r"void (\w+_layer32)\(", source))) == 1


def test_gradients_doubles_vectors_and_converted_modules(tmp_path):
    line = kgen.activation(lambda c, x: c[0] + c[1] * x, sizes={"c": 2})
    modules = {
        "prelu": kgen.torch.convert(nn.Sequential(nn.PReLU(CHANNELS)), torch.randn(2, CHANNELS, 3))[0],
        "line": Module(line, c=trained(2, 1, CHANNELS, 1)),
        "bare": Module(kgen.activations.relu),
    }
    modules["prelu"].weight.data = trained(CHANNELS).data
    library = built(tmp_path, modules, dtypes=["float64"])
    dy, x = torch.randn(2, 4, CHANNELS, 9, dtype=torch.float64)
    for name, module in modules.items():
        sizes = (x.numel() // 9 // getattr(library, f"acts_{name}_channels"), 9)
        y = module.double()(leaf := x.clone().requires_grad_())
        [slope] = torch.autograd.grad(y.sum(), leaf)
        assert torch.equal(called(getattr(library, f"acts_{name}_f64"), [x], *sizes), y)
        assert torch.equal(called(getattr(library, f"acts_{name}_grad_f64"), [x], *sizes), slope)
        assert torch.equal(called(getattr(library, f"acts_{name}_vjp_f64"), [dy, x], *sizes), dy * slope)


def test_a_list_names_a_module_after_its_activation_and_several_axes_are_channels(tmp_path):
    kgen.export([Module(bend, gain=trained(2, 3, 1), inner=trained(3, 1))], tmp_path, **LEAN)
    header = (tmp_path / "acts.h").read_text()
    assert "void acts_bend_f32(const float* x, float* y, size_t outer, size_t inner);" in header
    assert "acts_bend_channels = 6" in header


class Doubled(Module):
    def forward(self, x):
        return 2 * super().forward(x)


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (Module(leaky, negative_slope=trained(2, 1, 3)), r"one run of channels: negative_slope \(2, 1, 3\)"),
        (Module(bend, gain=trained(2), inner=trained(3)), "one run of channels"),
        (Module(bend, dim=1, gain=trained(2), inner=trained(2, 1)), "one run of channels"),
        (Doubled(leaky), "a forward of its own"),
        (nn.PReLU(), "kgen.torch.convert"),
    ],
)
def test_refusals(module, message, tmp_path):
    with pytest.raises((kgen.KgenError, TypeError), match=message):
        kgen.export({"layer": module}, tmp_path, **LEAN)


def test_a_layer_on_a_cortex_m4(tmp_path):
    require(*TOOLS)
    alpha = torch.tensor([0.7, 0, -2.5, 1e-3, 30])
    module = Module(kgen.activations.snake, dim=1, alpha=alpha)
    kgen.export({"layer": module}, tmp_path, targets=["scalar"], grad=False)
    board = Board(tmp_path, flags=["-O2", *STRICT])
    for outer, inner in ((40, 1), (10, 4), (4, 10)):
        x = 3 * torch.randn(outer, len(alpha), inner, generator=torch.Generator().manual_seed(0))
        y, stack = board.program(f"acts_layer_f32(in[0], out, {outer}, {inner})", 1)(x.flatten().numpy())
        np.testing.assert_allclose(y, module(x.double()).flatten(), rtol=2e-6)
        assert stack <= 512
