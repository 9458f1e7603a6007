"""The contenders. Each takes NumPy operands, converts them beforehand, and gives the call to be timed.

A peer runs its own kernel where it ships one. Otherwise it runs the spelling in formulas.py, which is tuned
where `kgen bench` takes a formula as written. Every call allocates its result, but for XNNPACK's.
"""

import ast
import math
from functools import partial

import jax
import numba
import numpy as np
import onnxruntime
import torch
import torch.nn.functional as F
from formulas import FORMULAS, NUMPY, backward, forward, vocabulary
from onnx import TensorProto, helper
from xnnpack import on_xnnpack

from kgen.cli.peers import compiled, in_tuple, jax_native, jitted, on_tensors, torch_native, with_passes

jax.config.update("jax_enable_x64", True)
aten = torch.ops.aten

TORCH = vocabulary(torch, maximum=torch.clamp_min)
JAX = vocabulary(jax.numpy, erf=jax.scipy.special.erf)

_TORCH_BACKWARD = {
    "tanh": lambda dy, x: aten.tanh_backward(dy, x.tanh()),
    "sigmoid": lambda dy, x: aten.sigmoid_backward(dy, x.sigmoid()),
    "softplus": lambda dy, x: aten.softplus_backward(dy, x, 1, 20),
    "elu": lambda dy, x: aten.elu_backward(dy, 1, 1, 1, False, x),
    "celu": lambda dy, x: aten.elu_backward(dy, 1, 1, 1, False, x),
    "selu": lambda dy, x: aten.elu_backward(dy, 1.6732632423543772, 1.0507009873554805, 1, False, x),
    "silu": aten.silu_backward,
    "gelu": aten.gelu_backward,
    "gelu_tanh": partial(aten.gelu_backward, approximate="tanh"),
    "mish": aten.mish_backward,
    "swiglu": lambda dy, x, up: (aten.silu_backward(dy * up, x), dy * F.silu(x)),
    "geglu": lambda dy, x, up: (aten.gelu_backward(dy * up, x), dy * F.gelu(x)),
    "relu": lambda dy, x: aten.threshold_backward(dy, x, 0),
    "relu6": lambda dy, x: aten.hardtanh_backward(dy, x, 0, 6),
    "leaky_relu": lambda dy, x: aten.leaky_relu_backward(dy, x, 0.01, False),
    "hardtanh": lambda dy, x: aten.hardtanh_backward(dy, x, -1, 1),
    "hardsigmoid": aten.hardsigmoid_backward,
    "hardswish": aten.hardswish_backward,
    "hardshrink": lambda dy, x: aten.hardshrink_backward(dy, x, 0.5),
    "softshrink": lambda dy, x: aten.softshrink_backward(dy, x, 0.5),
}
_ONNX = {name: (name.title(), {}) for name in ("tanh", "sigmoid", "softplus", "elu", "celu", "selu", "gelu")}
_ONNX |= {name: (name.title(), {}) for name in ("mish", "relu", "softsign")}
_ONNX |= {"gelu_tanh": ("Gelu", {"approximate": "tanh"}), "hardswish": ("HardSwish", {})}


def on_numpy(name, is_backward, dtype):
    function = (backward if is_backward else forward)(FORMULAS[name], NUMPY)
    return lambda *arrays: partial(function, *arrays)


def torch_forward(name):
    return torch_native(name) or forward(FORMULAS[name], TORCH)


def on_torch(name, is_backward, dtype):
    function = torch_forward(name)
    if is_backward:
        function = _TORCH_BACKWARD.get(name) or backward(FORMULAS[name], TORCH)
    return on_tensors(function)


def on_torch_compile(name, is_backward, dtype):
    return compiled(with_passes(in_tuple(torch_forward(name)), torch.func.vjp, int(is_backward)))


def on_jax(name, is_backward, dtype):
    return jitted(in_tuple(forward(FORMULAS[name], JAX)), int(is_backward))


def on_jax_nn(name, is_backward, dtype):
    function = jax_native(name)
    return function and jitted(in_tuple(function), int(is_backward))


class _ForNumba(ast.NodeTransformer):
    """Numba would do a literal's arithmetic in 64 bits, and cannot type `:=`. LLVM shares the repeats."""

    def __init__(self):
        self.named = {}

    def visit_Constant(self, node):
        return ast.Call(ast.Name("real"), [node], [])

    def visit_NamedExpr(self, node):
        self.named[node.target.id] = self.visit(node.value)
        return self.named[node.target.id]

    def visit_Name(self, node):
        return self.named.get(node.id, node)


@numba.njit
def _where(condition, a, b):
    return a if condition else b


@numba.njit
def _clip(x, low, high):
    return min(max(x, low), high)


_NUMBA = vocabulary(math, where=_where, clip=_clip, maximum=max, sign=np.sign)


def on_numba(name, is_backward, dtype):
    formula = FORMULAS[name]
    operands = ("dy, " if is_backward else "") + formula.operands
    signature = f"{dtype}({', '.join([dtype] * len(operands.split(', ')))})"
    tree = _ForNumba().visit(ast.parse(formula.slope if is_backward else formula.value, mode="eval")).body

    def vectorized(result):
        text = f"lambda {operands}: {'dy * ' * is_backward}({ast.unparse(result)})"
        return numba.vectorize([signature], fastmath=True)(eval(text, _NUMBA | {"real": getattr(np, dtype)}))

    ufuncs = list(map(vectorized, tree.elts if isinstance(tree, ast.Tuple) else [tree]))
    if len(ufuncs) == 1:
        return lambda *arrays: partial(ufuncs[0], *arrays)
    return lambda *arrays: lambda: tuple([ufunc(*arrays) for ufunc in ufuncs])


def on_onnx_runtime(name, is_backward, dtype):
    if name not in _ONNX or is_backward or dtype != "float32":
        return None
    operator, attributes = _ONNX[name]
    x, y = ([helper.make_tensor_value_info(port, TensorProto.FLOAT, ["n"])] for port in "xy")
    graph = helper.make_graph([helper.make_node(operator, ["x"], ["y"], **attributes)], name, x, y)
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 20)])
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), settings)
    return lambda array: lambda: session.run(None, {"x": array})[0]


PEERS = {
    "NumPy": on_numpy,
    "PyTorch": on_torch,
    "torch.compile": on_torch_compile,
    "JAX": on_jax,
    "jax.nn": on_jax_nn,
    "Numba": on_numba,
    "ONNX Runtime": on_onnx_runtime,
    "XNNPACK": on_xnnpack,
}
