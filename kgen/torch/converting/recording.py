"""A module's `forward` as a graph of operations on its inputs, parameters and buffers.

The graph knows no shapes, so code that depends on one is refused, and not fixed to an example's.
"""

import copy
import inspect
import keyword
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx, nn

from kgen.errors import KgenError

# These only line elements up with each other, which is no part of a formula. The result is checked.
_REARRANGING = {"reshape", "reshape_as", "view", "view_as", "unsqueeze", "expand", "expand_as", "flatten"}
_REARRANGING |= {"transpose", "permute", "movedim"}
_MEASURING = {"shape", "size", "dim", "ndim", "numel"}
_LONGEST_VECTOR = 64  # a longer parameter is a table to look things up in
_EXTENT = object()  # stands for a shape, and for whatever is worked out from one


@dataclass(frozen=True)
class Recording:
    graph: fx.Graph
    inputs: tuple[str, ...]
    paths: Mapping[str, str]  # for each other operand, its key in the module's state
    sizes: Mapping[str, int]  # of those that are indexed, as a polynomial's coefficients are

    @property
    def operations(self) -> list[fx.Node]:
        return [node for node in self.graph.nodes if node.op.startswith("call_")]

    @property
    def rearranges(self) -> bool:
        """Whether operands may meet otherwise than by broadcasting."""
        return any(_rearranges(node) or _name(node) == "prelu" for node in self.operations)

    def formula(self) -> Callable[..., Any]:
        """A function of the operands that makes the same operations, but for the rearrangements."""

        def replay(**operands: Any) -> Any:
            values: dict[fx.Node, Any] = {}
            for node in self.graph.nodes:
                if node.op == "placeholder":
                    values[node] = operands.get(node.target)
                    continue
                args, options = fx.map_arg((node.args, node.kwargs), values.__getitem__)
                values[node] = args[0] if node.op == "output" else _replayed(node, args, options)
            return values[node]

        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        parameters = [inspect.Parameter(name, kind) for name in (*self.inputs, *self.paths)]
        vars(replay)["__signature__"] = inspect.Signature(parameters)
        return replay


def record(module: nn.Module, positional: int, keywords: tuple[str, ...]) -> Recording:
    """Of a call with that many tensors by position, and these by name."""
    declared = inspect.signature(module.forward).parameters.values()
    names = [p.name for p in declared if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    inputs = (*(names + [f"x{place}" for place in range(positional)])[:positional], *keywords)
    training, evaluating = (_attempt(module, mode, inputs, positional) for mode in (True, False))
    if isinstance(training, Exception) and isinstance(evaluating, Exception):
        raise training
    if not (isinstance(training, Recording) and isinstance(evaluating, Recording)) or (
        str(training.graph) != str(evaluating.graph)
    ):
        raise KgenError("it depends on the training mode")
    return training


def state_of(module: nn.Module) -> dict[str, Tensor]:
    return {**dict(module.named_parameters()), **dict(module.named_buffers())}


def with_state(module: nn.Module, state: Mapping[str, Any]) -> nn.Module:
    """A copy that has these in place of its parameters and buffers, which are never copied."""
    return copy.deepcopy(module, {id(x): state[path] for path, x in state_of(module).items()})


class _Recorder(fx.proxy.GraphAppendingTracer):
    def create_arg(self, a: Any) -> Any:
        return a if isinstance(a, Tensor) else super().create_arg(a)

    def create_node(self, *args: Any, **options: Any) -> fx.Node:
        if not torch.is_grad_enabled():
            raise KgenError("it has gradients of its own, by no_grad or an autograd.Function")
        return super().create_node(*args, **options)


def _attempt(module: nn.Module, training: bool, inputs: tuple[str, ...], positional: int) -> Any:
    """A Recording, or the exception that prevented it."""
    graph, paths = fx.Graph(), dict[str, str]()
    recorder = _Recorder(graph)
    for path in state_of(module):
        name = re.sub(r"\W|^(?=\d)", "_", path)
        while name in (*inputs, *paths, "out") or keyword.iskeyword(name):
            name += "_"
        paths[name] = path
    proxies = {name: fx.Proxy(graph.placeholder(name), recorder) for name in (*inputs, *paths)}
    try:
        stand_in = with_state(module, {path: proxies[name] for name, path in paths.items()}).train(training)
        before = _attributes(stand_in)
        with torch.inference_mode(False), torch.enable_grad():
            named = {name: proxies[name] for name in inputs[positional:]}
            result = stand_in.forward(*(proxies[name] for name in inputs[:positional]), **named)
            graph.output(recorder.create_arg(result))
        if _attributes(stand_in) != before:
            raise KgenError("it keeps something from one call to the next")
    except Exception as error:  # the model's own code, which may do anything with a proxy
        return error
    used = {name: path for name, path in paths.items() if proxies[name].node.users}
    indexed = [name for name in used if any(map(_picks, proxies[name].node.users))]
    rows = {name: state_of(module)[used[name]] for name in indexed}
    sizes = {name: len(x) for name, x in rows.items() if x.ndim == 1 and len(x) <= _LONGEST_VECTOR}
    return Recording(graph, inputs, used, sizes)


def _attributes(module: nn.Module) -> list[str]:
    return [repr(vars(each) | {"_modules": None}) for each in module.modules()]


def _name(node: fx.Node) -> str:
    return str(node.args[1] if node.target is getattr else getattr(node.target, "__name__", node.target))


def _rearranges(node: fx.Node) -> bool:
    if node.target is operator.getitem:  # as in alpha[None, :, None]
        index = node.args[1] if isinstance(node.args[1], tuple) else node.args[1:]
        return all(each is None or each is Ellipsis or each == slice(None) for each in index)
    return _name(node) in _REARRANGING


def _picks(node: fx.Node) -> bool:
    return node.target is operator.getitem and not _rearranges(node)


def _replayed(node: fx.Node, args: tuple[Any, ...], options: Mapping[str, Any]) -> Any:
    operands = (*args, *options.values())
    if _name(node) in _MEASURING or all(x is _EXTENT or isinstance(x, int | slice | tuple) for x in operands):
        return _EXTENT
    if _rearranges(node):
        return operands[0]
    if any(x is _EXTENT for x in operands):
        raise KgenError("computes with a tensor's shape")
    if _name(node) == "prelu":  # which would line up its weights by itself
        x, weight = operands
        return torch.where(x > 0, x, weight * x)
    if isinstance(node.target, str):
        return getattr(args[0], node.target)(*args[1:], **options)
    return node.target(*args, **options)
