"""The frameworks' names for the catalog's activations, so that `F.gelu(x)` can stand in a formula."""

from kgen import activations
from kgen.frontend import constant
from kgen.frontend.spellings import spelled
from kgen.frontend.vocabulary import ONE, ZERO
from kgen.ir.graph import substitute
from kgen.ir.node import Node, select, var

_TORCH = "torch.nn.functional"
# From here on, PyTorch's softplus threshold only guards against overflow.
_HARMLESS_THRESHOLD = 20


def _catalog(name: str, *operands: Node, **named: Node) -> Node:
    definition = getattr(activations, name).definition
    given = definition.signature.bind(*operands, **named).arguments
    nodes = {argument: constant(number) for argument, number in definition.defaults.items()} | given
    return substitute(definition.formulas[0], {var(argument): node for argument, node in nodes.items()})


def _alias(name: str, *spellings: str) -> None:
    spelled(*spellings)(lambda *operands, **named: _catalog(name, *operands, **named))


for _name in ("relu", "relu6", "leaky_relu", "elu", "selu", "celu", "silu", "mish"):
    _alias(_name, f"{_TORCH}.{_name}", f"torch.{_name}")
for _name in (
    "logsigmoid",
    "softsign",
    "hardtanh",
    "hardsigmoid",
    "hardswish",
    "hardshrink",
    "softshrink",
    "tanhshrink",
):
    _alias(_name, f"{_TORCH}.{_name}")
for _name in ("relu", "relu6", "elu", "selu", "celu", "silu", "mish", "squareplus"):
    _alias(_name, f"jax.nn.{_name}")
_alias("hardshrink", "torch.hardshrink")
_alias("logsigmoid", "jax.nn.log_sigmoid")
_alias("softsign", "jax.nn.soft_sign")
_alias("hardsigmoid", "jax.nn.hard_sigmoid")
_alias("hardswish", "jax.nn.hard_swish")
_alias("leaky_relu", "jax.nn.leaky_relu", "torch.prelu")


@spelled(f"{_TORCH}.gelu")
def _torch_gelu(x: Node, approximate: str = "none") -> Node:
    if approximate not in ("none", "tanh"):
        raise TypeError(f"approximate={approximate!r}")
    return _catalog("gelu_tanh" if approximate == "tanh" else "gelu", x)


@spelled("jax.nn.gelu")
def _jax_gelu(x: Node, approximate: Node = ONE) -> Node:
    return _catalog("gelu" if approximate is ZERO else "gelu_tanh", x)


@spelled(f"{_TORCH}.softplus")
def _torch_softplus(x: Node, beta: Node = ONE, threshold: Node | None = None) -> Node:
    smooth = _catalog("softplus", x, beta)
    if threshold is None or (threshold.number or 0) >= _HARMLESS_THRESHOLD:
        return smooth
    return select(beta * x > threshold, x, smooth)


@spelled(f"{_TORCH}.threshold", "torch.threshold")
def _torch_threshold(x: Node, threshold: Node, value: Node) -> Node:
    return select(x > threshold, x, value)
