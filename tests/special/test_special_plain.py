"""The special functions in PyTorch's and JAX's own operations, which serve other devices."""

import numpy as np
import pytest
from special_samples import RECORDS, samples

from kgen.interop import plain
from kgen.ir.dtypes import DTYPES
from kgen.ir.node import var

each_record = pytest.mark.parametrize("record", RECORDS, ids=repr)


def assert_close(framework, convert, record, dtype):
    """The libraries' own functions lose digits beside roots, and some overflow early."""
    x, value, _, change = samples(record, dtype)
    usual = (abs(x) > 1e-3) & (abs(x) < 30) & (abs(value) < 1e30) & (abs(value) > 1e-30)
    formula = plain.spell(framework, record(var("x")))
    [got] = plain.evaluate(framework, [formula], {"x": convert(x)}, dtype)
    size = abs(value) + change + (record.name in ("lgamma", "digamma"))
    assert usual.sum() > 20 and (abs(np.asarray(got) - value) <= 64 * dtype.epsilon * size)[usual].all()


@each_record
@pytest.mark.parametrize("dtype", DTYPES.values(), ids=repr)
def test_in_pytorch(record, dtype):
    torch = pytest.importorskip("torch")
    from kgen.torch.plain import TORCH

    with np.errstate(all="ignore"):
        assert_close(TORCH, torch.tensor, record, dtype)


@each_record
def test_in_jax(record):
    jax = pytest.importorskip("jax")
    from kgen.interop.jax.plain import JAX

    with np.errstate(all="ignore"):
        assert_close(JAX, jax.numpy.asarray, record, DTYPES["float32"])
