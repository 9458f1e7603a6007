"""The libraries that kgen is compared with. Each is imported only when it is asked for."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import Any, TypeAlias

import numpy as np

from kgen import activations
from kgen.api.activation import Activation
from kgen.interop.plain import Framework, evaluate
from kgen.ir.dtypes import DType
from kgen.ir.node import var
from kgen.ir.ops import Op
from kgen.passes.plain.libraries import Library
from kgen.passes.plain.program import Program
from kgen.passes.plain.spelling import Setting

OnArrays: TypeAlias = Callable[..., Any]
# Takes NumPy operands, converts them beforehand, and gives the call to be timed.
Contender: TypeAlias = Callable[..., Callable[[], Any]]

# What each needs to have installed. NumPy takes erf from SciPy.
PEERS = {"NumPy": "scipy", "PyTorch": "torch", "torch.compile": "torch", "JAX": "jax", "jax.nn": "jax"}


NUMPY = Framework(
    Library("NumPy", ("numpy.", "scipy.special.")),
    {Op.MIN: np.minimum, Op.MAX: np.maximum, Op.ISNAN: np.isnan, Op.SELECT: np.where, Op.DETACH: np.asarray},
    {"clipped": np.clip},
    scalar=lambda number, dtype, like: dtype.numpy.type(number),
    widened=np.float64,
)


def as_written(f: Activation, framework: Framework, dtype: DType, names: Sequence[str]) -> OnArrays:
    """The formulas of `f` step by step, with no repair: from the operands `names` to a tuple of results."""
    defaults = {name: f.definition.defaults[name] for name in f.operands if name not in names}
    formulas = [Setting(framework.library, dtype).spell(formula) for formula in f.bind(**defaults).formulas]
    # A constant result has to become an array too.
    formulas = [formula if formula.variables else formula + 0 * var(names[0]) for formula in formulas]
    programs = [Program(formula, dtype) for formula in formulas]
    return lambda *arrays: tuple(evaluate(framework, programs, dict(zip(names, arrays, strict=True)), dtype))


def contenders(
    f: Activation, dtype: DType, is_backward: bool, wanted: Collection[str]
) -> Iterator[tuple[str, Contender]]:
    """Those of `wanted` that are installed. Backward, they take the upstream gradients first."""
    shipped = getattr(activations, f.name, None) == f
    upstream = len(f.formulas) if is_backward else 0
    for label in [label for label in wanted if find_spec(PEERS[label])]:
        if label == "NumPy":
            on_numpy = _numpy_backward(f, dtype) if is_backward else as_written(f, NUMPY, dtype, f.required)
            yield label, partial(partial, on_numpy)
        elif PEERS[label] == "torch":
            from kgen.torch.plain import TORCH

            native = torch_native(f.name) if shipped else None
            function = in_tuple(native) if native else as_written(f, TORCH, dtype, f.required)
            yield label, (_eager if label == "PyTorch" else _traced_and_compiled)(function, upstream)
        elif label == "JAX":
            yield label, jitted(as_written(f, _jax_with_detach(), dtype, f.required), upstream)
        elif shipped and (native := jax_native(f.name)):
            yield label, jitted(in_tuple(native), upstream)


def torch_native(name: str) -> OnArrays | None:
    """PyTorch's own kernel for a function of the catalog."""
    import torch

    functional = torch.nn.functional
    special: dict[str, OnArrays] = {
        "gelu_tanh": partial(functional.gelu, approximate="tanh"),
        "tanh": torch.tanh,
        "sigmoid": torch.sigmoid,
        "swiglu": lambda gate, up: functional.silu(gate) * up,
        "geglu": lambda gate, up: functional.gelu(gate) * up,
    }
    return special.get(name) or getattr(functional, name, None)


def jax_native(name: str) -> OnArrays | None:
    """JAX's own spelling of a function of the catalog."""
    import jax

    if name in ("gelu", "gelu_tanh"):
        return partial(jax.nn.gelu, approximate=name == "gelu_tanh")
    renamed = {"logsigmoid": "log_sigmoid", "softsign": "soft_sign"}.get(name, name.replace("hard", "hard_"))
    return getattr(jax.nn, renamed, None)


def _jax_with_detach() -> Framework:
    import jax

    from kgen.interop.jax.plain import JAX

    return replace(JAX, operations={**JAX.operations, Op.DETACH: jax.lax.stop_gradient})


def in_tuple(function: OnArrays) -> OnArrays:
    return lambda *arrays: (function(*arrays),)


def _numpy_backward(f: Activation, dtype: DType) -> OnArrays:
    slopes = [as_written(f.diff(name), NUMPY, dtype, f.required) for name in f.required]
    outputs = len(f.formulas)

    def backward(*arrays: Any) -> tuple[Any, ...]:
        products = [list(map(np.multiply, arrays[:outputs], slope(*arrays[outputs:]))) for slope in slopes]
        return tuple(sum(terms[1:], terms[0]) for terms in products)

    return backward


def settings(threads: int) -> dict[str, str]:
    """The environment in which each peer is at its best. They read it when they are imported."""
    xla = f"--xla_cpu_multi_thread_eigen={str(threads > 1).lower()} --xla_cpu_prefer_vector_width=512"
    counts = dict.fromkeys(("OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "NUMEXPR_NUM_THREADS"), str(threads))
    return counts | {"XLA_FLAGS": xla, "THP_MEM_ALLOC_ENABLE": "1"}


def on_tensors(function: OnArrays) -> Contender:
    import torch

    return lambda *arrays: partial(function, *map(torch.tensor, arrays))


def compiled(function: OnArrays) -> Contender:
    import torch

    torch.compiler.reset()  # or Dynamo would reach its limit of recompilations, and go back to eager
    return on_tensors(torch.compile(function, dynamic=False, fullgraph=True))


def jitted(function: OnArrays, upstream: int) -> Contender:
    import jax

    passes = jax.jit(with_passes(function, jax.vjp, upstream))

    def finished(*operands: Any) -> Any:
        results = passes(*operands)
        results[0].block_until_ready()  # they all come from one program
        return results

    return lambda *arrays: partial(finished, *map(jax.numpy.array, arrays))


def with_passes(function: OnArrays, vjp: OnArrays, upstream: int) -> OnArrays:
    """`function`, which gives a tuple, or its backward pass if there are upstream gradients."""
    return (lambda *arrays: vjp(function, *arrays[upstream:])[1](arrays[:upstream])) if upstream else function


def _eager(function: OnArrays, upstream: int) -> Contender:
    import torch

    def backward(*arrays: Any) -> Callable[[], Any]:
        """The forward pass is not timed: in training it has already run."""
        tensors = list(map(torch.tensor, arrays))
        return partial(torch.func.vjp(function, *tensors[upstream:])[1], tuple(tensors[:upstream]))

    return backward if upstream else on_tensors(function)


def _traced_and_compiled(function: OnArrays, upstream: int) -> Contender:
    """Dynamo cannot follow kgen's evaluator, and so is given the graph that it leaves."""
    import torch
    from torch.fx.experimental.proxy_tensor import make_fx

    trace = make_fx(with_passes(function, torch.func.vjp, upstream))
    return lambda *arrays: compiled(trace(*map(torch.tensor, arrays)))(*arrays)
