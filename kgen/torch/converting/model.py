"""Finding the modules of a model that are worth replacing."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only

from kgen.api.activation import activation
from kgen.errors import KgenError
from kgen.ir.graph import walk
from kgen.ir.node import Node
from kgen.ir.ops import Op
from kgen.torch.converting.checks import Example, changes, channel_axis, compare
from kgen.torch.converting.layer import Converted
from kgen.torch.converting.recording import record
from kgen.torch.module import Module
from kgen.torch.operands import STORAGE

_CONTAINERS = (nn.Sequential, nn.ModuleList, nn.ModuleDict)  # their owners index them


def convert(
    model: nn.Module, /, *example_inputs: Any, verbose: bool = False, **named_inputs: Any
) -> nn.Module:
    """Replace the model's elementwise modules by `kgen.torch.Module`s, in place, and return it.

    Parameters and `state_dict` keys stay as they are. `verbose` prints what became of each module, and why.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"convert takes a torch.nn.Module, not {type(model).__name__}.")
    if not (example_inputs or named_inputs):
        raise TypeError("convert needs example inputs, to see how the model calls its modules.")
    run = _Runner(model, example_inputs, named_inputs)
    replacements: dict[nn.Module, nn.Module] = {}
    seen: set[nn.Module] = set()
    children: list[tuple[nn.Module, str, nn.Module]] = []

    def visit(module: nn.Module, path: str) -> nn.Module:
        if module not in seen:  # it may stand in several places
            seen.add(module)
            try:
                replacements[module] = _replacement(module, run)
                outcome = "converted"
            except KgenError as reason:
                outcome = f"left alone, since {reason}"
            if verbose and (module in replacements or not module._modules):
                print(f"{path or 'the model'} ({type(module).__name__}): {outcome}")
            if module not in replacements and not isinstance(module, Module):
                for name, child in _children(module):
                    children.append((module, name, visit(child, f"{path}.{name}".lstrip("."))))
        return replacements.get(module, module)

    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        converted = visit(model, "")
    for parent, name, child in children:  # only now, so that an error leaves the model as it was
        parent._modules[name] = child
    return converted


def _children(module: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    """Unlike `named_children`, with a module that is there twice."""
    return ((name, child) for name, child in module._modules.items() if child is not None)


class _Runner:
    """Runs the model on its example inputs, and leaves no trace in it or in them."""

    def __init__(self, model: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._model, self._inputs = model, (args, kwargs)
        self.examples: defaultdict[nn.Module, set[Example | str]] = defaultdict(set)
        with ExitStack() as hooks:
            for module in model.modules():
                if not isinstance(module, torch.jit.ScriptModule):
                    hooks.enter_context(module.register_forward_hook(self._note, with_kwargs=True))
            self._results = self._run()

    def needs_changes_in_place(self, module: nn.Module) -> bool:
        """Whether the model may read what the module leaves in its input, and not only its result."""

        def copied(_: nn.Module, *inputs: Any) -> Any:
            return tree_map_only(Tensor, torch.clone, inputs)

        with module.register_forward_pre_hook(copied, with_kwargs=True):
            pairs = zip(self._run(), self._results, strict=True)
        return not (self._results and all(torch.allclose(a, b, equal_nan=True) for a, b in pairs))

    def _run(self) -> list[Tensor]:
        with ExitStack() as stack, torch.no_grad(), torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            for module in self._model.modules():
                stack.callback(setattr, module, "training", module.training)
                module.training = False  # or batch norms would learn from the example
            args, kwargs = tree_map_only(Tensor, torch.clone, self._inputs)
            return [x for x in tree_leaves(self._model(*args, **kwargs)) if isinstance(x, Tensor)]

    def _note(self, module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> None:
        """An example of the call, or what rules it out."""
        inputs = (*args, *kwargs.values())
        note: Example | str
        if not inputs or not all(map(_is_dense_float, (*inputs, result))):
            note = "it does not take and give only dense tensors of floats"
        elif not all(x.is_cpu for x in inputs):
            note = "it is not on the CPU, where the kernels run"
        elif all(x.shape != result.shape for x in inputs):
            note = "it is not elementwise"
        else:
            shapes, dtypes = tuple(tuple(x.shape) for x in inputs), tuple(x.dtype for x in inputs)
            note = Example(shapes, dtypes, tuple(kwargs), result.dtype)
        self.examples[module].add(note)


def _is_dense_float(x: Any) -> bool:
    return isinstance(x, Tensor) and x.dtype in STORAGE and x.layout is torch.strided and not x.is_nested


def _replacement(module: nn.Module, run: _Runner) -> Converted:
    """Or a KgenError, whose message is the reason to leave the module alone."""
    examples = _examples(module, run)
    first = examples[0]
    try:
        recording = record(module, len(first.shapes) - len(first.keywords), first.keywords)
    except KgenError:
        raise
    except Exception as error:
        raise KgenError(f"it cannot be traced ({_gist(error)})") from error
    try:
        f = activation(recording.formula(), name=type(module).__name__, sizes=recording.sizes)
    except KgenError as error:
        raise KgenError(f"it cannot be traced ({_gist(error)})") from error
    if len(recording.operations) <= 1 and not recording.paths and all(map(_is_cheap, walk(f.formulas))):
        raise KgenError("PyTorch already runs it at the speed of memory")
    try:
        changes_inputs, changes_state = changes(module, first)
        if changes_state:
            raise KgenError("it changes its own parameters or buffers")
        replacement = Converted(f, module, recording.paths, channel_axis(module, recording, first))
        for example in examples:
            compare(module, replacement, example)
    except (RuntimeError, ValueError, TypeError, IndexError, AttributeError) as error:
        raise KgenError(f"it cannot be checked ({_gist(error)})") from error
    if replacement.state_dict().keys() != module.state_dict().keys():
        raise KgenError("it has a state_dict of its own making")
    if changes_inputs and run.needs_changes_in_place(module):
        raise KgenError("the model relies on its working in place")
    return replacement


def _examples(module: nn.Module, run: _Runner) -> list[Example]:
    if isinstance(module, (Module, *_CONTAINERS)):
        raise KgenError("it is kgen's already" if isinstance(module, Module) else "it is a container")
    notes = run.examples[module]
    if not notes:
        raise KgenError("the example inputs do not reach it in eval mode")
    if objections := sorted(note for note in notes if isinstance(note, str)):
        raise KgenError(objections[0])
    if any(
        table for each in module.modules() for name, table in vars(each).items() if name.endswith("_hooks")
    ):
        raise KgenError("it has hooks")
    examples = sorted((note for note in notes if isinstance(note, Example)), key=repr)
    if len({(len(each.shapes), each.keywords) for each in examples}) > 1:
        raise KgenError("it is called with different arguments")
    return examples


def _is_cheap(step: Node) -> bool:
    return step.op is not Op.CALL and not (step.op is Op.DIV and step.args[1].variables)


def _gist(error: Exception) -> str:
    """A message's first sentence, without the place that kgen's own begin with."""
    text = str(error).partition(": ")[2] if isinstance(error, KgenError) else str(error)
    return text.partition("\n")[0].partition(". ")[0].rstrip(".")
