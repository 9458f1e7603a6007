"""Leaving the CPU: other devices, torch.export, ONNX and TorchScript traces."""

import math
import os
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import torch
from framework_formulas import (
    AWKWARD,
    RECORDS,
    exact_record,
    log_and_product,
    mish,
    of_record,
    record_points,
    root_or_decay,
    snake,
    spike,
)
from torch import nn
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.autograd import grad
from torch.testing import assert_close

import kgen


def plainly(f, *operands):
    """What another device would compute. This transform takes the same route, and has values."""
    return torch.func.functionalize(lambda *tensors: f(*tensors))(*operands)


def exported(f, *operands):
    return torch.export.export(kgen.torch.Module(f), operands).module()


@pytest.fixture
def model():
    torch.manual_seed(0)
    alpha = nn.Parameter(torch.rand(4) + 0.5)
    activations = [kgen.torch.Module(f) for f in (mish, root_or_decay)]
    return nn.Sequential(
        nn.Conv1d(2, 4, 3), *activations, kgen.torch.Module(snake, dim=1, alpha=alpha)
    ).eval()


@pytest.mark.parametrize("name", RECORDS)
def test_every_function_has_a_plain_form(name):
    columns = record_points(name)
    y = plainly(of_record(name), *[torch.tensor(column, dtype=torch.float64) for column in columns])
    np.testing.assert_allclose(y.numpy(), exact_record(name, *columns), rtol=1e-13)


@pytest.mark.parametrize(
    "name", [name for name, f in vars(kgen.activations).items() if isinstance(f, kgen.Activation)]
)
def test_the_catalog_has_plain_values_and_slopes(name):
    f = getattr(kgen.activations, name)
    x = torch.tensor([-200, -30, -2.5, -0.25, 0.25, 2.5, 30, 200], dtype=torch.float64, requires_grad=True)
    others = [x.detach().cos()] * (len(f.required) - 1)
    y = plainly(f, x, *others)
    if hasattr(torch.nn.functional, name):
        assert_close(y, getattr(torch.nn.functional, name)(x))
    assert_close(plainly(f.grad, x, *others), grad(y.sum(), x)[0])
    assert (
        plainly(f, x * math.nan, *others).isnan().all()
        and plainly(f.grad, x * math.nan, *others).isnan().all()
    )


def test_the_plain_route_is_the_stable_formula():
    x = torch.tensor([x for x in AWKWARD if not math.isinf(x)])
    for f in (mish, mish.grad, root_or_decay, root_or_decay.grad, spike, spike.grad):
        assert_close(plainly(f, x), f(x), rtol=1e-5, atol=1e-30, equal_nan=True)
    half = x[2:-2].bfloat16()
    assert torch.equal(plainly(mish, half), plainly(mish, half.float()).bfloat16())


def test_plain_results_are_whole_and_fresh():
    f = kgen.activation(lambda x, y: (x, 2, x * y, x * y, y > 0))
    x, y = torch.ones(3), torch.ones(2, 1)
    for results in (exported(f, x, y)(x, y), exported(f, x, x)(x, x)):
        assert len({result.shape for result in results}) == 1
        assert len({tensor.data_ptr() for tensor in (x, y, *results)}) == 7
        assert_close([result.add_(1).mean().item() for result in results], [2.0, 3.0, 2.0, 2.0, 2.0])


def test_a_meta_model_trains(model):
    y = model.to("meta")(torch.empty(2, 2, 9, device="meta"))
    y.sum().backward()
    assert (y.shape, y.device.type) == ((2, 4, 7), "meta")
    assert all(parameter.grad.shape == parameter.shape for parameter in model.parameters())
    assert snake(torch.tensor(1.0), y).is_meta and snake(y.half(), 2.0).dtype is torch.float16


def test_leaving_the_cpu_needs_no_compiler(tmp_path):
    script = """
import torch, kgen
layer = kgen.torch.Module(kgen.activations.gelu)
layer(torch.ones(2, device="meta", requires_grad=True)).sum().backward()
assert torch.export.export(layer, (torch.ones(2),)).module()(torch.zeros(2)).sum() == 0
"""
    bare = {"CXX": str(tmp_path / "missing"), "KGEN_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], check=True, env=os.environ | bare)


def test_a_gpu_tensor_never_meets_a_kernel():
    with FakeTensorMode():
        x = torch.empty(2, 3, device="cuda", dtype=torch.bfloat16)
        results = mish(x), root_or_decay.grad(x), snake(x, 2.0), *log_and_product(x, torch.tensor(2.0))
    assert {(y.device.type, y.dtype, y.shape) for y in results} == {("cuda", torch.bfloat16, (2, 3))}


@pytest.mark.parametrize("strict", [False, True])
def test_export_holds_only_pytorchs_operations(model, strict):
    batch = ({0: torch.export.Dim("batch")},)
    program = torch.export.export(model, (torch.randn(2, 2, 9),), dynamic_shapes=batch, strict=strict)
    assert all(node.target.namespace == "aten" for node in program.graph.nodes if node.op == "call_function")
    x = torch.randn(5, 2, 9) * 5
    assert_close(program.module()(x), model(x))


WITHOUT_KGEN = """
import sys
sys.modules["kgen"] = None
import torch
x, y = torch.load("sample.pt")
torch.testing.assert_close(torch.export.load("model.pt2").module()(x), y)
torch.testing.assert_close(torch.jit.load("traced.pt")(x), y)
"""


@pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated")
@pytest.mark.filterwarnings("error::torch.jit.TracerWarning")
def test_saved_programs_load_without_kgen(model, tmp_path):
    example, x = torch.randn(2, 2, 2, 9)
    torch.export.save(torch.export.export(model, (example,)), tmp_path / "model.pt2")
    torch.jit.trace(model, example).save(tmp_path / "traced.pt")
    torch.save((x, model(x).detach()), tmp_path / "sample.pt")
    subprocess.run([sys.executable, "-c", WITHOUT_KGEN], check=True, cwd=tmp_path)


def test_an_exported_program_can_be_trained():
    x = torch.tensor([-2.0, 0, 4, 400], requires_grad=True)
    for f in (root_or_decay, spike):
        y = exported(f, x)(x)
        assert_close(y, f(x))
        assert_close(grad(y.sum(), x)[0], f.grad(x))


def test_a_term_that_two_untaken_arms_share_leaves_no_nan():
    @kgen.activation
    def shared(x):
        root = kgen.sqrt(x)
        return kgen.where(x > 4, 1 / root, kgen.where(x > 1, root * x, x))

    x = torch.tensor([-1.0, 0, 4, 16], requires_grad=True)
    assert_close(grad(exported(shared, x)(x).sum(), x)[0], torch.tensor([1, 1, 3, -1 / 128]))


@pytest.fixture(params=[True, False], ids=["dynamo", "torchscript"])
def through_onnx(request, tmp_path):
    def run(model, *inputs):
        torch.onnx.export(model.eval(), inputs, tmp_path / "model.onnx", verbose=False, dynamo=request.param)
        session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
        return session.run(
            None, {port.name: x.numpy() for port, x in zip(session.get_inputs(), inputs, strict=True)}
        )

    return run


def test_onnx(model, through_onnx):
    x = torch.randn(2, 2, 9) * 5
    assert_close(torch.tensor(through_onnx(model, x)[0]), model(x), rtol=1e-5, atol=1e-5)


def test_every_function_reaches_onnx(through_onnx):
    class Every(nn.Module):
        def forward(self, x, y):
            return [f(*(x, y)[: len(f.operands)]) for f in functions]

    functions = [of_record(name) for name in RECORDS]
    columns = [[-40.25, -2.5, -0.75, 1e-6, 0.3, 1.5, 2.5, 21.5], [3.0, -2, 0.5, 2, 7, -0.4, 2, 0.7]]
    for f, y in zip(functions, through_onnx(Every(), *map(torch.tensor, columns)), strict=True):
        floor = 1e-6 if f.name in ("erfc", "sigmoid") else 1e-37
        expected = exact_record(f.name, *columns[: len(f.operands)])
        np.testing.assert_allclose(y, expected, rtol=1e-5, atol=floor, err_msg=f.name)
