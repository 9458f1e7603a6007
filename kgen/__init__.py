"""Compile a textbook formula into accurate SIMD forward and gradient kernels."""
