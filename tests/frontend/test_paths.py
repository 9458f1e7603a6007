import math
import random

import pytest
from formula_values import formula, values

import kgen
from kgen.frontend import define
from kgen.ir.graph import walk
from kgen.ir.node import select, var

X, Y = var("x"), var("y")


def test_exhaustive_branches_need_no_else():
    def sign(x, y):
        if x == y:
            return 0
        elif x < y:
            return -1
        elif x > y:
            return 1

    def ramp(x):
        if x < 0:
            return 0
        elif 0 <= x <= 1:
            return x
        elif x > 1:
            return 1

    assert [values(define(sign), x, 1) for x in (0, 1, 2)] == [[-1], [0], [1]]
    assert formula(ramp) is select(X < 0, 0, select(X <= 1, X, 1))


def test_thresholds_that_float32_cannot_tell_apart_settle_nothing():
    close = 1 + 2**-40
    inner = select(X > 1, 2, 3)
    assert formula(lambda x: (2 if x > 1 else 3) if x >= close else 4) is select(close <= X, inner, 4)


def test_a_result_that_an_if_leaves_alone_does_not_depend_on_it():
    assert define(lambda x, y: (x, y) if x > 0 else (0, y)).formulas == (select(X > 0, X, 0), Y)


def test_an_if_with_equal_arms_still_shows_a_nan():
    assert formula(lambda x: 1 if x > 0 else 1.0).variables == {"x"}


def test_only_feasible_paths_count():
    def stairs(x):
        return sum(1 if x > step else 0 for step in range(40))

    assert values(define(stairs), 17.5) == [18]


def test_multiples_of_pi_are_thresholds_too():
    def stairs(x):
        return sum(1 if x > step * math.pi / 4 else 0 for step in range(20))

    assert values(define(stairs), 3) == [4]


def test_a_thousand_arms():
    def table(x):
        for k in range(1000):
            if x < k:
                return k * x
        return 0

    assert values(define(table), 776.5) == [777 * 776.5]


def test_independent_ifs_rejoin():
    def gates(x):
        y = x
        for k in range(1, 11):
            y = math.tanh(y) + k if math.sin(k * x) > 0 else y * x
        return y

    definition = define(gates)
    assert len(walk(definition.formulas)) < 150
    for x in (-1.3, 0.2, 0.9, 2.4):
        assert values(definition, x) == pytest.approx([gates(x)])


@pytest.mark.parametrize("seed", range(30))
def test_random_programs_agree_with_python(seed):
    rng = random.Random(seed)
    lines = ["def f(x, y):", "  z = 1"]
    for _ in range(6):
        a, b, c = rng.choices("xyz", k=3)
        other = rng.choice([b, -1, 0, 0.5, 1])
        lines.append(f"  if {a} {rng.choice(['<', '<=', '>', '>=', '==', '!='])} {other}:")
        for arm in rng.choice([[""], ["", "  else:\n"]]):
            action = rng.choice(
                [f"z = z * {c} + 1", f"z += {a}", "z = abs(z) - y", f"{c} = {b} / 2", "return z, x"]
            )
            lines.append(f"{arm}    {action}")
    namespace = {}
    exec("\n".join([*lines, "  return z + x, y"]), namespace)
    definition = define(namespace["f"])
    grid = [-2, -1, 0, 0.25, 0.5, 1, 2]
    for point in [(x, y) for x in grid for y in grid]:
        assert values(definition, *point) == list(namespace["f"](*point))


def halving(x):
    while x > 1:
        x = x / 2
    return x


def newton(x):
    root = x
    while True:
        root = (root + x / root) / 2
        if abs(root * root - x) < 1e-9 and root > 0:
            return root


def counting(x):
    n = 0
    while n < x:
        n += 1
    return n


def spinning(x):
    while x > 0:
        pass


def recursing(x):
    return x if x < 1 else recursing(x / 2)


@pytest.mark.parametrize("function", [halving, newton, counting, spinning, recursing])
def test_an_end_that_depends_on_x_is_refused(function):
    with pytest.raises(
        kgen.KgenError, match=rf"test_paths.py:\d+: {function.__name__} .*end depends? on an arg"
    ):
        define(function)


def test_too_many_paths():
    with pytest.raises(kgen.KgenError, match=r"4,096 paths.*kgen.where"):
        define(lambda x: sum(1 if math.sin(k * x) > 0 else 0 for k in range(1, 30)))


def test_too_many_operations(monkeypatch):
    monkeypatch.setattr("kgen.frontend.defining.MAX_OPERATIONS", 100)
    with pytest.raises(kgen.KgenError, match="101 operations, and the limit is 100"):
        define(lambda x: sum([x] * 102))


def test_changing_state_is_refused():
    rng = random.Random(0)
    with pytest.raises(kgen.KgenError, match="run again"):
        define(lambda x: x if x > rng.random() else 0)
