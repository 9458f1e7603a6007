"""Functions with f(x) = sign * f(-x) + slope * x + offset need only be fitted on one side of zero."""

from dataclasses import dataclass

from flint import arb

from kgen.ir.node import Node, apply, maximum, minimum, select
from kgen.ir.ops import Op
from kgen.numerics import balls
from kgen.search.survey import Form, Survey

_TRIAL_POINTS = (0.37, 1.3, 2.9, 7.7, 31.1)


@dataclass(frozen=True)
class Symmetry:
    sign: int
    slope: float
    offset: float
    side: (
        int  # on which the function is smaller, so that the other side can be had from it without cancelling
    )

    def unfold(self, half: Form, survey: Survey) -> Form:
        m = survey.m
        positive = not (survey.samples.value[survey.index(0) :] < 0).any()

        def build(x: Node) -> Node:
            y = half.build(abs(x) if self.side > 0 else apply(Op.BIT_OR, x, -0.0))
            if not self.slope and not self.offset:
                if self.sign > 0:
                    return y
                return m.splice(x, m.dtype.encode(-0.0), y) if positive else m.times_sign(y, x)
            if self.sign > 0:
                return m.fma((minimum if self.side > 0 else maximum)(0, x), self.slope, y)
            return select(x < 0 if self.side > 0 else x > 0, self.offset - y, y)

        return Form(
            build, (f"by symmetry, only x {'>=' if self.side > 0 else '<='} 0 is computed", *half.notes)
        )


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
                return Symmetry(sign, rest * (sign > 0), rest * (sign < 0), side if rest else 1)
    return None
