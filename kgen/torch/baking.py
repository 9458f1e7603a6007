"""A module's parameters as plain numbers, for an export."""

import torch

from kgen.errors import KgenError
from kgen.torch.module import Module


def baked(module: Module, label: str) -> dict[str, tuple[float, ...]]:
    """Each held operand as one number, or as one for each channel.

    The channels are the run of axes along which the operands vary, such as C of (1, C, 1).
    """
    if type(module).forward is not Module.forward:
        raise KgenError(f"{label} has a forward of its own, which an export would leave out.")
    f, held = module.activation, dict[str, torch.Tensor]()
    for name in module._held:
        x = module._operand(name).detach().cpu().double()
        components = f.definition.vectors.get(name)
        held |= dict(zip(components, x, strict=True)) if components else {name: x}

    varying = {name: x for name, x in held.items() if x.numel() != 1}
    shapes = ", ".join(f"{name} {tuple(x.shape)}" for name, x in varying.items())
    refusal = KgenError(f"The operands of {label} do not lie along one run of channels: {shapes}.")
    try:
        shape = torch.broadcast_shapes(*(x.shape for x in varying.values()))
    except RuntimeError:
        raise refusal from None
    axes = [axis for axis, size in enumerate(shape) if size != 1]
    has_gaps = bool(axes) and len(axes) <= axes[-1] - axes[0]
    # With `dim`, it takes the input's rank to place an operand of one axis beside one of several.
    needs_rank = module._dim is not None and len({x.ndim == 1 for x in varying.values()}) > 1
    if has_gaps or needs_rank or not shape.numel():
        raise refusal
    held |= {name: x.expand(shape) for name, x in varying.items()}
    return {name: tuple(x.flatten().tolist()) for name, x in held.items()}
