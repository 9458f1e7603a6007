"""Every route off the CPU keeps the repairs, in values and gradients."""

import io
import math

import jax
import numpy as np
import onnxruntime
import pytest
import torch
from deployed_formulas import ACTIVATIONS, assert_within_the_bound, columns, columns_of
from torch import nn
from torch.autograd import grad
from torch.testing import assert_close

import kgen
from kgen.interop.call import Call
from kgen.interop.jax import plain

pytestmark = pytest.mark.filterwarnings("error::kgen.AccuracyWarning")
each_formula = pytest.mark.parametrize("name", ACTIVATIONS)
INPUTS = tuple(map(torch.tensor, (*columns(1), *columns(2))))


class Calls(nn.Module):
    def __init__(self, *functions):
        super().__init__()
        self.functions = functions

    def forward(self, *operands):
        return [f(*operands) for f in self.functions]


class Everything(nn.Module):
    """One program for all the formulas, since each export has a fixed cost."""

    def forward(self, x, *pair):
        return [
            g(*(pair if len(f.operands) > 1 else [x])) for f in ACTIVATIONS.values() for g in with_slopes(f)
        ]


def with_slopes(f):
    return [f, *map(f.diff, f.operands)]


def assert_everything_within_the_bound(results):
    results = iter(results)
    for name, f in ACTIVATIONS.items():
        assert_within_the_bound(name, [np.asarray(next(results)) for _ in with_slopes(f)])


def exported(f, *operands):
    return torch.export.export(Calls(f), operands).module()


def in_onnx_runtime(model, *inputs, **options):
    if options.get("dynamo", True):
        saved = torch.onnx.export(model, inputs, verbose=False).model_proto.SerializeToString()
    else:
        torch.onnx.export(model, inputs, file := io.BytesIO(), dynamo=False)
        saved = file.getvalue()
    session = onnxruntime.InferenceSession(saved)
    return session.run(
        None, {port.name: x.numpy() for port, x in zip(session.get_inputs(), inputs, strict=True)}
    )


@each_formula
def test_an_exported_program_and_its_autograd(name):
    operands = [torch.tensor(x, requires_grad=True) for x in columns_of(name)]
    (y,) = exported(ACTIVATIONS[name], *operands)(*operands)
    assert_within_the_bound(name, [each.detach().numpy() for each in (y, *grad(y.sum(), operands))])


def test_aotinductor(tmp_path):
    with torch.no_grad():
        program = torch.export.export(Everything(), INPUTS)
    quickly = {"aot_inductor.compile_wrapper_opt_level": "O0", "aot_inductor.precompile_headers": False}
    package = torch._inductor.aoti_compile_and_package(
        program, package_path=str(tmp_path / "model.pt2"), inductor_configs=quickly
    )
    assert_everything_within_the_bound(torch._inductor.aoti_load_package(package)(*INPUTS))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_onnx_runtime():
    assert_everything_within_the_bound(in_onnx_runtime(Everything().eval(), *INPUTS, dynamo=False))


@pytest.mark.parametrize("by_way_of_a_program", [False, True])
def test_onnx_keeps_small_constants_and_float64(by_way_of_a_program):
    """The exporter's optimizer would drop the epsilon. The distance needs float64, or it overflows."""
    snake = kgen.activation(lambda x, alpha: x + kgen.sin(x) ** 2 / (alpha + 1e-9))
    distance = kgen.activation(lambda x, y: kgen.atan(x) * kgen.sqrt(x * x + y * y) / 3)
    inputs = torch.tensor([1e-4, 1.5, 3e30]), torch.tensor([0, 0, 4e30])
    model = Calls(snake, distance).eval()
    got = in_onnx_runtime(torch.export.export(model, inputs) if by_way_of_a_program else model, *inputs)
    x, y = (each.double() for each in inputs)
    expected = x + x.sin() ** 2 / (y + 1e-9), x.atan() * x.hypot(y) / 3
    np.testing.assert_allclose(got, expected, rtol=2e-6)


@each_formula
def test_jax(name):
    f = ACTIVATIONS[name]
    call = Call(f, f.operands, np.dtype("float32"), ((), *((each,) for each in f.operands)))
    assert_within_the_bound(name, jax.jit(lambda *operands: plain.run(call, operands))(*columns_of(name)))


@pytest.mark.parametrize(("platform", "has_float64"), [("cuda", True), ("tpu", False)])
@pytest.mark.filterwarnings("ignore::kgen.AccuracyWarning")
def test_float64_is_used_only_where_there_is_one(platform, has_float64):
    distance = kgen.activation(lambda x, y: kgen.sqrt(x * x + y * y + 1))
    lowered = jax.jit(distance).trace(*columns(2)).lower(lowering_platforms=(platform,))
    assert ("f64" in lowered.as_text()) == has_float64


SEVERAL = {
    "powers": (lambda x, a, b: (1 + a * x**5) / (1 + abs(b * x**4)), (1e10, 3, 2), 1.5e10),
    "exponents": (lambda x, a: kgen.log(kgen.cosh(x + a) + kgen.exp(a)), (2000, 1), 2001 - math.log(2)),
    "series": (lambda x, y: (kgen.sin(x) - kgen.sin(y)) / (x - y), (1.5, 1.5), math.cos(1.5)),
    "a 0/0 that is compared": (lambda x, y: kgen.maximum(x, kgen.tanh(x - y) / (x - y)), (0.5, 0.5), 1),
    "no limit": (lambda x, y: x * y / (x * x + y * y), (0, 0), math.nan),
}


@pytest.mark.parametrize(("formula", "point", "expected"), SEVERAL.values(), ids=SEVERAL)
def test_each_repair_of_several_operands(formula, point, expected):
    operands = [torch.tensor([float(x)]) for x in point]
    with torch.no_grad():
        (y,) = exported(kgen.activation(formula), *operands)(*operands)
    assert y.item() == pytest.approx(expected, rel=2e-5, nan_ok=True)


def test_limits_at_the_infinities_and_nan():
    x = torch.tensor([-math.inf, math.inf, math.nan])
    limits = {"rate": (0, math.inf), "langevin": (-1, 1), "serf": (0, math.inf), "softcap": (-30, 30)}
    for name, ends in limits.items():
        assert_close(exported(ACTIVATIONS[name], x)(x)[0], torch.tensor([*ends, math.nan]), equal_nan=True)


@pytest.mark.parametrize(
    ("name", "most"),
    {"relu": 3, "tanh": 1, "softplus": 1, "silu": 2, "gelu": 5, "swiglu": 3, "elu": 6}.items(),
)
def test_a_formula_that_needs_no_repair_stays_short(name, most):
    f = getattr(kgen.activations, name)
    program = torch.export.export(Calls(f), tuple(torch.ones(2) for _ in f.required))
    assert sum(node.op == "call_function" for node in program.graph.nodes) <= most


def test_slopes_that_are_computed_for_themselves_keep_second_derivatives():
    distance = kgen.activation(lambda x, y: kgen.sqrt(x * x + y * y))
    x, y = torch.tensor([[0.0, 3, 3e30], [0, 4, 4e30]]).requires_grad_()
    (r,) = exported(distance, x, y)(x, y)
    (slope,) = grad(r.sum(), x, create_graph=True)
    assert_close((r, slope), (torch.tensor([0, 5, 5e30]), torch.tensor([0, 0.6, 0.6])))
    assert_close([each[1].item() for each in grad(slope[1], (x, y))], [16 / 125, -12 / 125])


def test_an_export_warns_of_what_it_cannot_repair():
    """The difference is lost in float64 too, and no identity recovers it."""
    f = kgen.activation(lambda x, y: (kgen.erf(x + y * 1e-20) - kgen.erf(x)) * 1e20, name="lost")
    with (
        pytest.warns(kgen.AccuracyWarning, match=r"lost\(x, y\) misses .* exported program: at x = "),
        torch.no_grad(),
    ):
        exported(f, torch.ones(2), torch.ones(2))
