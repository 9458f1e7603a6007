"""Cuts a long kernel into stages, each of which gets a short loop of its own (loop fission).

A processor looks only about a hundred operations ahead. In one loop over a long chain of operations that
is too little to overlap the next vectors, and most units idle. The short chain of a stage overlaps well.
"""

import math
from collections import defaultdict
from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kgen.codegen.schedule import Branch, Step, operands, results, schedule
from kgen.ir.node import Node
from kgen.targets.cost import latency

_CYCLES = 50  # of the longest chain in a stage, on average
_LEEWAY = 12  # cycles by which a cut may move, to where fewer values cross it


@dataclass(frozen=True)
class Stage:
    """What a stage takes from earlier ones, and what it computes for later ones."""

    takes: tuple[Node, ...]
    gives: tuple[Node, ...]


class Staging(NamedTuple):
    """The stages of the paths in paths.py. A path that has none is left to the whole function."""

    usual: Sequence[Stage] = ()
    queued: Sequence[Stage] = ()
    shortcut: Sequence[Stage] = ()  # it is short, so one at most


UNSTAGED = Staging()


def stages(roots: Sequence[Node], known: Container[Node]) -> list[Stage]:
    """The last stage gives the `roots`."""
    left = schedule(roots, known)
    maker = {node: step for step in left for node in results(step)}
    users: dict[Step, list[Step | None]] = defaultdict(list)  # None stands for the caller
    for user, needed in [*((step, operands(step)) for step in left), (None, roots)]:
        for node in filter(maker.__contains__, needed):
            users[maker[node]].append(user)
    before = {step: [maker[node] for node in operands(step) if node in maker] for step in left}
    to_go = _chains(reversed(left), users)

    cut, done = [], set[Node]()
    for later in range(round(max(to_go.values(), default=0) / _CYCLES) - 1, 0, -1):
        so_far, longest = _chains(left, before), max(to_go[step] for step in left)
        share = longest / (later + 1)
        late = {step for step in left if so_far[step] > share + _LEEWAY}
        early = {step for step in left if to_go[step] > longest - share + _LEEWAY} - late
        taken = _narrowest(left, users, early, late)
        own, left = [step for step in left if step in taken], [step for step in left if step not in taken]
        needed_later = {*roots, *(node for step in left for node in operands(step))}
        gives = [node for step in own for node in results(step) if node in needed_later]
        cut.append(Stage(_among(done, (n for step in own for n in operands(step))), tuple(gives)))
        done.update(gives)
    takes = _among(done, [*(node for step in left for node in operands(step)), *roots])
    return [*(stage for stage in cut if stage.gives), Stage(takes, tuple(roots))]


def _among(wanted: Container[Node], nodes: Iterable[Node]) -> tuple[Node, ...]:
    return tuple(dict.fromkeys(node for node in nodes if node in wanted))


def _chains(order: Iterable[Step], links: Mapping[Step, Sequence[Step | None]]) -> dict[Step | None, float]:
    """For each step, the cycles of the longest chain that it ends."""
    cycles: dict[Step | None, float] = {}
    for step in order:
        own = 0 if isinstance(step, Branch) else latency(step)
        cycles[step] = own + max((cycles.get(other, 0) for other in links[step]), default=0)
    return cycles


def _narrowest(
    steps: Sequence[Step], users: Mapping[Step, Sequence[Step | None]], early: set[Step], late: set[Step]
) -> Container[Hashable]:
    """The steps before the cut that the fewest values cross: a minimum cut, by Ford and Fulkerson."""
    room: dict[Hashable, dict[Hashable, float]] = defaultdict(dict)

    def connect(a: Hashable, b: Hashable, capacity: float = math.inf) -> None:
        room[a][b] = capacity
        room[b].setdefault(a, 0)

    for step in (step for step in steps if step not in late):
        connect(step, (step, "value"), sum(1 + node.is_condition for node in results(step)))
        if step in early:
            connect("source", step)
        for user in users[step]:
            connect((step, "value"), None if user in late else user)
            if user and user not in late:
                connect(user, step)  # no step comes before its operand
    while True:
        came_from: dict[Hashable, Hashable] = {"source": "source"}
        queue: list[Hashable] = ["source"]
        for a in queue:
            reached = [b for b, capacity in room[a].items() if capacity and b not in came_from]
            came_from |= dict.fromkeys(reached, a)
            queue += reached
            if None in came_from:
                break
        else:
            return came_from
        b = None
        while b != "source":
            room[a := came_from[b]][b] -= 1
            room[b][a] += 1
            b = a
