"""Eager calls on another device, as one kernel from Inductor, so that repairs cost no pass over memory."""

import warnings
from collections.abc import Callable, Sequence
from functools import lru_cache, partial, reduce
from operator import add
from typing import Any

import torch
from torch import Tensor

from kgen.interop.call import Call
from kgen.interop.plain import programs_of, warn_of_misses
from kgen.passes.plain.program import Program
from kgen.runtime.dynamo import uncompiled
from kgen.torch import plain, state
from kgen.torch.operands import device_of, working_type

DEVICES = {"cuda", "xpu", "mps"}  # those that Inductor serves; one leaves the set when compiling fails there
# Inductor would cut a long formula into several kernels.
_OPTIONS = {"max_fusion_size": 4096}


def serves(inputs: Sequence[Tensor]) -> bool:
    """Under a tracer, the plain operations are better: they can then be fused with their neighbours."""
    return (
        device_of(inputs).type in DEVICES
        and all(type(x) in state.ORDINARY and x.numel() and state.has_storage(x) for x in inputs)
        and not any(watcher() for watcher in state.TRACERS)
    )


def run(call: Call, inputs: Sequence[Tensor], wanted: list[int]) -> Sequence[Tensor]:
    """The call's results or, if any gradients are `wanted`, its backward pass."""
    device = device_of(inputs)
    # Shapes are dynamic, but Inductor writes a kernel for each way of broadcasting.
    layouts = tuple([(x.dtype, x.device, *[extent == 1 for extent in x.shape]) for x in inputs])
    graph, compiled = _graphs(call, tuple(wanted), device, layouts)
    tensors = [x.detach() for x in inputs]  # or a parameter's shape would be compiled in
    with torch.no_grad():
        try:
            results: Sequence[Tensor] = compiled(*tensors)
        except torch._dynamo.exc.BackendCompilerFailed as error:
            DEVICES.discard(device.type)
            reason = str(error).partition("\n")[0]
            warnings.warn(f"kgen will not fuse its operations on {device.type}: {reason}", stacklevel=2)
            results = graph(*tensors)
    return results


@lru_cache(maxsize=1024)
def _graphs(
    call: Call, wanted: tuple[int, ...], device: torch.device, layouts: tuple[Any, ...]
) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Each graph has code of its own, so that Dynamo's limit on recompiling applies to it alone."""
    library, first = plain.library_of(device), layouts[-len(call.names)][0]
    computed = call.slopes(list(wanted), call.dtype) if wanted else call
    programs = programs_of(computed, library, first)
    warn_of_misses(call, programs, library)
    tracer = torch.fx.proxy.GraphAppendingTracer(torch.fx.Graph())
    inputs = [torch.fx.Proxy(tracer.graph.placeholder(f"x{i}"), tracer) for i in range(len(layouts))]
    results = _record(call, programs, [x.to(device) for x in inputs], wanted)
    tracer.graph.output([y.node for y in results])
    forward = torch.fx.GraphModule({}, tracer.graph).forward
    return forward, uncompiled(partial(torch.compile, dynamic=True, options=_OPTIONS), forward)


def _record(call: Call, programs: Sequence[Program], inputs: list[Any], wanted: tuple[int, ...]) -> list[Any]:
    upstream, operands = inputs[: -len(call.names)], inputs[-len(call.names) :]
    values = plain.evaluate(call, programs, operands)
    if not wanted:
        whole = [torch.broadcast_tensors(y, *operands)[0] for y in values]
        return [y.to(call.dtype).clone() for y in whole]
    gradients, work = [], working_type(call.dtype)
    for row, place in enumerate(wanted):
        slopes, x = values[row * call.count : (row + 1) * call.count], operands[place]
        total = reduce(add, [slope.to(work) * dy for slope, dy in zip(slopes, upstream, strict=True)])
        total = torch.broadcast_tensors(total, *operands)[0]
        gradients.append(total.sum_to_size(x.shape).to(x.dtype).clone())
    return gradients
