"""What PyTorch's and JAX's own differentiation would do with the code is what its formula does."""

import math
import pickle
from functools import partial

import numpy as np
import pytest
from formula_values import values

import kgen
from kgen.frontend import define

torch = pytest.importorskip("torch")
jax = pytest.importorskip("jax")
nn, jnp = torch.nn, jax.numpy

POINTS = [-4.2, -0.7, -0.1, 0.2, 0.6, 2.3]


def derivatives(function, orders):
    f = kgen.activation(function)
    for _ in range(orders + 1):
        yield [values(f.applied, x)[0] for x in POINTS]
        f = f.grad


def assert_same_as_torch(function, orders=1):
    x = torch.tensor(POINTS, dtype=torch.float64, requires_grad=True)
    y = function(x.clone())
    for ours in derivatives(function, orders):
        np.testing.assert_allclose(ours, y.detach(), rtol=1e-6, atol=1e-12)
        (y,) = torch.autograd.grad(y.sum() + 0 * x.square().sum(), x, create_graph=True)


def rounds_unseen(x):
    with torch.no_grad():
        r = x.round() - x
    return x + r


@torch.no_grad()
def scale_unseen(x):
    return x.abs() + math.exp(1)


def clamps_unseen(x):
    y = 2 * x
    with torch.no_grad():
        y.clamp_(-1, 1)
        y += x
    return y * x


def changes_its_data(x):
    y, z = x + 1, x - 1
    y.data.round_()
    z.data = z.data.sign()
    z.data *= 3
    return y * z


def turns_it_back_on(x):
    with torch.no_grad():
        a = x.tanh()
        with torch.enable_grad():
            return a * x


def asks_about_a_rounded_value(x):
    return torch.where(rounds_unseen(x) == 0, 3 * x, x)


@pytest.mark.parametrize(
    "function",
    [
        rounds_unseen,
        lambda x: x / scale_unseen(x),
        clamps_unseen,
        changes_its_data,
        turns_it_back_on,
        asks_about_a_rounded_value,
        lambda x: x.half().double() * 2 + x.bfloat16().to(x.dtype) + x.to(torch.float8_e4m3fn).type_as(x),
    ],
)
def test_what_autograd_does_not_see_has_no_slope(function):
    assert_same_as_torch(function)


def test_the_mode_around_the_definition_does_not_count():
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            inside = define(rounds_unseen)
        assert inside == define(rounds_unseen)


class Spike(torch.autograd.Function):
    @staticmethod
    def forward(ctx, u, slope=25):
        ctx.save_for_backward(u)
        ctx.slope = slope
        return (u > 0).float()

    @staticmethod
    def backward(ctx, upstream):
        (u,) = ctx.saved_tensors
        return upstream.clone() / (ctx.slope * u.abs() + 1) ** 2, None


class Window(torch.autograd.Function):
    @staticmethod
    def forward(x, width=1.0):
        return x.sign()

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(inputs[0])
        ctx.width = inputs[1]

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, upstream):
        gradient = upstream.clone()
        gradient[ctx.saved_tensors[0].abs() > ctx.width] = 0
        return gradient if ctx.needs_input_grad[0] else None, None


class FromItsResult(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        y = x.sin()
        ctx.save_for_backward(y)
        return y

    @staticmethod
    def backward(ctx, upstream):
        return upstream * ctx.saved_tensors[0] ** 2


class Several(torch.autograd.Function):
    @staticmethod
    def forward(ctx, a, b):
        ctx.save_for_backward(a, b)
        sign = a.sign()
        ctx.mark_non_differentiable(sign)
        return a * b, a + b, sign

    @staticmethod
    def backward(ctx, first, second, third):
        a, b = ctx.saved_tensors
        return 2 * first * b - second + third, first * a


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.view_as(x)

    @staticmethod
    def backward(ctx, upstream):
        return upstream.neg()


class Layer(nn.Module):
    spike = Spike.apply

    def forward(self, x):
        return self.spike(x - 0.5, 2) * x


def combined(x):
    product, total, sign = Several.apply(x, x.cos())
    return product * total + sign


@pytest.mark.parametrize(
    ("function", "orders"),
    [
        (lambda x: Spike.apply(x, 25), 3),
        (lambda x: (Spike.apply(x.tanh(), 3) + x) ** 2, 3),
        (lambda x: torch.where(Spike.apply(x, 3).bool(), x * x, x), 2),
        (lambda x: Window.apply(x) * x, 1),
        (FromItsResult.apply, 4),
        (combined, 2),
        (lambda x: Reversed.apply(x).exp(), 2),
        (nn.Sequential(nn.Tanh(), Layer()), 2),
        (torch.no_grad()(lambda x: Spike.apply(x, 1)), 1),
    ],
)
def test_a_function_keeps_its_backward(function, orders):
    assert_same_as_torch(function, orders)


def test_a_compiled_spike_is_exact_and_has_its_surrogate_slope():
    f = pickle.loads(pickle.dumps(kgen.activation(Spike.apply)))
    assert str(f.__signature__) == "(u, slope=25)"
    u = torch.tensor([-math.inf, -3e38, -0.2, 0, 1e-40, 0.2, math.inf], requires_grad=True)
    for run in (f, torch.export.export(kgen.torch.Module(f), (u,)).module()):
        ours, theirs = run(u), Spike.apply(u, 25)
        assert torch.equal(ours, theirs)
        torch.testing.assert_close(*(torch.autograd.grad(y.sum(), u) for y in (ours, theirs)))
    assert kgen.activation(f.bind(slope=25).expr).grad(0.2) == pytest.approx(1 / 36)


def with_backward(rule):
    methods = {"forward": staticmethod(lambda ctx, x: x.round())}
    return type("Odd", (torch.autograd.Function,), methods | ({"backward": rule} if rule else {})).apply


class Stateful(nn.Module):
    def __init__(self, body):
        super().__init__()
        self.body, self.gain = body, nn.Parameter(torch.tensor(2.0))
        self.register_buffer("mean", torch.tensor(1.0))
        self.gains = nn.ParameterList([nn.Parameter(torch.tensor(3.0))])

    @property
    def squared(self):
        return self.gain.item() ** 2

    def forward(self, x):
        return self.body(self, x)


def hooked(register):
    layer = nn.Tanh()
    getattr(layer, register)(lambda *_: None)
    return layer


def through_a_view(x):
    y = 2 * x
    view = y.detach()
    y.add_(1)
    return view + y


def changes_a_saved_result(x):
    y = x.exp()
    y.data.add_(1)
    return y


def two_names(x):
    y = z = torch.tanh(x)
    z += 1
    return y


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (with_backward(None), "Odd.apply, which has no backward"),
        (with_backward(lambda ctx, g: g.clamp(-1, 1)), "not proportional"),
        (with_backward(lambda ctx, g: g * g), "not proportional"),
        (with_backward(lambda ctx, g: g + 1), "not proportional"),
        (with_backward(lambda ctx, g: g if g > 0 else 2 * g), "not proportional"),
        (lambda x: Spike.apply(x, 1) * torch.rand_like(x), "rand_like"),
        (Stateful(lambda self, x: 2 * x if self.training else x), "reads Stateful.training"),
        (Stateful(lambda self, x: x - self.mean), "reads Stateful.mean, its state"),
        (Stateful(lambda self, x: x - next(self.buffers())), "reads Stateful.buffers"),
        (Stateful(lambda self, x: x * scale_unseen(self.gain)), "reads Stateful.gain, a parameter"),
        (Stateful(lambda self, x: x * self.squared), "reads Stateful.gain"),
        (Stateful(lambda self, x: x * self.gains[0].detach()), "reads ParameterList.0"),
        (nn.Sequential(nn.ReLU(), nn.RReLU()), "reads RReLU.training"),
        (hooked("register_forward_hook"), r"hooks on Tanh \(_forward_hooks\)"),
        (nn.Sequential(hooked("register_forward_pre_hook")), "_forward_pre_hooks"),
        (hooked("register_full_backward_hook"), "_backward_hooks"),
        (lambda x: 2 * x if torch.is_tensor(x) else x, "returns 0.74 on float64 tensors at x=0.37"),
        (lambda x, a=2.0: x.exp() * (1 if isinstance(a, float) else a), "on a tensor and floats"),
        (lambda x: x * (2 if x.dtype is torch.float32 else 1), "on float32 tensors"),
        (lambda x: rounds_unseen(x) if torch.is_tensor(x) else round(x), "has the slope 1.0 by x .* is 0.0"),
        (lambda x: torch.tensor(x) * x, "has the slope"),
        (through_a_view, "on float64 tensors"),
        (changes_a_saved_result, "has the slope"),
        (two_names, r"z = z \+ 1"),
        (jax.jit(jax.grad(lambda x: jnp.sin(x))), "cannot compile"),
        (lambda x: 2 * x if isinstance(x, jax.Array) else x, "on JAX arrays"),
    ],
)
def test_another_function_is_refused(function, message):
    with pytest.raises(kgen.KgenError, match=message):
        define(function)


def test_numbers_among_tensors_are_no_other_function():
    assert values(define(lambda x, a=3.0: torch.tensor(a) * x.abs()), 2) == [6]
    assert values(define(lambda x, a=4.0: math.sqrt(a) * torch.abs(x)), 3) == [6]


@pytest.mark.parametrize("library", [torch, jnp])
def test_a_clipped_logit_is_finite_in_float32(library):
    def logit(p):
        eps = library.finfo(p.dtype).eps
        p = library.clip(p, eps, 1 - eps)
        return library.log(p / (1 - p))

    f, p = kgen.activation(logit), library.asarray([0.0, 0.25, 1.0])
    np.testing.assert_allclose(f(p), logit(p), rtol=1e-6)
    if library is torch:
        program = torch.export.export(kgen.torch.Module(f), (p,))
        np.testing.assert_allclose(program.module()(p), logit(p), rtol=1e-6)


def test_slopes_of_half_precision_operands_have_its_finfo():
    f = kgen.activation(lambda x: x.clamp(min=torch.finfo(x.dtype).eps))
    x = torch.tensor([1e-4, 0.5], dtype=torch.float16)
    for run in (f, torch.func.functionalize(f)):
        value, slope = torch.func.jvp(run, (x,), (torch.ones_like(x),))
        assert (value.tolist(), slope.tolist()) == ([2**-10, 0.5], [0, 1])


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def step(x, width):
    return jnp.heaviside(x, 1.0)


@step.defjvp
def step_jvp(width, primals, tangents):
    (x,), (dx,) = primals, tangents
    return step(x, width), dx * step(x, width) / (1 + (x / width) ** 2)


@jax.custom_jvp
def product(x, y=2.0):
    return x * y


product.defjvps(lambda dx, value, x, y: dx * value, lambda dy, value, x, y: 3 * dy * x)


@jax.custom_vjp
def quantized(x, scale):
    return jnp.round(x * scale) / scale


quantized.defvjp(lambda x, scale: (quantized(x, scale), (x,)), lambda kept, g: (g * jnp.cos(kept[0]), None))
JITTED = jax.jit(quantized)


@pytest.mark.parametrize(
    "function",
    [
        jax.jit(lambda x: step(x, 2.0) * x),
        lambda x: product(x) + product(x, y=x),
        lambda x: JITTED(x, 4.0) ** 2,
    ],
)
def test_jax_keeps_its_rules(function):
    theirs = function
    for ours in derivatives(function, 2):
        np.testing.assert_allclose(ours, jax.jit(jax.vmap(theirs))(jnp.array(POINTS)), rtol=1e-5)
        theirs = jax.grad(theirs)
