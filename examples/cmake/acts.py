"""The activations of this project. The build exports them again whenever this file changes."""

import math

import kgen


@kgen.activation
def soft_clip(x, drive=2.0):
    """An overdrive that leaves 1 at 1, however hard it is driven."""
    return math.tanh(drive * x) / math.tanh(drive)
