"""What stands in a model in place of one of its modules."""

from collections.abc import Mapping
from operator import attrgetter

from torch import Tensor, nn

from kgen.api.activation import Activation
from kgen.torch.module import Module


class Converted(Module):
    """It takes over the original's parameters, buffers and children, so checkpoints and optimizers still fit.

    With `dim`, an operand is a row of channels whatever its shape, such as (1, C, 1).
    """

    __module__ = "kgen.torch"  # the name in saved models

    def __init__(self, f: Activation, original: nn.Module, paths: Mapping[str, str], dim: int | None) -> None:
        """`paths` says where in `original` each held operand of `f` lies."""
        super().__init__(f)
        self._configure(f, dim, list(paths))
        self._paths, self.training = dict(paths), original.training
        for table in ("_parameters", "_buffers", "_non_persistent_buffers_set", "_modules"):
            vars(self)[table] = vars(original)[table].copy()

    def _operand(self, name: str) -> Tensor:
        operand: Tensor = attrgetter(self._paths[name])(self)
        return operand if self._dim is None or operand.ndim == 1 else operand.reshape(-1)
