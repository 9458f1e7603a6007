"""What an export's comments say of an activation: its formula, its error bounds and its known misses."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from kgen.api.activation import Activation
from kgen.codegen.names import comment
from kgen.exporting.functions import Function, Options, passed_operands
from kgen.ir.kernel import Request
from kgen.runtime.lowering import standalone_kernel, warn_if_it_misses


def description(
    f: Activation,
    name: str,
    functions: Sequence[Function],
    options: Options,
    held: Mapping[str, Sequence[float]],
) -> str:
    """The comment above its declarations. Misses are also warned of."""
    passed, best, last = passed_operands(f, options, held), options.targets[0], options.targets[-1]
    free = [operand for operand in passed if operand not in held]
    lines = [str(replace(f.heading, name=f"{name}({', '.join(free)})"))]
    if fixed := [f"{key} = {f.definition.defaults[key]}" for key in f.operands if key not in passed]:
        lines.append(f"Compiled in: {', '.join(fixed)}.")
    if held:
        sizes = [f"{key} for each channel" if x[1:] else f"{key} = {x[0]:g}" for key, x in held.items()]
        lines.append(f"As trained: {', '.join(sizes)}.")
    for each in functions:
        if miss := warn_if_it_misses(replace(each.request, target=best), each.name, held):
            lines.append(f"Warning: {miss}")
        if last.is_scalar and any(
            standalone_kernel(replace(each.request, target=target), held).programs
            for target in options.targets
            if target.is_scalar
        ):
            lines.append(
                f"On scalar, {each.name} in {each.request.dtype} needs wide balls for some inputs. "
                "They take tens of kilobytes of flash, and over a kilobyte of stack."
            )
    return comment("\n".join(lines))


def bounds(functions: Sequence[Function]) -> list[str]:
    """A line for the banner on each function, in all its types."""
    lines = []
    for name in dict.fromkeys(each.name for each in functions):
        requests = [each.request for each in functions if each.name == name]
        text = ", ".join(f"{_bound(request)} in {request.dtype}" for request in requests)
        if tolerance := requests[0].tolerance:
            text += f", or {tolerance:g} * max(1, abs(exact)) where that is more"
        lines.append(f"{name}: {text}{', for each slope' * requests[0].vjp}")
    return lines


def _bound(request: Request) -> str:
    """That of its loosest output."""
    from kgen.passes.prepare import contract_of  # `import kgen` does without the passes

    contracts = [
        contract_of(formula, request.names(names, index), request)
        for names in request.derivatives
        for index, formula in enumerate(request.formulas)
    ]
    if not all(each.promised for each in contracts):
        return "no bound"
    unit = "ULP" if all(each.bare for each in contracts) else "units"
    return f"{max(each.bound for each in contracts):g} {unit}"
