"""What the passes are asked for, and what they give back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import blake2b
from itertools import islice
from typing import Any

from kgen.ir.dtypes import DType
from kgen.ir.graph import as_rows, from_rows, walk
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
    units: tuple[float, float] | None = None  # the bound on a value's error in each type, or the default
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
    # For the mask of a RARELY, a dearer one that holds only where the slow sides equal the fast ones.
    excuses: Mapping[Node, Node] = field(default_factory=dict)

    @cached_property
    def programs(self) -> list[Any]:
        """The wide programs that it reruns lanes in."""
        return list(
            {node.value.key: node.value for node in walk(self.outputs) if node.op is Op.RERUN}.values()
        )

    @property
    def wide_steps(self) -> list[str]:
        return sorted({step for program in self.programs for step in program.steps})

    def __reduce__(self) -> tuple[Any, ...]:
        nodes = set(walk(self.outputs))
        labels = {node: label for node, label in self.labels.items() if node in nodes}
        groups = self.inputs, self.outputs, labels, self.excuses, self.excuses.values()
        rows, places = as_rows([node for group in groups for node in group])
        sizes = [len(group) for group in groups]
        return _unpickled, (rows, places, sizes, [*labels.values()], self.dtype, self.target)


def _unpickled(
    rows: list[Any], places: list[int], sizes: list[int], labels: list[str], dtype: DType, target: Target
) -> Kernel:
    roots = map(from_rows(rows).__getitem__, places)
    inputs, outputs, labelled, masks, excuses = (tuple(islice(roots, size)) for size in sizes)
    named, excused = dict(zip(labelled, labels, strict=True)), dict(zip(masks, excuses, strict=True))
    return Kernel(inputs, outputs, dtype, target, named, excused)


@dataclass(frozen=True, eq=False, repr=False)
class Subroutine:
    """A long kernel of one output, whose code stands once however often it is called."""

    name: str  # in the generated source
    kernel: Kernel

    def __repr__(self) -> str:
        return f"{self.name} {self.kernel.outputs[0].digest.hex()}"

    def __call__(self, *operands: Node) -> Node:
        return apply(Op.SUBROUTINE, *operands, value=self)


@dataclass(frozen=True)
class Verdict:
    """The worst error of one output: measured by a check, or bounded by a proof."""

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
        proved = [
            f"{each.output}: at most {each.error:.3g} units where it is proved"
            for each in self.verdicts
            if each.error
        ]
        return "\n".join([*self.notes, *proved])
