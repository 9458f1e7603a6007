"""The error of a function's result, from what its record says."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from flint import arb

from kgen.certify.calls import accuracy
from kgen.ir.dtypes import DType
from kgen.ir.function import Function, Sensitivity
from kgen.ir.node import Node, equal
from kgen.ir.ranges import Range
from kgen.numerics.balls import precision
from kgen.passes.guard.estimate import NO_CHECKS, Arithmetic, Estimate
from kgen.passes.guard.terms import Terms


def called(
    rules: Arithmetic, record: Function, args: Sequence[Estimate], span: Range, relaxed: bool
) -> Estimate:
    """`span` is the result's range. A `relaxed` expansion also errs as if the argument had moved."""
    m, values = replace(rules.m, relaxed=relaxed), [arg.value for arg in args]
    _, error, shift = (each * 2**m.spare_bits for each in accuracy(record, m.dtype, m, scaled=True))
    y = record.expand(m, *values)
    scale = Terms.of(record.error_scale(m, y, *values), error) if record.error_scale else Terms()
    result = Estimate(y, rules.never, relative=Terms(error), absolute=scale, checks=NO_CHECKS)
    if shift:
        args = [replace(args[0], relative=args[0].relative + shift), *args[1:]]
    for place, arg in enumerate(args):
        if arg.is_exact:
            result = result.checked(*arg.checks)
        elif record.sensitivity:
            result = _carry(rules, arg, record.sensitivity[place], result, values)
        else:
            result = result.checked(rules.never)
    vanishes, fades, is_steep = _behaviour(record, m.dtype)
    return replace(
        result,
        zero=args[0].zero & equal(y, 0) if record.arity > 1 else args[0].zero if vanishes else rules.never,
        underflow=result.underflow + 4 * m.dtype.tiny * (fades and error > 0),
        overflows=abs(span).high > m.dtype.max
        or bool(record.undefined)
        or (record.periodic and args[0].most == math.inf),
        is_moderate=all(arg.is_moderate for arg in args) and not is_steep,
        rounded_once=all(arg.is_exact for arg in args) and not scale,
    )


def _carry(
    rules: Arithmetic, x: Estimate, ways: Sequence[Sensitivity], y: Estimate, values: Sequence[Node]
) -> Estimate:
    """`y` with the error that one argument brings."""
    m, x = rules.m, rules.finite(x)
    on_absolute = next((way for way in ways if not way.relative_argument), None)
    way, first = on_absolute if x.absolute and on_absolute else ways[0], ways[0]
    is_steady = first.relative_argument and first.relative_result and not x.relative.weights
    if way is not first and is_steady and not callable(first.factor):  # each kind of error goes its own way
        x, y = replace(x, relative=Terms()), replace(y, relative=y.relative + x.relative * first.factor)
    if way.relative_argument and not x.absolute and on_absolute and not on_absolute.reach:
        x, y = replace(x, underflow=0), _with_underflow(rules, x, on_absolute, y)
    elif not (way.relative_argument or way.reach):
        x, y = replace(x, underflow=0), _with_underflow(rules, x, way, y)
    x = rules.as_relative(x) if way.relative_argument else x if way.reach else rules.without_underflow(x)
    change = x.relative if way.relative_argument else rules.error(x)
    factor = way.factor(m, y.value, *values) if callable(way.factor) else m.const(way.factor)
    effect, y = change.times(factor, m), y.checked(*x.checks)
    if way.reach:
        share = change * (rules.roundoff / rules.small) + x.underflow / rules.small
        y = _with_underflow(rules, x, way, y.checked(share.at_most(way.reach(m, y.value, *values), m)))
    if not way.relative_result:
        return replace(y, absolute=y.absolute + effect)
    effect, is_small = rules.bounded(effect, x)
    return replace(y.checked(is_small), relative=y.relative + effect)


def _with_underflow(rules: Arithmetic, x: Estimate, way: Sensitivity, y: Estimate) -> Estimate:
    """An underflow is far below a roundoff, so it vanishes beside 1 and passes through a bounded slope."""
    if not x.underflow or way.relative_result:
        return y
    if not callable(way.factor):
        return replace(y, underflow=y.underflow + x.underflow * way.factor)
    return y.checked(*rules.without_underflow(x).checks)


@cache
def _behaviour(record: Function, dtype: DType) -> tuple[bool, bool, bool]:
    """Whether the function is 0 at 0, whether it can underflow, and whether it is like an exponential."""
    if record.arity > 1:
        return False, True, True
    with precision(2048):
        ends = [record.exact(arb(sign * size)) for sign in (-1, 1) for size in (dtype.tiny, dtype.max)]
        sizes = [abs(record.exact(arb(x))) for x in (-60.5, 60.5)]
        is_steep = any(size > 2**20 or 0 < size < 2.0**-20 for size in sizes)
        return bool(record.exact(arb(0)) == 0), any(abs(end) < dtype.tiny * 2**24 for end in ends), is_steep
