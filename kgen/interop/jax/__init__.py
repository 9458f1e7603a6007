"""Activations on JAX's arrays. Calling one on an array loads this package."""

from kgen.interop.jax.adapter import apply, stack, total, value_and_grad, vjp

__all__ = ["apply", "stack", "total", "value_and_grad", "vjp"]
