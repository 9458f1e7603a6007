"""Vectors, Jacobians and sums in PyTorch and JAX, beside those frameworks' own derivatives."""

import io

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch.testing import assert_close
from vector_formulas import lorenz, lorenz_in_python, misfit, misfit_in_python, quadratic, quadratic_in_python

import kgen

X = np.linspace(-2, 3, 24, dtype=np.float32).reshape(2, 3, 4)


def leaves(*values):
    return [torch.tensor(value, dtype=torch.float64, requires_grad=True) for value in values]


def test_torch_jacobian():
    (y,) = leaves([1.0, 2, 3])
    want = torch.autograd.functional.jacobian(lambda y: torch.stack(lorenz_in_python(0, y)), y)
    assert_close(lorenz.jacobian("y")(0.0, y), want)
    assert_close(torch.autograd.functional.jacobian(lambda y: lorenz(0.0, y), y), want)


@pytest.mark.parametrize("axis", [None, (0, 2)])
def test_torch_differentiates_sums(axis):
    operands = leaves(X, 2.0, 3.0)
    ours, theirs = misfit.sum(*operands, axis=axis), misfit_in_python(*operands).sum(axis)
    assert_close(ours, theirs)
    assert_close(*(torch.autograd.grad(total.square().sum(), operands) for total in (ours, theirs)))


def test_torch_transforms_and_traces_sums():
    x, a, b = (leaf.detach() for leaf in leaves(X, 2.0, 3.0))
    assert_close(torch.func.hessian(lambda a: misfit.sum(x, a, b))(a), 2 * x.sum())

    def both(x):
        return misfit.sum(x, a, b, axis=-1), misfit.hessian("b", "a")(x, a, b)

    assert_close(torch.compile(both, backend="eager", fullgraph=True)(x), both(x))


def test_a_module_loads_a_checkpoints_vector():
    layer = kgen.torch.Module(quadratic, c=torch.nn.Parameter(torch.zeros(3)))
    layer.load_state_dict({"c": torch.tensor([2.0, -3, 4])})
    x, saved = torch.from_numpy(X), io.BytesIO()
    layer(x).sum().backward()
    assert_close(layer.c.grad, torch.stack([(x**power).sum() for power in range(3)]))
    torch.save(layer, saved)
    saved.seek(0)
    traced = (
        torch.compile(layer, backend="eager", fullgraph=True),
        torch.fx.symbolic_trace(torch.nn.Sequential(layer)),
    )
    for each in (
        layer,
        torch.load(saved, weights_only=False),
        torch.export.export(layer, (x,)).module(),
        *traced,
    ):
        assert_close(each(x), quadratic_in_python(x, [2, -3, 4]))
    with pytest.raises(ValueError, match="vector c of 3 components"):
        kgen.torch.Module(quadratic, c=torch.zeros(4))


def test_a_module_has_a_vector_for_each_channel():
    c, x = torch.arange(6.0).reshape(3, 2), torch.from_numpy(X)
    assert_close(kgen.torch.Module(quadratic, dim=0, c=c)(x), quadratic_in_python(x, c[..., None, None]))


def test_jax_jacobian():
    y = jnp.array([1.0, 2, 3])
    want = jax.jacfwd(lambda y: jnp.stack(lorenz_in_python(0, y)))(y)
    assert_allclose(jax.jit(lorenz.jacobian("y"))(0.0, y), want)


def test_jax_differentiates_and_batches_sums():
    def derivatives(total):
        by_rows = jax.vmap(lambda x: total(x, 2.0, 3.0))(jnp.asarray(X))
        return by_rows, jax.hessian(total, 1)(X, 2.0, 3.0), jax.grad(total)(jnp.asarray(X), 2.0, 3.0)

    theirs = derivatives(lambda *operands: misfit_in_python(*operands).sum())
    for got, want in zip(derivatives(misfit.sum), theirs, strict=True):
        assert_allclose(got, want, rtol=1e-5)


def test_jaxs_gradient_by_a_parameter_has_no_temporary():
    program = jax.make_jaxpr(jax.grad(misfit.sum, 1))(X, 2.0, 3.0)
    assert "f32[2,3,4]" not in str(program.jaxpr.eqns)
