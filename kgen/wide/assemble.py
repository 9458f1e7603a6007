"""From formulas to a wide program.

It tries the quick spelling, then the full one, and then takes limits: it moves the operands a hair in six
directions, twice in each. It returns as soon as every result is decided.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache, reduce
from operator import or_
from typing import TypeAlias

from kgen.functions.hints import roughly, truncated
from kgen.ir.dtypes import FLOAT64
from kgen.ir.evaluate import evaluate
from kgen.ir.graph import rewrite, substitute, walk
from kgen.ir.node import Node, const, select, truth, var
from kgen.ir.ops import COMPARISONS, Op
from kgen.numerics import balls
from kgen.plan.expand import expand
from kgen.symbolic.quotients import WIDE_BITS, spell_quotients
from kgen.symbolic.spellings import Spellings, unmoved
from kgen.targets.machine import Machine
from kgen.targets.records import PORTABLE
from kgen.wide import program as p
from kgen.wide.ball import FARTHEST
from kgen.wide.functions import on_balls
from kgen.wide.last_resort import Goal, Problem, directions

Parts: TypeAlias = tuple[float, float, float, float]

_NAN: Parts = (math.nan, 0, 0, FARTHEST)
_UNKNOWN: Parts = (0, 0, math.inf, 0)
# For the near and the nearer point: the bits by which a number moves, and the exponent that a zero gets.
_HAIRS = ((130, 2**28), (520, 2**31))


def assemble(outputs: Sequence[Spellings], problem: Problem) -> p.Program:
    code = _Code(len(problem.names) + len(outputs))
    operands, results = range(len(problem.names)), range(len(problem.names), code.size)
    current = {var(name): code.take() for name in problem.names}
    found = [(code.take(), code.take()) for _ in outputs]
    roots = [
        root for output in outputs for root in (output.holding_arms(output.with_limits), output.undefined)
    ]
    held = {var(unmoved(name)): slot for name, slot in zip(problem.names, operands, strict=True)}
    code.compute(roots, current | held, [slot for pair in found for slot in pair])
    code.rows.append((p.RETURN,))
    entry, goals = len(code.rows), [_parts_of_goal(goal) for goal in problem.goals]

    for operand, slot in zip(operands, current.values(), strict=True):
        code.step("operand", operand, operand)
        code.step("copy", slot, operand)
    if any(output.quick is not output.full for output in outputs):
        code.compute(
            [select(reduce(or_, each.hidden, truth(False)), math.nan, each.quick) for each in outputs],
            current,
            [y for y, _ in found],
        )
        for result, (y, _), goal in zip(results, found, goals, strict=True):
            code.step("settle", result, result, y, (0, 0, 0, 0), goal)
        code.rows.append((p.RETURN_IF_DECIDED,))
    code.rows.append((p.CALL,))
    for result, (y, undefined), goal in zip(results, found, goals, strict=True):
        code.step("settle", result, result, y, undefined, goal)
    code.rows.append((p.RETURN_IF_DECIDED,))

    limits = [(code.constant((math.nan, 0, p.DECIDED, 0)), code.take()) for _ in outputs]
    for direction in directions(len(operands)):
        for is_nearer, (bits, exponent) in enumerate(_HAIRS):
            for operand, slot, (weight, order, moves) in zip(
                operands, current.values(), direction, strict=True
            ):
                code.step(
                    "nudge",
                    slot,
                    operand,
                    (weight, moves * 2.0 ** -round(bits * order**0.25), 0, exponent * order),
                )
            code.rows.append((p.CALL,))
            for (y, undefined), (limit, near), goal in zip(found, limits, goals, strict=True):
                code.step("select", y if is_nearer else near, undefined, _NAN, y)
                if is_nearer:
                    code.step("approach", y, near, y)
                    code.step("meet", limit, limit, y, goal)
    for result, (limit, _), goal in zip(results, limits, goals, strict=True):
        code.step("conclude", result, result, limit, goal)
    rows = tuple((*row, *[0] * (p.ROW - len(row))) for row in [*code.rows, (p.RETURN,)])
    steps, constants = tuple(code.steps), tuple(code.constants.values())
    return p.Program(len(operands), len(outputs), code.size, steps, constants, rows, entry, problem.pickled())


class _Code:
    """Rows that are being written, and the slots that they use."""

    def __init__(self, reserved: int) -> None:
        self.size = reserved
        self.rows: list[tuple[int, ...]] = []
        self.steps: dict[str, int] = {}
        self.constants: dict[str, Parts] = {}
        self._numbers: dict[str, int] = {}
        self._free: list[int] = []

    def take(self) -> int:
        """A slot that nothing else uses, not even the called rows."""
        self.size += 1
        return self.size - 1

    def constant(self, parts: Parts, slot: int | None = None) -> int:
        slot = self.take() if slot is None else slot
        self.constants.setdefault(repr(parts), parts)
        self.rows.append((p.CONSTANT, slot, self._numbers.setdefault(repr(parts), len(self._numbers))))
        return slot

    def step(self, name: str, slot: int, *operands: int | Parts) -> int:
        slots = [x if isinstance(x, int) else self.constant(x, self._temporary()) for x in operands]
        self._free += [taken for taken, x in zip(slots, operands, strict=True) if not isinstance(x, int)]
        self.rows.append((self.steps.setdefault(name, p.FIRST_STEP + len(self.steps)), slot, *slots))
        return slot

    def compute(self, formulas: Sequence[Node], variables: dict[Node, int], places: Sequence[int]) -> None:
        """A slot is free again after the last use of what it holds."""
        roots = [_in_steps(spell_quotients(formula, WIDE_BITS, False)) for formula in formulas]
        nodes = walk(roots, stop=lambda node: not node.variables)
        last_use = {arg: node for node in nodes if node.variables for arg in node.args}
        slots, kept = dict(variables), {*roots, *variables}
        for node in nodes:
            if node not in slots:
                slots[node] = self._write(node, [slots[arg] for arg in node.args if node.variables])
                used = dict.fromkeys(node.args if node.variables else ())
                self._free += [slots[arg] for arg in used if last_use[arg] is node and arg not in kept]
        for root, place in zip(roots, places, strict=True):
            self.step("copy", place, slots[root])
        self._free += [slots[root] for root in dict.fromkeys(roots) if root not in variables]

    def _write(self, node: Node, args: list[int]) -> int:
        slot = self._temporary()
        if not node.variables:
            return self.constant(_parts_of_constant(node), slot)
        if node.op in COMPARISONS:
            return self.step(node.op.value, slot, *args, self.step("sub", slot, *args))
        if node.op is not Op.CALL:
            return self.step(node.op.value, slot, *args)
        if node.value is roughly:
            return self.step("middle", slot, *args)
        if node.value is truncated:
            return self.step("mul", slot, *args, (1, 0, 2.0**-100, 0))
        if on_balls(node.value):
            return self.step(p.CALL_PREFIX + node.value.name, slot, *args)
        return self.constant(_UNKNOWN, slot)

    def _temporary(self) -> int:
        return self._free.pop() if self._free else self.take()


@lru_cache(maxsize=1024)
def _in_steps(formula: Node) -> Node:
    """With the functions that have no step spelt by their definitions."""

    def rule(node: Node) -> Node | None:
        if node.op in (Op.MIN, Op.MAX):
            a, b = node.args
            return select(a < b if node.op is Op.MIN else b < a, a, b)
        if node.op is Op.CALL and node.variables and node.value.definition and not on_balls(node.value):
            standing = {var(f"argument {i}"): arg for i, arg in enumerate(node.args) if arg.variables}
            names = iter(standing)
            spelt = _in_steps(node.value.definition(*(next(names) if a.variables else a for a in node.args)))
            return substitute(spelt, standing)
        return None

    return rewrite(formula, rule)


def _parts_of_goal(goal: Goal) -> Parts:
    return goal.tolerance, goal.floor_exponent, goal.top_exponent, goal.at_a_cone


def _parts_of_special(node: Node) -> Parts:
    """Of a constant such as inf or log(0), which flint does not follow."""
    value = expand(node, Machine(FLOAT64, PORTABLE), {})
    number = float(evaluate([value], {}, PORTABLE)[0])
    return _parts_of_constant(const(number)) if math.isfinite(number) else (number, 0, 0, FARTHEST)


def _parts_of_constant(node: Node) -> Parts:
    value = balls.constant(node)
    if node.is_condition:
        return 0.5 if value is None else float(value), 0, 0, 0
    if not value.is_finite():
        return _parts_of_special(node)
    if value == 0:
        return 0, 0, 0, -FARTHEST
    with balls.precision(1024):
        mantissa, shift = abs(value.mid()).max(value.rad()).man_exp()
        exponent = int(shift) + int(mantissa).bit_length() - 1
        if abs(exponent) > 2**40:
            return _UNKNOWN
        scaled = value * balls.ball(Fraction(2)) ** -exponent
        high = float(scaled)
        low = float(scaled - high)
        return high, low, float((scaled - high - low).abs_upper()) * 1.001, exponent
