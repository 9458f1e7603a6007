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

_WIDTH, _WINDOW = 4, 100  # the operations that a processor starts in a cycle, and that can wait
_DISPATCH = 4  # cycles that each waits at least
_SHORTEST, _LONGEST = 36, 200  # cycles of a chain: a shorter one is not cut, and a longer one is halved
_SHARES = 0.5, 0.33, 0.67  # of the chain, at which a cut is tried
_GAIN = 0.95  # the share of the time that a cut has to get below
_LEEWAY = 8  # cycles by which a cut may move, to where fewer values cross it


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
    steps = schedule(roots, known)
    cut, done = [], set[Node]()
    *earlier, last = parts = _Flow(steps, roots).split(steps)
    for place, own in enumerate(earlier, 1):
        needed_later = {*roots, *(node for part in parts[place:] for step in part for node in operands(step))}
        gives = [node for step in own for node in results(step) if node in needed_later]
        cut.append(Stage(_among(done, (node for step in own for node in operands(step))), tuple(gives)))
        done.update(gives)
    takes = _among(done, [*(node for step in last for node in operands(step)), *roots])
    return [*(stage for stage in cut if stage.gives), Stage(takes, tuple(roots))]


class _Flow:
    """Which steps wait for which. None stands for the caller."""

    def __init__(self, steps: Sequence[Step], roots: Sequence[Node]) -> None:
        maker = {node: step for step in steps for node in results(step)}
        self._before = {step: [maker[node] for node in operands(step) if node in maker] for step in steps}
        self._users: dict[Step, list[Step | None]] = defaultdict(list)
        for user, needed in [*((step, operands(step)) for step in steps), (None, roots)]:
            for node in filter(maker.__contains__, needed):
                self._users[maker[node]].append(user)

    def split(self, steps: list[Step]) -> list[list[Step]]:
        """In two, and so on for as long as that saves time."""
        longest = max(_chains(steps, self._before).values(), default=0)
        if longest < _SHORTEST:
            return [steps]
        shares = _SHARES[:1] if longest > _LONGEST else _SHARES
        options = [self._halves(steps, share * longest) for share in shares]
        best = min(options, key=lambda halves: sum(map(self._cycles, halves)))
        if not all(best) or sum(map(self._cycles, best)) > _GAIN * self._cycles(steps):
            return [steps]
        return [part for half in best for part in self.split(half)]

    def _halves(self, steps: list[Step], cycles: float) -> tuple[list[Step], list[Step]]:
        """Cut about so many `cycles` into the longest chain."""
        so_far, to_go = _chains(steps, self._before), _chains(reversed(steps), self._users)
        late = {step for step in steps if so_far[step] > cycles + _LEEWAY}
        most_to_go = max(to_go.values()) - cycles + _LEEWAY
        early = {step for step in steps if to_go[step] > most_to_go} - late
        users = {step: [user if user in so_far else None for user in self._users[step]] for step in steps}
        taken = _narrowest(steps, users, early, late)
        return [step for step in steps if step in taken], [step for step in steps if step not in taken]

    def _cycles(self, steps: Sequence[Step]) -> float:
        """Of one pass, which is limited by the units or, by Little's law, by the window."""
        ends = _chains(steps, self._before)
        stored = [step for step in steps if any(user not in ends for user in self._users[step])]
        waiting = sum(ends[step] + _DISPATCH for step in [*steps, *stored, *stored])
        return math.hypot((len(steps) + 2 * len(stored)) / _WIDTH, waiting / _WINDOW)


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
