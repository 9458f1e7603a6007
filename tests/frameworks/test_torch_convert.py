"""Converting the modules of a model that was written without kgen."""

import copy
import io

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

import kgen

CHANNELS = 4


class Snake(nn.Module):
    """Takes any rank, by way of a reshape, as audio decoders do."""

    def __init__(self):
        super().__init__()
        self.alpha = nn.Parameter(torch.linspace(0.5, 2, CHANNELS).view(1, -1, 1))

    def forward(self, x):
        rows = x.reshape(x.shape[0], x.shape[1], -1)
        return (rows + torch.sin(self.alpha * rows).pow(2) * (self.alpha + 1e-9).reciprocal()).reshape(
            x.shape
        )


class Scaled(nn.Module):
    """Has a child with a parameter, a buffer that checkpoints leave out, and an unused parameter."""

    def __init__(self):
        super().__init__()
        self.inner, self.spare = nn.PReLU(), nn.Parameter(torch.ones(1))
        self.register_buffer("scale", torch.tensor(3.0), persistent=False)

    def forward(self, x):
        return self.scale * self.inner(x)


class Computing(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.gain = function, nn.Parameter(torch.ones(1))

    def forward(self, x):
        return self.function(self, x)


class StraightThrough(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: torch.tanh(x).round())
    backward = staticmethod(lambda ctx, dy: dy)


def remembering(self, x):
    self.last = x
    return x * x.tanh()


def clamping(self, x):
    return self.gain.clamp_(0, 2) * x * x


def outcome(model, x):
    y = model(x)
    return y, torch.autograd.grad(y.square().sum(), list(model.parameters()), materialize_grads=True)


def test_a_converted_model_computes_the_same_with_the_same_state(capsys):
    torch.manual_seed(0)
    shared, x = nn.PReLU(CHANNELS), torch.randn(2, 3, CHANNELS)  # as many samples as channels
    nn.init.uniform_(shared.weight)
    layers = nn.Conv1d(3, CHANNELS, 1), Snake(), shared, nn.BatchNorm1d(CHANNELS), Scaled(), nn.ReLU(), shared
    model = nn.Sequential(*layers)
    original, parameters, random = copy.deepcopy(model), list(model.parameters()), torch.get_rng_state()

    assert kgen.torch.convert(model, x, verbose=True) is model
    assert [isinstance(layer, kgen.torch.Module) for layer in model] == [0, 1, 1, 0, 1, 0, 1]
    assert model[2] is model[6] and model.training and torch.equal(random, torch.get_rng_state())
    assert all(a is b and a.grad is None for a, b in zip(model.parameters(), parameters, strict=True))
    assert list(model.state_dict()) == list(original.state_dict())
    assert_close(model.state_dict(), original.state_dict())
    assert_close(outcome(model, x), outcome(original, x), rtol=1e-3, atol=1e-4)
    shown = capsys.readouterr().out
    assert "1 (Snake): converted" in shown and "5 (ReLU): left alone, since PyTorch already" in shown

    image = torch.randn(2, CHANNELS, CHANNELS, CHANNELS)  # of a rank that the example did not have
    assert_close(model[1:3](image), original[1:3](image))
    saved = io.BytesIO()
    torch.save(model, saved)
    saved.seek(0)
    for each in (
        torch.load(saved, weights_only=False),
        torch.compile(model, backend="eager", fullgraph=True),
    ):
        assert_close(each(x), original(x), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda self, x: F.dropout(x.tanh(), 0.5, self.training), "depends on the training mode"),
        (lambda self, x: x.tanh() * (2 if self.training else 1), "depends on the training mode"),
        (lambda self, x: x.tanh() / x.shape[-1], "computes with a tensor's shape"),
        (lambda self, x: x.tanh() if x.dim() == 2 else x, "cannot be traced"),
        (lambda self, x: x.softmax(-1), "cannot be traced"),
        (lambda self, x: x.tanh().sum(0), "not elementwise"),
        (lambda self, x: x * x.transpose(0, 1).tanh(), "rearranges"),
        (lambda self, x: StraightThrough.apply(x), "gradients of its own"),
        (remembering, "keeps something"),
        (clamping, "changes its own parameters"),
    ],
)
def test_what_is_left_alone(function, reason, capsys):
    model = nn.Sequential(Computing(function))
    assert type(kgen.torch.convert(model, torch.randn(5, 5), verbose=True)[0]) is Computing
    assert reason in capsys.readouterr().out


def test_coefficients_become_a_vector():
    layer, x = Computing(lambda self, x: self.gain[0] * x + self.gain[-1] * x * x), torch.randn(9)
    layer.gain = nn.Parameter(torch.tensor([2.0, 3]))
    converted = kgen.torch.convert(layer, x)
    assert isinstance(converted, kgen.torch.Module) and converted.gain is layer.gain
    assert_close(outcome(converted, x), outcome(layer, x))


def test_a_module_whose_code_hides_something_fails_the_comparison(capsys):
    sly = Computing(lambda self, x: x * x * (2 if isinstance(x, torch.Tensor) else 1))
    assert kgen.torch.convert(sly, torch.randn(9), verbose=True) is sly
    assert "value differs" in capsys.readouterr().out


def test_hooks_and_work_in_place_are_kept():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.relied_on, self.used, self.hooked = nn.SiLU(inplace=True), nn.SiLU(inplace=True), nn.SiLU()
            self.hooked.register_forward_hook(lambda *_: None)

        def forward(self, x):
            self.relied_on(x)
            return self.hooked(self.used(2 * x))

    x = torch.ones(9)
    model = kgen.torch.convert(Model(), x)
    assert [isinstance(layer, kgen.torch.Module) for layer in model.children()] == [False, True, False]
    assert x.tolist() == [1] * 9


def test_mistakes_are_named():
    with pytest.raises(TypeError, match="needs example inputs"):
        kgen.torch.convert(nn.Mish())
    with pytest.raises(TypeError, match="not function"):
        kgen.torch.convert(F.mish, torch.ones(3))
