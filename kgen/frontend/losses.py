"""The elementwise losses of `torch.nn.functional`, as formulas."""

from collections.abc import Callable
from typing import Any

from kgen import functions as fn
from kgen.errors import KgenError
from kgen.frontend.slopes import held, passing_through
from kgen.frontend.spellings import Operation, spelled
from kgen.frontend.vocabulary import ONE, ZERO, clip, where
from kgen.ir.node import Node, const, equal, select

_LEAST_LOGARITHM = const(-100)  # PyTorch's floor in binary_cross_entropy


def _loss(name: str) -> Callable[[Operation], Operation]:
    """PyTorch hands over every option by name."""

    def register(formula: Operation) -> Operation:
        def operation(
            *operands: Node, reduction: str, size_average: Any = None, reduce: Any = None, **options: Any
        ) -> Any:
            is_reduced = reduction != "none" if size_average is reduce is None else reduce is not ZERO
            if is_reduced:
                raise KgenError(
                    f'calls {name} with a reduction, and formulas are elementwise. Pass reduction="none", '
                    "and reduce the activation's result"
                )
            weight = options.pop("weight", None) or ONE
            return weight * formula(*operands, **options)

        return spelled(f"torch.nn.functional.{name}")(operation)

    return register


_loss("mse_loss")(lambda x, y: fn.power(x - y, 2))
_loss("l1_loss")(lambda x, y: abs(x - y))
_loss("soft_margin_loss")(lambda x, y: fn.softplus(-y * x))
_loss("margin_ranking_loss")(lambda a, b, y, margin: clip(margin - y * (a - b), ZERO))


@_loss("smooth_l1_loss")
def _smooth_l1(x: Node, y: Node, beta: Node) -> Node:
    size = abs(x - y)
    return size if beta is ZERO else select(size < beta, fn.power(x - y, 2) / (2 * beta), size - beta / 2)


@_loss("huber_loss")
def _huber(x: Node, y: Node, delta: Node) -> Node:
    return select(abs(x - y) < delta, fn.power(x - y, 2) / 2, delta * (abs(x - y) - delta / 2))


@_loss("hinge_embedding_loss")
def _hinge_embedding(x: Node, y: Node, margin: Node) -> Node:
    y = held(y)  # a label, so each equation is more than a single point
    return select(equal(y, 1), ZERO, clip(margin - x, ZERO)) + select(equal(y, -1), ZERO, x)


@_loss("binary_cross_entropy")
def _binary_cross_entropy(p: Node, y: Node) -> Node:
    hit, miss = (clip(each, _LEAST_LOGARITHM) for each in (fn.log(p), fn.log1p(-p)))
    return -(y * hit + (1 - y) * miss)


@_loss("binary_cross_entropy_with_logits")
def _binary_cross_entropy_with_logits(x: Node, y: Node, pos_weight: Node | None) -> Node:
    return (pos_weight or ONE) * y * fn.softplus(-x) + (1 - y) * fn.softplus(x)


@_loss("kl_div")
def _kl_divergence(x: Node, y: Node, log_target: Node) -> Node:
    return where(log_target, fn.exp(y) * (y - x), select(equal(y, 0), ZERO, y * fn.log(y)) - y * x)


@_loss("poisson_nll_loss")
def _poisson(x: Node, y: Node, log_input: Node, full: Node, eps: Node) -> Node:
    loss = where(log_input, fn.exp(x) - y * x, x - y * fn.log(x + eps))
    stirling = y * fn.log(y) - y + fn.log(2 * fn.pi() * y) / 2
    return where(full, loss + select(y > 1, stirling, ZERO), loss)


@_loss("gaussian_nll_loss")
def _gaussian(mean: Node, y: Node, variance: Node, full: Node, eps: Node) -> Node:
    variance = passing_through(clip(variance, eps), variance)
    return (fn.log(variance) + fn.power(mean - y, 2) / variance + where(full, fn.log(2 * fn.pi()), ZERO)) / 2
