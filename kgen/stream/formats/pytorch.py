"""Models from PyTorch modules. PyTorch is imported only when it is needed."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from typing import Any

from kgen import activations
from kgen.api.activation import Activation, activation
from kgen.errors import KgenError
from kgen.stream.graph import Item, blame
from kgen.stream.layers import GRU, LSTM, BatchNorm, Conv1d, Dense, Elementwise, Layer, PReLU, Softmax
from kgen.stream.layers.recurrent import RECURRENT_ARRAYS, Recurrent
from kgen.stream.model import Model
from kgen.system.floats import default_float_mode

_SUPPORTED = (
    "Supported: Linear, Conv1d, BatchNorm1d, GRU, LSTM, their cells, Sequential, activation modules and "
    "kgen.torch.Module. "
    "For a module with a forward() of its own, pass a list of its layers, and skip=True if it adds its input"
)


@activation(name="negative")
def _negative(x: Any) -> Any:
    return -x


@activation(name="glu")
def _glu(value: Any, gate: Any) -> Any:
    return value * activations.sigmoid(gate)


@default_float_mode()
def from_torch(modules: Any, **options: Any) -> Model:
    """A Model of a module, or of a list of modules that run in turn, as they behave in eval().

    The weights are copied. `options` are those of `Model`, such as `skip` and `name`.
    """
    leaves = list(_leaves(modules))
    found = [module for _, module in leaves]
    layers: list[Item] = []
    for index, (place, module) in enumerate(leaves):
        with blame(f"{place} ({type(module).__name__})"):
            layers += _layers(module, found[:index], found[index + 1 :])
    return Model(layers, **options)


def _leaves(modules: Any) -> Iterator[tuple[str, Any]]:
    from torch import nn

    pending = [("modules", modules)]
    while pending:
        place, module = pending.pop()
        if getattr(module, "_forward_hooks", None) or getattr(module, "_forward_pre_hooks", None):
            how = ", as nn.utils.remove_weight_norm does" * hasattr(module, "weight_g")
            raise KgenError(f"{place} has forward hooks, which may change its result. Remove them first{how}")
        if isinstance(module, list | tuple | nn.ModuleList) or _is(module, nn.Sequential):
            pending += reversed([(f"{place}[{index}]", child) for index, child in enumerate(module)])
        else:
            yield place, module


def _layers(module: Any, before: Sequence[Any], after: Sequence[Any]) -> list[Item]:
    from torch import nn

    from kgen.torch import Module

    if isinstance(module, Item):
        return [module]
    if isinstance(module, Mapping):
        raise KgenError("a state_dict has weights but no graph. Load it into its module, and pass that")
    if _is(module, nn.Identity, nn.Dropout, nn.Dropout1d, nn.AlphaDropout):
        return []
    if _is(module, nn.Linear):
        return [Dense(_array(module.weight), _array(module.bias))]
    if _is(module, nn.Conv1d):
        return [_convolution(module)]
    if _is(module, nn.ConstantPad1d):
        _check_padding(module, after[0] if after else None)
        return []
    if _is(module, nn.BatchNorm1d):
        if module.running_mean is None:
            raise KgenError("it keeps no running statistics, and those of a batch would need the future")
        arrays = module.running_mean, module.running_var, module.weight, module.bias
        return [BatchNorm(*map(_array, arrays), eps=module.eps)]
    if _is(module, nn.GRU, nn.LSTM, nn.GRUCell, nn.LSTMCell):
        return list(_recurrent(module, GRU if isinstance(module, nn.GRU | nn.GRUCell) else LSTM))
    if _is(module, nn.Softmax, nn.LogSoftmax, nn.Softmin):
        _check_axis(module.dim, before, after)
        softmax = Softmax(log=isinstance(module, nn.LogSoftmax))
        return [_negative, softmax] if isinstance(module, nn.Softmin) else [softmax]
    if _is(module, nn.GLU):
        _check_axis(module.dim, before, after)
        return [Elementwise(_glu)]
    if _is(module, nn.PReLU):
        return [PReLU(_array(module.weight))]
    if _is(module, nn.RReLU):
        return [activations.leaky_relu.bind(negative_slope=(module.lower + module.upper) / 2)]
    if _is(module, Module):
        return [_with_operands(module)]
    return [_traced(module)]


def _convolution(module: Any) -> Conv1d:
    """Unpadded, it is PyTorch's of a signal that has zeros in front. Fully padded, it lacks only the tail."""
    layer = Conv1d(
        _array(module.weight), _array(module.bias), dilation=module.dilation[0], groups=module.groups
    )
    if module.stride != (1,):
        raise KgenError(f"its stride is {module.stride[0]}, and a stream has an output for every input")
    causal = [(0,), "valid", (layer.lookback,), *["same"] * (not layer.lookback)]
    if module.padding not in causal:
        raise KgenError(
            f"with padding={module.padding!r} it is not causal, and a stream cannot see the future. "
            f"Its padding must be 0 or {layer.lookback}"
        )
    if layer.lookback and module.padding == (layer.lookback,) and module.padding_mode != "zeros":
        raise KgenError(f"its padding_mode is {module.padding_mode!r}, and a stream starts from zeros")
    return layer


def _check_padding(module: Any, following: Any) -> None:
    """A stream's convolutions pad themselves."""
    from torch import nn

    unpadded = _is(following, nn.Conv1d) and following.padding in ((0,), "valid")
    lookback = following.dilation[0] * (following.kernel_size[0] - 1) if unpadded else 0
    if tuple(module.padding) != (lookback, 0) or module.value:
        raise KgenError(
            f"it pads {tuple(module.padding)} with {module.value:g}. Only zeros in front of an unpadded "
            f"Conv1d are supported, as many as that looks back: here ({lookback}, 0)"
        )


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
    if any(x.size > 1 for x in held.values()) and module._dim == 0:
        raise KgenError("its parameters run along dim=0, which is not that of the channels")
    layer = Elementwise(module.activation, **parameters)
    if len(layer.parts) > 1:
        raise KgenError(f"its forward takes ({', '.join(layer.parts)}), and a layer has one input")
    return layer


def _traced(module: Any) -> Activation:
    """The formula in the forward() of a module that has no weights."""
    from torch import nn

    if not isinstance(module, nn.Module) or module.state_dict() or list(module.children()):
        raise KgenError(f"it is not supported. {_SUPPORTED}")
    evaluating = copy(module)
    evaluating.eval()
    try:
        return activation(lambda x: evaluating.forward(x), name=type(module).__name__)
    except Exception as error:  # whatever a forward() makes of an operand that is no tensor
        raise KgenError(f"it is not an elementwise formula ({error}). {_SUPPORTED}") from None


def _check_axis(dim: int | None, before: Sequence[Any], after: Sequence[Any]) -> None:
    """The nearest modules that fix the order of the axes tell which one has the channels."""
    from torch import nn

    near = [*reversed(before), *after]
    nearest = next(
        (m for m in near if isinstance(m, nn.Conv1d | nn.Linear | nn.RNNBase | nn.RNNCellBase)), None
    )
    axes: tuple[int | None, ...]
    if isinstance(nearest, nn.Conv1d):
        shape, axes = "(batch, channels, samples)", (1, -2)
    elif any(isinstance(module, nn.Conv1d | nn.RNNBase) for module in near):
        shape, axes = "(batch, samples, channels)", (-1, 2)
    else:
        shape, axes = "(samples, channels)", (-1, 1, 2, None)
    if dim not in axes:
        raise KgenError(
            f"it works along dim={dim} of {shape}, and a stream has only the channels of one sample, "
            f"dim={axes[0]}"
        )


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
