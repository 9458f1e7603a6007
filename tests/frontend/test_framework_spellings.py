import math

import numpy as np
import pytest
from formula_values import values

import kgen
from kgen.frontend import define

torch = pytest.importorskip("torch")
F = torch.nn.functional

KINKS = [-3, -1, -0.5, 0, 0.5, 1, 3, 6]
POINTS = [*KINKS, -4.2, -0.7, 0.2, 2.3, 7.5]
LAYERS = "relu relu6 leaky_relu elu selu celu gelu silu mish tanh sigmoid logsigmoid softplus softsign"
LAYERS += " hardtanh hardsigmoid hardswish hardshrink softshrink tanhshrink"


def assert_same_as_torch(definition, function, slopes=True):
    x = torch.tensor(POINTS, dtype=torch.float64, requires_grad=True)
    y = function(x)
    np.testing.assert_allclose([values(definition, p)[0] for p in POINTS], y.detach(), rtol=1e-9, atol=1e-15)
    if slopes:
        derivative = kgen.Activation(definition).grad.applied
        expected = torch.autograd.grad(y.sum(), x)[0]
        # PyTorch's hardsigmoid has 1/6 in single precision.
        np.testing.assert_allclose(
            [values(derivative, p)[0] for p in POINTS], expected, rtol=1e-7, atol=1e-15
        )


@pytest.mark.parametrize("name", LAYERS.split())
def test_the_catalog_agrees_with_pytorch_at_its_kinks(name):
    layer = getattr(F, name)
    assert_same_as_torch(getattr(kgen.activations, name).definition, layer)
    assert_same_as_torch(define(lambda x: layer(x)), layer)


class NewGelu(torch.nn.Module):
    def forward(self, input):
        return (
            0.5
            * input
            * (1 + torch.tanh(math.sqrt(2 / math.pi) * (input + 0.044715 * torch.pow(input, 3.0))))
        )


GELU, SEQUENCE = NewGelu(), torch.nn.Sequential(torch.nn.ELU(0.5), torch.nn.Softplus(2))


def in_place(x):
    y = x.clone()
    y.mul_(2).add_(1)
    F.relu(y, inplace=True)
    return y


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * torch.tanh(F.softplus(x)),
        lambda x: torch.where(x > 0, x, torch.expm1(x)) + x.where(x < 1, 2 * x),
        lambda x: x.clamp(min=None, max=3) + torch.clamp(x, -1, 1) + x.clamp_min(0) + x.clip(min=0.5),
        lambda x: x.pow(2) * x.sigmoid() + x.detach() + x.abs().sqrt().detach() + x.relu(),
        lambda x: torch.max(x, torch.zeros_like(x)) + torch.minimum(x, torch.tensor(1.0)),
        lambda x: torch.tensor(2.0) * x - torch.tensor(1.0) / (x + 9) + (torch.tensor(0.0) < x),
        lambda x: x.double().square().to(x.dtype) * (x > 0).type_as(x) + x.masked_fill(x < 0, 2),
        lambda x: F.gelu(x, approximate="tanh") + F.leaky_relu(x, 0.2) + F.elu(x, alpha=2.0) + F.celu(x, 0.5),
        lambda x: F.softplus(x, 2, 3) + F.hardtanh(x, -3, 0.5) + F.threshold(x, 1, 4) + F.softshrink(x, 1),
        lambda x: torch.special.expit(x) + torch.special.erfc(x) + torch.erf(x) + torch.exp2(x),
        lambda x: GELU(x) + SEQUENCE(x),
        in_place,
        GELU,
        SEQUENCE,
        torch.nn.Mish(),
        torch.tanh,
        F.silu,
        F.gelu,
    ],
)
def test_pytorch_code_traces_as_it_is(function):
    assert_same_as_torch(define(function), function)


class Spike(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return (x > 0).float()


WEIGHT = torch.nn.Parameter(torch.tensor(1.0))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: torch.softmax(x, -1), "calls torch.softmax"),
        (lambda x: torch.max(x), "elementwise"),
        (lambda x: torch.div(x, 2, rounding_mode="floor"), "elementwise"),
        (lambda x: x.to(torch.int32), "kgen.trunc"),
        (lambda x: WEIGHT * x, "being learnt"),
        (lambda x: Spike.apply(x), "kgen.detach"),
    ],
)
def test_what_would_be_wrong_is_refused(function, message):
    with pytest.raises(kgen.KgenError, match=message):
        define(function)


def test_jax_code_traces_as_it_is():
    jax = pytest.importorskip("jax")
    jnp = jax.numpy

    def function(x):
        smooth = jax.nn.gelu(x) + jax.nn.gelu(x, approximate=False) + jax.nn.softplus(x) + jax.nn.swish(x)
        pieces = jnp.where(x > 0, jnp.tanh(x), jnp.clip(x, min=-1)) + jax.nn.relu(x) + jnp.maximum(x, 1)
        return smooth + pieces + jax.lax.stop_gradient(jax.scipy.special.erf(x))

    for definition in (define(function), define(jax.jit(function))):
        traced = [values(definition, x)[0] for x in POINTS]
        np.testing.assert_allclose(traced, function(jnp.array(POINTS)), rtol=1e-5, atol=1e-5)


def test_numba_code_traces_as_it_is():
    numba = pytest.importorskip("numba")
    helper = numba.njit(lambda x: math.exp(x))
    rate = numba.vectorize(lambda x: helper(x) if x < 0 else 1.0)
    assert values(define(rate), -1) == values(define(lambda x: rate(x)), -1) == pytest.approx([math.exp(-1)])
