"""A reference that shares nothing with the compiler: formulas run as written, on flint's balls.

Derivatives come from dual numbers, which nest for the slopes of a derivative.
"""

import math
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
from flint import arb

from kgen.numerics.balls import precision

FLOORS = {"float32": 2.0**-110, "float64": 2.0**-1000}


class Outside(Exception):
    """The formula is NaN here."""


class Undecided(Exception):
    """A kink, a pole or 0/0, or too few bits."""


@dataclass
class Dual:
    value: object
    slope: object

    def __add__(self, other):
        return Dual(self.value + _value(other), self.slope + _slope(other))

    def __mul__(self, other):
        return Dual(self.value * _value(other), self.slope * _value(other) + self.value * _slope(other))

    def __truediv__(self, other):
        quotient = self.value / _value(other)
        return Dual(quotient, (self.slope - quotient * _slope(other)) / _value(other))

    def __rtruediv__(self, other):
        return Dual(other, 0) / self

    def __neg__(self):
        return Dual(-self.value, -self.slope)

    def __sub__(self, other):
        return self + -other

    def __rsub__(self, other):
        return -self + other

    __radd__, __rmul__ = __add__, __mul__


def _value(x):
    return x.value if isinstance(x, Dual) else x


def _slope(x):
    return x.slope if isinstance(x, Dual) else 0


def _ball(x):
    return _ball(x.value) if isinstance(x, Dual) else arb(x)


def _function(name, derivative, outside=lambda x: False):
    def function(x):
        if isinstance(x, Dual):
            return Dual(function(x.value), derivative(x.value) * x.slope)
        if outside(arb(x)):
            raise Outside
        return getattr(arb(x), name)()

    return function


def _less(a, b):
    """On a tie, a value can go either way, and a slope has a kink."""
    gap = _ball(a) - _ball(b)
    if gap < 0 or gap > 0 or (gap == 0 and not isinstance(a - b, Dual)):
        return gap < 0
    raise Undecided


def _power(x, p):
    if _ball(x) > 0:
        return M.exp(p * M.log(x))
    raise Outside if _ball(x) < 0 and _ball(p).is_finite() and not _ball(p).contains_integer() else Undecided


def _floor(x):
    whole = _ball(x).floor()
    if not whole.is_exact() or (isinstance(x, Dual) and whole == _ball(x)):
        raise Undecided
    return whole + 0 * x


def _bell(x):
    return M.exp(-x * x) * (2 / arb.pi().sqrt())


M = SimpleNamespace(
    exp=_function("exp", lambda x: M.exp(x)),
    expm1=_function("expm1", lambda x: M.exp(x)),
    log=_function("log", lambda x: 1 / x, lambda x: x < 0),
    log1p=_function("log1p", lambda x: 1 / (1 + x), lambda x: x < -1),
    sqrt=_function("sqrt", lambda x: 0.5 / M.sqrt(x), lambda x: x < 0),
    sin=_function("sin", lambda x: M.cos(x)),
    cos=_function("cos", lambda x: -M.sin(x)),
    tan=_function("tan", lambda x: 1 / (M.cos(x) * M.cos(x))),
    sinh=_function("sinh", lambda x: M.cosh(x)),
    cosh=_function("cosh", lambda x: M.sinh(x)),
    tanh=_function("tanh", lambda x: 1 / (M.cosh(x) * M.cosh(x))),
    asin=_function("asin", lambda x: 1 / M.sqrt(1 - x * x), lambda x: abs(x) > 1),
    acos=_function("acos", lambda x: -1 / M.sqrt(1 - x * x), lambda x: abs(x) > 1),
    atan=_function("atan", lambda x: 1 / (1 + x * x)),
    asinh=_function("asinh", lambda x: 1 / M.sqrt(1 + x * x)),
    atanh=_function("atanh", lambda x: 1 / (1 - x * x), lambda x: abs(x) > 1),
    erf=_function("erf", _bell),
    erfc=_function("erfc", lambda x: -_bell(x)),
    sigmoid=lambda x: 1 / (1 + M.exp(-x)),
    hypot=lambda x, y: M.sqrt(x * x + y * y),
    power=_power,
    floor=_floor,
    maximum=lambda a, b: b if _less(a, b) else a,
    minimum=lambda a, b: a if _less(a, b) else b,
    abs=lambda x: -x if _less(x, 0) else x,
    choose=lambda a, b, if_less, otherwise: if_less() if _less(a, b) else otherwise(),
    tenths=lambda n: arb(n) / 10,
)


def _at(function, point, by):
    """The derivative by the operands at these places, in turn."""
    operands = [arb(float(x)) for x in point]
    for place in by:
        operands = [Dual(x, arb(int(i == place))) for i, x in enumerate(operands)]
    result = function(*operands)
    for _ in by:
        result = _slope(result)
    return arb(result)


def _spacing(x, info):
    return 2.0 ** (math.frexp(min(max(abs(float(x)), float(info.tiny)), float(info.max)))[1] - 1 - info.nmant)


def error(function, point, by, got):
    """In the contract's units, or None where this reference cannot tell."""
    info = np.finfo(got.dtype)
    top = arb(float(info.max))
    for bits in (192, 1536, 6144):
        with precision(bits):
            try:
                exact = _at(function, point, by)
                if not (exact.is_finite() and _at(function, point, ()).is_finite()):
                    continue
                unit = max(_spacing(exact, info), FLOORS[got.dtype.name])
                if not (exact.rad() < unit / 8 or abs(exact) > 2 * top):
                    continue
                if np.isnan(got):
                    return math.inf
                if np.isinf(got) and exact * int(np.sign(got)) > top:
                    return 0.0
                distance = abs(arb(float(np.clip(got, -info.max, info.max))) - exact)
                if distance < 4 * unit:
                    return float(distance / unit)
                moves = [abs(_at(function, point, (*by, i))) * _spacing(x, info) for i, x in enumerate(point)]
                if (drift := sum(moves)).is_finite() and drift.rad() < (drift.mid() + unit) / 64:
                    return float(distance / drift.max(arb(unit)))
            except Outside:
                return 0.0 if np.isnan(got) else math.inf
            except Undecided:
                continue
    return None


def is_beside_a_jump(function, point, by, got, bound):
    """Whether `got` is right for a point within 4 ULP, but on the other side of a jump."""
    for place, x in enumerate(point):
        for steps in (-4, -1, 1, 4):
            moved = [*point[:place], x + steps * np.spacing(abs(x)), *point[place + 1 :]]
            found = error(function, moved, by, got) if x and np.isfinite(moved[place]) else None
            if found is not None and found <= bound:
                return True
    return False
