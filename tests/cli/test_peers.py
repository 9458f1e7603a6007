"""The peers that `kgen bench` times compute the same function as kgen."""

from dataclasses import replace

import numpy as np
import pytest

import kgen
from kgen.cli.peers import NUMPY, PEERS, as_written, contenders
from kgen.functions import FUNCTIONS
from kgen.ir.dtypes import FLOAT32, FLOAT64
from kgen.ir.node import var
from kgen.numerics import balls


@kgen.activation
def three(x, y, gain=2.0):
    return gain * x * kgen.erf(y), kgen.where(x > 0, x, kgen.detach(y)), 3


@pytest.mark.parametrize("is_backward", [False, True])
@pytest.mark.parametrize("f", [three, kgen.activations.hardswish], ids=lambda f: f.name)
def test_peers_agree_with_kgen(f, is_backward):
    for module in PEERS.values():
        pytest.importorskip(module)
    upstream = len(f.formulas) * is_backward
    arrays = list(np.random.default_rng(0).standard_normal((upstream + len(f.required), 64), np.float32))
    expected = np.reshape(f.vjp(*arrays) if is_backward else f(*arrays), (-1, 64))
    # torch.compile takes many seconds to start, and runs the function that eager PyTorch does.
    found = dict(contenders(f, FLOAT32, is_backward, [peer for peer in PEERS if peer != "torch.compile"]))
    assert list(found) == ["NumPy", "PyTorch", "JAX", *["jax.nn"] * (f is not three)]
    for label, contender in found.items():
        got = [np.asarray(result) for result in contender(*arrays)()]
        np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-5, err_msg=label)


@pytest.mark.parametrize("record", [record for record in FUNCTIONS.values() if record.arity], ids=str)
def test_numpy_can_spell_every_function(record):
    pytest.importorskip("scipy")
    names = ("a", "b")[: record.arity]
    formula = record(*map(var, names))
    f = kgen.Activation(replace(three.definition, arguments=names, defaults={}, formulas=(formula,)))
    point = 1.5 if record.name == "acosh" else 0.75
    [got] = as_written(f, NUMPY, FLOAT64, names)(*[np.array([point])] * record.arity)
    assert got == pytest.approx(float(balls.constant(record(*[point] * record.arity))))
