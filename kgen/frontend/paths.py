"""Python's `if` on a traced value: run the function once for each path, and join the paths by selects."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, TypeAlias

from kgen.errors import KgenError
from kgen.frontend.facts import Facts, question_of
from kgen.frontend.merging import Arm, Branch, merge
from kgen.frontend.notes import Notes
from kgen.ir.node import Node

MAX_OPERATIONS = 100_000
MAX_PATHS = 4096
# Steps count repeated work too. These two only keep a refusal from taking long.
_MAX_STEPS_ON_A_PATH = 5 * MAX_OPERATIONS
_MAX_STEPS = 30_000_000

_LOOP = "Does a loop's end depend on an argument? Give it a fixed count, and use kgen.where to stop updating"

Site: TypeAlias = tuple[CodeType, int]  # an instruction

current: ContextVar[Trace | None] = ContextVar("trace", default=None)


def active() -> Trace:
    trace = current.get()
    if trace is None:
        raise KgenError("a traced value is used after its function has returned")
    return trace


@dataclass(eq=False)
class _Fork(Branch):
    # The fork before this one, and the answer there that leads here.
    origin: tuple[_Fork, bool] | None = field(default=None, repr=False)


class Trace:
    """The state of one function's tracing. It lives in a context variable, so threads do not share it."""

    def __init__(self, is_plain: bool = False) -> None:
        self.is_plain = (
            is_plain  # the function is being run on plain numbers, to be compared with its formula
        )
        self.notes = Notes()
        self.longest = 0  # the most steps on one path
        self.site: Site | None = None  # of the latest `if` on this path
        self._results: dict[tuple[Any, ...], Any] = {}
        self._forks: list[_Fork] = []
        # Oldest first, so that a formula with too many paths shows it after few runs.
        self._untried: deque[tuple[_Fork, bool] | None] = deque([None])
        self._steps = 0

    def explore(self, run: Callable[[], tuple[Node, ...]]) -> tuple[Node, ...]:
        token = current.set(self)
        try:
            while self._untried:
                self._start(self._untried.popleft())
                before = self._steps
                self._arrive(run())
                self.longest = max(self.longest, self._steps - before)
                if self._script:
                    raise self._unrepeatable()
        finally:
            current.reset(token)
        return merge(self._root, self._forks)

    def step(self, *call: Any) -> Any:
        """`call[0](*call[1:])`, remembered, since each path repeats most of the one before."""
        self._steps += 1
        if self._steps > self._last_step:
            raise self._too_long()
        result = self._results.get(call)
        if result is None:
            result = self._results[call] = call[0](*call[1:])
        return result

    def decide(self, condition: Node, site: Site) -> bool:
        """Whether `condition` holds on this path."""
        self.site = site
        question = self.step(question_of, condition)
        answer = self._facts.answer(question)
        if answer is None:
            answer = self._replay(condition) if self._script else self._fork(condition, site)
            self._facts.learn(question, answer)
            self._habits[site] = answer
        return answer

    def unused(self) -> list[Node]:
        """What was computed, and never used by a later step."""
        used = {operand for call in self._results for operand in call if isinstance(operand, Node)}
        return [node for node in self._results.values() if isinstance(node, Node) and node not in used]

    def _start(self, end: tuple[_Fork, bool] | None) -> None:
        self._place = end
        self._script: list[tuple[_Fork, bool]] = []
        while end:
            self._script.append(end)
            end = end[0].origin
        self._facts = Facts()
        self._habits: dict[Site, bool] = {}
        self._last_step = min(self._steps + _MAX_STEPS_ON_A_PATH, _MAX_STEPS)
        self._forks_before = len(self._forks)
        self.site = None

    def _replay(self, condition: Node) -> bool:
        fork, answer = self._script.pop()
        if fork.condition is not condition:
            raise self._unrepeatable()
        return answer

    def _fork(self, condition: Node, site: Site) -> bool:
        if len(self._forks) + 1 >= MAX_PATHS:
            looping = len(self._forks) - self._forks_before > MAX_PATHS // 8
            advice = (
                _LOOP if looping else "Each independent `if` doubles them. Use kgen.where, which adds none"
            )
            raise KgenError(f"there are more than {MAX_PATHS:,} paths through its `if`s. {advice}")
        fork = _Fork(condition, origin=self._place)
        self._forks.append(fork)
        self._arrive(fork)
        # The answer that led back to this `if` is tried again, so an endless loop shows on an early run.
        answer = self._habits.get(site, True)
        self._untried.append((fork, not answer))
        self._place = fork, answer
        return answer

    def _arrive(self, arm: Arm) -> None:
        if self._place:
            self._place[0].arms[self._place[1]] = arm
        else:
            self._root = arm

    def _too_long(self) -> KgenError:
        if self._steps > _MAX_STEPS:
            return KgenError(f"its paths take more than {_MAX_STEPS:,} steps in all. Use kgen.where for `if`")
        return KgenError(f"there are more than {MAX_OPERATIONS:,} operations. {_LOOP}")

    def _unrepeatable(self) -> KgenError:
        return KgenError(
            "it tests other conditions when it is run again, and it is run once for each path through its "
            "`if`s. Move random numbers and changing state out of it"
        )
