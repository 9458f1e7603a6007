"""Standalone C++ for activations and stream models."""

from kgen.exporting.items import export, generate

__all__ = ["export", "generate"]
