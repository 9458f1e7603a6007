"""The special functions in PyTorch's and JAX's own operations, which serve other devices."""

import numpy as np
import pytest
from special_samples import RECORDS, samples

from kgen.interop import plain
from kgen.ir.dtypes import DTYPES
from kgen.ir.node import var
from kgen.passes.plain import libraries
from kgen.passes.plain.program import Program
from kgen.passes.plain.spelling import Setting

each_record = pytest.mark.parametrize("record", RECORDS, ids=repr)


def assert_close(framework, library, convert, record, dtype):
    """The libraries' own functions lose digits beside roots, and some overflow early."""
    x, value, _, change = samples(record, dtype)
    usual = (abs(x) > 1e-3) & (abs(x) < 30) & (abs(value) < 1e30) & (abs(value) > 1e-30)
    formula = Setting(library, dtype).spell(record(var("x")))
    [got] = plain.evaluate(framework, [Program(formula, dtype)], {"x": convert(x)}, dtype)
    size = abs(value) + change + (record.name in ("lgamma", "digamma"))
    assert usual.sum() > 20 and (abs(np.asarray(got) - value) <= 64 * dtype.epsilon * size)[usual].all()


@each_record
@pytest.mark.parametrize("dtype", DTYPES.values(), ids=repr)
def test_in_pytorch(record, dtype):
    torch = pytest.importorskip("torch")
    from kgen.torch.plain import TORCH

    with np.errstate(all="ignore"):
        assert_close(TORCH, libraries.TORCH, torch.tensor, record, dtype)


@each_record
def test_in_jax(record):
    jax = pytest.importorskip("jax")
    from kgen.interop.jax.plain import JAX

    with np.errstate(all="ignore"):
        assert_close(JAX, libraries.JAX, jax.numpy.asarray, record, DTYPES["float32"])
