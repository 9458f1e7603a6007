"""A stack of layers as C++. The text depends on sizes and activations, and never on the weights' values."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from kgen.api.activation import Activation, activation
from kgen.api.dsl import DSL
from kgen.ir.dtypes import FLOAT32
from kgen.ir.kernel import Request
from kgen.ir.target import Target
from kgen.runtime.lowering import lowered
from kgen.stream.layers import Dense, Elementwise, Recurrent, Softmax
from kgen.stream.network import Stage

SETTINGS = 3  # the input's gain, the skip and the output's gain follow the layers' weights
LONGEST_DELAY = 16
_LINE = 16  # floats in a cache line
_CHUNK, _CHUNK_FLOATS = 32, 2048


@activation(name="exp")
def _exp(x: Any) -> Any:
    return DSL["exp"](x)


@activation(name="log")
def _log(x: Any) -> Any:
    return DSL["log"](x)


@dataclass(frozen=True)
class Function:
    """An activation, and the operands that a layer passes to it."""

    activation: Activation
    operands: tuple[str, ...]
    gates: int = 0  # and `units`, of the recurrent layer that it is part of
    units: int = 0

    def request(self, target: Target) -> Request:
        """A small cell waits on its activations. Larger ones, and other layers, have more to do meanwhile."""
        vectors = self.gates * -(-self.units // target.lanes(FLOAT32))
        return self.activation.request(
            self.operands, target=target, latency=0 < vectors < target.registers / 2
        )


class Design:
    """What the templates need to know of a model."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        self.functions: dict[Function, str] = {}
        self.types = [self._type(stage) for stage in stages]
        self.recurrent = [isinstance(stage.layer, Recurrent) for stage in stages]
        self.inputs, self.outputs = stages[0].inputs, stages[-1].outputs
        self.widest = max(stage.outputs for stage in stages)
        # Samples that a layer takes at a time: enough to pay for a call, and few enough to stay cached.
        self.chunk = min(_CHUNK, max(4, _CHUNK_FLOATS // max(self.widest, self.inputs) // 4 * 4))
        self.weights = sum(array.size for stage in stages for array in stage.arrays) + SETTINGS
        # Enough on every target, which a static_assert confirms.
        buffers = [self.chunk * size + _LINE for size in (self.inputs, self.widest, self.widest)]
        self.bytes = 4 * (sum(map(_floats, stages)) + sum(map(_padded, buffers)) + 8 * _LINE)

    def key(self, target: Target) -> tuple[object, ...]:
        return self.types, self.bytes, self.chunk, target, [f.request(target).digest for f in self.functions]

    def body(self, target: Target, namespace: str) -> str:
        """The text of `namespace::Network`, which follows `shared_body` in the target's namespace."""
        from kgen.codegen.function import vector_function
        from kgen.codegen.heading import Heading
        from kgen.codegen.templating import render

        functions = []
        for function, name in self.functions.items():
            kernel, _ = lowered(function.request(target), name=function.activation.name)
            functions.append(vector_function(kernel, name, Heading(function.activation.name)))
        return render("stream/model.cpp.j2", namespace=namespace, functions=functions, design=self)

    def _type(self, stage: Stage) -> str:
        match stage.layer:
            case Dense():
                return f"Dense<{stage.inputs}, {stage.outputs}>"
            case Recurrent(gate=gate, activation=squash) as layer:
                names = ", ".join(self._name(f, cell=(layer.gates, stage.outputs)) for f in (gate, squash))
                cell = "Lstm" if layer.gates == 4 else "Gru"
                return f"Recurrent<{stage.inputs}, {stage.outputs}, {cell}<{names}>>"
            case Softmax(log=log):
                functions = map(self._name, (_exp, _log) if log else (_exp,))
                return f"Softmax<{stage.inputs}, {', '.join(functions)}>"
            case Elementwise(activation=f, parts=parts, parameters=parameters):
                name = self._name(f, (*parts, *parameters))
                if len(parts) == 1 and not parameters:
                    return f"Map<{stage.outputs}, {name}>"
                return f"Elementwise<{stage.outputs}, {len(parts)}, {len(parameters)}, {name}>"

    def _name(self, f: Activation, operands: tuple[str, ...] = (), cell: tuple[int, int] = (0, 0)) -> str:
        function = Function(f, operands or f.required, *cell)
        return self.functions.setdefault(function, f"Function{len(self.functions)}")


def shared_body(target: Target) -> str:
    from kgen.codegen.templating import render

    return render("stream/shared.cpp.j2", lanes=target.lanes(FLOAT32), registers=target.registers)


def _floats(stage: Stage) -> int:
    """The most that a layer keeps, in weights and state."""
    outputs = _padded(stage.outputs)
    match stage.layer:
        case Dense():
            return outputs * (stage.inputs + 1) + 2 * _LINE
        case Recurrent(gates=gates):
            weights = gates * outputs * (stage.inputs + stage.outputs + 2)
            return weights + 2 * outputs * (1 + LONGEST_DELAY) + 5 * _LINE
    return outputs * len(stage.arrays) + _LINE


def _padded(floats: int) -> int:
    return -(-floats // _LINE) * _LINE
