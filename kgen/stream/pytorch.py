"""Models from PyTorch modules. PyTorch is imported only when it is needed."""

from collections.abc import Iterator, Mapping
from typing import Any

from kgen import activations
from kgen.api.activation import Activation, activation
from kgen.errors import KgenError
from kgen.stream.layers import GRU, LSTM, RECURRENT_ARRAYS, Dense, Elementwise, Layer, Recurrent, Softmax
from kgen.stream.model import Model
from kgen.stream.network import blame

_SUPPORTED = (
    "Supported: Linear, GRU, LSTM, their cells, Sequential, activation modules and kgen.torch.Module. "
    "For a module with a forward() of its own, pass a list of its layers, and skip=True if it adds its input"
)


@activation(name="negative")
def _negative(x: Any) -> Any:
    return -x


@activation(name="glu")
def _glu(value: Any, gate: Any) -> Any:
    return value * activations.sigmoid(gate)


def from_torch(modules: Any, **options: Any) -> Model:
    """A Model of a module, or of a list of modules that run in turn, as they behave in eval().

    The weights are copied. `options` are those of `Model`, such as `skip` and `name`.
    """
    layers: list[Layer | Activation] = []
    for place, module in _leaves(modules):
        with blame(f"{place} ({type(module).__name__})"):
            layers += _layers(module)
    return Model(layers, **options)


def _leaves(modules: Any) -> Iterator[tuple[str, Any]]:
    from torch import nn

    pending = [("modules", modules)]
    while pending:
        place, module = pending.pop()
        if getattr(module, "_forward_hooks", None) or getattr(module, "_forward_pre_hooks", None):
            raise KgenError(f"{place} has forward hooks, which may change its result. Remove them first")
        if isinstance(module, list | tuple | nn.ModuleList) or _is(module, nn.Sequential):
            pending += reversed([(f"{place}[{index}]", child) for index, child in enumerate(module)])
        else:
            yield place, module


def _layers(module: Any) -> list[Layer | Activation]:
    from torch import nn

    from kgen.torch import Module

    if isinstance(module, Layer | Activation):
        return [module]
    if isinstance(module, Mapping):
        raise KgenError("a state_dict has weights but no graph. Load it into its module, and pass that")
    if _is(module, nn.Identity, nn.Dropout, nn.Dropout1d, nn.AlphaDropout):
        return []
    if _is(module, nn.Linear):
        return [Dense(_array(module.weight), _array(module.bias))]
    if _is(module, nn.GRU, nn.LSTM, nn.GRUCell, nn.LSTMCell):
        return list(_recurrent(module, GRU if isinstance(module, nn.GRU | nn.GRUCell) else LSTM))
    if _is(module, nn.Softmax, nn.LogSoftmax, nn.Softmin):
        _check_axis(module.dim)
        softmax = Softmax(log=isinstance(module, nn.LogSoftmax))
        return [_negative, softmax] if isinstance(module, nn.Softmin) else [softmax]
    if _is(module, nn.GLU):
        _check_axis(module.dim)
        return [Elementwise(_glu)]
    if _is(module, nn.PReLU):
        return [Elementwise(activations.leaky_relu, negative_slope=_array(module.weight))]
    if _is(module, nn.RReLU):
        return [activations.leaky_relu.bind(negative_slope=(module.lower + module.upper) / 2)]
    if _is(module, Module):
        return [_with_operands(module)]
    return [_traced(module)]


def _recurrent(module: Any, cell: type[Recurrent]) -> Iterator[Recurrent]:
    if getattr(module, "bidirectional", False):
        raise KgenError("it is bidirectional, and a stream cannot see the future")
    if getattr(module, "proj_size", 0):
        raise KgenError(
            f"it projects {module.hidden_size} units to {module.proj_size}, which is not supported"
        )
    suffixes = [f"_l{index}" for index in range(module.num_layers)] if hasattr(module, "num_layers") else [""]
    for suffix in suffixes:
        yield cell(*[_array(getattr(module, name + suffix, None)) for name in RECURRENT_ARRAYS])


def _with_operands(module: Any) -> Layer | Activation:
    held = {name: _array(getattr(module, name)) for name in module._held}
    # Axes of length 1 only line a parameter up with the channels.
    parameters = {name: x.ravel() if x.size in (1, *x.shape) else x for name, x in held.items()}
    if any(x.size > 1 for x in held.values()):
        _check_axis(module._dim)
    layer = Elementwise(module.activation, **parameters)
    if len(layer.parts) > 1:
        raise KgenError(f"its forward takes ({', '.join(layer.parts)}), and a layer has one input")
    return layer


def _traced(module: Any) -> Activation:
    """The formula in the forward() of a module that has no weights."""
    from torch import nn

    if not isinstance(module, nn.Module) or module.state_dict() or list(module.children()):
        raise KgenError(f"it is not supported. {_SUPPORTED}")
    try:
        return activation(lambda x: module.forward(x), name=type(module).__name__)
    except Exception as error:  # whatever a forward() makes of an operand that is no tensor
        raise KgenError(f"it is not an elementwise formula ({error}). {_SUPPORTED}") from None


def _check_axis(dim: int | None) -> None:
    """The channels are the last axis, of (samples, channels) or of (batch, samples, channels)."""
    if dim not in (None, -1, 1, 2):
        raise KgenError(f"it works along dim={dim}, and a stream has only the channels of one sample, dim=-1")


def _is(module: Any, *classes: type) -> bool:
    """A subclass counts unless it computes something else."""
    return any(isinstance(module, cls) and type(module).forward is cls.forward for cls in classes)  # type: ignore[attr-defined]


def _array(tensor: Any) -> Any:
    from torch.nn.parameter import is_lazy

    if tensor is None:
        return None
    if is_lazy(tensor) or tensor.is_meta:
        raise KgenError("its weights have no values yet")
    tensor = tensor.detach().cpu()
    return (tensor.double() if tensor.is_floating_point() else tensor).numpy()
