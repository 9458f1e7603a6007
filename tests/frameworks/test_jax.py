"""JAX's arrays and transformations."""

import math
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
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

from kgen.interop.call import Call
from kgen.interop.jax import plain

X = np.linspace(-3, 3, 6, dtype=np.float32)
ALPHA = np.array([0.5, 1, 2], np.float32)


def plain_snake(x, alpha):
    return x + jnp.sin(alpha * x) ** 2 / alpha


def total(f):
    return lambda *operands: f(*operands).sum()


def assert_close(ours, theirs, tolerance=1e-5):
    def compare(a, b):
        np.testing.assert_allclose(np.float64(a), np.float64(b), rtol=tolerance, atol=tolerance)
        assert (a.shape, a.dtype) == (b.shape, b.dtype)

    jax.tree.map(compare, ours, theirs)


def test_jax_arrays_get_the_bits_that_numpy_arrays_get():
    x = np.array([*AWKWARD, *np.linspace(-9, 9, 100)], np.float32)
    for y in (mish(jnp.array(x)), jax.jit(mish)(x)):
        assert isinstance(y, jax.Array)
        np.testing.assert_array_equal(y, mish(x))


TRANSFORMS = {
    "grad": lambda f: jax.grad(total(f)),
    "jit of value and grad": lambda f: jax.jit(jax.value_and_grad(total(f))),
    "jvp": lambda f: lambda x: jax.jvp(f, (x,), (jnp.cos(x),)),
    "vmap of grad": lambda f: jax.vmap(jax.grad(f)),
    "grad of vmap": lambda f: jax.grad(total(jax.vmap(f))),
    "hessian": lambda f: jax.hessian(total(f)),
    "jacfwd of jacfwd": lambda f: jax.jacfwd(jax.jacfwd(f)),
    "jacrev of jacrev": lambda f: jax.jacrev(jax.jacrev(f)),
    "checkpoint": lambda f: jax.grad(total(jax.checkpoint(lambda x: f(f(x))))),
    "scan": lambda f: jax.grad(lambda x: jax.lax.scan(lambda c, t: (f(c + t), None), x[0], x)[0]),
    "hessian of a scan": lambda f: jax.hessian(
        lambda x: jax.lax.scan(lambda c, t: (f(c + t), None), x[0], x)[0]
    ),
    "a Python number": lambda f: lambda x: jax.grad(f)(0.5),
    "empty": lambda f: lambda x: jax.grad(total(f))(x[:0]),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms(name):
    assert_close(TRANSFORMS[name](mish)(jnp.array(X)), TRANSFORMS[name](jax.nn.mish)(jnp.array(X)))


@pytest.mark.parametrize("axes", [(0, None), (1, 0), (None, 0)])
def test_vmap_lines_up_operands_of_different_rank(axes):
    x = jnp.arange(27.0).reshape(3, 3, 3) / 9
    assert_close(
        *(jax.vmap(jax.value_and_grad(total(f), (0, 1)), axes)(x, ALPHA) for f in (snake, plain_snake))
    )


def test_mixed_second_derivatives():
    with jax.enable_x64():
        operands = jnp.array(X, float).reshape(2, 3), jnp.array(ALPHA, float)
        assert_close(*(jax.hessian(total(f), (0, 1))(*operands) for f in (snake, plain_snake)), 1e-12)


@pytest.mark.parametrize(
    ("dtype", "alpha"),
    [
        ("float32", 1.5),
        ("float32", 2**40),
        ("bfloat16", 1.5),
        ("float16", ALPHA[:1]),
        ("int32", 1.5),
        ("float64", 0.1),
    ],
    ids=str,
)
def test_types_promote_as_in_jax(dtype, alpha):
    with jax.enable_x64():
        x = jnp.arange(4).astype(dtype)
        assert_close(snake(x, alpha), plain_snake(x.astype(float), alpha).astype((x * alpha).dtype), 1e-6)


def test_half_precision_gradients_are_rounded_once():
    x = jnp.array(X, jnp.bfloat16)
    assert_close(jax.grad(total(mish))(x), jax.grad(total(mish))(x.astype(jnp.float32)).astype(x.dtype), 0)


def test_bad_operands_are_refused():
    with pytest.raises(TypeError, match="complex64"):
        mish(jnp.ones(2, jnp.complex64))
    with pytest.raises((TypeError, ValueError), match="broadcast"):
        snake(jnp.ones(2), ALPHA)


def test_slopes_are_the_formulas_own():
    x = jnp.array([-2.0, 0, 4, 400])
    assert_close(jax.grad(total(root_or_decay))(x), jnp.array([-math.exp(-3), math.exp(-1), 0.25, 0.025]))
    assert_close(jax.vjp(spike, x)[0], jnp.array([0.0, 0, 1, 1]), 0)
    assert_close(jax.grad(total(spike))(x), jax.grad(lambda u: jax.nn.sigmoid(4 * u).sum())(x))


def test_unused_outputs_and_operands_at_rest_add_no_nan():
    x, y = jnp.array([0.0, 2.0]), jnp.array([3.0, 4.0])
    assert_close(log_and_product(x, y), (jnp.log(x), x * y))
    assert_close(jax.grad(lambda a, b: log_and_product(a, b)[1].sum(), (0, 1))(x, y), (y, x))
    assert_close(jax.jvp(lambda b: log_and_product(x, b), (y,), (y,))[1], (0 * x, x * y))


def test_value_and_grad_and_vjp():
    x, dy = jnp.array(X).reshape(2, 3), jnp.arange(6.0).reshape(2, 3)
    y, pull = jax.vjp(plain_snake, x, ALPHA)
    assert_close(snake.value_and_grad(x, ALPHA), (y, pull(jnp.ones_like(y))[0]))
    assert_close(snake.vjp(dy, x, ALPHA), pull(dy))


def test_large_calls_side_by_side_on_xlas_threads():
    x = np.random.default_rng(0).standard_normal((4, 1 << 20), np.float32)
    results = jax.jit(lambda rows: [mish(row) for row in rows])(list(x))
    np.testing.assert_array_equal(results, mish(x))


@pytest.mark.parametrize("platform", ["cpu", "cuda", "tpu"])
def test_only_the_cpu_gets_a_custom_call(platform):
    traced = jax.jit(jax.value_and_grad(lambda x, alpha: snake(mish(x), alpha).sum(), (0, 1))).trace(X, 2.0)
    assert ("kgen_run" in traced.lower(lowering_platforms=(platform,)).as_text()) == (platform == "cpu")


def plainly(f, *operands):
    """What another platform would compute."""
    return plain.run(Call(f, f.required, operands[0].dtype), operands)[0]


@pytest.mark.parametrize("name", RECORDS)
def test_every_function_has_a_plain_form(name):
    columns = record_points(name)
    with jax.enable_x64():
        y = plainly(of_record(name), *[jnp.array(column, float) for column in columns])
    np.testing.assert_allclose(y, exact_record(name, *columns), rtol=1e-13)


def test_the_plain_route_is_the_stable_formula():
    x = jnp.array([x for x in AWKWARD if not math.isinf(x)])
    for f in (mish, mish.grad, root_or_decay, root_or_decay.grad, spike, spike.grad):
        np.testing.assert_allclose(plainly(f, x), f(x), rtol=1e-5, atol=1e-30)


SHARDED = """
import sys, jax, jax.numpy as jnp, numpy as np, kgen
from jax.sharding import AxisType, NamedSharding, PartitionSpec as P
jax.config.update("jax_num_cpu_devices", 2)
jax.config.update("jax_compilation_cache_dir", sys.argv[1])
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
snake = kgen.activation(lambda x, alpha=1.0: x + kgen.sin(alpha * x) ** 2 / alpha, name="snake")
x, alpha = jnp.linspace(-3, 3, 12).reshape(4, 3), jnp.array([0.5, 1, 2])
step = lambda f: jax.jit(jax.value_and_grad(lambda *operands: f(*operands).sum(), (0, 1)))
expected = step(lambda x, alpha: x + jnp.sin(alpha * x) ** 2 / alpha)(x, alpha)
check = lambda got: jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-5, 1e-5), got, expected)
for kind in (AxisType.Auto, AxisType.Explicit):
    mesh = jax.make_mesh((2,), ("batch",), (kind,))
    with jax.set_mesh(mesh):
        rows = jax.device_put(x, NamedSharding(mesh, P("batch")))
        check(step(snake)(rows, alpha))
        check(step(jax.shard_map(snake, in_specs=(P("batch"), P()), out_specs=P("batch")))(rows, alpha))
"""


def test_sharding_and_the_persistent_cache(tmp_path):
    programs = []
    for _ in range(2):
        subprocess.run([sys.executable, "-c", SHARDED, tmp_path], check=True)
        programs.append(sorted(os.listdir(tmp_path)))
    assert programs[0] and programs[0] == programs[1]
