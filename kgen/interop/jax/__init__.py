"""Activations on JAX's arrays. Calling one on an array loads this package."""

from kgen.interop.jax.adapter import apply, value_and_grad, vjp

__all__ = ["apply", "value_and_grad", "vjp"]
