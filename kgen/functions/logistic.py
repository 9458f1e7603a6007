"""sigmoid and softplus. Both start from exp(-|x|), so they share it at x and at -x."""

from kgen.functions.common import INF, Ball, mirrored, monotone, positive_part
from kgen.functions.exponential import exp, exponential
from kgen.functions.logarithm import log1p, log1p_reduced
from kgen.ir.function import Function, condition, growth
from kgen.ir.node import Node, select
from kgen.targets.machine import Machine


def _exact_sigmoid(x: Ball) -> Ball:
    if x > 0:
        return 1 / (1 + (-x).exp())
    growth = x.exp()
    return growth / (1 + growth)


def _exact_softplus(x: Ball) -> Ball:
    return x + (-x).exp().log1p() if x > 0 else x.exp().log1p()


def decay(m: Machine, x: Node) -> Node:
    return m.label(exponential(m, -m.magnitude(x)), "exp(-|argument|)")


def _sigmoid(m: Machine, x: Node) -> Node:
    small, span = decay(m, x), m.range(x)
    if span.low >= 0 or span.high <= 0:
        return (1 if span.low >= 0 else small) / (1 + small)
    return select(m.negative(x), small, 1) / (1 + small)


def _softplus(m: Machine, x: Node) -> Node:
    return m.clamp(x, 0) + log1p_reduced(m, decay(m, x), up_to_one=True)


sigmoid: Function = Function(
    "sigmoid",
    exact=_exact_sigmoid,
    partials=lambda x: (sigmoid(x) * sigmoid(-x),),
    expand=_sigmoid,
    range=monotone(_exact_sigmoid, 0, 1),
    spellings=(
        "scipy.special.expit",
        "torch.sigmoid",
        "torch.special.expit",
        "torch.nn.functional.sigmoid",
        "jax.nn.sigmoid",
        "jax.scipy.special.expit",
    ),
    definition=lambda x: select(x < 0, exp(-mirrored(x)), 1) / (1 + exp(-mirrored(x))),
    sensitivity=((growth(lambda m, y, x: (1 + m.dtype.epsilon * 4) - y),),),
)

# PyTorch's softplus is left out: it turns into x above a threshold.
softplus = Function(
    "softplus",
    exact=_exact_softplus,
    partials=lambda x: (sigmoid(x),),
    expand=_softplus,
    range=monotone(_exact_softplus, 0, INF),
    spellings=("scipy.special.softplus", "jax.nn.softplus"),
    definition=lambda x: select(x < 0, 0, x) + log1p(exp(-mirrored(x))),
    sensitivity=(
        (
            condition(lambda m, y, x: positive_part(m, -x) + 1),
            growth(lambda m, y, x: m.inverse_bound(m.clamp(y, 1, 2.0**100))),
        ),
    ),
)
