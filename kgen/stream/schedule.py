"""A graph as a sequence of loops over a chunk of samples, and the buffers between them.

Convolutions want their signals planar, with vectors along time, where no width wastes a lane. Cells want
them interleaved. The other layers follow their source, and a signal is transposed where the two meet.

Planar layers share loops: one adds up products and plain signals, applies a function, and may add the
result to a running sum. So a layer of a WaveNet takes two loops. A signal that a convolution looks back on
is written straight into its history.
"""

from collections import defaultdict
from dataclasses import dataclass
from itertools import count, pairwise

from kgen.stream.graph import Graph, Node
from kgen.stream.layers.protocol import Role


@dataclass(eq=False)
class Buffer:
    """A signal in one layout. It lies in a history if it has a `lookback`, and otherwise at `place`."""

    signal: int
    channels: int
    planar: bool
    lookback: int = 0
    place: str = ""


@dataclass(frozen=True)
class Term:
    """A buffer, as it is or times the weights of node `product`."""

    buffer: Buffer
    product: int | None = None


@dataclass(eq=False)
class Step:
    """One loop. Without a `node`, it adds up its terms, or transposes its only one."""

    terms: list[Term]
    result: Buffer
    node: int | None = None
    then: int | None = None  # interleaved: a function that follows a product
    tally: tuple[Buffer, Buffer] | None = None  # planar: a running sum, before and after it gets the result

    @property
    def reads(self) -> list[Buffer]:
        return [term.buffer for term in self.terms] + ([self.tally[0]] if self.tally else [])

    @property
    def writes(self) -> list[Buffer]:
        return [self.result] + ([self.tally[1]] if self.tally else [])


class Schedule:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._readers: dict[int, list[int]] = defaultdict(list)
        self._buffers: dict[tuple[int, bool], Buffer] = {}
        self._pending: dict[int, list[Term]] = {}  # signals that their only reader computes on its way
        self.steps: list[Step] = []

        planar = [any(node.layer.only_planar for node in graph.nodes)]  # of each signal
        for index, node in enumerate(graph.nodes):
            follows = node.layer.role is not Role.OTHER and any(planar[source] for source in node.sources)
            planar.append(node.layer.only_planar or follows)
            for source in node.sources:
                self._readers[source].append(index)
        self.planar = planar[1:]  # of each node

        self._new(0, planar=False).place = "x"
        for index, node in enumerate(graph.nodes):
            (self._add_planar if self.planar[index] else self._add_interleaved)(index, node)
        self._buffer(len(graph.nodes), planar=False).place = "y"
        self._fold_tallies()
        self.histories = [buffer for _, buffer in sorted(self._buffers.items()) if buffer.lookback]
        self.slots = self._share_scratch()

    def _add_interleaved(self, index: int, node: Node) -> None:
        terms = [Term(self._buffer(source, planar=False)) for source in node.sources]
        result, before = self._new(index + 1, planar=False), index - 1
        last = self.steps[-1] if self.steps else None
        is_unary = node.layer.role is Role.FUNCTION and node.layer.split == 1 and not node.weights
        after_product = last and last.node == before and self._graph.nodes[before].layer.role is Role.PRODUCT
        if last and is_unary and after_product and self._only_reader(before) is node:
            last.then, last.result = index, result
        else:
            self.steps.append(Step(terms, result, index))

    def _add_planar(self, index: int, node: Node) -> None:
        role, reader = node.layer.role, self._only_reader(index)
        if role is Role.PRODUCT:
            buffer = self._buffer(node.sources[0], planar=True)
            buffer.lookback = max(buffer.lookback, node.layer.lookback)
            terms = [Term(buffer, index)]
        else:
            terms = [term for source in node.sources for term in self._terms(source)]
        # A sum does not wait for the next sum: a chain of them would keep all of its terms in the cache.
        if reader and (role, reader.layer.role) in _SHARED:
            self._pending[index + 1] = terms
            return
        self.steps.append(
            Step(terms, self._new(index + 1, planar=True), index if role is Role.FUNCTION else None)
        )

    def _fold_tallies(self) -> None:
        """A sum of the latest result and another signal moves into the loop before, if it has no history."""
        for last, step in pairwise(list(self.steps)):
            others = [term for term in step.terms if term != Term(last.result)]
            is_sum = (
                step.node is None and len(step.terms) == 2 and len(others) == 1 and others[0].product is None
            )
            if is_sum and last.node is not None and not (others[0].buffer.lookback or step.result.lookback):
                last.tally = others[0].buffer, step.result
                self.steps.remove(step)

    def _only_reader(self, index: int) -> Node | None:
        """Of a node's result, if it has just one, in the same layout."""
        match self._readers[index + 1]:
            case [reader] if self.planar[reader] == self.planar[index]:
                return self._graph.nodes[reader]
        return None

    def _terms(self, signal: int) -> list[Term]:
        return self._pending.pop(signal, None) or [Term(self._buffer(signal, planar=True))]

    def _buffer(self, signal: int, planar: bool) -> Buffer:
        if (signal, planar) not in self._buffers:
            self.steps.append(Step([Term(self._buffers[signal, not planar])], self._new(signal, planar)))
        return self._buffers[signal, planar]

    def _new(self, signal: int, planar: bool) -> Buffer:
        self._buffers[signal, planar] = Buffer(signal, self._graph.channels[signal], planar)
        return self._buffers[signal, planar]

    def _share_scratch(self) -> int:
        """Gives each buffer that has no place the first slot that is free, and counts the slots."""
        last_use = {buffer: at for at, step in enumerate(self.steps) for buffer in step.reads + step.writes}
        busy_until: dict[int, int] = {}
        for at, step in enumerate(self.steps):
            for buffer in step.writes:
                if not buffer.place and not buffer.lookback:
                    slot = next(slot for slot in count() if busy_until.get(slot, -1) < at)
                    buffer.place, busy_until[slot] = f"scratch[{slot}]", last_use[buffer]
        return len(busy_until)


_SHARED = {(Role.PRODUCT, Role.SUM), (Role.PRODUCT, Role.FUNCTION), (Role.SUM, Role.FUNCTION)}
