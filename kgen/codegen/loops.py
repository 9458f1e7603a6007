"""The loops around a vector function."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from kgen.codegen.literals import C_TYPES
from kgen.codegen.paths import queued_path, shortcut_path, usual_path
from kgen.codegen.ports import Access, Port
from kgen.codegen.schedule import Branch, count_operations, deferred_lanes, schedule, uniform_terms
from kgen.codegen.stages import UNSTAGED, Stage, Staging, stages
from kgen.codegen.templating import render
from kgen.ir.kernel import Kernel
from kgen.ir.node import Node

_LIGHT_KERNEL = 12  # operations; up to here the cache is the limit, and prefetching helps
_MOST_NAMED_ARRAYS = 64  # more are looped over
_CHEAP_MASK = 5  # operations; computing it again for the queue costs less than storing it for every vector
_SHORT_KERNEL = 32  # operations; up to here, interleaved vectors hide the latency
_WIDE_KERNEL = 1000  # operations; so many have enough that are independent
_LONG_KERNEL = 300  # operations; beyond this a second copy gains little, and doubles the time to compile
_LONG_GUARDED_KERNEL = 3000  # only the second copy queues the lanes that a guard rejects


@dataclass(frozen=True)
class Operand:
    """A port, as the templates see it."""

    port: int
    index: int  # among the arrays, or among the uniform inputs
    element: str  # its C type in memory
    role: str  # "in", "uniform", "out", "sum" or "accumulate"

    @property
    def name(self) -> str:
        return f"{self.role}{self.index}"

    @property
    def pointer(self) -> str:
        return f"{'const ' * (self.role in ('in', 'uniform'))}{self.element}*"


class Loops:
    """Function templates that run a kernel on its ports. Kernels with like ports get the same text."""

    def __init__(self, kernel: Kernel, ports: Sequence[Port]) -> None:
        self.operands = _operands(ports, len(kernel.inputs))
        self.scalar = C_TYPES[kernel.dtype.name]
        self._kernel = kernel
        self._arrays = [operand for operand in self.operands if operand.role != "uniform"]
        self.names_arrays = len(self._arrays) <= _MOST_NAMED_ARRAYS
        # Narrower storage is converted a whole vector of floats at a time.
        narrow = self.scalar == "double" and any(array.element != "double" for array in self._arrays)
        self._least_vectors = 2 if narrow else 1

        self.uniform = [kernel.inputs[operand.port] for operand in self.operands if operand.role == "uniform"]
        known = {*kernel.inputs, *uniform_terms(kernel, self.uniform)}
        steps = schedule(kernel.outputs, known)
        branches = [step for step in steps if isinstance(step, Branch)]
        self._operations = count_operations(step for step in steps if isinstance(step, Node))
        self._defers = not all(branch.is_short for branch in branches)
        self._is_long = self._operations > (_LONG_GUARDED_KERNEL if kernel.programs else _LONG_KERNEL)
        self.staging = UNSTAGED
        if self.names_arrays and not self._is_long and self._operations < _WIDE_KERNEL:
            usual = stages(usual_path(kernel, known), known) if self._operations > _SHORT_KERNEL else []
            queued = queued_path(kernel, known) if kernel.programs else []
            shortcut = shortcut_path(kernel, known)
            self.staging = Staging(
                usual if len(usual) > 1 else (),
                stages(queued, known) if queued else (),
                [Stage((), tuple(shortcut))] if shortcut else (),
            )
        deferred = deferred_lanes(kernel.outputs, known, kernel.dtype)
        is_cheap = bool(deferred and len(schedule([deferred], known)) <= _CHEAP_MASK)
        self._asks_again = is_cheap and not (self.staging.usual or self.staging.shortcut)
        self._singly = self._defers and (bool(kernel.programs) or self._is_long)
        self._light = kernel.target.streams and self._operations <= _LIGHT_KERNEL
        # Kernels in one file share the loops of one name.
        traits = {"prefetching": self._light, "deferring": self._defers, "singly": self._singly}
        traits |= {"twice": bool(self.staging.queued), "in_stages": bool(self.staging.usual)}
        traits |= {"asking_again": self._asks_again, "with_shortcut": bool(self.staging.shortcut)}
        # Overloads alone would not do: an input that is not const would be taken for an output.
        inputs = sum(array.role == "in" for array in self._arrays)
        self._map = "_".join([f"map{inputs if inputs > 1 else ''}", *filter(traits.get, traits)])

    def map_definitions(self) -> list[str]:
        stored = [array for array in self._arrays if array.role == "out"]
        sums = [array for array in self._arrays if array.role == "sum"]
        streams = self._kernel.target.streams and not sums
        # Queued lanes go through the long paths, whose latency a second vector hides.
        one = self._group(2 if self._defers and not self._singly else 1)
        shared = {
            "arrays": self._arrays,
            "sums": sums,
            "one": one,
            "name": self._map,
            "pads": self._defers,
            "scalar": self.scalar,
        }
        definitions = [render("range.cpp.j2", **shared)]
        if self._is_long:
            return definitions
        queue = f"{self._map}_queue" if self.staging.queued else None
        if queue:
            roles = [
                replace(a, element=self.scalar, role="in" if a.role == "in" else "out") for a in self._arrays
            ]
            plain = dict.fromkeys(
                ("stored", "sums", "streams", "light", "queue", "asks_again", "shortcut"), ()
            )
            own = {"name": queue, "arrays": roles, "defers": True, "staged": True, "is_queue": True}
            definitions.append(render("map.cpp.j2", **shared | plain | own))
        streams &= {array.element for array in stored} == {self.scalar}
        options = {"stored": stored, "streams": streams, "defers": self._defers, "light": self._light}
        options |= {
            "staged": bool(self.staging.usual),
            "queue": queue,
            "is_queue": False,
            "asks_again": self._asks_again,
            "shortcut": bool(self.staging.shortcut),
        }
        return [*definitions, render("map.cpp.j2", **shared, **options)]

    def map_call(self, function: str, pointers: Sequence[str], count: str) -> str:
        """Runs `function` on `count` elements of each contiguous array."""
        arguments = ", ".join([function, *pointers])
        if self._is_long:
            return f"{self._map}_range({arguments}, 0, {count})"
        return f"{self._map}<{self._group(self._interleaved())}>({arguments}, {count})"

    def single_definition(self) -> str:
        """`single(function, inputs..., pointers to outputs...)`."""
        return render("single.cpp.j2", operands=self._arrays, vector=self._group(1))

    def _interleaved(self) -> int:
        """Enough vectors to hide latency, but few enough for the registers."""
        if self.staging.usual:
            return 1
        roomy = self._kernel.target.registers == 32
        if self._operations <= (40 if roomy else 24 if self._defers else 32):
            return 4
        return 2 if self._operations <= 150 or (self._defers and not self._kernel.programs) else 1

    def _group(self, vectors: int) -> str:
        depth = max(vectors, self._least_vectors).bit_length() - 1
        return f"{'Pair<' * depth}F{self._kernel.dtype.bits}{'>' * depth}"


def _operands(ports: Sequence[Port], inputs: int) -> list[Operand]:
    operands, arrays, uniforms = [], itertools.count(), itertools.count()
    for place, port in enumerate(ports):
        role = port.access.value if port.access is not Access.EACH else "in" if place < inputs else "out"
        element = "double" if role in ("sum", "accumulate") else C_TYPES[port.storage]
        operands.append(Operand(place, next(uniforms if role == "uniform" else arrays), element, role))
    return operands
