"""kgen.torch.Module."""

import copy
import io
from pathlib import Path

import numpy as np
import pytest
import torch
from framework_formulas import log_and_product, mish, snake
from torch import nn
from torch.testing import assert_close

import kgen
from kgen.torch import Module

X = torch.linspace(-3, 3, 24).reshape(2, 3, 4)
ALPHA = torch.tensor([0.5, 1.0, 2.0])


class PlainSnake(nn.Module):
    def __init__(self):
        super().__init__()
        self.alpha = nn.Parameter(ALPHA.clone())

    def forward(self, x):
        return x + torch.sin(self.alpha[:, None] * x) ** 2 / self.alpha[:, None]


def learnt():
    return Module(snake, dim=1, alpha=nn.Parameter(ALPHA.clone()))


def saved_and_loaded(module):
    file = io.BytesIO()
    torch.save(module, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.mark.parametrize("assign", [False, True])
def test_it_loads_an_existing_checkpoint_and_learns(assign):
    ours, theirs = Module(snake, dim=1, alpha=nn.Parameter(torch.ones(3))), PlainSnake()
    ours.load_state_dict(copy.deepcopy(theirs.state_dict()), assign=assign)
    for module in (ours, theirs):
        module(X).square().mean().backward()
        torch.optim.SGD(module.parameters(), lr=0.1).step()
    assert not torch.equal(ours.alpha, ALPHA)
    assert_close(ours.state_dict(), theirs.state_dict())
    assert_close(ours(X), theirs(X))


def test_tensors_are_buffers_and_numbers_are_compiled_in():
    for alpha in (ALPHA, ALPHA.numpy()):
        buffered = Module(snake, dim=-2, alpha=alpha)
        assert not list(buffered.parameters()) and list(buffered.state_dict()) == ["alpha"]
        assert_close(buffered(X), PlainSnake()(X))
    assert buffered.double().alpha.dtype is torch.float64
    for alpha in (2, np.float32(2)):
        fixed = Module(snake, alpha=alpha)
        assert not fixed.state_dict() and fixed.activation == snake.bind(alpha=2)
        assert_close(fixed(X), snake(X, 2.0))


def test_forward_takes_the_other_operands():
    assert_close(Module(snake, x=X)(torch.tensor(2.0)), snake(X, 2.0))
    assert_close(Module(snake)(X, alpha=2.0), snake(X, 2.0))
    assert_close(learnt()(x=X), learnt()(X))
    assert_close(Module(log_and_product, y=ALPHA)(ALPHA), (ALPHA.log(), ALPHA * ALPHA))


def test_a_plain_function_serves_as_the_formula():
    assert_close(Module(lambda x: 2 * x)(X), 2 * X)


def test_operands_may_have_the_names_of_a_modules_own_attributes():
    f = kgen.activation(lambda x, f, weight: x * f + weight)
    assert_close(Module(f, f=ALPHA, weight=nn.Parameter(ALPHA))(ALPHA), ALPHA * ALPHA + ALPHA)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, saved_and_loaded])
def test_copies_are_equal_and_independent(duplicate):
    original = learnt()
    twin = duplicate(original)
    assert torch.equal(twin(X), original(X)) and repr(twin) == "Module(snake, alpha: (3,), dim=1)"
    twin.alpha.data.add_(1)
    assert torch.equal(original.alpha, ALPHA) and not torch.equal(twin(X), original(X))


def test_a_stored_model_still_opens():
    """Never write this file again: it stands for the models that people have saved."""
    model = torch.load(Path(__file__).with_name("saved_in_format_1.pt"), weights_only=False)
    hidden = PlainSnake()(X)
    assert_close(model(X), torch.where(hidden > 0, hidden, 0.25 * torch.expm1(hidden)) * 3)
    assert list(model.state_dict()) == ["0.alpha", "1.gain"] and model[0].alpha.requires_grad


def test_a_later_format_is_refused():
    state = learnt().__getstate__()
    with pytest.raises(kgen.KgenError, match="later kgen"):
        Module.__new__(Module).__setstate__(state | {"_kgen": (2, "anything")})


def test_parametrizations_and_functional_calls_reach_the_parameter():
    module = learnt()
    assert_close(torch.func.functional_call(module, {"alpha": torch.full((3,), 2.0)}, X), snake(X, 2.0))
    nn.utils.parametrize.register_parametrization(module, "alpha", nn.Softplus())
    expected = snake(X, nn.functional.softplus(ALPHA)[:, None])
    assert_close(module(X), expected)
    assert_close(copy.deepcopy(module)(X), expected)


@pytest.mark.parametrize(
    ("action", "error", "cause"),
    [
        (lambda: Module(mish, alpha=1.0), TypeError, "no operand 'alpha'"),
        (lambda: Module(snake, alpha="big"), TypeError, "big|str"),
        (lambda: Module(snake, dim=1.0), TypeError, "dim must be"),
        (lambda: learnt()(X, X), TypeError, r"takes the operands \(x\)"),
        (lambda: learnt()(X, x=X), TypeError, "once each"),
        (lambda: learnt()(X, alpha=X), TypeError, "once each"),
        (lambda: learnt()(ALPHA), ValueError, "dim=1 is out of range"),
    ],
)
def test_mistakes_name_their_cause(action, error, cause):
    with pytest.raises(error, match=cause):
        action()


def test_out_takes_tensors():
    x = torch.linspace(-2, 2, 5, requires_grad=True)
    y, own = torch.empty(5, dtype=torch.float64), x.detach().clone()
    assert mish(x, out=y) is y and mish(own, out=own) is own
    assert torch.equal(y, mish(x).double()) and torch.equal(own, mish(x))
    assert torch.equal(torch.autograd.grad(y.sum(), x)[0], mish.grad(x))
    with pytest.raises(TypeError, match="cannot hold"):
        mish(x, out=torch.empty(5, dtype=torch.int32))
