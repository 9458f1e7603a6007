"""Shorter chains for kernels that wait on their own results, as the gates of a recurrent cell do."""

import numpy as np

from kgen.ir.node import Node, apply
from kgen.ir.ops import Op
from kgen.search.survey import Form, Survey
from kgen.search.symmetry import Symmetry
from kgen.search.traffic import Traffic
from kgen.targets.cost import depth, in_some_lane, usual_path

_RESTART = 24  # cycles of the chain that a mispredicted branch loses


def unfold_early(fold: Symmetry, half: Form, survey: Survey) -> Form:
    """Mirror the two operands of the last FMA that are ready first, which takes that work off the chain."""
    m, plain = survey.m, fold.unfold(half, survey)

    def build(x: Node) -> Node:
        def mirrored(value: Node) -> Node:
            return fold.unfold(Form(lambda _: value, ()), survey).build(x)

        y, exceptions = half.build(abs(x) if fold.side > 0 else apply(Op.BIT_OR, x, -0.0)), []
        while y.op in (Op.SELECT, Op.RARELY):
            exceptions.append(y)
            y = y.args[2]
        # A mirrored coefficient rounds the same way all over its piece, and a recurrence adds that up.
        if y.op is not Op.FMA or y.args[2].op in (Op.LOOKUP, Op.CONST):
            return plain.build(x)
        late, factor, term = y.args
        y = m.fma(late, m.times_sign(factor, x if fold.side > 0 else -x), mirrored(term))
        for exception in reversed(exceptions):
            y = apply(exception.op, exception.args[0], mirrored(exception.args[1]), y)
        return y

    return Form(build, plain.notes) if fold.sign < 0 else plain


def waiting(form: Form, traffic: Traffic) -> float:
    """The cycles from the input to the result, on average. They count only in a kernel for latency."""
    if not traffic.survey.m.latency:
        return 0
    root, cycles = form.build(traffic.survey.input), 0.0
    for branch in usual_path(root):
        if branch.op is Op.RARELY:
            taken = in_some_lane(traffic.chances(branch.args[0]), traffic.survey.m)
            longer = max(depth(branch.args[1]) - depth(branch), 0)
            cycles += float(traffic.mean(taken * longer + _RESTART * np.minimum(taken, 1 - taken)))
    return cycles + depth(root)
