import math
import random
from fractions import Fraction

import pytest
import sympy
from formula_values import formula, values
from sympy import Piecewise, exp
from sympy.codegen.cfunctions import expm1, log1p

import kgen
from kgen import functions as fn
from kgen.frontend import decode, define, encode, to_sympy
from kgen.ir.graph import walk
from kgen.ir.node import select, var

x, y = sympy.symbols("x y")
X, Y = var("x"), var("y")
TENTH = Fraction(1, 10)


@pytest.mark.parametrize(
    ("expression", "meaning"),
    [
        (x / y - 1, X / Y - 1),
        (y - x, Y - X),
        (1 / sympy.sqrt(x), 1 / fn.sqrt(X)),
        (x**-2, 1 / fn.power(X, 2)),
        (x**0.5, fn.sqrt(X)),
        (sympy.pi * expm1(x) + log1p(y), fn.pi() * fn.expm1(X) + fn.log1p(Y)),
        (Piecewise((x, x > 0)), select(X > 0, X, math.nan)),
        (sympy.Float(0.1234567890123456) * x, X * 0.1234567890123456),
        (sympy.Float("0.1", 40) * x, X * TENTH),
        (exp(-25.0 * (x - 4.0)), fn.exp(-25 * (X + -4))),
        (exp(-250.0 * (x - 4.0)), fn.exp(-250 * (X + -4))),
        (exp(x + y + 0.001), fn.exp(X + Y + Fraction(1, 1000))),
        (1 - exp(-(x + 40.0) / 10.0), 1 - fn.exp(-TENTH * (X + 40))),
        (exp((x + 54.0) / 7.0), fn.exp(Fraction(1, 7) * (X + 54))),
        (0.1 * (x + 3.0), TENTH * (X + 3)),
        (0.2 * x + 0.5, X * Fraction(1, 5) + 0.5),
        (2.5 * exp(x), 2.5 * fn.exp(X)),
    ],
    ids=str,
)
def test_what_was_written_is_recovered(expression, meaning):
    assert formula(expression, [x, y]) is meaning


def test_a_huge_factor_goes_back_inside_exp():
    definition = define(3 * exp(-25.0 * (x - 4.0)))
    assert [node.value for node in walk(definition.formulas) if (node.number or 0) > 1e38]
    assert definition.formulas[0].value is fn.exp
    assert values(definition, 4) == pytest.approx([3], rel=1e-13)


def test_the_callers_symbols_are_kept():
    alpha, keyword, real = sympy.Symbol(r"\alpha_{m}"), sympy.Symbol("lambda"), sympy.Symbol("x", real=True)
    voltage = sympy.Function("V")(y)
    expression = alpha * keyword + real * x + voltage
    definition = define(expression, [alpha, keyword, real, x, voltage])
    assert definition.arguments == ("alpha_m", "lambda_", "x", "x_", "V")
    assert [definition.argument(key) for key in (x, real, "x", "lambda")] == ["x_", "x", "x", "lambda_"]
    assert to_sympy(definition) == expression


@pytest.mark.parametrize("pack", [tuple, list, sympy.Matrix, sympy.ImmutableMatrix])
def test_several_results(pack):
    definition = define(pack([x + y, 2]), [x, y])
    assert definition.several
    assert to_sympy(definition) == sympy.Matrix([x + y, 2])


@pytest.mark.parametrize(
    ("expression", "args", "message"),
    [
        (x + y, None, "symbols x, y.*args="),
        (x + sympy.Symbol("x", real=True), None, "symbols x, x"),
        (x + y, [x], "unbound symbol y"),
        (x, [sympy.Symbol("x", real=True)], "unbound symbol x.*real=True"),
        (x + y, {x, y}, "no order"),
        (x, [x, x], "distinct"),
        (x, [x + 1], "symbols"),
        (sympy.Integer(2), None, "no symbol"),
        (sympy.I * x, None, "complex"),
        (x / 0, None, "division by zero"),
        (sympy.zeta(x), None, "calls sympy.zeta.*Write it"),
        (sympy.Integral(x, x), None, "doit"),
        (sympy.Derivative(x**2, x), None, "doit"),
        (sympy.Float(2) ** 10**6 * x, None, "beyond the range"),
        ([x, "x + 1"], [x], "has a str"),
    ],
)
def test_errors(expression, args, message):
    with pytest.raises(kgen.KgenError, match=rf"^test_sympy.py:\d+: .*{message}"):
        kgen.activation(expression, args)


def test_calls_on_sympy_give_sympy():
    assert kgen.softplus(2 * y) == sympy.log(1 + exp(2 * y))
    assert kgen.where(x > 0, x, 0.5) == Piecewise((x, x > 0), (sympy.S.Half, True))
    assert kgen.where(kgen.equal(x, 0) | (y > 1), 1, x) == Piecewise((1, sympy.Eq(x, 0) | (y > 1)), (x, True))
    assert kgen.maximum(x, 0) == sympy.Max(x, 0)
    assert kgen.activations.softplus(y, beta=x) == sympy.log(1 + exp(x * y)) / x
    assert kgen.activations.gelu(y) == y * (1 + sympy.erf(y / sympy.sqrt(2))) / 2
    assert kgen.activations.lisht(sympy.Integer(1)) == sympy.tanh(1)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: kgen.detach(x) * x,
        lambda x: kgen.where(kgen.isnan(x), 0, x),
        lambda x: kgen.clip(x, 0, 1),
        lambda x: x * 0.044715 + math.pi,
    ],
)
def test_round_trip(function):
    assert formula(to_sympy(define(function))) is formula(function)


@pytest.mark.parametrize("record", [r for r in fn.FUNCTIONS.values() if r.arity], ids=str)
def test_every_function_has_a_sympy_form(record):
    function = getattr(kgen, record.name)
    definition = define(lambda x, y: function(*(x, y)[: record.arity]))
    expression = to_sympy(definition)
    for point in [(0.3, 2), (2.5, -0.7), (-0.4, 3), (-3.5, -2)]:
        (value,) = values(definition, *point)
        if not math.isnan(value):
            assert float(expression.subs({x: point[0], y: point[1]})) == pytest.approx(value)
            assert values(define(expression, [x, y]), *point) == pytest.approx([value])


def test_ten_thousand_operations_deep_go_out_and_in():
    def deep(x):
        for k in range(1500):
            x = kgen.where(x > k, math.sin(x) * x, max(abs(x), 0.5) / 2 + 1)
        return x

    definition = define(deep)
    assert len(walk(definition.formulas)) > 10_000
    assert decode(encode(definition)) == definition
    assert values(define(to_sympy(definition)), 0.7) == pytest.approx([deep_value(0.7)])


def deep_value(x):
    for k in range(1500):
        x = math.sin(x) * x if x > k else max(abs(x), 0.5) / 2 + 1
    return x


_UNARY = (
    "exp log sqrt sin cos tan cot sec csc tanh coth sech csch asinh atan acot asin acos erf erfc Abs sign"
)
_UNARY += " floor ceiling frac Heaviside sinc acosh atanh"
_LEAVES = [x, y, x, y, 2, -3, 0.1, -2.5, 40.0, sympy.Rational(2, 3), sympy.pi, sympy.E, sympy.EulerGamma]


def random_expression(rng, depth):
    if depth == 0:
        return sympy.sympify(rng.choice(_LEAVES))
    a, b, c = (random_expression(rng, rng.randrange(depth)) for _ in range(3))
    relation = rng.choice([sympy.Lt, sympy.Le, sympy.Gt, sympy.Ge, sympy.Ne])
    logic = rng.choice([sympy.And, sympy.Or, sympy.Xor, sympy.Implies, sympy.Equivalent])
    return rng.choice(
        [
            *[lambda: getattr(sympy, rng.choice(_UNARY.split()))(a)] * 4,
            *[lambda: a + b, lambda: a - b, lambda: a * b, lambda: a / b] * 2,
            lambda: a ** rng.choice([2, -1, -3, 0.5, -1.5, y]),
            lambda: exp(0.1 * (a + 3.0)),
            lambda: rng.choice([sympy.Max, sympy.Min, sympy.atan2, sympy.Mod])(a, b),
            lambda: Piecewise((a, relation(b, c)), (c, True)),
            lambda: Piecewise((a, logic(relation(b, x), y > 0)), (b, x < 1)),
        ]
    )()


def check_random_expression(seed):
    """Whether there was a value to compare. Anything but a right value or a KgenError fails."""
    rng = random.Random(seed)
    point = {x: rng.uniform(-2, 2), y: rng.uniform(-2, 2)}
    try:
        expression = random_expression(rng, 4)
        expected = [float(expression.subs({x: point[x] + step, y: point[y] - step})) for step in (0, 1e-12)]
    except (TypeError, ValueError, ArithmeticError, NotImplementedError):
        return False  # SymPy's own refusals, mostly of complex values
    try:
        definition = define(expression, [x, y])
    except kgen.KgenError:
        assert expression.has(sympy.I, sympy.zoo, sympy.im, sympy.arg, sympy.AccumBounds), expression
        return False
    (value,) = values(definition, *point.values())
    # SymPy may pass through complex numbers to a real result, where formulas give NaN.
    if not math.isfinite(value) or expected[0] != pytest.approx(expected[1], rel=1e-9):
        return False
    assert value == pytest.approx(expected[0], rel=1e-7, abs=1e-9), expression
    again = define(to_sympy(definition), [x, y])
    assert values(again, *point.values()) == pytest.approx([value], rel=1e-7, abs=1e-9), expression
    return True


def test_random_expressions():
    assert sum(map(check_random_expression, range(300))) > 200


@pytest.mark.parametrize(
    ("function", "want"),
    [
        (lambda x: x / 0, [-math.inf, math.inf]),
        (lambda x: 1 + kgen.exp(-1 / (x - x)), [1, 1]),
        (lambda x: x + kgen.log(0), [-math.inf, -math.inf]),
        (lambda x: x * kgen.sqrt(-1) if x < 0 else x, [math.nan, 2]),
    ],
)
def test_what_sympy_would_make_complex_reads_back(function, want):
    expression = kgen.activation(function).expr
    assert not expression.has(sympy.zoo, sympy.I)
    got = kgen.activation(expression, [x])([-2.0, 2.0])
    assert list(got) == pytest.approx(want, nan_ok=True)


@pytest.mark.parametrize("shape", [(4, 1), (2, 2)])
def test_a_matrix_through_lambdify(shape):
    function = sympy.lambdify([x, y], sympy.Matrix(*shape, [x * y, x + y, 1, exp(x)]), "numpy")
    assert list(kgen.activation(function).expr) == [x * y, x + y, 1, exp(x)]
