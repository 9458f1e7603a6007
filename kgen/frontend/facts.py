"""What the `if`s along one path settle, so that no impossible path is run.

After `x < 0` has failed, `x >= 0` holds: a comparison with a NaN makes the result NaN whatever comes next.
"""

import math
from typing import NamedTuple

from kgen.frontend.stepwise import steps
from kgen.functions.markers import by_type
from kgen.ir.dtypes import FLOAT32
from kgen.ir.graph import walk
from kgen.ir.node import Node
from kgen.ir.ops import Op

_BELOW, _SAME, _ABOVE = 1, 2, 4
_ANY = _BELOW | _SAME | _ABOVE
_ORDERINGS = {Op.LT: (_BELOW, _ABOVE), Op.LE: (_BELOW | _SAME, _ABOVE | _SAME), Op.EQ: (_SAME, _SAME)}


class Question(NamedTuple):
    """Whether `subject` stands to `other` in one of some orderings."""

    subject: Node
    other: Node | None
    orderings: int
    # A constant `other` as float32 has it. Thresholds that differ there differ in float64 too.
    threshold: float | None = None


def question_of(condition: Node) -> Question:
    if condition.op is Op.NOT:
        question = question_of(condition.args[0])
        return question._replace(orderings=_ANY & ~question.orderings)
    if condition.op not in _ORDERINGS:
        return Question(condition, None, _SAME)
    numbers = {arg: _number(arg) for arg in condition.args}
    subject, other = sorted(condition.args, key=lambda arg: (numbers[arg] is not None, arg.digest))
    orderings = _ORDERINGS[condition.op][subject is not condition.args[0]]
    return Question(subject, other, orderings, numbers[other])


def _number(node: Node) -> float | None:
    """A constant such as 2 or pi / 2, as float32 has it. None for what varies, if only with the type."""
    if node.variables or any(each.value is by_type for each in walk([node])):
        return None
    return FLOAT32.round(float(steps([node], {})[node]))


class Facts:
    def __init__(self) -> None:
        self._possible: dict[tuple[Node, Node | None], int] = {}
        self._low: dict[Node, float] = {}
        self._high: dict[Node, float] = {}

    def answer(self, question: Question) -> bool | None:
        """None if either answer is possible."""
        subject, other, orderings, threshold = question
        possible = self._possible.get((subject, other), _ANY)
        if threshold is not None:
            if threshold < self._low.get(subject, -math.inf):
                possible = _ABOVE
            elif threshold > self._high.get(subject, math.inf):
                possible = _BELOW
        return None if possible & orderings and possible & ~orderings else bool(possible & orderings)

    def learn(self, question: Question, answer: bool) -> None:
        """Record the answer to a question that was open."""
        subject, other, orderings, threshold = question
        possible = self._possible.get((subject, other), _ANY) & (orderings if answer else ~orderings)
        self._possible[subject, other] = possible
        if threshold is not None:
            if not possible & _BELOW:
                self._low[subject] = threshold
            if not possible & _ABOVE:
                self._high[subject] = threshold
