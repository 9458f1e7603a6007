"""What the passes are asked for, and what they give back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any

from kgen.ir.dtypes import DTYPES, DType
from kgen.ir.graph import walk
from kgen.ir.node import Node, apply
from kgen.ir.ops import Op
from kgen.ir.target import Target


@dataclass(frozen=True)
class Request:
    """Everything that decides a kernel.

    The kernel's inputs are `operands`. It has an output for each of `derivatives` and, within that, for each
    of `formulas`. With `vjp`, one upstream gradient for each formula comes before the operands, and there is
    one output for each of `derivatives`: the sum over the formulas of upstream gradient times derivative.
    """

    formulas: tuple[Node, ...]
    operands: tuple[str, ...]
    dtype: DType
    target: Target
    # The names to differentiate by, in turn: () is the value, and ("x", "x") a second derivative.
    derivatives: tuple[tuple[str, ...], ...] = ((),)
    # Arguments that are compiled in, after differentiating. With `operands`, they cover every variable.
    constants: tuple[tuple[str, Node], ...] = ()
    vjp: bool = False
    tolerance: float | None = None  # of max(1, abs(exact)); None asks for the accuracy contract
    latency: bool = False
    units: float | None = None  # the bound on a value's error; None asks for the default
    # For each formula, names that it alone is differentiated by, before `derivatives`.
    partials: tuple[tuple[str, ...], ...] = ()

    def names(self, derivative: tuple[str, ...], index: int) -> tuple[str, ...]:
        """All that the formula at `index` is differentiated by, in an output for `derivative`."""
        return (*self.partials[index], *derivative) if self.partials else derivative

    @property
    def digest(self) -> str:
        formulas = [formula.digest for formula in self.formulas]
        constants = [(name, node.digest) for name, node in self.constants]
        content = vars(self) | {"formulas": formulas, "constants": constants}
        return blake2b(repr(content).encode(), digest_size=16).hexdigest()


@dataclass(frozen=True)
class Kernel:
    """Machine operations from inputs to outputs, all of one type. Nodes in between may be wider."""

    inputs: tuple[Node, ...]  # VAR nodes with distinct names; an input may go unused
    outputs: tuple[Node, ...]
    dtype: DType
    target: Target
    labels: Mapping[Node, str] = field(default_factory=dict)  # what a node holds, such as "exp(-x)"

    def __reduce__(self) -> tuple[Any, ...]:
        """As a flat list of nodes, because pickle would recurse over a graph."""
        index = {node: i for i, node in enumerate(walk([*self.inputs, *self.outputs]))}
        rows = [
            (node.op, [index[arg] for arg in node.args], node.value, str(node.dtype), self.labels.get(node))
            for node in index
        ]
        ends = [[index[node] for node in nodes] for nodes in (self.inputs, self.outputs)]
        return _from_rows, (rows, ends, self.dtype.name, self.target)


def _from_rows(rows: list[Any], ends: list[list[int]], dtype: str, target: Target) -> Kernel:
    nodes: list[Node] = []
    labels = {}
    for op, args, value, lane_type, label in rows:
        nodes.append(Node(op, tuple([nodes[i] for i in args]), value, DTYPES[lane_type]))
        if label is not None:
            labels[nodes[-1]] = label
    inputs, outputs = (tuple(nodes[i] for i in indices) for indices in ends)
    return Kernel(inputs, outputs, DTYPES[dtype], target, labels)


@dataclass(frozen=True, eq=False, repr=False)
class Subroutine:
    """A long kernel of one input and one output, whose code stands once however often it is called."""

    name: str  # in the generated source
    kernel: Kernel

    def __repr__(self) -> str:
        return f"{self.name} {self.kernel.outputs[0].digest.hex()}"

    def __call__(self, x: Node) -> Node:
        return apply(Op.SUBROUTINE, x, value=self)


@dataclass(frozen=True)
class Verdict:
    """The worst error that was measured in one output."""

    output: str  # "value", "d/dx", ...
    error: float
    bound: float | None  # None where nothing is promised
    point: tuple[float, ...]
    samples: int

    @property
    def passed(self) -> bool:
        return self.bound is None or self.error <= self.bound

    def __str__(self) -> str:
        where = ", ".join(f"{coordinate:.17g}" for coordinate in self.point)
        bound = "no bound" if self.bound is None else f"bound {self.bound:g}"
        return f"{self.output}: {self.error:.3g} units at ({where}), {bound}, {self.samples:,} inputs"


@dataclass(frozen=True)
class Report:
    """What the passes did, and how accurate the result is. Plain data, so it can be cached as JSON."""

    notes: tuple[str, ...]
    verdicts: tuple[Verdict, ...]

    def __str__(self) -> str:
        return "\n".join([*self.notes, *map(str, self.verdicts)])
