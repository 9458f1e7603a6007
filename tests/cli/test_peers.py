"""The peers that `kgen bench` times compute the same function as kgen."""

import numpy as np
import pytest

import kgen
from kgen.ir.dtypes import FLOAT32
from kgen.peers import PEERS, contenders


@kgen.activation
def two(x, y, gain=2.0):
    return gain * x * kgen.erf(y), kgen.where(x > 0, x, y)


@pytest.mark.parametrize("is_backward", [False, True])
@pytest.mark.parametrize("f", [two, kgen.activations.hardswish], ids=lambda f: f.name)
def test_peers_agree_with_kgen(f, is_backward):
    for module in PEERS.values():
        pytest.importorskip(module)
    upstream = len(f.formulas) * is_backward
    arrays = list(np.random.default_rng(0).standard_normal((upstream + len(f.required), 64), np.float32))
    expected = np.reshape(f.vjp(*arrays) if is_backward else f(*arrays), (-1, 64))
    # torch.compile takes many seconds to start, and runs the function that eager PyTorch does.
    found = dict(contenders(f, FLOAT32, is_backward, [peer for peer in PEERS if peer != "torch.compile"]))
    assert list(found) == ["NumPy", "PyTorch", "JAX", *["jax.nn"] * (f is not two)]
    for label, contender in found.items():
        got = [np.asarray(result) for result in contender(*arrays)()]
        np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-5, err_msg=label)
