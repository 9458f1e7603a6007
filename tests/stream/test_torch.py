"""Imported modules compute what they do in PyTorch."""

import numpy as np
import pytest
import torch
from stream_models import signal
from torch import nn

import kgen
from kgen.stream import Dense, Elementwise, Softmax, from_torch


@torch.no_grad()
def by_torch(modules, x):
    y = torch.from_numpy(x)
    for module in modules:
        y = module.eval()(y)
        y = y[0] if isinstance(y, tuple) else y
    return y.numpy()


def check(*modules):
    model = from_torch(modules)
    x = signal(80, model.inputs)
    np.testing.assert_allclose(model.process(x), by_torch(modules, x), atol=2e-6, rtol=2e-6)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_stacks_and_nests():
    head = nn.Sequential(nn.Sequential(nn.Linear(3, 6, bias=False), nn.GLU()), nn.Dropout(), nn.Softmin(-1))
    check(nn.LSTM(2, 4, num_layers=2, dropout=0.5), nn.GRU(4, 3, 2, bias=False, batch_first=True), head)


def test_learnt_parameters_of_activations():
    prelu = nn.PReLU(5)
    nn.init.uniform_(prelu.weight, -1, 1)
    snake = kgen.torch.Module(kgen.activations.snake, dim=1, alpha=nn.Parameter(torch.rand(5) + 0.5))
    leaky = kgen.torch.Module(kgen.activations.leaky_relu, negative_slope=torch.tensor(0.3))
    bound = kgen.torch.Module(kgen.activations.hardtanh, min_val=-0.1, max_val=2)
    check(
        nn.utils.parametrizations.weight_norm(nn.Linear(1, 5)), prelu, snake, leaky, bound, nn.LogSoftmax(1)
    )


def test_convolutions_are_causal():
    norm, prelu = nn.BatchNorm1d(6), nn.PReLU(6)
    for values in (norm.running_mean, norm.running_var, norm.weight, norm.bias, prelu.weight):
        nn.init.uniform_(values, 0.5, 2)
    first = nn.ConstantPad1d((4, 0), 0), nn.Conv1d(2, 6, 3, dilation=2, groups=2), norm, prelu
    stack = nn.Sequential(*first, nn.Conv1d(6, 4, 2, padding=1, bias=False), nn.Softmax(dim=1))
    x = signal(80, 2)
    got = from_torch(stack).process(x)
    np.testing.assert_allclose(got, by_torch([stack], x.T[None])[0].T[:80], atol=2e-6)


class HalvedInTraining(nn.Module):
    def forward(self, x):
        return x / 2 if self.training else x * x


def test_a_module_is_traced_as_in_eval_and_left_as_it_was():
    module = HalvedInTraining()
    formula = from_torch(module).layers[0].activation.expr
    assert formula.subs(*formula.free_symbols, 3) == 9 and module.training


class Cube(nn.Module):
    def forward(self, x):
        return x * x * x


@pytest.mark.parametrize(
    "module",
    [
        *(
            nn.ReLU(inplace=True),
            nn.ReLU6(),
            nn.LeakyReLU(0.2),
            nn.RReLU(),
            nn.ELU(0.5),
            nn.CELU(2),
            nn.SELU(),
        ),
        *(
            nn.GELU(),
            nn.GELU("tanh"),
            nn.SiLU(inplace=True),
            nn.Mish(),
            nn.Tanh(),
            nn.Sigmoid(),
            nn.LogSigmoid(),
        ),
        *(
            nn.Softplus(),
            nn.Softplus(2, 1),
            nn.Softsign(),
            nn.Hardtanh(-2, 3),
            nn.Hardsigmoid(),
            nn.Hardswish(),
        ),
        *(nn.Hardshrink(1), nn.Softshrink(1), nn.Tanhshrink(), nn.Threshold(1, -3), Cube()),
    ],
    ids=repr,
)
def test_activation_modules_give_their_formula(module):
    """Through SymPy, which spares a kernel for each."""
    (layer,) = from_torch(module).layers
    x = np.linspace(-7.1, 7.1, 21)
    got = [float(layer.activation.expr.subs(*layer.activation.expr.free_symbols, point)) for point in x]
    np.testing.assert_allclose(got, by_torch([module], x), atol=1e-7)


def test_cells_half_precision_and_options():
    cell, layer = nn.GRUCell(1, 2).bfloat16(), Dense([[1, 1]])
    model = from_torch([cell, nn.Identity(), nn.Softmax(dim=-1), layer, nn.ReLU()], skip=True, name="amp")
    assert (model.name, model.skip) == ("amp", True)
    assert [type(each) for each in model.layers[1:]] == [Softmax, Dense, Elementwise]
    np.testing.assert_array_equal(model.layers[0].weight_hh, cell.weight_hh.detach().float())


class Doubled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


class Flipped(nn.Module):
    def forward(self, x):
        return x.flip(0)


def hooked():
    module = nn.Sequential(nn.Tanh())
    module.register_forward_hook(lambda module, x, y: -y)
    return module


def broken():
    module = nn.Linear(1, 2)
    nn.init.constant_(module.bias, torch.nan)
    return module


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (nn.Sequential(nn.Tanh(), nn.Conv2d(1, 1, 3)), r"modules\[1\] \(Conv2d\): it is not supported"),
        (nn.RNN(1, 2), "not supported"),
        (nn.BatchNorm1d(2, track_running_stats=False), "no running statistics"),
        (nn.LayerNorm(2, elementwise_affine=False), "not an elementwise formula"),
        (nn.AvgPool1d(2), "not an elementwise formula"),
        (Flipped(), "not an elementwise formula"),
        (Doubled(1, 1), "pass a list of its layers"),
        (nn.LSTM(1, 4, bidirectional=True), "bidirectional"),
        (nn.LSTM(1, 4, proj_size=2), "projects 4 units to 2"),
        ([nn.Linear(2, 2), nn.Softmax(dim=0)], "along dim=0"),
        ([nn.GRU(1, 2, batch_first=True), nn.Linear(2, 2), nn.Softmax(dim=1)], r"dim=1 of \(batch, samples"),
        ([nn.Conv1d(1, 2, 3), nn.Softmax(dim=-1)], r"dim=-1 of \(batch, channels, samples"),
        (nn.Conv1d(1, 1, 3, padding="same"), "not causal"),
        (nn.Conv1d(1, 1, 3, stride=2), "stride is 2"),
        (nn.Conv1d(1, 1, 3, padding=2, padding_mode="reflect"), "starts from zeros"),
        ([nn.ConstantPad1d(1, 0), nn.Conv1d(1, 1, 3)], r"pads \(1, 1\).*\(2, 0\)"),
        (kgen.torch.Module(kgen.activations.swiglu), r"takes \(gate, up\)"),
        ([nn.Linear(1, 4), nn.Linear(3, 1)], "takes 3 inputs, but is given 4"),
        (nn.Linear(1, 1).state_dict(), "no graph"),
        (nn.Linear(1, 1, device="meta"), "no values"),
        (hooked(), "hooks"),
        (broken(), r"bias\[0\] is nan"),
    ],
)
def test_what_is_refused(module, message):
    with pytest.raises(kgen.KgenError, match=message):
        from_torch(module)
