import math
import warnings
from functools import partial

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


LAYERS_IN_A_LIST = torch.nn.ModuleList([GELU, torch.nn.Sequential(GELU, torch.nn.Tanh())])


def _snake(x):
    return x + torch.sin(x).pow(2)


with warnings.catch_warnings(action="ignore"):  # TorchScript is deprecated
    SCRIPTED = torch.jit.script(_snake)


def through_masks(x):
    y, large = torch.ones_like(x), x > 1
    y[large] = 1 / x[large]
    y[x < 0] *= 3
    return y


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
        lambda x: torch.addcmul(x, x, x.sin(), value=0.5) + x.addcdiv(x, x + 9) + x.add(x.cos(), alpha=3),
        lambda x: torch.sub(x, x.exp(), alpha=2) + torch.div(x, 0.75, rounding_mode="floor") + x.data * x,
        lambda x: torch.logit(x / 7, eps=0.05) + torch.nan_to_num(x, posinf=3) + torch.erfc_(2 * x),
        lambda x: x * torch.tensor(0.5, dtype=x.dtype, device=x.device) + x.bool().to(x),
        lambda x: SCRIPTED(x) + LAYERS_IN_A_LIST[1](x),
        in_place,
        through_masks,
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


TARGETS = (-1, 0, 0.25, 1, 3)
LOSSES = {
    "mse_loss": {},
    "l1_loss": {},
    "smooth_l1_loss": {"beta": 0.75},
    "huber_loss": {"delta": 1.5},
    "soft_margin_loss": {},
    "hinge_embedding_loss": {"margin": 1.25},
    "binary_cross_entropy_with_logits": {"weight": torch.tensor(2.0), "pos_weight": torch.tensor(3.0)},
    "poisson_nll_loss": {"full": True},
    "kl_div": {"log_target": True},
}


@pytest.mark.parametrize(
    "loss",
    [
        *(partial(getattr(F, name), reduction="none", **options) for name, options in LOSSES.items()),
        lambda x, y: F.binary_cross_entropy(x.sigmoid(), y.clamp(0, 1), reduction="none"),
        lambda x, y: F.kl_div(x, y.abs(), reduction="none"),
        lambda x, y: F.poisson_nll_loss(x * x + 1, y, log_input=False, reduction="none"),
        lambda x, y: F.margin_ranking_loss(x, x * x, y, margin=0.3, reduction="none"),
        lambda x, y: F.gaussian_nll_loss(x, y, x * x, full=True, eps=0.3, reduction="none"),
        torch.nn.BCEWithLogitsLoss(reduction="none"),
        torch.nn.SmoothL1Loss(reduction="none", beta=0),
    ],
)
def test_elementwise_losses(loss):
    for target in TARGETS:

        def function(x, y=target):
            return loss(x, torch.full_like(x, y))

        assert_same_as_torch(define(function), function)


WEIGHT = torch.nn.Parameter(torch.tensor(1.0))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: torch.softmax(x, -1), "calls torch.softmax"),
        (lambda x: torch.max(x), "elementwise"),
        (lambda x: F.mse_loss(x, x + 1), 'calls mse_loss with a .*reduction="none"'),
        (lambda x: F.layer_norm(x, (1,)), "calls torch.nn.functional.layer_norm, which"),
        (lambda x: x.to(x.device, torch.int32), "int32.*kgen.trunc"),
        (lambda x: x.to(device="cpu", dtype=torch.long), "int64.*kgen.trunc"),
        (lambda x: x.type(torch.IntTensor), "int32"),
        (lambda x: x[x > 0] * 2, r"x\[mask\].*kgen.where"),
        (lambda x: x.to(torch.int32), "kgen.trunc"),
        (lambda x: WEIGHT * x, "being learnt"),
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
        return smooth + pieces + jax.nn.hard_tanh(x) + jax.lax.stop_gradient(jax.scipy.special.erf(x))

    for definition in (define(function), define(jax.jit(function))):
        traced = [values(definition, x)[0] for x in POINTS]
        np.testing.assert_allclose(traced, function(jnp.array(POINTS)), rtol=1e-5, atol=1e-5)


def test_numba_code_traces_as_it_is():
    numba = pytest.importorskip("numba")
    helper = numba.njit(lambda x: math.exp(x))
    rate = numba.vectorize(lambda x: helper(x) if x < 0 else 1.0)
    assert values(define(rate), -1) == values(define(lambda x: rate(x)), -1) == pytest.approx([math.exp(-1)])
