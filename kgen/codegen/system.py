"""The source for one system of equations: a float64 kernel on a single element, as an ODE solver calls it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from kgen.codegen.function import vector_function
from kgen.codegen.heading import Heading
from kgen.codegen.packing import Place, as_mask, constant_lanes, pack
from kgen.codegen.straight import Demand, straight
from kgen.codegen.templating import render
from kgen.codegen.unit import unit
from kgen.ir.dtypes import FLOAT64
from kgen.ir.graph import walk
from kgen.ir.kernel import Kernel
from kgen.ir.node import Node, const, select
from kgen.ir.ops import Op

_ENTRY = 'extern "C" bool kgen_system(char* const* x, double* y)'


def system_source(kernel: Kernel, heading: Heading) -> str:
    """Defines `kgen_system(pointers to inputs, outputs)`. It is false where the kernel is needed."""
    (outputs, demands), lanes = straight(kernel), kernel.target.lanes(FLOAT64)
    roots = [*outputs, *(mask for mask, _ in demands)]
    if any(node.op in (Op.RERUN, Op.TRUTH) for node in walk(roots)):  # some check fails at every input
        return f"{_ENTRY} {{ return false; }}\n"
    places = pack(roots, lanes)
    vectors = {vector: i for i, vector in enumerate(dict.fromkeys(places[y].vector for y in outputs))}
    packed = replace(kernel, outputs=(*vectors, _failures(demands, places, lanes)), labels={}, excuses={})
    found = [(vectors[places[y].vector], places[y].lane or 0) for y in outputs]
    function = vector_function(packed, "packed_kernel", heading)
    counts = {"inputs": len(kernel.inputs), "vectors": len(packed.outputs)}
    body = render("system.cpp.j2", function=function, places=found, lanes=lanes, **counts)
    return unit({kernel.target: body}, f"{_ENTRY} {{ return {kernel.target}::run(x, y); }}")


def _failures(demands: Sequence[Demand], places: Mapping[Node, Place], lanes: int) -> Node:
    """A vector that is 0 if all demands are met. Each lane counts those that it has not met."""
    weights: dict[Node, list[int]] = defaultdict(lambda: [0] * lanes)  # of a mask that holds
    unmet = [0] * lanes
    for mask, wanted in demands:
        vector, lane = places[mask]
        weights[vector][lane or 0] += 1 if wanted else -1
        unmet[lane or 0] += wanted
    total = _numbers(unmet)
    for vector, each in weights.items():
        total = select(as_mask(vector), total - _numbers(each), total)
    return total


def _numbers(numbers: Sequence[int]) -> Node:
    return constant_lanes([const(number, FLOAT64) for number in numbers])
