"""A plain evaluator of formulas, for testing the front end without a compiler."""

import math
import operator

from flint import arb

from kgen.frontend import define
from kgen.ir.graph import fold
from kgen.ir.ops import Op

_RULES = {
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.DIV: lambda a, b: a / b if b else math.nan,
    Op.NEG: operator.neg,
    Op.ABS: abs,
    Op.MIN: min,
    Op.MAX: max,
    Op.LT: operator.lt,
    Op.LE: operator.le,
    Op.EQ: operator.eq,
    Op.ISNAN: math.isnan,
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.NOT: operator.not_,
    Op.SELECT: lambda condition, a, b: a if condition else b,
    Op.DETACH: lambda a: a,
}


def values(definition, *point):
    """The results at one point, a double at each step. Untaken arms may be NaN."""
    given = definition.defaults | dict(zip(definition.arguments, point, strict=False))

    def rule(node, operands):
        if node.op is Op.VAR:
            return float(given[node.value])
        if node.op in (Op.CONST, Op.TRUTH):
            return node.value if node.op is Op.TRUTH else float(node.value)
        if node.op is Op.CALL:
            finite = all(map(math.isfinite, operands))
            return float(node.value.exact(*map(arb, operands))) if finite else math.nan
        return _RULES[node.op](*operands)

    results = fold(definition.formulas, rule)
    return [results[formula] for formula in definition.formulas]


def formula(source, args=None):
    (only,) = define(source, args).formulas
    return only
