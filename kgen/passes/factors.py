"""Outputs that are a product of operands times a function of one value, as up * silu(gate) is.

Such a function is fitted whole. The fit may err as if its argument had moved a little, since the contract's
unit allows for that where some operand acts through the argument alone.
"""

import math
from typing import Any

from flint import arb

from kgen.certify import sampling
from kgen.certify.contract import Contract
from kgen.ir.graph import substitute, walk
from kgen.ir.node import Node, const, var
from kgen.ir.ops import Op
from kgen.numerics import balls
from kgen.passes.guard import Factor, is_tight
from kgen.passes.parts import lower_univariate
from kgen.plan.expand import expand
from kgen.search.landmarks import find_landmarks
from kgen.symbolic.algebra import ADDITIVE, Product
from kgen.symbolic.conditionals import undefined
from kgen.symbolic.differentiate import differentiate
from kgen.symbolic.hazards import by_squaring
from kgen.symbolic.parts import Part, find_parts
from kgen.targets.machine import Machine

_FACTOR = var("the factor")
_MOST_ROUNDOFFS = 64  # a looser fit saves next to nothing
_LEAST_REACH, _MOST_REACH = 2.0**5, 2.0**20
_SPLITS = 8  # of a binade


def fitted_factor(body: Node, m: Machine, contract: Contract) -> Factor | None:
    """`body` has machine selects. None if it has no such form, or if no fit is proved on every float."""
    is_masked = body.op is Op.SELECT and body.args[1] is const(math.nan)
    formula, hidden = (body.args[2], body.args[:1]) if is_masked else (body, ())
    # Step by step, a tight bound often takes float64, and a core without vectors is slow at any rate.
    is_eager = is_tight(contract) or (m.target.is_scalar and not contract.order)
    parts = [part for part in find_parts(formula) if _gains_by_a_fit(part, is_eager)]
    if len(parts) != 1:
        return None
    (part,), product = parts, Product.of(_arm_with_factor(substitute(formula, {parts[0].node: _FACTOR})))
    others = {base: power for base, power in product.powers.items() if base.variables and base is not _FACTOR}
    if product.powers.get(_FACTOR) != 1 or any(base.op is not Op.VAR for base in others):
        return None
    roundings = _roundings(part.argument, set(others))
    if roundings is None:
        return None
    # The unit is no less than the roundoff of the result, and than what that of the argument does to it.
    # With an operand outside the argument, it is no less than their sum.
    adds_up = any(base.value not in part.argument.variables for base in others)
    steps = sum(map(abs, others.values())) + 2 * (len(product.powers) > len(others) + 1)
    steps += 0 if abs(math.frexp(product.constant)[0]) == 0.5 else 2
    bound = min(contract.relative_bound * (1 - 2.0**-5), _MOST_ROUNDOFFS)
    # The last rounding is half an ULP, which is half a unit.
    own = bound - steps - 1 / 4 - (0 if adds_up else roundings - min(steps, 1) / 2)
    moved = bound - roundings if adds_up else own
    reach, least = math.inf, 0.0
    if own < 2 or (roundings and not _waves(part.function) and _turns_sharply(part.function, roundings, m)):
        return None
    for least in (0, 2**6 * m.dtype.epsilon, 2**12 * m.dtype.epsilon) if _waves(part.function) else ():
        if (reach := _reach(part.function, roundings * m.dtype.epsilon / 2, least, m)) >= _LEAST_REACH:
            break
    if reach < _LEAST_REACH:
        return None
    allowance = own, moved / 2 if roundings else moved, adds_up
    known = {var(name): var(name, m.dtype) for name in part.argument.variables}
    asked = Contract(m.dtype, units=own, inner=allowance)
    output = lower_univariate(part.function, expand(part.argument, m, known), m, asked)
    if not output:
        return None
    return Factor(formula, hidden, part, output.node, own, own * asked.floor, output.notes, reach, least)


def _arm_with_factor(formula: Node) -> Node:
    """Of a choice that does not depend on the factor, and whose other arm is an operand or a number."""
    if formula.op is Op.SELECT and _FACTOR.value not in formula.args[0].variables:
        other, arm = sorted(formula.args[1:], key=lambda arm: _FACTOR.value in arm.variables)
        return formula if other.args or other is _FACTOR else arm
    return formula


def _turns_sharply(function: Node, roundings: int, m: Machine) -> bool:
    """Whether rounding the argument can do more than its slope says, as beside a double root or a kink.

    One rounding never crosses a landmark that is itself a float.
    """
    slope, blur = differentiate(function, "x"), roundings * m.dtype.epsilon / 2
    grid, floor = sampling.line(m.dtype, 0, 1), arb(Contract(m.dtype).floor)
    marks = [mark for f in (function, slope) for mark in find_landmarks(f, undefined(f), grid, m.dtype)]

    def is_sharp(x: Any) -> bool:
        values = balls.evaluate([function, slope], {"x": [x, x - x * blur, x + x * blur]})
        (y, *beside), steepness = values[function], abs(x * values[slope][0])
        unit = (abs(y).max(steepness) * m.dtype.epsilon / 2).max(floor)
        return any(abs(each - y) > steepness * blur + unit / 8 for each in beside)

    with balls.precision(512):
        crossed = [
            mark.ball for mark in marks if mark.nearest and (roundings > 1 or mark.ball != mark.nearest)
        ]
        return any(is_sharp(x + x * hair) for x in crossed for hair in (-(2.0**-80), 2.0**-80))


def _reach(function: Node, blur: float, least: float, m: Machine) -> float:
    """The size of argument up to which a relative error `blur` in it acts through the slope alone.

    The unit allows only for that. Beside a double root, or far out on a wave, the curvature counts too.
    Results below `least` times the argument's square are left out.
    """
    slope = differentiate(function, "x")
    roots = [function, slope, differentiate(slope, "x")]

    def is_flat(x: Any, splits: int) -> bool:
        y, dy, bend = map(balls.evaluate(roots, {"x": [x * (1 + arb(0, blur))]}).__getitem__, roots)
        unit = max(y[0].abs_lower(), (x * dy[0]).abs_lower(), (least / 2 * x * x).abs_lower())
        unit *= m.dtype.epsilon / 2
        if abs(bend[0]) * (x * blur) ** 2 / 2 <= unit / 8:
            return True
        half = x.rad() / 2
        return splits > 0 and all(is_flat(arb(x.mid() + side * half, half), splits - 1) for side in (-1, 1))

    reach = 2.0**-20
    with balls.precision(128):
        while reach < _MOST_REACH and all(
            is_flat(arb(side * 1.5 * reach, reach / 2), _SPLITS) for side in (-1, 1)
        ):
            reach *= 2
    return reach


def _waves(function: Node) -> bool:
    return any(node.op is Op.CALL and node.variables and node.value.periodic for node in walk([function]))


def _roundings(argument: Node, outside: set[Node]) -> int | None:
    """Those of the argument, if the unit holds what one of them does to the result."""
    product = Product.of(argument)
    parts = [base.args if base.op in ADDITIVE else (base,) for base in product.powers]
    operands = [operand for part in parts for operand in part]
    if product.constant != 1 or any(x.op is not Op.VAR for x in operands) or len({*operands}) < len(operands):
        return None
    # The operands of a sum move it, between them, by no less than its own rounding does.
    if not any(outside.isdisjoint(part) for part in parts):
        return None
    powers = product.powers.values()
    return sum(abs(power) * len(part) for power, part in zip(powers, parts, strict=True)) - (max(powers) > 0)


def _gains_by_a_fit(part: Part, is_eager: bool) -> bool:
    """A lone exponential is as quick as a fit. Beside a double root, a rounded argument is not excused."""
    function = part.function
    steps = walk([function if is_eager else by_squaring(function)])
    calls = [node for node in steps if node.op is Op.CALL and node.variables]
    squared = [base for base, power in Product.of(function).powers.items() if power > 1]
    if (_waves(function) and not is_eager) or any(base.op in ADDITIVE for base in squared):
        return False
    if is_eager and any(
        part.argument.args or call.value.definition for call in calls
    ):  # it would round often
        return True
    return len(calls) > 1 or (
        bool(calls) and (len(Product.of(function).powers) > 1 or function.op in ADDITIVE)
    )
