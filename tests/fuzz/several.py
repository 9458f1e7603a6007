"""Random formulas of two to four operands, on inputs from the whole range of floats."""

import random
from types import SimpleNamespace

import numpy as np

import kgen
from fuzz import duals

BOUNDS = {"float32": 64, "float64": 2048}
USUAL = ["exp", "log", "sqrt", "sin", "cos", "tanh", "erf", "erfc", "sigmoid", "abs"]
RARE = ["expm1", "log1p", "tan", "sinh", "cosh", "asin", "acos", "atan", "asinh", "atanh"]
STEPS = ["m.floor({})", "m.choose({}, {}, lambda: {}, lambda: {})"]
PATTERNS = [
    *4 * ["({} + {})", "({} - {})", "({} * {})", "({} / {})"],
    *2 * [f"m.{name}({{}})" for name in USUAL],
    *[f"m.{name}({{}})" for name in RARE],
    *["m.power({}, {})", "m.hypot({}, {})", "m.maximum({}, {})", "m.minimum({}, {})", *STEPS],
    # Spellings that cancel or divide 0 by 0, which chance would seldom find.
    *["(1 + {})", "(1 - {})", "({} - 1)", "(2 * {})", "({} * m.tenths(3))", "(-{})", "({0} * {0})"],
    *["((m.exp({0} * {1}) - 1) / {0})", "(m.sin({0} * {1}) / {1})", "(m.log(1 + {0} * {1}) / {0})"],
    *[f"((m.{name}({{0}}) - m.{name}({{1}})) / ({{0}} - {{1}}))" for name in ("exp", "log", "sin")],
    *[f"(m.{name}({{0}} + {{1}}) - m.{name}({{0}}))" for name in ("log", "sqrt", "erf", "sigmoid", "tanh")],
    *["m.power(1 - {}, {})", "(m.sqrt({0} * {0} + {1}) - {0})", "m.log(m.exp({}) + m.exp({}))"],
]
WORDS = SimpleNamespace(
    **{name: getattr(kgen, name) for name in vars(duals.M) if hasattr(kgen, name)},
    abs=abs,
    choose=lambda a, b, if_less, otherwise: kgen.where(a < b, if_less(), otherwise()),
    tenths=lambda n: n / 10,
)


def formula(draw):
    names = "xyzw"[: draw.randint(2, 4)]

    def part(depth):
        if depth == 0 or (depth < 3 and draw.random() < 0.3):
            return draw.choice(names)
        return draw.choice(PATTERNS).format(*(part(depth - 1) for _ in range(4)))

    while not (len(body := part(3)) < 220 and all(name in _operands(body) for name in names)):
        pass
    return f"lambda {', '.join(names)}: {body}"


def _operands(body):
    return compile(f"lambda: {body.replace('lambda: ', '')}", "", "eval").co_consts[0].co_names


def inputs(arity, dtype, count, rng):
    """Everyday numbers, all sizes, zeros, ones, and equal or nearly equal pairs."""
    info, columns = np.finfo(dtype), []
    for _ in range(arity):
        other = columns[rng.integers(len(columns))] if columns else np.ones(count)
        kinds = [
            *3 * [rng.uniform(0, 3, count)],
            2 ** rng.uniform(-25, 10, count),
            2 ** rng.uniform(info.minexp - info.nmant, info.maxexp - 1, count),
            rng.choice([0, 0, 1, 2, 0.5], count),
            other * (1 + rng.choice([0, 1, -1], count) * 2 ** rng.uniform(-info.nmant, -4, count)),
        ]
        column = np.choose(rng.integers(len(kinds), size=count), kinds) * rng.choice([1, 1, -1], count)
        columns.append(column.astype(dtype).astype(float) + 0)
    return [column.astype(dtype) for column in columns]


def trial(seed, count=150):
    """The misses of one formula, and the number of results that were judged."""
    draw, dtype = random.Random(seed), list(BOUNDS)[seed % 2]
    text, units = formula(draw), 4 if seed % 10 < 2 else None
    f, reference = kgen.activation(eval(text, {"m": WORDS})), eval(text, {"m": duals.M})
    f = f.within(units) if units else f
    columns = inputs(len(f.operands), dtype, count, np.random.default_rng(seed))
    if seed % 7 < 2:
        results = {(i,): y for i, y in enumerate(f.vjp(np.ones(count, dtype), *columns))}
    else:
        results = dict(zip([(), (0,)], f.value_and_grad(*columns), strict=True))
    misses, judged = [], 0
    for by, column in results.items():
        bound = (units or BOUNDS[dtype]) * 2 ** len(by)
        for got, *point in zip(column, *columns, strict=True):
            error = duals.error(reference, point, by, got)
            judged += error is not None
            if error is not None and error > bound:
                can_jump = any(word in text for word in ("floor", "choose", *["abs", "imum"] * len(by)))
                if not (can_jump and duals.is_beside_a_jump(reference, point, by, got, bound)):
                    where = ", ".join(map(str, point))
                    misses.append(
                        f"seed {seed}, {dtype}: {text}, by {by} at {where} is {got}: {error:.3g} units"
                    )
    return misses, judged
