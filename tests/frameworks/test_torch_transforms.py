"""torch.func, forward mode, torch.compile and other tracers. Each has a way to give silent zeros."""

import os
import pickle
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from framework_formulas import log_and_product, mish, root_or_decay, snake, spike
from torch import func
from torch.autograd import forward_ad, grad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

import kgen

X = torch.linspace(-3, 3, 6, dtype=torch.float64)
ALPHA = torch.tensor([0.5, 1, 2], dtype=torch.float64)


def plain_mish(x):
    return x * torch.tanh(torch.log1p(torch.exp(x)))


def plain_snake(x, alpha):
    return x + torch.sin(alpha * x) ** 2 / alpha


def total(f):
    return lambda *operands: f(*operands).sum()


def by_dual(f):
    def run(x):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(f(forward_ad.make_dual(x, x.cos()))).tangent

    return run


TRANSFORMS = {
    "grad": lambda f: func.grad(total(f)),
    "vmap": func.vmap,
    "vmap of grad": lambda f: func.vmap(func.grad(f)),
    "grad of vmap": lambda f: func.grad(total(func.vmap(f))),
    "jvp": lambda f: lambda x: func.jvp(f, (x,), (x.cos(),)),
    "vjp": lambda f: lambda x: func.vjp(f, x)[1](x.cos()),
    "jacfwd of jacfwd": lambda f: func.jacfwd(func.jacfwd(f)),
    "jacrev of jacfwd": lambda f: func.jacrev(func.jacfwd(f)),
    "jacrev of jacrev": lambda f: func.jacrev(func.jacrev(f)),
    "jacfwd thrice": lambda f: func.jacfwd(func.jacfwd(func.jacfwd(lambda x: f(x.sin() * x)))),
    "hessian": lambda f: func.hessian(total(f)),
    "hessian without gradients": lambda f: torch.no_grad()(func.hessian(total(f))),
    "functionalize": lambda f: func.functionalize(func.grad(total(f))),
    "linearize": lambda f: lambda x: func.linearize(f, x)[1](x.cos()),
    "dual numbers": by_dual,
    "vectorized jacobian": lambda f: lambda x: torch.autograd.functional.jacobian(f, x, vectorize=True),
    "a captured tensor": lambda f: func.grad(lambda x: (x * f(X)).sum()),
}


@pytest.mark.filterwarnings("ignore:Attempted to insert a get_attr")
@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms(name):
    assert_close(TRANSFORMS[name](mish)(X), TRANSFORMS[name](plain_mish)(X))


@pytest.mark.parametrize("axes", [(0, None), (1, 0), (None, 0)])
def test_vmap_lines_up_operands_of_different_rank(axes):
    x = torch.arange(27.0, dtype=torch.float64).reshape(3, 3, 3) / 9
    ours, theirs = (
        func.vmap(func.grad_and_value(total(f), (0, 1)), axes)(x, ALPHA) for f in (snake, plain_snake)
    )
    assert_close(ours, theirs)


def test_mixed_second_derivatives():
    x = X.reshape(2, 3)
    ours, theirs = (
        func.jacfwd(func.jacfwd(total(f), (0, 1)), (0, 1))(x, ALPHA) for f in (snake, plain_snake)
    )
    assert_close(ours, theirs)


def test_transforms_use_the_formulas_own_slopes():
    x = torch.tensor([-2.0, 0, 4, 400])
    for f in (root_or_decay, spike):
        assert torch.equal(func.vmap(func.grad(f))(x), f.grad(x))
        assert torch.equal(func.jvp(f, (x,), (torch.ones(4),))[1], f.grad(x))


def test_an_operand_at_rest_adds_no_nan():
    x, y = torch.zeros(2), torch.ones(2)
    assert_close(func.jvp(lambda t: log_and_product(x, t), (y,), (y,))[1], (x, x))


def test_a_traced_graph_runs_the_kernels_and_can_be_differentiated():
    x = X.clone().requires_grad_()
    for mode in ("real", "symbolic"):
        graph = make_fx(lambda t: mish(t), tracing_mode=mode)(X)
        assert torch.ops.kgen.run.default in [node.target for node in graph.graph.nodes]
        assert_close(graph(x[:4]), plain_mish(x[:4]))
        assert_close(grad(graph(x).sum(), x), grad(plain_mish(x).sum(), x))
        assert_close(by_dual(graph)(X), by_dual(plain_mish)(X))


def test_symbolic_trace():
    layers = kgen.torch.Module(mish), kgen.torch.Module(snake, dim=0, alpha=torch.nn.Parameter(ALPHA))
    model = torch.nn.Sequential(torch.nn.Linear(6, 3), *layers).double()
    graph = torch.fx.symbolic_trace(model)
    assert_close([graph(X), pickle.loads(pickle.dumps(graph))(X)], [model(X)] * 2)


@pytest.fixture
def compiled():
    torch.compiler.reset()
    return lambda f, **options: torch.compile(f, fullgraph=True, backend="aot_eager", **options)


def test_compile_with_changing_sizes_and_numbers(compiled):
    step = compiled(lambda x, alpha, number: snake(mish(x), alpha) + snake(x, alpha=number), dynamic=True)
    for rows, number in ((2, 1.5), (5, 2.5), (7, 0.25)):
        x, alpha = torch.randn(rows, 3, requires_grad=True), ALPHA.float().requires_grad_()
        y, expected = step(x, alpha, number), plain_snake(F.mish(x), alpha) + plain_snake(x, number)
        assert_close(y, expected)
        assert_close(grad(y.sum(), (x, alpha)), grad(expected.sum(), (x, alpha)))


def test_compile_tells_activations_apart_and_compiles_each_once(compiled):
    step = compiled(lambda f, x: f(x))
    twin = kgen.activation(lambda x: 2 * x, name="mish")
    assert_close([step(f, X) for f in (mish, twin)], [plain_mish(X), 2 * X])
    mish(X.numpy()), mish(1.5), mish(torch.nn.Parameter(X))
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_close([step(f, X) for f in (mish, twin)], [plain_mish(X), 2 * X])


def test_compile_makes_derivatives(compiled):
    fresh = kgen.Activation(snake.definition)
    step = compiled(lambda x: (fresh.grad(x), fresh.diff("alpha")(x, 2.0), fresh.grad.grad(x)))
    assert_close(step(X), (snake.grad(X), snake.diff("alpha")(X, 2.0), 2 * torch.cos(2 * X)))


def test_compile_with_the_languages_functions(compiled):
    step = compiled(lambda x: kgen.clip(kgen.tanh(x), -0.5, None) + kgen.clip(x, None, 1))
    assert_close(step(X), X.tanh().clamp(min=-0.5) + X.clamp(max=1))


def test_compile_stays_out_of_the_compiler_after_a_graph_break(tmp_path, monkeypatch):
    monkeypatch.setenv("KGEN_CACHE_DIR", str(tmp_path))

    @torch.compile(backend="aot_eager")
    def step(x):
        f = kgen.activation(lambda t: 17 * t * t)
        return f(0.5) * x, f.value_and_grad(x), f.vjp(x, x)

    assert_close(step(X), (4.25 * X, (17 * X * X, 34 * X), (34 * X * X,)))


def test_compile_around_torch_func(compiled):
    slopes = compiled(lambda x: func.vmap(func.grad(lambda t: mish(t)))(x))(X)
    assert_close(slopes, func.grad(total(plain_mish))(X))


def test_compile_with_several_outputs(compiled):
    x, y = torch.tensor([0.0, 2.0], requires_grad=True), torch.ones(2, requires_grad=True)
    assert_close(grad(compiled(lambda a, b: log_and_product(a, b)[1])(x, y).sum(), (x, y)), (y, x))


def test_compile_modules_under_autocast(compiled):
    alpha = torch.nn.Parameter(torch.rand(4) + 0.5)
    layers = torch.nn.Conv1d(2, 4, 3), kgen.torch.Module(mish), kgen.torch.Module(snake, dim=1, alpha=alpha)
    model, x = torch.nn.Sequential(*layers), torch.randn(2, 2, 9)
    with torch.autocast("cpu", torch.bfloat16):
        y, expected = compiled(model)(x), model(x)
    assert_close(y, expected)
    assert_close(grad(y.sum(), [*model.parameters()]), grad(expected.sum(), [*model.parameters()]))


FIRST_CALL = """
import torch, kgen
x = torch.randn(2, 4, 3, 3).contiguous(memory_format=torch.channels_last).requires_grad_()
y = torch.compile(lambda t: kgen.activations.mish(t + 1) * 2, fullgraph=True)(x)
expected = torch.nn.functional.mish(x + 1) * 2
torch.testing.assert_close(y, expected, check_stride=True)
torch.testing.assert_close(torch.autograd.grad(y.sum(), x), torch.autograd.grad(expected.sum(), x))
"""


def test_inductor_on_the_first_call_of_a_process():
    subprocess.run(
        [sys.executable, "-c", FIRST_CALL],
        check=True,
        env=os.environ | {"TORCHINDUCTOR_COMPILE_THREADS": "1"},
    )
