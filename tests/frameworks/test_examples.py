"""The training examples reach their goals. swap_gelu.py downloads a model, so it is not run here."""

import runpy
from pathlib import Path

import torch

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_network_tells_the_spirals_apart(capsys):
    runpy.run_path(f"{EXAMPLES}/train_network.py")
    assert float(capsys.readouterr().out.split()[-1]) > 0.98


def test_snake_learns_each_channels_frequency():
    found = runpy.run_path(f"{EXAMPLES}/learn_snake.py")
    torch.testing.assert_close(found["layer"].alpha, found["true_alpha"], rtol=1e-3, atol=0)
