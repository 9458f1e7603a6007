import builtins
import dataclasses
import enum
import functools
import math
import sys
import types
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from math import erf

import numpy as np
import pytest
import scipy.special
import sympy
from formula_values import formula, values

import kgen
from kgen import functions as fn
from kgen.frontend import define
from kgen.ir.node import equal, maximum, minimum, select, var

X, Y = var("x"), var("y")
POINTS = [-2.5, -1.0, -0.3, 0.0, 0.5, 1.0, 1.5, 3.7]


def helper(x):
    return math.exp(x)


def with_default(x, exp=math.exp):
    return exp(x)


def importing(x):
    import math as m
    from math import exp

    assert m.pi > 3
    return exp(x)


def closing_over(exp):
    return lambda x: exp(x)


def decorated(function):
    @functools.wraps(function)
    def wrapper(*args, **named):
        return function(*args, **named)

    return wrapper


class Mode(enum.Enum):
    PLAIN = 1


class Base:
    def __call__(self, x):
        return self.rate(x)

    def rate(self, x):
        return math.exp(x)

    @staticmethod
    def static(x):
        return math.exp(x)


@dataclasses.dataclass
class Channel(Base):
    mode: Mode = Mode.PLAIN

    def rate(self, x):
        assert self.mode is Mode.PLAIN and isinstance(self, Channel) and self == Channel()
        return super().rate(x)


CHANNEL = Channel()
TABLE = {"pieces": [(0, math.exp), (1, helper)]}
NAMESPACE = types.SimpleNamespace(exp=math.exp)
MODULE = types.ModuleType("helpers")
MODULE.helper = helper
CACHED = functools.lru_cache(helper)
PARTIAL = functools.partial(with_default, exp=helper)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: math.exp(x),
        lambda x: np.exp(x),
        lambda x: sympy.exp(x),
        lambda x: kgen.exp(x),
        lambda x: x.exp(),
        lambda x: helper(x),
        lambda x: importing(x),
        lambda x: TABLE["pieces"][0][1](x),
        lambda x: TABLE["pieces"][1][1](x),
        lambda x: NAMESPACE.exp(x),
        lambda x: MODULE.helper(x),
        lambda x: CACHED(x),
        lambda x: PARTIAL(x),
        lambda x: CHANNEL(x),
        lambda x: Channel().rate(x),
        lambda x: Base.static(x),
        lambda x: next(map(math.exp, [x])),
        lambda x: [math.exp(v) for v in (x,)].pop(),
        lambda x: np.exp(np.asarray(x, dtype=float)),
        lambda x: math.exp(float(x)) if isinstance(1.0, float | int) else 0,
        lambda x: math.exp(x) * np.ones(1).astype(float)[0],
        lambda x: np.exp(np.float32(x)) * np.ones(1, np.float32)[0] * (np.finfo(np.float32).bits == 32),
        eval("lambda x: math.exp(x)"),
        lambda x: math.e**x,
        lambda x: np.power(np.e, x),
        lambda x: sympy.E**x,
        np.vectorize(helper),
        with_default,
        closing_over(math.exp),
        decorated(helper),
        CHANNEL,
        CHANNEL.rate,
        PARTIAL,
        math.exp,
        np.exp,
        sympy.exp,
        kgen.exp,
        sympy.lambdify(sympy.Symbol("x"), sympy.exp(sympy.Symbol("x")), "math"),
    ],
)
def test_every_way_to_reach_a_function(function):
    assert formula(function) is fn.exp(X)


@pytest.mark.parametrize("record", [r for r in fn.FUNCTIONS.values() if r.arity], ids=str)
def test_every_record_is_in_the_dsl_under_all_its_spellings(record):
    spellings = [s for s in record.spellings if s.startswith(("math.", "numpy.", "scipy.", "sympy."))]
    for spelling in [f"kgen.{record.name}", *spellings]:
        module, _, name = spelling.rpartition(".")
        __import__(module)
        function = getattr(sys.modules[module], name, None)
        if function:  # the later versions of Python and SciPy have more
            traced = formula(lambda x, y, f=function: f(*(x, y)[: record.arity]))
            assert traced is record(*(X, Y)[: record.arity]), spelling


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x**2 - 2**x + abs(x) / 3 - (+x),
        lambda x: x % 0.75 + x // 0.75 + 5 % (x - 7) + sum(divmod(x, -2)),
        lambda x: max(x, 0.5, -x) + min(v * x for v in (1, 2)) + max([x, 1]) + max(x, -2, key=abs),
        lambda x: round(x) + round(x / 3, 1) + int(x) + math.floor(x) + math.ceil(x) + math.trunc(x),
        lambda x: (x > 0) * x + (x == 1) + (x != 0.5) + float(x <= 0) + bool(x),
        lambda x: ((x > 0) & (x < 1)) + 2 * ((x < -1) | (x > 1)) + 4 * ((x > 0) ^ (x > 1)),
        lambda x: 1 if 0 < x < 1 or x in (-1, 1.5) else (x and 2) or 3,
        lambda x: erf(x) + math.log(abs(x) + 1, 3) + math.hypot(x, 2, 3) + math.fmod(x, 0.75) + pow(x, 2),
        lambda x: (
            math.fsum([x, 1, x]) + math.prod([x, x]) + math.degrees(x) + math.isfinite(x) + math.isinf(x)
        ),
        lambda x: np.clip(x, -1, 1) + np.clip(x, None, 0.5) + np.clip(x, min=0) + np.clip(x, 1, -1),
        lambda x: np.select([x < 0, x < 1], [x, 2 * x], 7) + np.heaviside(x, 0.25) + np.heaviside(x, 1),
        lambda x: np.polyval([1, 2, 3], x) + np.polyval(np.array([1.0, 2.0]), x) + np.sinc(x) + np.square(x),
        lambda x: np.logaddexp(x, 1) + np.fmax(x, 0) + np.float64(2) * x + np.round(x / 3, 2),
        lambda x: np.where(np.logical_and(x > 0, np.logical_not(x > 1)), x, np.ones_like(x)),
        lambda x: scipy.special.exprel(x) + scipy.special.ndtr(x) + scipy.special.log_expit(x),
        lambda x: sympy.pi * x + sympy.Rational(1, 3) * x - sympy.sqrt(2) / (x - 9) + sympy.sec(x),
        lambda x: sympy.Piecewise((x, x > 1), (2, True)) + sympy.Max(x, 0) + sympy.legendre(3, x),
        lambda x: np.piecewise(x, [x < 0, x < -1], [lambda v: -v, np.exp, 5]) + np.piecewise(x, [x > 1], [2]),
        lambda x: np.interp(x, [-1, 0, 2], np.array([3, 1, 4])) + np.dot([1, 2], np.stack([x, x * x])),
        lambda x: sorted([x, 1, -x])[1] + Fraction(1, 3) * x,
    ],
)
def test_formula_means_what_python_computes(function):
    definition = define(function)
    for x in POINTS:
        assert values(definition, x) == pytest.approx([float(function(x))], rel=1e-13, abs=1e-15), x


def test_structure_is_kept():
    assert formula(lambda x: (x + 1) - 1) is (X + 1) - 1
    assert formula(lambda x, y: max(x, y) - min(x, 0)) is maximum(X, Y) - minimum(X, 0)
    assert formula(lambda x: kgen.clip(x, 0, 1)) is select(X < 0, 0, select(X > 1, 1, X))
    assert formula(lambda x: 1 if x == 0 else x) is select(equal(X, 0), 1, X)
    assert formula(lambda x: x > 0) is select(X > 0, 1, 0)
    assert formula(lambda x: x / kgen.sqrt(2) + 0.1) is X / fn.sqrt(2) + Fraction(1, 10)


def test_an_option_may_be_tested_by_identity():
    assert formula(lambda x, hard=True: kgen.where(x > 0, x, 0) if hard is True else x) is select(X > 0, X, 0)


def test_signature_and_documentation():
    def swish(x, /, beta=2 / 3, mode="plain", *, shift):
        """Smooth."""
        return x * beta + shift if mode == "plain" else 0

    definition = define(swish)
    assert (definition.name, definition.doc) == ("swish", "Smooth.")
    assert str(definition.signature) == f"(x, beta={2 / 3}, *, shift)"
    assert values(definition, 3, 2, 1) == [7]


@pytest.mark.parametrize("pack", [tuple, list, np.array, sympy.Matrix])
def test_several_results(pack):
    definition = define(lambda x, y: pack([x + y, 2, x > y]))
    assert definition.several
    assert values(definition, 3, 1) == [4, 2, 1]


def test_other_activations_are_inlined():
    scaled = kgen.activation(lambda y, x=3: y * x)
    assert formula(lambda x, y: scaled(x, y) + scaled(y) + scaled.bind(x=5)(x)) is X * Y + Y * 3 + X * 5
    assert values(define(lambda x: scaled.grad(x, x=x + 1)), 4) == [5]


def test_a_changed_helper_or_global_gives_a_new_formula():
    namespace = {}
    exec("import math\nK = 2\ndef g(x): return math.exp(x)\ndef f(x): return K * g(x)", namespace)
    assert formula(namespace["f"]) is 2 * fn.exp(X)
    exec("K = 3\ndef g(x): return math.sin(x)", namespace)
    assert formula(namespace["f"]) is 3 * fn.sin(X)


def test_tracing_is_invisible_to_other_threads():
    real = math.exp, builtins.max

    def look():
        return math.exp, builtins.max

    def trace(k):
        return formula(lambda x: math.exp(x) if x > k else max(x, k))

    with ThreadPoolExecutor(4) as pool:
        traced = [pool.submit(trace, k) for k in range(200)]
        assert {pool.submit(look).result() for _ in range(200)} == {real}
    for k, future in enumerate(traced):
        assert future.result() is select(k < X, fn.exp(X), maximum(X, k))


def test_a_condition_casts_to_any_type():
    plain = formula(lambda x: (x > 0) * x)
    assert formula(lambda x: (x > 0).astype(int) * x.real) is plain
    assert formula(lambda x: (x > 0).long().bool() * x) is plain
    with pytest.raises(kgen.KgenError, match=r"kgen\.trunc"):
        define(lambda x: x.long())


@pytest.mark.parametrize(
    ("function", "name", "count"),
    [(sympy.erf, "erf", 1), (math.pow, "pow", 2), (math.log, "log", 1), (np.where, "where", 3)],
)
def test_a_librarys_function_keeps_its_name_and_operands(function, name, count):
    definition = define(function)
    assert (definition.name, len(definition.arguments)) == (name, count)
