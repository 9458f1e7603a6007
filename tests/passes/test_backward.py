"""Steep functions and waves of rounded arguments keep the bound on the fast path."""

import numpy as np
import pytest
from fuzz import duals
from fuzz.several import BOUNDS, WORDS

import kgen
from kgen.ir.dtypes import DTYPES
from kgen.ir.evaluate import evaluate
from kgen.passes.pipeline import guard_of


def judged(text, ranges, dtype, by):
    """The worst error on 300 inputs as a share of the bound, and the share of them that is rerun."""
    f, written = kgen.activation(eval(text, {"m": WORDS})), eval(text, {"m": duals.M})
    rng = np.random.default_rng(0)
    columns = {
        name: rng.uniform(*ends, 300).astype(dtype) for name, ends in zip(f.operands, ranges, strict=True)
    }
    request = f.request(None, DTYPES[dtype], "avx2", (tuple(f.operands[i] for i in by),))
    with np.errstate(all="ignore"):
        guard = guard_of(request)
        got, *paths = evaluate([*guard.outputs, *guard.paths.values()], columns, request.target)
    errors = [duals.error(written, point, by, y) for y, *point in zip(got, *columns.values(), strict=True)]
    return max(errors) / (BOUNDS[dtype] << len(by)), np.any(paths, axis=0).mean()


@pytest.mark.parametrize(
    ("text", "ranges", "dtype", "by"),
    [
        ("lambda t, d, w: m.exp(-d * t) * m.cos(w * t)", [(0, 9), (1, 4), (50, 100)], "float32", ()),
        ("lambda t, d, w: m.exp(-d * t) * m.cos(w * t)", [(0, 9), (1, 4), (50, 100)], "float32", (2,)),
        (
            "lambda v, n, t, i: i * m.expm1(11604 * v / (n * t))",
            [(0.5, 1), (1, 2), (300, 400), (1, 2)],
            "float32",
            (),
        ),
        ("lambda x, e: m.atan(m.sqrt(e) * m.tan(x / 2))", [(2.5, 3), (1, 50)], "float32", ()),
        (
            "lambda t, r, k: k * m.exp(r * t) / (k + m.exp(r * t) - 1)",
            [(5, 20), (1, 2), (50, 99)],
            "float64",
            (0,),
        ),
        ("lambda x, a: m.log(m.sqrt(x * x + a) + x)", [(-1e3, 1e3), (0.1, 2)], "float32", (0,)),
        ("lambda x, a: m.log(m.sqrt(x * x + a) + x)", [(-1e3, 1e3), (0.1, 2)], "float64", (0, 0)),
    ],
)
def test_it_needs_no_rerun(text, ranges, dtype, by):
    error, rerun = judged(text, ranges, dtype, by)
    assert error <= 1 and rerun < 0.02


@pytest.mark.parametrize(
    ("text", "ranges", "dtype"),
    [
        # The operands' other uses undo what they do through the argument, so the unit excuses nothing.
        (
            "lambda x, y, z, w: z * w * m.exp(x * y) / m.cosh(x * y * 3 / 3 + z - z)",
            [(8, 9), (8, 9), (1, 2), (1, 2)],
            "float32",
        ),
        (
            "lambda x, y, z, w: z * w * m.exp(x * y / 3) * m.erfc(m.sqrt(x * y / 3))",
            [(13, 15), (13, 15), (1, 2), (1, 2)],
            "float32",
        ),
        # The other factor has underflowed.
        (
            "lambda t, d, w, a: a * m.exp(-d * t) * m.cos(w * t)",
            [(0.99, 1), (740, 760), (2, 4), (1e40, 1e41)],
            "float64",
        ),
        # So far out, the curvature of a wave counts.
        ("lambda t, w, a, b: a * b * m.cos(w * t / 3)", [(1e3, 1e4), (1e3, 1e4), (1, 2), (1, 2)], "float32"),
    ],
)
def test_it_is_rerun_where_no_operand_answers_for_the_rounding(text, ranges, dtype):
    error, _ = judged(text, ranges, dtype, ())
    assert error <= 1
