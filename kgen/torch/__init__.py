"""Activations on PyTorch's tensors. Calling one on a tensor loads this package."""

from kgen.torch.adapter import apply, value_and_grad, vjp
from kgen.torch.module import Module

__all__ = ["Module", "apply", "value_and_grad", "vjp"]
