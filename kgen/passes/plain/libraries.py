"""What each array library can compute, and how well."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from kgen import functions as fn
from kgen.ir.function import Function
from kgen.ir.node import Node, equal, select


@dataclass(frozen=True, eq=False, repr=False)
class Library:
    """It has the functions that a record spells in its `modules`, and `extras`."""

    name: str
    modules: tuple[str, ...]
    extras: frozenset[str] = frozenset({"clipped"})
    # By name: a formula in place of the function. None stands for its definition.
    substitutes: Mapping[str, Callable[..., Node] | None] = field(default_factory=dict)
    coarse: frozenset[str] = frozenset()  # these are accurate only in absolute terms where they are small
    only_float32: frozenset[str] = frozenset()
    has_float64: bool = True
    reaches_onnx: bool = False
    # Where a program goes on to other libraries: their faults together, which a repair must withstand.
    onward: Library | None = None

    def __repr__(self) -> str:
        return self.name if self.has_float64 else f"{self.name} without float64"

    def spellings(self, record: Function) -> list[str]:
        return [name for module in self.modules for name in record.spellings if name.startswith(module)]

    def has(self, record: Function) -> bool:
        return record.name not in self.substitutes and bool(
            record.name in self.extras or self.spellings(record)
        )


def expm1_by_tanh(x: Node) -> Node:
    return fn.tanh(x / 2) * (fn.exp(x) + 1)


def log1p_by_log(x: Node) -> Node:
    """The ratio undoes the rounding of 1 + x."""
    small = select(equal(1 + x, 1), x, fn.log(1 + x) * (x / ((1 + x) - 1)))
    return select(abs(x) < 0.25, small, fn.log(1 + x))


_HYPERBOLIC = ["sinh", "cosh", "asinh", "acosh", "atanh"]
_NOT_IN_ONNX_RUNTIME = frozenset(
    ["erf", "erfc", "softplus", "tan", "asin", "acos", "atan", "atan2", *_HYPERBOLIC]
)

_NAIVE_IN_ONNX = ["erfcx", "log_ndtr"]

JAX = Library("JAX", ("jax.",))
TORCH = Library(
    "PyTorch",
    ("torch.",),
    extras=frozenset({"clipped", "softplus", "silu"}),
    # The first hides a NaN. The others would keep an exported program from becoming ONNX.
    substitutes=dict.fromkeys(["sign", "copysign", "hypot"]),
)
# Inductor's vector code for the CPU has exp(x) - 1 for expm1, and the like.
INDUCTOR = replace(TORCH, name="Inductor", coarse=frozenset({"expm1", "erf", "atanh"}))
EXPORT = replace(
    INDUCTOR,
    name="an exported program",
    reaches_onnx=True,
    onward=replace(
        INDUCTOR,
        substitutes={**TORCH.substitutes, **dict.fromkeys(_NAIVE_IN_ONNX)},
        reaches_onnx=True,
        coarse=INDUCTOR.coarse | {"log1p", "erfc", "sigmoid"},
        only_float32=_NOT_IN_ONNX_RUNTIME,
    ),
)
# What ONNX lacks, one of PyTorch's exporters refuses and the other spells in a form that cancels.
ONNX = replace(
    TORCH,
    name="ONNX",
    reaches_onnx=True,
    substitutes={
        **TORCH.substitutes,
        **dict.fromkeys([*_HYPERBOLIC, "exp2", "trunc", "mod", *_NAIVE_IN_ONNX]),
        "expm1": expm1_by_tanh,
        "log1p": log1p_by_log,
        "erfc": lambda x: 1 - fn.erf(x),
    },
    coarse=frozenset({"sigmoid", "erfc"}),
    only_float32=_NOT_IN_ONNX_RUNTIME,
)
JAX_IN_FLOAT32, TORCH_IN_FLOAT32 = (replace(each, has_float64=False) for each in (JAX, TORCH))
