"""Matrix products, convolutions and sums."""

from collections.abc import Sequence
from numbers import Integral

from numpy.typing import ArrayLike

from kgen.errors import KgenError
from kgen.stream.arrays import Floats, checked, checked_bias
from kgen.stream.layers.protocol import LINE, Layer, Role, Site, Sized, padded


class Dense(Sized):
    """`weight @ x + bias`, with a weight of shape (outputs, inputs)."""

    role, arguments = Role.PRODUCT, ("weight", "bias")

    def __init__(self, weight: ArrayLike, bias: ArrayLike | None = None) -> None:
        self.weight = checked("weight", weight, ("outputs", "inputs"))
        self.outputs, self.inputs = self.weight.shape
        self.bias = checked_bias("bias", bias, self.outputs)

    def weights_for(self, outputs: int) -> Sequence[Floats]:
        return self.weight, self.bias

    def floats_for(self, outputs: int) -> int:
        return padded(outputs) * (self.inputs + 1) + 2 * LINE

    def cpp_type(self, site: Site) -> str:
        return f"{'Conv' if site.planar else 'Dense'}<{self.inputs}, {self.outputs}>"

    def __repr__(self) -> str:
        return f"Dense({self.inputs} -> {self.outputs})"


class Conv1d(Sized):
    """A causal convolution, with a weight of shape (outputs, inputs / groups, taps). Tap 0 is the oldest."""

    role, arguments, only_planar = Role.PRODUCT, ("weight", "bias", "dilation", "groups"), True

    def __init__(
        self, weight: ArrayLike, bias: ArrayLike | None = None, *, dilation: int = 1, groups: int = 1
    ) -> None:
        self.weight = checked("weight", weight, ("outputs", "inputs / groups", "taps"))
        self.dilation, self.groups = _count("dilation", dilation), _count("groups", groups)
        self.outputs, per_group, self.taps = self.weight.shape
        if self.outputs % self.groups:
            raise KgenError(f"{self.outputs} outputs do not split into {self.groups} groups")
        self.inputs, self.lookback = per_group * self.groups, (self.taps - 1) * self.dilation
        self.bias = checked_bias("bias", bias, self.outputs)

    def weights_for(self, outputs: int) -> Sequence[Floats]:
        return self.weight, self.bias

    def floats_for(self, outputs: int) -> int:
        return self.weight.size + outputs + LINE

    def cpp_type(self, site: Site) -> str:
        unusual = f", {self.taps}, {self.groups}" if self.taps * self.groups > 1 else ""
        return f"Conv<{self.inputs}, {self.outputs}{unusual}>"

    def __repr__(self) -> str:
        options = [f", {name}={value}" for name in ("dilation", "groups") if (value := vars(self)[name]) > 1]
        return f"Conv1d({self.inputs} -> {self.outputs}, taps={self.taps}{''.join(options)})"


class Add(Layer):
    """Adds the signal that was saved under this name: the end of a residual or a skip edge."""

    role, arguments = Role.SUM, ("name",)

    def __init__(self, name: str) -> None:
        self.name, self.edges = name, (name,)

    def cpp_type(self, site: Site) -> str:
        return f"Add<{site.outputs}>"

    def __repr__(self) -> str:
        return f"Add({self.name!r})"


def _count(name: str, value: object) -> int:
    if not isinstance(value, Integral) or int(value) < 1:
        raise KgenError(f"{name} must be a positive whole number, not {value!r:.40}")
    return int(value)
