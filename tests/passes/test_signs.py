"""The quick tiers take some steps to be positive, and other lanes still get their right results."""

import itertools

import numpy as np
import pytest
from fuzz import duals
from fuzz.several import BOUNDS, WORDS

import kgen


@pytest.mark.parametrize("dtype", BOUNDS)
@pytest.mark.parametrize(
    "text",
    [
        "lambda x, s, n: m.log1p(x * x / n) + s * m.log(m.sqrt(3 * n) * s)",
        "lambda x, s, n: m.power(x / s, n) + m.exp(x / s)",
        "lambda x, s, n: m.log(x - s) * n + m.abs(x - s)",
        "lambda x, s, n: m.choose(x, s, lambda: m.exp(x * n), lambda: m.log(x * n))",
    ],
)
def test_every_choice_of_signs_keeps_the_bound(text, dtype):
    f, written = kgen.activation(eval(text, {"m": WORDS})), eval(text, {"m": duals.M})
    points = np.array([*itertools.product((-2.5, 0.75), (-1.5, 0.5), (-3, -0.25, 2, 4.5))], dtype)
    for by, results in zip([(), (0,)], f.value_and_grad(*points.T), strict=True):
        errors = [duals.error(written, point, by, y) for point, y in zip(points, results, strict=True)]
        judged = [error for error in errors if error is not None]
        assert len(judged) >= len(points) / 2 and max(judged) <= BOUNDS[dtype] << len(by)
