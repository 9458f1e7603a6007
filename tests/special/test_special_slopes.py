"""Slopes of one variable pass through the search, the certifier or the guard."""

import numpy as np
import pytest
from special_samples import samples

import kgen
from kgen import functions as fn
from kgen.ir.dtypes import FLOAT32
from kgen.ir.evaluate import evaluate
from kgen.passes.pipeline import lower
from kgen.targets.records import AVX2


@pytest.mark.parametrize("name", ["lgamma", "ndtri", "lambertw", "i0"])
def test_a_slope_is_lowered_and_right(name):
    request = kgen.activation(lambda x: getattr(kgen, name)(x)).request(None, FLOAT32, AVX2, (("x",),))
    x, _, _, change = samples(fn.SPECIAL[name], FLOAT32)
    usual = np.isfinite(change) & (x > 1e-3) & (x < 30)
    [slope] = evaluate(lower(request)[0].outputs, {"x": x[usual]}, AVX2)
    assert usual.sum() > 20
    np.testing.assert_allclose(abs(slope), change[usual] / x[usual], rtol=1e-5, atol=1e-6)
