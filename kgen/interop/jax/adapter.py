"""What an Activation does with JAX's arrays."""

from collections.abc import Sequence
from functools import partial, reduce
from numbers import Rational
from operator import add
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from kgen.api.activation import Activation
from kgen.api.adapters import stacked_by
from kgen.api.specification import Names
from kgen.interop.call import Call
from kgen.interop.jax import primitive
from kgen.interop.jax.plain import working_type
from kgen.runtime.routine import STORAGES


def apply(f: Activation, names: Names, operands: tuple[Any, ...]) -> Any:
    return _jitted(f, names, ((),), (), *map(_acceptable, operands))[0]


def value_and_grad(f: Activation, names: Names, operands: tuple[Any, ...]) -> Any:
    return _jitted(f, names, ((), f.operands[:1]), (), *map(_acceptable, operands))


def vjp(f: Activation, names: Names, upstream: tuple[Any, ...], operands: tuple[Any, ...]) -> Any:
    return _jitted_vjp(f, names, [*map(_acceptable, upstream)], *map(_acceptable, operands))


def total(f: Activation, names: Names, operands: tuple[Any, ...], axes: tuple[int, ...] | None) -> Any:
    return _jitted(f, names, ((),), axes, *map(_acceptable, operands))[0]


def stack(rows: Sequence[Any], shape: tuple[int, ...]) -> Any:
    return stacked_by(jnp, rows, shape)


def _acceptable(operand: Any) -> Any:
    """`jit` would refuse a fraction or a long integer, and take a list apart."""
    if isinstance(operand, Array | float):
        return operand
    return float(operand) if isinstance(operand, Rational) else jnp.asarray(operand)


@partial(jax.jit, static_argnums=(0, 1, 2, 3), inline=True)
def _jitted(
    f: Activation,
    names: Names,
    derivatives: tuple[Names, ...],
    axes: tuple[int, ...] | None,
    *operands: Array,
) -> Any:
    """The results are summed over `axes`, or over all if that is None."""
    dtype = jnp.result_type(float, *operands)
    if dtype.name not in STORAGES:
        raise TypeError(f"kgen computes on {', '.join(STORAGES)} or integers, not on {dtype}.")
    arrays = [x if x.dtype == dtype else x.astype(working_type(dtype)) for x in map(jnp.asarray, operands)]
    rank = max(x.ndim for x in arrays)
    call = Call(f, names, dtype, derivatives, tuple(range(rank)) if axes is None else axes)
    results = primitive.bind(call, [lax.expand_dims(x, range(rank - x.ndim)) for x in arrays])
    return call.grouped([lax.squeeze(y, call.summed) for y in results])


@partial(jax.jit, static_argnums=(0, 1), inline=True)
def _jitted_vjp(f: Activation, names: Names, upstream: list[Array], *operands: Array) -> Any:
    dtype = jnp.result_type(float, *upstream, *operands)

    def weighted(*arrays: Array) -> Any:
        results = apply(f, names, tuple(x.astype(working_type(dtype)) for x in arrays))
        return reduce(add, map(jnp.multiply, upstream, results if f.several else [results])).sum()

    return jax.grad(weighted, range(len(names)))(*[jnp.asarray(x, dtype) for x in operands])
