"""A graph as C++. The text depends on sizes and activations, and never on the weights' values."""

from kgen.errors import KgenError
from kgen.ir.dtypes import FLOAT32
from kgen.ir.target import Target
from kgen.stream.graph import Graph
from kgen.stream.layers.protocol import LINE, Function, Site, padded
from kgen.stream.schedule import Buffer, Schedule, Step, Term

SETTINGS = 3  # the input's gain, the skip and the output's gain follow the layers' weights
MAX_BYTES = 1 << 30
_CHUNK, _CHUNK_FLOATS = 32, 2048
_PLANAR_CHUNK = 64  # as in templates/stream/history.h


class Design:
    """What the templates need to know of a model."""

    def __init__(self, graph: Graph, max_ratio: int) -> None:
        schedule = Schedule(graph)
        self.inputs, self.outputs, self.widest = graph.channels[0], graph.channels[-1], max(graph.channels)
        self.max_ratio, self.slots = max_ratio, max(schedule.slots, 1)
        # Samples that a layer takes at a time: enough to pay for a call, and few enough to stay cached.
        cached = min(_CHUNK, max(4, _CHUNK_FLOATS // self.widest // 4 * 4))
        self.planar = any(schedule.planar)
        self.chunk = _PLANAR_CHUNK if self.planar else cached

        self.functions: dict[Function, str] = {}
        self.layers = [
            node.layer.cpp_type(Site(node.inputs, node.outputs, planar, self._name))
            for node, planar in zip(graph.nodes, schedule.planar, strict=True)
        ]
        self.histories = {_history(buffer): buffer for buffer in schedule.histories}
        layers = {f"layer{index}": node.layer for index, node in enumerate(graph.nodes)}
        self.recurrent = [name for name, layer in layers.items() if layer.state]
        self.dilations = {name: layer.dilation for name, layer in layers.items() if layer.lookback}
        self.statements = [line for step in schedule.steps for line in self._statements(step)]

        self.weights = sum(array.size for node in graph.nodes for array in node.weights) + SETTINGS
        self._carried = sum(node.layer.state for node in graph.nodes)
        self._remembered = sum(buffer.channels * buffer.lookback for buffer in schedule.histories)
        # Enough on every target, which a static_assert confirms.
        floats = [node.layer.floats_for(node.outputs) for node in graph.nodes]
        floats += [
            self.chunk * size + LINE for size in (self.inputs, self.outputs, *[self.widest] * self.slots)
        ]
        floats += [b.channels * (b.lookback * max_ratio + 4 * self.chunk) + LINE for b in schedule.histories]
        self.bytes = 4 * (sum(map(padded, floats)) + 8 * LINE)
        if self.histories and self.bytes > MAX_BYTES:
            raise KgenError(
                f"The model needs {self.bytes:,} bytes, and the limit is {MAX_BYTES:,}"
                + f". It has room for {max_ratio} times its rate: lower `max_ratio`" * (max_ratio > 1)
            )

    def state_size(self, ratio: float) -> int:
        """In floats, for a host that runs `ratio` times as fast as the model."""
        return self._carried + self._remembered * round(ratio)

    def key(self, target: Target) -> tuple[object, ...]:
        digests = [function.request(target).digest for function in self.functions]
        sizes = self.inputs, self.bytes, self.chunk, self.max_ratio
        return self.layers, self.dilations, self.statements, sizes, target, digests

    def warn_of_misses(self, target: Target) -> list[str]:
        """Like exported code, a model has no last resort for an activation's hardest inputs."""
        return [miss for function in self.functions if (miss := function.warn_of_miss(target))]

    def body(self, target: Target, namespace: str) -> str:
        """The text of `namespace::Network`, which follows `shared_body` in the target's namespace."""
        from kgen.codegen.function import vector_function
        from kgen.codegen.heading import Heading
        from kgen.codegen.prelude import standalone_prelude
        from kgen.codegen.templating import render

        functions: list[str] = []
        prelude: dict[str, None] = {}
        for function, name in self.functions.items():
            kernel = function.kernel(target)
            prelude |= dict.fromkeys(standalone_prelude(kernel))
            functions.append(vector_function(kernel, name, Heading(function.activation.name)))
        return render(
            "stream/model.cpp.j2", namespace=namespace, functions=[*prelude, *functions], design=self
        )

    def _name(self, function: Function) -> str:
        return self.functions.setdefault(function, f"Function{len(self.functions)}")

    def _statements(self, step: Step) -> list[str]:
        source, result = step.terms[0].buffer, step.result
        if source.planar != result.planar:
            layout = "planar" if result.planar else "interleaved"
            call = f"to_{layout}<{result.channels}>({_place(source)}, {_place(result)}, n);"
        elif result.planar:
            function = "Unchanged()" if step.node is None else f"layer{step.node}"
            tally = f"Tally{{{', '.join(map(_place, step.tally))}}}" if step.tally else "NoTally()"
            arguments = ["n", function, _place(result), tally, *map(_term, step.terms)]
            call = f"combine<{result.channels}, width>({', '.join(arguments)});"
        else:
            delay = ["delay"] * (f"layer{step.node}" in self.recurrent)
            then = [] if step.then is None else [f"layer{step.then}"]
            arguments = [*delay, *map(_place, step.reads), _place(result), "n", *then]
            call = f"layer{step.node}.run({', '.join(arguments)});"
        return [call, *[f"if (settling) {_history(result)}.forget_past(delay);"] * bool(result.lookback)]


def shared_body(target: Target) -> str:
    from kgen.codegen.templating import render

    return render("stream/shared.cpp.j2", lanes=target.lanes(FLOAT32), target=target)


def _history(buffer: Buffer) -> str:
    return f"history{buffer.signal}"


def _place(buffer: Buffer) -> str:
    if buffer.lookback:
        return f"&{_history(buffer)}"
    return f"Scratch{{{buffer.place}}}" if buffer.planar else buffer.place


def _term(term: Term) -> str:
    return _place(term.buffer) if term.product is None else f"layer{term.product}.on({_place(term.buffer)})"
