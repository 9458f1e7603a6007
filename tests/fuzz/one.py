"""Random formulas of one variable, with waves and thresholds, against the formula as written."""

import random
import time

import exact
import numpy as np

import kgen
from fuzz import duals
from fuzz.several import WORDS

LEAVES = ["x", "x", "x", "(x * x)", "(3 * x)", "(x - 1)", "(x / 4 + 2)", "(-x)", "m.exp(-x)", "m.abs(x)"]
COMPARED = ["0, x", "1, x", "x, -3", "x * x, 2", "0.9375, m.sin(x)"]
DENSE, SUSPECTS, SAMPLED = 1_000_000, 30, 150
PATIENCE = 1  # seconds


def formula(draw, depth):
    if depth == 0:
        return draw.choice(LEAVES)
    inner, other = formula(draw, depth - 1), formula(draw, draw.randrange(depth))
    kinds = {
        f"m.{draw.choice(exact.NAMES)}({inner})": 8,
        f"m.{draw.choice(['sin', 'cos'])}({inner})": 1,
        f"({inner} {draw.choice('+-**/')} {other})": 6,
        f"({draw.choice(['1', '2', '0.5'])} {draw.choice('+-*/')} {inner})": 3,
        f"m.choose({draw.choice(COMPARED)}, lambda: {inner}, lambda: {other})": 2,
    }
    return draw.choices(list(kinds), list(kinds.values()))[0]


def suspects(f, seed):
    """The float32 inputs, of a million up to 2**17, on which the two types disagree most.

    A formula whose inputs go to the last resort would take an hour over so many, and gets fewer.
    """
    rng = np.random.default_rng(seed)
    x = np.float32(2 ** rng.uniform(-14, 17, DENSE) * rng.choice([-1, 1], DENSE))
    first, *blocks = np.split(x, 200 << np.arange(13))
    errors, start = [disagreement(f, first)], time.process_time()
    while blocks and time.process_time() - start < PATIENCE:
        errors.append(disagreement(f, blocks.pop(0)))
    return x[np.argsort(-np.concatenate(errors))[:SUSPECTS]]


@np.errstate(all="ignore")
def disagreement(f, x):
    want, beside = (f(x.astype(float) + step) for step in (0, np.spacing(x) / 1024))
    unit = np.fmax(
        np.fmax(abs(np.spacing(np.float32(want))), abs(beside - want) * 1024), exact.FLOORS["float32"]
    )
    return np.where(np.isfinite(np.float32(want)), np.nan_to_num(abs(f(x) - want) / unit, nan=np.inf), 0)


def trial(seed):
    """One formula's misses, and how many results were judged."""
    draw = random.Random(seed)
    text = formula(draw, draw.choice([2, 2, 3]))
    f, written = (eval(f"lambda x: {text}", {"m": m}) for m in (WORDS, duals.M))
    f, misses, judged = kgen.activation(f), [], 0
    for by, run in [((), f), ((0,), f.grad)]:
        for dtype, bounds in exact.BOUNDS.items():
            x, bound = exact.inputs(SAMPLED, dtype, seed), bounds[len(by)]
            x = np.concatenate([x, suspects(run, seed)]) if dtype == "float32" else x
            for point, got in zip(x[:, None], run(x), strict=True):
                error = duals.error(written, point, by, got)
                judged += error is not None
                if (error or 0) > bound and not (
                    "choose" in text and duals.is_beside_a_jump(written, point, by, got, bound)
                ):
                    what = f"{['value', 'slope'][len(by)]} of {text} in {dtype}"
                    misses.append(f"seed {seed}: {what} at {point[0]!r} is {got}: {error:.3g} units")
    return misses, judged
