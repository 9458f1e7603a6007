"""Activations on PyTorch's tensors. Calling one on a tensor loads this package."""

from kgen.torch.adapter import apply, value_and_grad, vjp
from kgen.torch.converting import Converted, convert
from kgen.torch.module import Module
from kgen.torch.sums import stack, total

__all__ = ["Converted", "Module", "apply", "convert", "stack", "total", "value_and_grad", "vjp"]
