"""Replacing the elementwise modules of a model that someone else wrote."""

from kgen.torch.converting.layer import Converted
from kgen.torch.converting.model import convert

__all__ = ["Converted", "convert"]
