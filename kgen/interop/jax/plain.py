"""Calls in JAX's own operations, for platforms other than the CPU."""

from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import Any

import jax.numpy as jnp
from jax import Array

from kgen.interop import plain
from kgen.interop.call import Call
from kgen.ir.dtypes import DTYPES
from kgen.ir.ops import Op

JAX = plain.Framework(
    "jax",
    {Op.MIN: jnp.minimum, Op.MAX: jnp.maximum, Op.ISNAN: jnp.isnan, Op.SELECT: jnp.where},
    scalar=lambda number, like: jnp.asarray(number, like.dtype),
)


def run(call: Call, operands: Sequence[Array]) -> list[Array]:
    work = working_type(call.dtype)
    arrays = {name: x.astype(work) for name, x in zip(call.names, operands, strict=True)}
    values = plain.evaluate(JAX, plain.formulas_of(JAX, call, operands[0].dtype), arrays, DTYPES[work.name])
    whole = reduce(add, arrays.values())
    results = [jnp.full_like(whole, value) for value in values]
    if call.summed:  # in doubles, if JAX has them turned on
        results = [y.sum(call.summed, jnp.result_type(float), keepdims=True) for y in results]
    return [y.astype(call.dtype) for y in results]


def working_type(dtype: Any) -> Any:
    return dtype if dtype == jnp.float64 else jnp.dtype("float32")
