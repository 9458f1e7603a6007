"""A formula in the functions that a library has."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cache

from kgen import functions as fn
from kgen.functions.common import Ball, mirrored, signed
from kgen.functions.hints import roughly, truncated
from kgen.functions.special import erfcx
from kgen.ir.dtypes import FLOAT32, FLOAT64, DType
from kgen.ir.function import Function
from kgen.ir.graph import rewrite
from kgen.ir.node import Node, const, isnan, select, truth
from kgen.ir.ops import Op
from kgen.numerics import balls
from kgen.numerics.fit import fit
from kgen.passes.plain.libraries import Library, expm1_by_tanh, log1p_by_log
from kgen.passes.plain.program import clipped
from kgen.search.series import horner
from kgen.symbolic.quotients import spell_quotients

_SERIES_BITS = {FLOAT32: 24, FLOAT64: 40}
_KNEE = 3  # (a - knee) / (a + knee) draws the half line into [-1, 1]
_VANISHED = 28.0  # erfc is 0 from here on, in float64 too


@dataclass(frozen=True)
class Setting:
    """Steps of one type in a library. It does without the functions that are `avoided`."""

    library: Library
    dtype: DType
    avoided: frozenset[str] = frozenset()

    def spell(self, formula: Node) -> Node:
        """The formula with its constant parts worked out, and in functions that the library has."""
        return rewrite(self.with_series(formula), self._step)

    def with_series(self, formula: Node) -> Node:
        """With quotients such as expm1(z) / z written out."""
        return spell_quotients(formula, _SERIES_BITS[self.dtype], shortest=False)

    def _step(self, node: Node) -> Node | None:
        if not node.variables and node.op not in (Op.CONST, Op.TRUTH):
            value = balls.constant(node)
            if node.is_condition:
                return None if value is None else truth(value)
            if value.is_finite():
                return const(float(value))
        if node.op is not Op.CALL or node.value is clipped:
            return _kept_by_onnx(node) if self.library.reaches_onnx else None
        if node.value in (roughly, truncated):
            return node.args[0]
        record, library = node.value, self.library
        is_avoided = record.name in self.avoided or (
            self.dtype is FLOAT64 and record.name in library.only_float32
        )
        is_missing = not library.has(record) and not library.substitutes.get(record.name)
        if record in _PRECISE and (is_avoided or is_missing):
            precise = _PRECISE[record](node.args[0], self.dtype)
            return rewrite(precise, _kept_by_onnx) if library.reaches_onnx else precise
        if is_avoided or not library.has(record):
            substitute = library.substitutes.get(record.name) or record.approximation or record.definition
            return rewrite(substitute(*node.args), lambda new: None if new in node.args else self._step(new))
        if len(node.args) > 1 and node.args[1].variables:  # libraries take 1**NaN to be 1, and so on
            return select(isnan(node.args[0]) | isnan(node.args[1]), math.nan, node)
        return None


def _kept_by_onnx(node: Node) -> Node | None:
    """PyTorch's exporter takes x + 1e-9 and x * 1.000001 for x. Other spellings of them survive."""
    match node.op, node.args, [arg.number for arg in node.args]:
        case Op.ADD, (c, x), [Fraction() as number, None] if abs(number) < 2e-8:
            return c - -x
        case Op.SUB, (x, c), [None, Fraction() as number] if abs(number) < 2e-8:
            return -c - -x
        case Op.MUL, (c, x), [Fraction() as number, None] if abs(number - 1) < 2e-5:
            return -c * -x
        case Op.DIV, (x, c), [None, Fraction() as number] if abs(number - 1) < 2e-5:
            return -x / -c
    return None


@cache
def _fitted(
    function: Callable[[Ball], Ball], low: float, high: float, count: int, dtype: DType
) -> list[float]:
    return list(fit(function, low, high, range(count), dtype))


def _falling(t: Ball) -> Ball:
    a = _KNEE * (1 + t) / (1 - t)
    return erfcx.exact(a) * (a + _KNEE)


def _erf_over_root(square: Ball) -> Ball:
    return square.sqrt().erf() / square.sqrt()


def _atan_over_root(square: Ball) -> Ball:
    return square.sqrt().atan() / square.sqrt()


def _scaled_tail(a: Node, dtype: DType) -> Node:
    """erfcx, for a >= 0."""
    terms = _fitted(_falling, -1, 1, 11 if dtype is FLOAT32 else 25, dtype)
    return horner(1 - 2 * _KNEE / (a + _KNEE), terms) / (a + _KNEE)


def _tail(x: Node, dtype: DType) -> Node:
    a = clipped(mirrored(x), -_VANISHED, _VANISHED)
    return fn.exp(-(a * a)) * _scaled_tail(a, dtype)


def _erfcx(x: Node, dtype: DType) -> Node:
    falling = _scaled_tail(mirrored(x), dtype)
    return select(x < 0, 2 * fn.exp(x * x) - falling, falling)


def _erfc(x: Node, dtype: DType) -> Node:
    return select(x < 0, 2 - _tail(x, dtype), _tail(x, dtype))


def _erf(x: Node, dtype: DType) -> Node:
    terms = _fitted(_erf_over_root, 0, 0.25, 5 if dtype is FLOAT32 else 10, dtype)
    return select(abs(x) < 0.5, x * horner(x * x, terms), signed(1 - _tail(x, dtype), x))


def _atan(x: Node, dtype: DType) -> Node:
    t = select(abs(x) > 1, -1 / x, x)
    angle = t * horner(t * t, _fitted(_atan_over_root, 0, 1, 21, dtype))
    return select(abs(x) > 1, signed(const(math.pi / 2), x) + angle, angle)


def _tanh(x: Node, _: DType) -> Node:
    return select(abs(x) < 0.5, fn.tanh(x), signed(2 / (1 + fn.exp(-2 * mirrored(x))) - 1, x))


# Accurate in relative terms, as their gradients are, from what every library has in both types.
_PRECISE: dict[Function, Callable[[Node, DType], Node]] = {
    fn.expm1: lambda x, _: select(abs(x) < 0.5, expm1_by_tanh(x), fn.exp(x) - 1),
    fn.tanh: _tanh,
    fn.log1p: lambda x, _: log1p_by_log(x),
    fn.erf: _erf,
    fn.erfc: _erfc,
    erfcx: _erfcx,
    fn.atan: _atan,
}
