"""Guess a function's symmetry from a few values. The certifier proves both sides."""

import numpy as np
from flint import arb

from kgen.certify.certifier import never_negative
from kgen.numerics import balls
from kgen.plan.symmetry import Symmetry
from kgen.search.survey import Survey

_TRIAL_POINTS = (0.37, 1.3, 2.9, 7.7, 31.1)


def find_symmetry(survey: Survey) -> Symmetry | None:
    """Even and odd functions, and those that are so but for a multiple of x or a constant."""
    with balls.precision(256):
        x = list(map(arb, _TRIAL_POINTS))
        right, left = survey.curve(x), survey.curve([-point for point in x])
        side = -1 if abs(left[2]) < abs(right[2]) else 1
        for sign in (1, -1):
            rests = [
                (here - sign * there) / (point if sign > 0 else 1)
                for point, here, there in zip(x, right, left, strict=True)
            ]
            if all(
                abs(rest - rests[0]) < 2.0**-150 * (abs(r) + abs(rests[0])) + 2.0**-200
                for rest, r in zip(rests, right, strict=True)
            ):
                rest = 0.0 if rests[0].contains(0) else float(rests[0])
                if rest and sign > 0 and np.isinf(survey.samples.value[-(side > 0)]):
                    return None  # mirroring would take one infinity from another
                if rest:
                    return Symmetry(sign, rest * (sign > 0), rest * (sign < 0), side)
                return Symmetry(sign, positive=sign < 0 and never_negative(survey.function))
    return None
