"""The kernels behind a cell's tanh and sigmoid. templates/stream/cells.h calls them."""

from dataclasses import dataclass
from typing import Any

from kgen.api.activation import Activation, activation
from kgen.api.dsl import DSL
from kgen.functions.exponential import exponential
from kgen.ir.dtypes import FLOAT32
from kgen.ir.graph import rewrite
from kgen.ir.kernel import Kernel
from kgen.ir.node import Node, var
from kgen.ir.ops import Op
from kgen.ir.target import Target
from kgen.stream.layers.nonlinear import exp
from kgen.stream.layers.protocol import Function
from kgen.targets.machine import Machine

SATURATED = 9.25  # from here on, tanh rounds to 1
_DECIDED = 40  # and beyond this, a gate is as good as open or shut


@activation(name="gain * tanh(size) + offset")
def _tanh_of_size(size: Any) -> Any:
    return DSL["tanh"](abs(size))


@dataclass(frozen=True)
class WeightedTanh(Function):
    """`gain * tanh(size) + offset`, for a size from 0 to SATURATED.

    A step of a cell is one long chain of operations, most of which are those of two activations. Each is
    followed by a product and a sum whose other operands are ready early, so these join its last operation.
    """

    activation: Activation = _tanh_of_size
    operands: tuple[str, ...] = ("size",)

    def kernel(self, target: Target) -> Kernel:
        kernel, m = super().kernel(target), Machine(FLOAT32, target)
        (size,), gain, offset = kernel.inputs, var("gain", FLOAT32), var("offset", FLOAT32)
        y = rewrite(kernel.outputs[0], lambda node: _settled(node, size, m))
        if y.op is Op.FMA:
            late, early, rest = y.args
            y = m.fma(late, gain * early, m.fma(gain, rest, offset))
        else:
            y = m.fma(gain, y, offset)
        return Kernel((size, gain, offset), (y,), FLOAT32, target, kernel.labels)


@dataclass(frozen=True)
class GatePower(Function):
    """`exp(x)` within _DECIDED, by the plain expansion: a fitted plan would branch on saturated gates."""

    activation: Activation = exp
    operands: tuple[str, ...] = ("x",)

    def kernel(self, target: Target) -> Kernel:
        m, x = Machine(FLOAT32, target, latency=True, relaxed=True), var("x", FLOAT32)
        y = exponential(m, m.clamp(x, -_DECIDED, _DECIDED))
        return Kernel((x,), (y,), FLOAT32, target, m.labels)

    def warn_of_miss(self, target: Target) -> None:
        """It has no hard inputs."""


def _settled(node: Node, size: Node, m: Machine) -> Node | None:
    """What `node` comes to for a size from 0 to SATURATED, if that is simpler."""

    def is_beyond(limit: Node, x: Node) -> bool:
        return x is size and (limit.number or 0) > SATURATED

    match node.op, node.args:
        case Op.ABS, (x,) if x is size:
            return size
        case Op.MIN, (limit, x) if is_beyond(limit, x):
            return size
        case Op.SELECT, (mask, _, usual) if mask.op is Op.LE and is_beyond(*mask.args):
            return usual
        case Op.BIT_XOR, (a, b) if m.sign_bit(size) in (a, b):
            return b if a is m.sign_bit(size) else a
    return None
