"""Packs like operations on one element into the lanes of vectors (superword-level parallelism).

One system of equations would leave all lanes but one idle, although it computes dozens of exponentials that
could go side by side. Each lane does just what the kernel would, so the bits are the same.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple, TypeAlias

from kgen.ir.dtypes import FLOAT64
from kgen.ir.graph import walk
from kgen.ir.node import Node, apply, const, select
from kgen.ir.ops import COMMUTATIVE, Op

_SWAPPABLE = COMMUTATIVE | {Op.FMA, Op.FMS, Op.FNMA}  # their first two operands
_FORESIGHT = 8  # steps; nodes that go on alike for so long are worth a shuffle to bring together
_MOST_OFFERS = 100
_ZERO, _ONE = const(0, FLOAT64), const(1, FLOAT64)


class Place(NamedTuple):
    """Where a value lies. A mask is kept as 0 or 1, so that it can change lanes."""

    vector: Node
    lane: int | None = None  # None if it fills them all


class _Offer(NamedTuple):
    node: Node
    args: tuple[Node, ...]
    sources: list[Node | None]


_Pack: TypeAlias = dict[Node, tuple[Node, ...]]  # nodes, each with its operands in the order that suits


def pack(roots: Sequence[Node], lanes: int) -> dict[Node, Place]:
    """Where each node lies, in a graph whose inputs fill all lanes."""
    return _Packer(roots, lanes).run()


def constant_lanes(numbers: Sequence[Node]) -> Node:
    if len(set(numbers)) == 1:
        return numbers[0]
    return Node(Op.LANES, (), ", ".join(f"{number.value:#x}u" for number in numbers), FLOAT64)


def as_mask(vector: Node) -> Node:
    return vector.args[0] if vector.op is Op.SELECT and vector.args[1:] == (_ONE, _ZERO) else vector > 0


class _Packer:
    """List scheduling: one node that is ready takes along those that need fewer shuffles than they save."""

    def __init__(self, roots: Sequence[Node], lanes: int) -> None:
        self.lanes, nodes = lanes, walk(roots)
        self.places = {node: Place(node) for node in nodes if not node.args}
        self.users: dict[Node, list[Node]] = defaultdict(list)
        for node in nodes:
            for arg in node.args:
                self.users[arg].append(node)
        self.height: dict[Node, int] = {}
        self.future: dict[Node, tuple[Hashable, ...]] = {}  # its kind, and those along its longest chain
        for node in reversed(nodes):
            user = max(self.users[node], key=self.height.__getitem__, default=None)
            self.height[node] = self.height[user] + 1 if user else 0
            self.future[node] = (_kind(node), *(self.future[user][:_FORESIGHT] if user else ()))
        # Both by their futures.
        self.waiting = Counter(self.future[node] for node in nodes if node.args)
        self.ready: dict[tuple[Hashable, ...], dict[Node, None]] = {}
        self._release(nodes)

    def run(self) -> dict[Node, Place]:
        while self.ready:
            members = self._gathered(self._next())
            self._emit(members)
            for node in members:
                del (alike := self.ready[self.future[node]])[node]
                if not alike:
                    del self.ready[self.future[node]]
            self._release(user for node in members for user in self.users[node])
        return self.places

    def _release(self, nodes: Iterable[Node]) -> None:
        for node in dict.fromkeys(nodes):
            if node not in self.places and all(arg in self.places for arg in node.args):
                self.ready.setdefault(self.future[node], {})[node] = None
                self.waiting[self.future[node]] -= 1

    def _next(self) -> Node:
        """The start of the longest chain, but best one that has no companions to wait for."""
        complete = [
            each for key, each in self.ready.items() if len(each) >= self.lanes or not self.waiting[key]
        ]
        return max(
            (node for each in complete or self.ready.values() for node in each), key=self.height.__getitem__
        )

    def _gathered(self, seed: Node) -> _Pack:
        members, future = {seed: seed.args}, self.future[seed]
        sources = [{source} for source in self._sources(seed.args)]

        def shuffles(offer: _Offer) -> float:
            """Half of one is forgiven if the node will go on in the seed's company."""
            added = sum(source not in known for source, known in zip(offer.sources, sources, strict=True))
            return added - (self.future[offer.node] == future) / 2

        rivals = [node for key, each in self.ready.items() if key[0] == future[0] for node in each]
        every = [_Offer(node, args, self._sources(args)) for node in rivals for args in _orders(node)]
        offers = sorted(every, key=shuffles)[:_MOST_OFFERS]
        while len(members) < self.lanes:
            best = min((offer for offer in offers if offer.node not in members), key=shuffles, default=None)
            if not best or shuffles(best) >= 1:
                break
            members[best.node] = best.args
            for source, known in zip(best.sources, sources, strict=True):
                known.add(source)
        return members

    def _sources(self, nodes: Sequence[Node]) -> list[Node | None]:
        """Constants can share a vector."""
        return [None if node.op is Op.CONST else self.places[node].vector for node in nodes]

    def _emit(self, members: _Pack) -> None:
        seed = next(iter(members))
        columns = [[self.places[arg] for arg in column] for column in zip(*members.values(), strict=True)]
        lanes: Sequence[int | None]
        if len(members) == 1:  # it fills all lanes, so that its users find it wherever they are
            lanes, vectors = [None], [self._spread(place) for [place] in columns]
        else:  # the lanes of an operand that is in one vector already, or else the first few
            kept = ([p.lane for p in column] for column in columns if len({p.vector for p in column}) == 1)
            lanes = next(
                (each for each in kept if len(set(each) - {None}) == len(members)), range(len(members))
            )
            vectors = [
                self._assembled({lane or 0: place for lane, place in zip(lanes, column, strict=True)})
                for column in columns
            ]
        args = [as_mask(v) if arg.is_condition else v for v, arg in zip(vectors, seed.args, strict=True)]
        vector = Node(seed.op, tuple(args), seed.value, seed.dtype)
        vector = select(vector, _ONE, _ZERO) if seed.is_condition else vector
        self.places |= {node: Place(vector, lane) for node, lane in zip(members, lanes, strict=True)}

    def _spread(self, place: Place) -> Node:
        return (
            place.vector if place.lane is None else self._assembled(dict.fromkeys(range(self.lanes), place))
        )

    def _assembled(self, wanted: dict[int, Place]) -> Node:
        """A vector that has these values in these lanes."""
        sources: dict[Node, dict[int, int]] = defaultdict(dict)  # for each, where lanes come from
        if numbers := {lane: p.vector for lane, p in wanted.items() if p.vector.op is Op.CONST}:
            filler = next(iter(numbers.values()))
            constants = constant_lanes([numbers.get(lane, filler) for lane in range(self.lanes)])
            sources[constants] = {lane: lane for lane in numbers}
        for lane, place in wanted.items():
            if lane not in numbers:
                sources[place.vector][lane] = lane if place.lane is None else place.lane
        queue = list(sources.items())
        if len(queue) == 1 and any(lane != origin for lane, origin in queue[0][1].items()):
            queue.append((queue[0][0], {}))
        while len(queue) > 1:  # as a tree, which is shallow
            (a, from_a), (b, from_b), *queue = queue
            origins = from_a | {lane: self.lanes + origin for lane, origin in from_b.items()}
            order = ", ".join(str(origins.get(lane, lane)) for lane in range(self.lanes))
            queue.append((apply(Op.PICK, a, b, value=order), {lane: lane for lane in origins}))
        return queue[0][0]


def _kind(node: Node) -> Hashable:
    return node.op, node.value


def _orders(node: Node) -> list[tuple[Node, ...]]:
    args = node.args
    return [args, (args[1], args[0], *args[2:])] if node.op in _SWAPPABLE else [args]
