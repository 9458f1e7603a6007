"""Custom gradients: `torch.autograd.Function`, `jax.custom_jvp` and `jax.custom_vjp`.

A rule is run on variables in place of the incoming gradients, and their factors are the slopes.
"""

import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeAlias

from kgen.errors import KgenError
from kgen.frontend.components import for_each, has_components
from kgen.frontend.origins import is_library_code
from kgen.frontend.paths import active
from kgen.frontend.slopes import NOT_LINEAR, coefficients, held, with_slopes
from kgen.frontend.tracer import Tracer, has_tracer, is_recording, node_of, traced
from kgen.frontend.vocabulary import ZERO
from kgen.ir.node import Node, var

Translate: TypeAlias = Callable[[Any], Any]
Slopes: TypeAlias = list[list[Node]]  # for each output, by each input

# A rule may use its own function's result, which has that rule again. So many derivatives follow it.
_ORDERS = 4
_nesting = ContextVar("nesting", default=0)


def custom_gradient(function: Any, translate: Translate) -> Callable[..., Any] | None:
    """What to call in place of a function that has its own gradient. None for any other."""
    if owner := autograd_function_of(function):
        trace = partial(_autograd_function, owner, translate)
    elif (jax := sys.modules.get("jax")) and type(function) in (jax.custom_jvp, jax.custom_vjp):
        trace = partial(_jax_function, function, translate)
    else:
        return None

    def call(*args: Any, **options: Any) -> Any:
        if has_components(args):
            return for_each(call, args, options)
        return (trace if has_tracer([*args, *options.values()]) else function)(*args, **options)

    return call


def autograd_function_of(method: Any) -> Any:
    """The class, if this is the `apply` of a `torch.autograd.Function`."""
    torch = sys.modules.get("torch")
    owner = method.__self__ if torch and inspect.isroutine(method) and hasattr(method, "__self__") else None
    is_function = torch and isinstance(owner, type) and issubclass(owner, torch.autograd.Function)
    return owner if is_function and method.__name__ == "apply" else None


def forward_signature(owner: Any) -> inspect.Signature:
    """That of `owner.apply`."""
    return inspect.signature(owner.forward if _defines(owner, "setup_context") else partial(owner.forward, 0))


@contextmanager
def _inside_a_rule(count: int) -> Iterator[list[Node]]:
    """Gives the variables to run it on."""
    depth = _nesting.get()
    seeds = [var(f"gradient {depth}.{index}") for index in range(count)]
    active().notes.placeholders |= {seed.value: NOT_LINEAR for seed in seeds}  # an `if` may ask about one
    token = _nesting.set(depth + 1)
    try:
        yield seeds
    finally:
        _nesting.reset(token)


def _reverse_slopes(gradients: Sequence[Any], seeds: list[Node]) -> Slopes:
    columns = [coefficients(ZERO if each is None else node_of(each), seeds) for each in gradients]
    return [[column[row] for column in columns] for row in range(len(seeds))]


def _combined(values: Sequence[Node], inputs: Sequence[Node], slopes: Slopes) -> list[Node]:
    pairs = zip(values, slopes, strict=True)
    return [with_slopes(value, zip(inputs, row, strict=True)) for value, row in pairs]


# PyTorch.


class _Context:
    """The `ctx` of a Function. It takes any attribute."""

    def __init__(self, args: Sequence[Any]) -> None:
        self.needs_input_grad = tuple(type(arg) is Tracer for arg in args)
        self.saved_tensors: tuple[Any, ...] = ()
        self.non_differentiable: tuple[Any, ...] = ()

    def save_for_backward(self, *values: Any) -> None:
        self.saved_tensors = values

    def mark_non_differentiable(self, *values: Any) -> None:
        self.non_differentiable = values

    def _ignore(self, *_: Any) -> None:
        pass

    save_for_forward = mark_dirty = set_materialize_grads = _ignore


def _defines(owner: Any, method: str) -> bool:
    return getattr(owner, method) is not getattr(sys.modules["torch"].autograd.Function, method)


def _undecorated(method: Any) -> Any:
    """Without `once_differentiable` and the decorators for autocast."""
    return inspect.unwrap(method, stop=lambda outer: not is_library_code(getattr(outer, "__globals__", {})))


def _autograd_function(owner: Any, translate: Translate, /, *args: Any, **options: Any) -> Any:
    rule = next((name for name in ("backward", "vjp") if _defines(owner, name)), None)
    if not rule:
        raise KgenError(f"calls {owner.__name__}.apply, which has no backward. Give it one")
    bound = forward_signature(owner).bind(*args, **options)
    forward, backward = (translate(_undecorated(getattr(owner, name))) for name in ("forward", rule))
    if is_new_style := _defines(owner, "setup_context"):
        bound.apply_defaults()
    args, context = bound.args, _Context(bound.args)
    places = [place for place, arg in enumerate(args) if type(arg) is Tracer]
    inputs = [node_of(args[place]) for place in places]
    if is_new_style:
        returned = forward(*args, **bound.kwargs)
        translate(owner.setup_context)(context, args, returned)
    else:
        returned = forward(context, *args, **bound.kwargs)
    outputs = returned if isinstance(returned, tuple) else (returned,)
    values = results = [node_of(output) for output in outputs]
    saved = context.saved_tensors
    kept = [node_of(each) if type(each) is Tracer else None for each in saved]
    saved_outputs = {
        place: index
        for place, each in enumerate(saved)
        for index, output in enumerate(outputs)
        if each is output and kept[place] not in inputs
    }
    for _ in range(min(_ORDERS - _nesting.get(), _ORDERS if saved_outputs else 1) * is_recording()):
        nodes = [results[saved_outputs[p]] if p in saved_outputs else node for p, node in enumerate(kept)]
        context.saved_tensors = tuple(traced(n) if n else each for n, each in zip(nodes, saved, strict=True))
        with _inside_a_rule(len(outputs)) as seeds:
            gradients = backward(context, *map(traced, seeds))
        gradients = gradients if isinstance(gradients, tuple | list) else (gradients,)
        if len(gradients) < len(args):
            raise KgenError(
                f"calls {owner.__name__}.apply with {len(args)} arguments, and its backward returns "
                f"{len(gradients)} gradients. Return one for each, or None"
            )
        results = _combined(values, inputs, _reverse_slopes([gradients[place] for place in places], seeds))
    tracers = []
    for output, node in zip(outputs, results, strict=True):
        is_fixed = any(output is each for each in context.non_differentiable)
        tracers.append(traced(held(node) if is_fixed else node, [output]))
        if any(output is args[p] and output.node is not x for p, x in zip(places, inputs, strict=True)):
            output.node = tracers[-1].node  # an input that was changed in place
    return tuple(tracers) if isinstance(returned, tuple) else tracers[0]


# JAX.


def _jax_function(function: Any, translate: Translate, /, *args: Any, **options: Any) -> Any:
    tree = sys.modules["jax"].tree
    bound = inspect.signature(function.fun).bind(*args, **options)
    bound.apply_defaults()
    args = bound.args
    returned = translate(function.fun)(*args)
    if _nesting.get() >= _ORDERS:
        return returned
    static = [args[place] for place in function.nondiff_argnums]
    dynamic = tuple(arg for place, arg in enumerate(args) if place not in function.nondiff_argnums)
    leaves, layout = tree.flatten(dynamic)
    outputs, output_layout = tree.flatten(returned)
    is_forward = isinstance(function, sys.modules["jax"].custom_jvp)
    if not (function.jvp if is_forward else function.bwd) or function.symbolic_zeros:
        kind = "a rule with symbolic_zeros" if function.symbolic_zeros else "no rule for its gradient yet"
        raise KgenError(f"calls {function.__name__}, which has {kind}. Define a plain one before the formula")
    with _inside_a_rule(len(leaves if is_forward else outputs)) as seeds:
        incoming = tree.unflatten(layout if is_forward else output_layout, map(traced, seeds))
        if is_forward:
            tangents = _tangents(function, translate, static, dynamic, incoming)
            slopes = [coefficients(node_of(each), seeds) for each in tree.leaves(tangents)]
        else:
            _, residuals = translate(function.fwd)(*args)
            gradients = translate(function.bwd)(*static, residuals, incoming)
            # None stands for a zero in every leaf of its argument.
            pairs = zip(gradients, dynamic, strict=True)
            whole = [tree.map(lambda _: 0, arg) if each is None else each for each, arg in pairs]
            slopes = _reverse_slopes(tree.leaves(whole), seeds)
    results = _combined([*map(node_of, outputs)], [*map(node_of, leaves)], slopes)
    return tree.unflatten(output_layout, map(traced, results))


def _tangents(function: Any, translate: Translate, static: list[Any], primals: Any, tangents: Any) -> Any:
    """`defjvps` wraps a rule for each argument in one of JAX's own, which takes only arrays."""
    is_wrapped = inspect.isfunction(function.jvp) and is_library_code(function.jvp.__globals__)
    rules = inspect.getclosurevars(function.jvp).nonlocals.get("jvps") if is_wrapped else None
    if rules is None:
        return translate(function.jvp)(*static, primals, tangents)[1]
    value = _jax_function(function, translate, *primals)
    pairs = zip(rules, tangents, strict=False)
    terms = [translate(rule)(tangent, value, *primals) for rule, tangent in pairs if rule]
    return sys.modules["jax"].tree.map(lambda _, *parts: sum(parts), value, *terms)
