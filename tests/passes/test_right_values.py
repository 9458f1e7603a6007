"""Textbook spellings at the inputs where step-by-step evaluation goes wrong."""

import math
from math import erf, exp, log, sin, sqrt, tanh

import numpy as np
import pytest

import kgen

pytestmark = pytest.mark.filterwarnings("error")
INF, NAN = math.inf, math.nan


def gelu(x):
    return x * (1 + erf(x / sqrt(2))) / 2


def sodium_rate(x):
    return 0.1 * (x + 40) / (1 - exp(-(x + 40) / 10))


def three_way_exprel(x):
    if x > 0:
        return (exp(x) - 1) / x
    if x < 0:
        return (1 - exp(x)) / -x
    return 1


def floats(*numbers):
    return [np.array([number], "float32") for number in numbers]


def close(expected):
    return pytest.approx(expected, rel=1e-6, abs=0, nan_ok=True)


@pytest.mark.parametrize(
    ("formula", "x", "value", "slope"),
    [
        (lambda x: log(1 + exp(5 * x)) / 5, 20, 20, 1),
        (gelu, -INF, 0, 0),
        (gelu, INF, INF, 1),
        (lambda x: x * tanh(exp(x)), 100, 100, 1),
        (sodium_rate, -40, 1, 0.05),
        (sodium_rate, np.nextafter(np.float32(-40), 0), 1, 0.05),
        (lambda x: 1 / tanh(x) - 1 / x, 1e-3, 3.333333e-4, 0.3333333),
        (lambda x: 1 if x == 0 else (exp(x) - 1) / x, 0, 1, 0.5),
        (three_way_exprel, 0, 1, 0.5),
        (lambda x: max(x, 0) + log(1 + exp(-abs(x))), 0, 0.6931472, 0.5),
        (lambda x: x * log(x), 0, 0, -INF),
        (lambda x: sqrt(max(x, 0)), -1, 0, 0),
        (lambda x: sqrt(abs(x) + x), -1, 0, 0),
        (lambda x: sqrt(abs(3 * x) / 2 - 1.5 * x), 1, 0, 0),
        (lambda x: (abs(x) + x) / 2, 0, 0, 0.5),
        (lambda x: sqrt(x) if x > 0 else x, -4, -4, 1),
        (lambda x: math.log1p(erf(x)), -100, -10005.178, 200.01),
        (lambda x: erf(exp(exp(-x))), -1e9, 1, 0),
        # A true pole, an input outside the domain, and a wave with no limit.
        (lambda x: 1 / (x - 2) ** 2, 2, INF, -INF),
        (lambda x: x * log(x), -1, NAN, NAN),
        (lambda x: exp(log(x)), -1, NAN, NAN),
        (lambda x: x + sin(x) ** 2, INF, INF, NAN),
    ],
)
def test_one_operand(formula, x, value, slope):
    f = kgen.activation(formula)
    assert (f(*floats(x))[0], f.grad(*floats(x))[0]) == (close(value), close(slope))


def test_a_tail_that_cancels_as_written():
    f = kgen.activation(gelu)
    # One ULP of the input moves the result by 3e-6 of itself.
    assert f(*floats(-6))[0] == pytest.approx(-5.919526e-9, rel=3e-6, abs=0)
    assert f.grad(*floats(-6))[0] == pytest.approx(-3.546871e-8, rel=3e-6, abs=0)


def test_a_tail_below_the_square_root_of_the_least_float():
    f = kgen.activation(lambda x: sqrt(log(1 + exp(x))))
    # One ULP of the input moves the result by 4e-6 of itself.
    assert f(*floats(-120))[0] == pytest.approx(8.756511e-27, rel=4e-6, abs=0)
    assert f.grad(*floats(-120))[0] == pytest.approx(4.378255e-27, rel=4e-6, abs=0)


@pytest.mark.parametrize(
    ("formula", "point", "value", "slopes"),
    [
        (lambda x, p: x**p, (0, 2), 0, (0, 0)),
        (lambda x, p: x + sin(p * x) ** 2 / p, (1, 0), 1, (1, 1)),
        (lambda x, p: (sin(x) - sin(p)) / (x - p), (1, 1), 0.5403023, (-0.4207355, -0.4207355)),
        (lambda x, p: (x**p - 1) / p, (4, 0), log(4), (0.25, log(4) ** 2 / 2)),
        (lambda x, p: exp(x) / (exp(x) + exp(p)), (900, 900), 0.5, (0.25, -0.25)),
    ],
)
def test_two_operands(formula, point, value, slopes):
    f = kgen.activation(formula)
    assert f(*floats(*point))[0] == close(value)
    assert [slope[0] for slope in f.vjp(*floats(1, *point))] == close(list(slopes))


def test_second_derivatives_of_whole_powers_at_zero():
    f = kgen.activation(lambda x, p: x**p).diff("x").diff("x")
    assert f(np.float32(0), np.float32([0, 1, 2, 3])).tolist() == [0, 0, 2, 0]


def test_a_removable_singularity_in_a_second_derivative():
    f = kgen.activation(lambda x: 1 if x == 0 else (exp(x) - 1) / x)
    assert f.grad.grad(*floats(0))[0] == close(1 / 3)


@pytest.mark.parametrize(
    "formula",
    [
        lambda x: 1 if x > 0 else 0,
        lambda x: max(x, 0),
        lambda x: min(1, x),
        lambda x: 2 if x == 0 else 3,
        lambda x: x - x,
        lambda x: 0 if log(x * x + 1) > 1 else 1,
    ],
)
def test_nan_is_never_hidden(formula):
    f = kgen.activation(formula)
    assert np.isnan([f(*floats(NAN)), f.grad(*floats(NAN))]).all()


def test_nan_can_be_asked_about():
    f = kgen.activation(lambda x: 5 if math.isnan(x) else tanh(x))
    assert (f(*floats(NAN))[0], f.grad(*floats(NAN))[0], f(*floats(1))[0]) == (5, 0, close(tanh(1)))


def test_an_untaken_arm_may_hold_nan():
    f = kgen.activation(lambda x, y: y if x > 0 else 0)
    assert np.array_equal(
        f(np.float32([-1, 1, NAN]), np.float32([NAN, NAN, 1])), [0, NAN, NAN], equal_nan=True
    )


def test_a_surrogate_gradient_is_exact_forward():
    @kgen.activation
    def spike(u):
        s = 1 / (1 + exp(-4 * u))
        return kgen.detach((u > 0) - s) + s

    u = np.float32([-30, -0.3, 0, 1e-9, 0.3, 30])
    assert spike(u).tolist() == [0, 0, 0, 1, 1, 1]
    assert spike.grad(u)[2] == 1


@pytest.mark.parametrize(
    "formula",
    [lambda x: 2 * x if max(x, 0.25) == x else 3 * x, lambda x: 2 * x if abs(x) == x else 3 * x],
)
def test_an_equation_that_holds_on_a_stretch_is_no_point_branch(formula):
    assert kgen.activation(formula).grad(np.float32([0.5, -0.5])).tolist() == [2, 3]


@pytest.mark.parametrize(
    ("formula", "point"),
    [
        (lambda m, n, r: 6.674e-11 * m * n / r**2, (6e24, 2e30, 1.5e11)),
        (lambda k, m: (1.0546e-34 * k) ** 2 / (2 * m), (1e10, 9.11e-31)),
        (lambda x, y: sqrt(x * x + y * y), (3e-30, 4e-30)),
        (lambda x, y: sqrt(1 + x * y) - 1, (1e30, 1e30)),
        (lambda x, y: log(1 + x / y), (1e30, 1e-30)),
    ],
)
def test_physical_units_in_float32(formula, point):
    assert kgen.activation(formula)(*floats(*point))[0] == close(formula(*point))


def test_the_limits_of_a_part_survive_the_guard_on_products():
    assert kgen.activation(lambda p, q: p * log(p / q) - p + q)(*floats(0, 0.3))[0] == close(0.3)
    assert kgen.activation(lambda x, y: y * math.asinh(x / y))(*floats(2, INF))[0] == close(2)


def test_the_tail_of_a_part_is_kept_for_other_factors_to_magnify():
    f = kgen.activation(lambda x, y: tanh(exp(x)) / y)
    assert f(*floats(-95, 1e-30))[0] == pytest.approx(5.52108e-12, rel=3e-5, abs=0)


def test_a_far_threshold_keeps_its_arm():
    f = kgen.activation(lambda x: NAN if x == 9.96921e36 else x / (1 + exp(-x)))
    assert f(np.float32([9.96921e36, 1e36])) == close([NAN, 1e36])


def test_steps_fall_where_they_were_written():
    x = np.arange(0, 7000, 11, dtype="float32")
    assert np.array_equal(kgen.activation(lambda x: math.floor(x * 13 / 11))(x), x / 11 * 13)
    assert kgen.activation(lambda x: tanh(x % 360 / 100 - 1.8))(*floats(-360))[0] == close(tanh(-1.8))


@pytest.mark.parametrize(
    ("formula", "point", "slopes"),
    [
        (lambda x, y: 0 if y == 0 else x / y, (1, 0), (0, 0)),
        (lambda x, y: 0 if x == 0 else x * log(y), (0, -1), (0, 0)),
        (lambda x: 0 if x == -9999 else log(x), (-9999,), (0,)),
    ],
)
def test_a_guard_with_no_slope_around_it_keeps_its_own(formula, point, slopes):
    assert tuple(slope[0] for slope in kgen.activation(formula).vjp(*floats(1, *point))) == slopes


def test_log_sum_exp_at_ties():
    f = kgen.activation(lambda x, y: log(exp(x) + exp(y)))
    assert f.grad.grad(*floats(1, 1))[0] == close(0.25)
    assert f(np.float32([-INF, INF, -INF]), np.float32([-INF, INF, 2])).tolist() == [-INF, INF, 2]


def test_a_test_for_infinity_overrides_the_limit():
    assert kgen.activation(lambda x: 0 if x == INF else tanh(x))(np.float32([INF, 1e30])).tolist() == [0, 1]


def test_a_pulse_train_has_no_constant_end():
    assert kgen.activation(lambda x: exp(-(((x % 100 - 50) / 0.1) ** 2)))(*floats(1050))[0] == 1


def test_a_default_at_a_removable_singularity_is_the_limit():
    box_cox = kgen.activation(lambda x, a=0.0: (x**a - 1) / a)
    got = [f(*floats(2))[0] for f in (box_cox, box_cox.grad, box_cox.diff("a"))]
    assert got == close([log(2), 0.5, log(2) ** 2 / 2])
    assert kgen.activations.snake.bind(alpha=0)(*floats(3))[0] == 3


def test_slopes_at_the_origin_of_powers():
    assert kgen.activation(lambda x, y: (x * x + y * y) ** 1.5).grad(*floats(0, 0))[0] == 0
    assert kgen.activation(lambda x: abs(x) ** 2).grad.grad(*floats(0))[0] == 2


def test_a_radial_function_near_the_origin():
    @kgen.activation
    def ripple(x, y):
        r = sqrt(x * x + y * y)
        return 1 if r == 0 else sin(r) / r

    assert ripple.grad(np.float32([3e-9, 0]), np.float32([4e-9, 0])) == close([-1e-9, 0])


def test_an_angle_beyond_all_precision_gives_some_phase():
    x = np.array([1e6])
    assert abs(kgen.activation(lambda x: sin(math.cosh(x)))(x)) <= 1
    related = kgen.activation(lambda x: sin(math.cosh(x) + x) - sin(math.cosh(x)))
    assert np.isnan(related(x))


@pytest.mark.parametrize(
    ("x", "y", "expected"), [(3e12, 1, INF), (3e12, 1e12, INF), (2.3e12, 2e12, 0), (1e15, 3e12, INF)]
)
def test_an_overflow_beyond_wide_exponents_can_be_undone(x, y, expected):
    f = kgen.activation(lambda x, y: (exp(x) + 1) / (exp(y) + 1) / (exp(y) + 2))
    assert f(x, y) == expected
