"""Tensors in eager mode: values, types, layouts and autograd."""

import math
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from framework_formulas import AWKWARD, log_and_product, mish, root_or_decay, snake, spike
from torch.autograd import grad, gradcheck, gradgradcheck
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import kgen


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def leaf(*shape, dtype=torch.float32):
    return torch.randn(*shape, dtype=dtype).requires_grad_()


def plain_snake(x, alpha):
    return x + torch.sin(alpha * x) ** 2 / alpha


def test_tensors_get_the_bits_that_arrays_get():
    x = torch.tensor([*AWKWARD, *np.linspace(-9, 9, 100)], dtype=torch.float32, requires_grad=True)
    dy = torch.randn_like(x)
    array = x.detach().numpy()
    np.testing.assert_array_equal(mish(x.detach()).numpy(), mish(array))
    np.testing.assert_array_equal(mish(x).detach().numpy(), mish(array))
    np.testing.assert_array_equal(grad(mish(x), x, dy)[0].numpy(), mish.vjp(dy.numpy(), array)[0])


def test_first_and_second_derivatives_of_broadcast_operands():
    operands = leaf(2, 3, dtype=torch.float64), (torch.rand(3, dtype=torch.float64) + 0.5).requires_grad_()
    assert gradcheck(
        snake, operands, check_forward_ad=True, check_batched_grad=True, check_batched_forward_grad=True
    )
    assert gradgradcheck(snake, operands, check_fwd_over_rev=True, check_batched_grad=True)


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_only_the_input_is_saved(device):
    x, saved = torch.ones(5, device=device, requires_grad=True), []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        y = mish(x)
    assert len(saved) == 1 and saved[0] is x
    y.sum().backward()
    assert (x.grad.shape, x.grad.device.type) == ((5,), device)


def test_changing_the_input_is_caught_and_changing_the_result_is_fine():
    x = leaf(5)
    assert_close(grad(mish(x).mul_(2).sum(), x), grad(2 * F.mish(x).sum(), x))
    hidden = x * 1
    y = mish(hidden)
    hidden.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


LAYOUTS = {
    "transposed": lambda x: x.transpose(0, 3),
    "strided": lambda x: x[:, 1:, ::2, ::3],
    "channels last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "expanded": lambda x: x[:, :1].expand(-1, 4, -1, -1),
    "negative bit": lambda x: torch.complex(x, x).conj().imag,
    "scalar": lambda x: x[1, 1, 1, 1],
    "empty": lambda x: x[:0],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout):
    base = leaf(2, 3, 4, 7)
    x = LAYOUTS[layout](base)
    y, expected = mish(x), F.mish(x)
    assert_close(y, expected, check_stride=True)
    assert_close(mish(x.detach()), expected, check_stride=True)
    for dy in (LAYOUTS[layout](torch.randn_like(base)), torch.ones(()).expand(x.shape)):
        assert_close(grad(y, x, dy, retain_graph=True), grad(expected, x, dy, retain_graph=True))


def test_an_upstream_zero_that_has_no_memory():
    x = leaf(5)
    assert_close(grad(torch.sgn(mish(x)).sum(), x)[0], torch.zeros(5))


def test_freed_storage_is_refused():
    x = torch.ones(5)
    x.untyped_storage().resize_(0)
    with pytest.raises(ValueError, match="freed"):
        mish(x)


def test_a_channel_parameter_in_channels_last():
    x = torch.randn(2, 8, 5, 5).contiguous(memory_format=torch.channels_last).requires_grad_()
    alpha = (torch.rand(8, 1, 1) + 0.5).requires_grad_()
    y, expected, dy = snake(x, alpha), plain_snake(x, alpha), torch.randn_like(x)
    assert_close(y, expected, check_stride=True)
    assert_close(grad(y, (x, alpha), dy), grad(expected, (x, alpha), dy), rtol=1e-5, atol=1e-4)


def test_operands_that_both_broadcast():
    x, alpha = leaf(4, 1), torch.tensor([0.5, 1, 2], requires_grad=True)
    assert_close(grad(snake(x, alpha).sum(), (x, alpha)), grad(plain_snake(x, alpha).sum(), (x, alpha)))
    with pytest.raises(RuntimeError, match="must match"):
        snake(torch.ones(2), alpha)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_rounded_once(dtype):
    x, dy = leaf(300, dtype=dtype), torch.randn(300, dtype=dtype)
    wide = x.detach().float().requires_grad_()
    assert_close(mish(x), mish(wide).to(dtype), rtol=0, atol=0)
    assert_close(grad(mish(x), x, dy)[0], grad(mish(wide), wide, dy.float())[0].to(dtype), rtol=0, atol=0)


def test_autocast_keeps_the_input_type():
    x, weight = leaf(4, 8), leaf(8, 8)
    with torch.autocast("cpu", torch.bfloat16):
        y, expected = mish(x @ weight), F.mish(x @ weight)
    assert_close(y, expected)
    assert_close(grad(y.sum(), x), grad(expected.sum(), x), rtol=0.03, atol=0.03)


@pytest.mark.parametrize(
    ("x", "alpha"),
    [
        (torch.float32, 1.5),
        (torch.float32, torch.tensor(1.5, dtype=torch.float64)),
        (torch.float32, torch.tensor([1.5], dtype=torch.float64)),
        (torch.float64, 0.1),
        (torch.bfloat16, torch.tensor(1.5)),
        (torch.bfloat16, torch.tensor([1.5])),
        (torch.int64, 1.5),
        (torch.bool, torch.tensor([1.5])),
    ],
    ids=str,
)
def test_types_promote_as_in_pytorch(x, alpha):
    x = torch.arange(4).to(x)
    assert_close(snake(x, alpha), plain_snake(x.double(), alpha).to((x * alpha).dtype))


def test_other_kinds_of_operand():
    x = torch.randn(3)
    for alpha in (np.float64(2), Fraction(2), 2, np.full(3, 2, np.float32), [2.0, 2.0, 2.0]):
        assert_close(snake(x, alpha=alpha), plain_snake(x, 2))
    assert_close(snake(2.0, x), plain_snake(2.0, x))
    assert log_and_product(x, y=1e300)[1].isinf().all()


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        (torch.ones(2, dtype=torch.complex64), "complex64"),
        (torch.ones(2).to(torch.float8_e5m2), "float8"),
        (torch.eye(2).to_sparse(), "sparse"),
        (torch.nested.nested_tensor([torch.ones(2)]), "jagged"),
    ],
    ids=["complex", "float8", "sparse", "nested"],
)
def test_unsupported_tensors_are_refused(x, cause):
    with pytest.raises(TypeError, match=cause):
        mish(x)


def test_untaken_arms_leave_no_nan():
    x = torch.tensor([-2.0, 0, 4, 400], requires_grad=True)
    (slope,) = grad(root_or_decay(x).sum(), x, create_graph=True)
    assert_close(slope, torch.tensor([-math.exp(-3), math.exp(-1), 0.25, 0.025]))
    assert_close(grad(slope.sum(), x)[0], torch.tensor([0, 2 * math.exp(-1), -1 / 32, -1 / 32000]))


def test_a_surrogate_gradient():
    u = leaf(9)
    assert torch.equal(spike(u), (u > 0).float())
    assert_close(grad(spike(u).sum(), u), grad(torch.sigmoid(4 * u).sum(), u))


def test_several_outputs_and_one_left_unused():
    x, y = torch.tensor([0.0, 2.0], requires_grad=True), leaf(2)
    assert_close(log_and_product(x, y), (x.log(), x * y))
    assert_close(grad(log_and_product(x, y)[1].sum(), (x, y)), (y, x))
    assert_close(grad(sum(log_and_product(x, y)).sum(), (x, y)), (1 / x + y, x))


def test_value_and_grad_and_vjp():
    x, alpha, dy = leaf(4, 3), torch.tensor([0.5, 1, 2], requires_grad=True), torch.randn(4, 3)
    expected = plain_snake(x, alpha)
    assert_close(snake.value_and_grad(x, alpha), (expected, grad(expected.sum(), x, retain_graph=True)[0]))
    gradients = grad(expected, (x, alpha), dy, create_graph=True)
    assert_close(snake.vjp(dy, x.detach(), alpha.detach()), gradients)
    assert_close(grad(snake.vjp(dy, x, alpha)[0].sum(), alpha), grad(gradients[0].sum(), alpha))


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing(reentrant):
    x = leaf(6)
    checkpoint(lambda t: mish(mish(t)), x, use_reentrant=reentrant).sum().backward()
    assert_close(x.grad, grad(F.mish(F.mish(x)).sum(), x)[0])


def test_no_graph_without_gradients():
    x = leaf(3)
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert not mish(x).requires_grad and not snake(x, 2.0).requires_grad
            assert_close(mish(x * 1), F.mish(x))


def test_any_thread_count_gives_the_same_bits():
    x, alpha, before = leaf(1000, 1000), (torch.rand(1000) + 0.5).requires_grad_(), torch.get_num_threads()

    def step(threads):
        torch.set_num_threads(threads)
        y = snake(x, alpha)
        return y, *grad(y, (x, alpha), x.detach())

    try:
        assert_close(step(1), step(3), rtol=0, atol=0)
    finally:
        torch.set_num_threads(before)


def test_the_first_call_and_the_native_shortcut_agree():
    f, x, alpha = kgen.Activation(snake.definition), leaf(4, 3), torch.tensor([0.5, 1, 2])

    def step():
        y = f(x, alpha)  # alpha needs no gradient
        return type(y.grad_fn).__name__, (
            y,
            grad(y.sum(), x),
            f(x.detach(), 2),
            f.vjp(y.detach(), x.detach(), alpha),
        )

    (first, slowly), (second, quickly) = step(), step()
    assert (first, second) == ("RecordedBackward", "DirectBackward")
    assert_close(slowly, quickly, rtol=0, atol=0)


def test_calls_hold_on_to_nothing():
    x, dy = leaf(3), torch.ones(3)

    def step():
        results = mish(x), mish(dy), *mish.vjp(dy, dy), *grad(mish(x), x, dy)
        return [weakref.ref(result) for result in results]

    step()
    counts = [sys.getrefcount(each) for each in (x, dy, mish)]
    assert [result() for result in step()] == [None] * 4
    assert [sys.getrefcount(each) for each in (x, dy, mish)] == counts


def test_calls_from_many_threads():
    inputs = [leaf(5000) for _ in range(8)]
    with ThreadPoolExecutor(4) as pool:
        slopes = list(pool.map(lambda x: grad(mish(x).sum(), x), inputs))
    assert_close(slopes, [grad(F.mish(x).sum(), x) for x in inputs])


def test_a_subclass_keeps_its_type():
    class Tagged(torch.Tensor):
        pass

    x = leaf(4)
    y = mish(x.as_subclass(Tagged))
    assert type(y) is Tagged and type(mish(x.detach().as_subclass(Tagged))) is Tagged
    assert_close(grad(y.sum(), x)[0].as_subclass(torch.Tensor), grad(F.mish(x).sum(), x)[0])


def test_a_jagged_batch():
    parts = [leaf(2, 3), leaf(4, 3)]
    y = mish(torch.nested.as_nested_tensor(parts, layout=torch.jagged))
    assert_close(y.values(), F.mish(torch.cat(parts)))
    assert_close(grad(y.values().sum(), parts), grad(F.mish(torch.cat(parts)).sum(), parts))


def test_code_written_for_pytorch_traces_as_it_is():
    def existing(x):
        gate = torch.where(x > 0, x.clamp(min=None, max=7).pow(2), torch.tanh(x) * F.softplus(x))
        return gate * x.sigmoid().detach()

    x = torch.linspace(-9, 9, 50, requires_grad=True)
    f = kgen.activation(existing)
    assert_close(f(x), existing(x))
    assert_close(grad(f(x).sum(), x), grad(existing(x).sum(), x))


def test_a_missing_private_name_only_costs_speed():
    """PyTorch needs them itself, so each is hidden only while kgen looks."""
    script = """
import importlib, torch, kgen.torch
from torch.autograd import forward_ad
from kgen.torch import autograd, kernels, state

x = torch.linspace(-3, 3, 9, dtype=torch.float64, requires_grad=True)

def results(f):
    with forward_ad.dual_level():
        tangent = forward_ad.unpack_dual(f(forward_ad.make_dual(x, x.cos()))).tangent
    twice = torch.func.jacfwd(torch.func.jacfwd(f))(x)
    return f(x), torch.autograd.grad(f(x).sum(), x), tangent, twice

names = "_are_functorch_transforms_active _is_tracing _len_torch_dispatch_stack"
names += " _is_torch_function_mode_enabled _AutoDispatchBelowAutograd _current_level _set_fwd_grad_enabled"
for name in names.split():
    home = torch._C if hasattr(torch._C, name) else forward_ad
    hidden = vars(home).pop(name)
    importlib.reload(state), importlib.reload(kernels), autograd._connect.cache_clear()
    setattr(home, name, hidden)
    torch.testing.assert_close(results(kgen.activations.mish), results(torch.nn.functional.mish), msg=name)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_importing_kgen_loads_no_framework():
    subprocess.run(
        [sys.executable, "-c", "import kgen, sys; assert not {'torch', 'jax'} & set(sys.modules)"], check=True
    )
