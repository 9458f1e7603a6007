"""Calls in JAX's own operations, for platforms other than the CPU."""

from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from kgen.interop import plain
from kgen.interop.call import Call
from kgen.ir.dtypes import DTYPES, FLOAT64
from kgen.ir.ops import Op
from kgen.passes.plain import libraries
from kgen.passes.plain.libraries import Library

JAX = plain.Framework(
    libraries.JAX,
    {
        Op.MIN: jnp.minimum,
        Op.MAX: jnp.maximum,
        Op.ISNAN: jnp.isnan,
        Op.SELECT: jnp.where,
        Op.DETACH: jax.lax.stop_gradient,
    },
    {"clipped": jnp.clip},
    scalar=lambda number, dtype, like: jnp.asarray(number, dtype.name),
    widened=lambda x: x.astype(jnp.float64),
)


def run(call: Call, operands: Sequence[Array], library: Library = libraries.JAX) -> list[Array]:
    work = working_type(call.dtype)
    arrays = {name: x.astype(work) for name, x in zip(call.names, operands, strict=True)}
    programs = plain.programs_of(call, library, operands[0].dtype)
    plain.warn_of_misses(call, programs, library)
    with jax.enable_x64(any(each.dtype is FLOAT64 for each in programs)):  # for the steps alone
        values = [y.astype(work) for y in plain.evaluate(JAX, programs, arrays, DTYPES[work.name])]
    whole = reduce(add, arrays.values())
    results = [jnp.full_like(whole, value) for value in values]
    if call.summed:  # in doubles, if JAX has them turned on
        results = [y.sum(call.summed, jnp.result_type(float), keepdims=True) for y in results]
    return [y.astype(call.dtype) for y in results]


def working_type(dtype: Any) -> Any:
    return dtype if dtype == jnp.float64 else jnp.dtype("float32")
