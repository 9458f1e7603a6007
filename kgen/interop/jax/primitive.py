"""Calls as a JAX primitive. A `custom_jvp` loses its rule inside `scan`, and second derivatives fail."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import add
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir, xla

from kgen.interop.call import Call
from kgen.interop.jax import kernels, plain
from kgen.interop.jax.plain import working_type
from kgen.passes.plain.libraries import JAX, JAX_IN_FLOAT32, Library

_primitive = Primitive("kgen")
_primitive.multiple_results = True


def bind(call: Call, operands: Sequence[Array]) -> list[Array]:
    """The call's results. The operands all have the same number of axes."""
    return list(_primitive.bind(*operands, call=call))


def _result_types(*operands: Any, call: Call) -> list[Any]:
    """A sum has the results' shape, and says how they are sharded."""

    def total(*arrays: Array) -> Array:
        whole: Array = reduce(add, [x.astype(call.dtype) for x in arrays])
        return whole.sum(call.summed, keepdims=True) if call.summed else whole

    return list(jax.make_jaxpr(total)(*operands).out_avals) * call.count


def _jvp(
    operands: Sequence[Array], tangents: Sequence[Any], *, call: Call
) -> tuple[list[Array], list[Array]]:
    """One kernel gives the results and their slopes. Reverse mode is the transpose of the products."""
    moving = [place for place, tangent in enumerate(tangents) if type(tangent) is not ad.Zero]
    if any(operands[place].shape[axis] != 1 for place in moving for axis in call.summed):
        # The tangents vary along a summed axis, so they must weight the slopes before those are added up.
        _, terms = _jvp(operands, tangents, call=replace(call, dtype=working_type(call.dtype), summed=()))
        return bind(call, operands), [x.sum(call.summed, keepdims=True).astype(call.dtype) for x in terms]
    work, count = working_type(call.dtype), call.count
    derivatives = call.derivatives + call.slopes(moving, work).derivatives
    distinct = replace(call, dtype=work, derivatives=tuple(dict.fromkeys(derivatives)))
    found = dict(zip(distinct.derivatives, distinct.split(bind(distinct, operands)), strict=True))
    flat = [y for names in derivatives for y in found[names]]
    weights = [tangents[place].astype(work) for place in moving]
    totals = [reduce(add, map(jnp.multiply, weights, flat[count + index :: count])) for index in range(count)]
    return [y.astype(call.dtype) for y in flat[:count]], [total.astype(call.dtype) for total in totals]


def _batch(
    operands: Sequence[Array], axes: Sequence[int | None], *, call: Call
) -> tuple[list[Array], list[int]]:
    pairs = zip(operands, axes, strict=True)
    batches = [x[None] if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in pairs]
    return bind(replace(call, summed=tuple(axis + 1 for axis in call.summed)), batches), [0] * call.count


def _on_cpu(*operands: Array, call: Call) -> list[Array]:
    return kernels.run(call, operands, _result_types(*operands, call=call))


def _elsewhere(library: Library, *operands: Array, call: Call) -> list[Array]:
    return plain.run(call, operands, library)


_primitive.def_impl(partial(xla.apply_primitive, _primitive))
_primitive.def_abstract_eval(_result_types)
ad.primitive_jvps[_primitive] = _jvp
batching.primitive_batchers[_primitive] = _batch
mlir.register_lowering(_primitive, mlir.lower_fun(_on_cpu), platform="cpu")
for _gpu in ("cuda", "rocm"):
    mlir.register_lowering(_primitive, mlir.lower_fun(partial(_elsewhere, JAX)), platform=_gpu)
mlir.register_lowering(_primitive, mlir.lower_fun(partial(_elsewhere, JAX_IN_FLOAT32)))  # such as a TPU
