"""A kernel as one inline vector function, which every loop shares."""

from collections import ChainMap
from collections.abc import Collection, Mapping, Sequence
from itertools import count

from kgen.codegen.heading import Heading
from kgen.codegen.literals import C_TYPES, table
from kgen.codegen.names import comment, parameter_names
from kgen.codegen.reruns import program_struct
from kgen.codegen.schedule import Branch, count_operations, deferred_lanes, positive, schedule, uniform_terms
from kgen.codegen.stages import UNSTAGED, Stage, Staging
from kgen.codegen.statements import Block, Value, lane_type
from kgen.codegen.templating import render
from kgen.ir.graph import walk
from kgen.ir.kernel import Kernel
from kgen.ir.node import Node
from kgen.ir.ops import Op

# The names that the function's own text uses.
_TAKEN = "|".join(
    [
        r"(v|m|y|term|table|program|part)\d+|y|first|any|all|widen|narrow|minimum|maximum|zero_unless|zero_where",
        "apart|carried|Carried|Stage|Queued|Whole|wide|Wide|MaskOf|Unless|Rare|Now",
        *[op.value for op in Op],
    ]
)


def describe(kernel: Kernel, heading: Heading) -> str:
    """A comment with the formula, the docstring and the cost."""
    nodes = walk(kernel.outputs)
    steps = schedule(kernel.outputs, set(kernel.inputs))
    always = count_operations(step for step in steps if not isinstance(step, Branch))
    rare = count_operations(node for node in nodes if node.op is not Op.NOT) - always
    cost = f"{kernel.dtype} on {kernel.target}: {always} operation{'s' * (always != 1)}"
    if any(isinstance(step, Branch) for step in steps):
        cost += f", and {max(rare, 0)} more that are rarely needed"
    return comment(f"{heading}\n\n{cost}" if heading.doc else f"{heading}\n{cost}")


def vector_function(
    kernel: Kernel, name: str, heading: Heading, uniform: Collection[Node] = (), staging: Staging = UNSTAGED
) -> str:
    """A struct that is called as `name(uniform inputs...)(other inputs..., outputs...)`, on any vector type.

    Its constructor computes the terms that depend only on the `uniform` inputs. With `staging`, it also has
    its straight paths in pieces.
    """
    tables: dict[Node, str] = {}
    texts = [node.value for node in kernel.inputs]
    called = {node.value.name: node.value for node in walk(kernel.outputs) if node.op is Op.SUBROUTINE}
    names = dict(zip(kernel.inputs, parameter_names(texts, "|".join([_TAKEN, name, *called])), strict=True))
    terms = {term: f"term{index}" for index, term in enumerate(uniform_terms(kernel, uniform), 1)}

    given = {node: Value(names[node], scalar=True) for node in uniform}
    setup = Block(kernel, tables, f"F{kernel.dtype.bits}", ChainMap(given))
    computed = setup.compute(list(terms))
    for (term, member), text in zip(terms.items(), computed, strict=True):
        setup.lines.append(f"{member} = {names.get(term, f'first({text})')};")

    varying = [node for node in kernel.inputs if node not in uniform]
    values = {node: Value(names[node]) for node in varying}
    values |= {term: Value(member, scalar=True) for term, member in terms.items()}
    deferred = deferred_lanes(kernel.outputs, values, kernel.dtype)
    body = Block(kernel, tables, "V", ChainMap({}, values), may_defer=True)
    outputs = ["y"] if len(kernel.outputs) == 1 else [f"y{index}" for index in range(len(kernel.outputs))]
    results = body.compute(kernel.outputs)
    body.lines.extend(f"{output} = {result};" for output, result in zip(outputs, results, strict=True))
    if deferred:
        [mask] = body.compute([positive(deferred)])
        body.lines.append(
            f"return Unless<MaskOf<V>>{{{mask}}};" if deferred.op is Op.NOT else f"return {mask};"
        )

    usual, queued, shortcut = (
        _pieces(kernel, stages, tables, values, outputs) if stages else None for stages in staging
    )

    used = frozenset().union(*[output.variables for output in kernel.outputs])
    declared = {node: names[node] if node.value in used else f"/* {names[node]} */" for node in names}
    scalar = C_TYPES[kernel.dtype.name]
    return render(
        "function.cpp.j2",
        description=describe(kernel, heading),
        name=name,
        subroutines=[vector_function(each.kernel, each.name, Heading(each.name)) for each in called.values()]
        + [program_struct(f"program{i}", program) for i, program in enumerate(kernel.programs, 1)],
        tables=[table(label, lookup.value, lane_type(lookup)) for lookup, label in tables.items()],
        defers=bool(deferred),
        terms=[f"{C_TYPES[lane_type(term).name]} {member};" for term, member in terms.items()],
        uniform=[f"{scalar} {declared[node]}" for node in kernel.inputs if node in uniform],
        setup=setup.lines,
        parameters=[*[f"V {declared[node]}" for node in varying], *[f"V& {output}" for output in outputs]],
        body=body.lines,
        inputs=[f"[[maybe_unused]] V {names[node]}" for node in varying],
        outputs=[f"V& {output}" for output in outputs],
        usual=usual,
        queued=queued,
        shortcut=shortcut and shortcut[1][0],
    )


def _pieces(
    kernel: Kernel,
    stages: Sequence[Stage],
    tables: dict[Node, str],
    known: Mapping[Node, Value],
    outputs: Sequence[str],
) -> tuple[list[str], list[list[str]]]:
    """The members that carry values between stages, and each stage's statements. Members are reused."""
    last_use = {node: place for place, stage in enumerate(stages) for node in stage.takes}
    members: dict[str, str] = {}
    held: dict[Node, str] = {}
    pieces, numbers = [], count(1)
    for place, stage in enumerate(stages):
        values = {node: Value(f"carried.{held[node]}") for node in stage.takes}
        block = Block(kernel, tables, "V", ChainMap(values, dict(known)), numbers=numbers)
        results = block.compute(stage.gives)
        if stage is stages[-1]:
            block.lines.extend(f"{y} = {text};" for y, text in zip(outputs, results, strict=False))
            block.lines.extend(f"return {mask};" for mask in results[len(outputs) :])
        else:
            held = {node: member for node, member in held.items() if last_use[node] >= place}
            for node, text in zip(stage.gives, results, strict=True):
                kind = "V" if node.dtype == kernel.dtype else "Wide<V>"
                kind = f"MaskOf<{kind}>" if node.is_condition else kind
                free = (m for m in members if members[m] == kind and m not in held.values())
                held[node] = next(free, f"c{len(members) + 1}")
                members[held[node]] = kind
                block.lines.append(f"carried.{held[node]} = {text};")
        pieces.append(block.lines)
    return [f"{kind} {member};" for member, kind in members.items()], pieces
