"""The Hodgkin-Huxley example."""

from pathlib import Path
from runpy import run_path

import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose

model = run_path(str(Path(__file__).parents[2] / "examples" / "hodgkin_huxley.py"))


def test_the_rates_are_right_at_their_singular_points():
    neuron, zeros = model["neuron"], np.zeros(2)
    _, dm, _, dn = neuron(np.array([-40.0, -55.0]), zeros, zeros, zeros, zeros)
    assert_allclose([dm[0], dn[1]], [1, 0.1], rtol=1e-14)


def test_the_voltages_follow_scipys_solver():
    from scipy.integrate import solve_ivp

    rates = sympy.lambdify([model[name] for name in model["neuron"].operands], list(model["EQUATIONS"]))
    times, voltages = model["simulate"](np.array([0.0, 10.0]), duration=20, step=0.002)
    resting = [-65, 0.052932, 0.596121, 0.317677]
    solved = solve_ivp(
        lambda _, state: rates(*state, 10), (0, 20), resting, t_eval=times, rtol=1e-9, atol=1e-9
    )
    assert_allclose(voltages[:, 1], solved.y[0], atol=0.1)
    assert model["spikes"](voltages)[1].tolist() == [1, 1]


def test_it_plots(tmp_path):
    pytest.importorskip("matplotlib")
    model["main"](tmp_path / "spikes.png")
    assert (tmp_path / "spikes.png").read_bytes().startswith(b"\x89PNG")
