"""The steps that wide programs are made of, as kernels. Each is compiled once, for all formulas."""

import operator
from collections.abc import Callable
from functools import cache, partial

from kgen.ir.dtypes import FLOAT64
from kgen.ir.function import named
from kgen.ir.kernel import Kernel
from kgen.ir.node import equal, var
from kgen.ir.target import Target
from kgen.targets.machine import Machine
from kgen.wide import logic, results
from kgen.wide.ball import Ball
from kgen.wide.functions import on_balls
from kgen.wide.program import CALL_PREFIX

PARTS = ("high", "low", "radius", "exponent")
# The number of balls that each takes, and what it does.
_BASIC: dict[str, tuple[int, Callable[..., Ball]]] = {
    "copy": (1, lambda x: x),
    "neg": (1, operator.neg),
    "abs": (1, abs),
    "add": (2, operator.add),
    "sub": (2, operator.sub),
    "mul": (2, operator.mul),
    "div": (2, operator.truediv),
    "middle": (1, lambda x: Ball.raw(x.m, x.high, x.low, 0, x.exponent)),
    "lt": (3, partial(logic.compare, lambda sign: sign < 0)),
    "le": (3, partial(logic.compare, lambda sign: sign <= 0)),
    "eq": (3, partial(logic.compare, lambda sign: equal(sign, 0))),
    "is_nan": (1, logic.is_nan),
    "both": (2, logic.both),
    "either": (2, logic.either),
    "invert": (1, logic.invert),
    "select": (3, logic.choose),
    "operand": (1, results.operand),
    "settle": (4, results.settle),
    "nudge": (2, results.nudge),
    "approach": (2, results.approach),
    "meet": (3, results.meet),
    "conclude": (3, results.conclude),
}


def companions(name: str) -> list[str]:
    """The steps that are compiled together with this one."""
    return list(_BASIC) if name in _BASIC else [name]


@cache
def step_kernel(name: str, target: Target) -> Kernel:
    """From the parts of some balls to those of one."""
    m = Machine(FLOAT64, target)
    arity, step = _BASIC.get(name) or (1, on_balls(named(name.removeprefix(CALL_PREFIX))))
    assert step, f"{name} is no wide step"
    balls = [Ball(m, *(var(f"{letter}_{part}", FLOAT64) for part in PARTS)) for letter in "abcd"[:arity]]
    return Kernel(tuple(part for ball in balls for part in ball.parts), step(*balls).parts, FLOAT64, target)
