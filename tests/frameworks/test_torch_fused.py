"""Eager calls on other devices go through Inductor. Without a GPU, the CPU stands in for one."""

import pytest
import torch
from deployed_formulas import ACTIVATIONS, assert_within_the_bound, columns_of
from framework_formulas import log_and_product
from torch._inductor import config, metrics
from torch.autograd import grad
from torch.testing import assert_close

from kgen.torch import autograd, fused

HAS_GPU = torch.cuda.is_available()
snake, rate = ACTIVATIONS["snake"], ACTIVATIONS["rate"]


@pytest.fixture
def device(monkeypatch):
    monkeypatch.setattr(fused, "DEVICES", {"cuda", "cpu"})
    monkeypatch.setattr(autograd, "_attempt", lambda *_: NotImplemented)
    monkeypatch.setattr(autograd, "_suits_operator", lambda _: False)
    monkeypatch.setattr("kgen.api.activation.Activation.routine", None)  # no kernel may be asked for
    return "cuda" if HAS_GPU else "cpu"


def fresh(f):
    """A copy that no native shortcut has been made for."""
    return f.restrict()


@pytest.mark.parametrize("name", ACTIVATIONS if HAS_GPU else ["snake"])
def test_each_pass_is_one_kernel_for_any_size(name, device):
    f = fresh(ACTIVATIONS[name])
    metrics.reset()
    for repeats in (1, 3):
        operands = [torch.tensor(x, device=device).repeat(repeats).requires_grad_() for x in columns_of(name)]
        y = f(*operands)
        results = [each.detach().cpu()[: len(y) // repeats].numpy() for each in (y, *grad(y.sum(), operands))]
        assert_within_the_bound(name, results)
    assert metrics.generated_kernel_count == 2


def test_broadcast_gradients_are_summed_in_their_own_type(device):
    x = torch.randn(2, 3, 5, device=device, dtype=torch.bfloat16, requires_grad=True)
    alpha = torch.tensor([[0.0], [1], [2]], device=device, requires_grad=True)
    dx, dalpha = fresh(snake).vjp(torch.ones(2, 3, 5, device=device), x.detach(), alpha.detach())
    wide = x.double()
    expected = grad((wide + alpha * (wide * torch.sinc(alpha * wide / torch.pi)) ** 2).sum(), (x, alpha))
    assert_close((dx, dalpha), expected, rtol=1e-2, atol=1e-4)


def test_a_device_that_inductor_fails_on_gets_the_plain_operations(device, monkeypatch):
    def refuse(graph):
        raise RuntimeError("no compiler for this device")

    x = torch.tensor([0.0, 2], device=device)
    with config.patch(post_grad_custom_pre_pass=refuse), pytest.warns(UserWarning, match="will not fuse"):
        logarithm, product = fresh(log_and_product)(x, x)
    assert_close((logarithm, product), (x.log(), x * x))
    assert device not in fused.DEVICES
    assert_close(fresh(rate)(x), torch.tensor([1, 2.3130353], device=device))
