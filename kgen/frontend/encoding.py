"""A definition as flat, plain data, for pickles.

People keep pickles inside checkpoints, so every version that was ever written must go on opening. The words
below and the functions' names belong to the format: add to them, and never change one.
"""

from fractions import Fraction
from typing import Any

from kgen.errors import KgenError
from kgen.frontend.constants import constant
from kgen.frontend.definition import Definition
from kgen.functions import RECORDS
from kgen.functions.markers import MARKERS
from kgen.ir.graph import walk
from kgen.ir.node import Node, apply, const, truth, var
from kgen.ir.ops import Op
from kgen.system.floats import default_float_mode

VERSION = 2  # version 1 has no "vectors"

_OPS = {
    "+": Op.ADD,
    "-": Op.SUB,
    "*": Op.MUL,
    "/": Op.DIV,
    "neg": Op.NEG,
    "abs": Op.ABS,
    "min": Op.MIN,
    "max": Op.MAX,
    "<": Op.LT,
    "<=": Op.LE,
    "==": Op.EQ,
    "isnan": Op.ISNAN,
    "and": Op.AND,
    "or": Op.OR,
    "not": Op.NOT,
    "select": Op.SELECT,
    "detach": Op.DETACH,
}
_WORDS = {op: word for word, op in _OPS.items()}


@default_float_mode()
def encode(definition: Definition) -> dict[str, Any]:
    """Lists, strings and numbers only. A step names its operands by their places in the list of steps."""
    places = {node: place for place, node in enumerate(walk(definition.formulas))}
    return {
        "version": VERSION,
        "name": definition.name,
        "doc": definition.doc,
        "arguments": list(definition.arguments),
        "defaults": {name: _encode_default(number) for name, number in definition.defaults.items()},
        "steps": [_encode_step(node, [places[arg] for arg in node.args]) for node in places],
        "results": [places[formula] for formula in definition.formulas],
        "several": definition.several,
        "vectors": {name: list(components) for name, components in definition.vectors.items()},
        "symbols": {
            name: [symbol.name, symbol.assumptions0]
            for name, symbol in definition.symbols.items()
            if symbol.is_Symbol and not symbol.is_Dummy
        },
    }


@default_float_mode()
def decode(data: dict[str, Any]) -> Definition:
    if data["version"] > VERSION:
        raise KgenError(f"{data['name']} was saved by a later kgen (format {data['version']}). Upgrade kgen.")
    nodes: list[Node] = []
    for step in data["steps"]:
        nodes.append(_decode_step(step, nodes))
    return Definition(
        name=data["name"],
        doc=data["doc"],
        arguments=tuple(data["arguments"]),
        defaults={name: _decode_default(number) for name, number in data["defaults"].items()},
        formulas=tuple(nodes[place] for place in data["results"]),
        several=data["several"],
        symbols={name: _decode_symbol(*symbol) for name, symbol in data["symbols"].items()},
        vectors={name: tuple(components) for name, components in data.get("vectors", {}).items()},
    )


def _encode_step(node: Node, operands: list[int]) -> list[Any]:
    match node.op:
        case Op.VAR:
            return ["argument", node.value]
        case Op.TRUTH:
            return ["truth", node.value]
        case Op.CONST if isinstance(node.value, Fraction):
            return ["ratio", hex(node.value.numerator), hex(node.value.denominator)]
        case Op.CONST:
            return ["float", repr(node.value)]
        case Op.CALL:
            return ["call", node.value.name, *operands]
    return [_WORDS[node.op], *operands]


def _decode_step(step: list[Any], nodes: list[Node]) -> Node:
    match step:
        case ["argument", name]:
            return var(name)
        case ["truth", holds]:
            return truth(holds)
        case ["ratio", numerator, denominator]:
            return const(Fraction(int(numerator, 16), int(denominator, 16)))
        case ["float", text]:
            return const(float(text))
        case ["call", name, *operands] if record := RECORDS.get(name) or MARKERS.get(name):
            return record(*(nodes[place] for place in operands))
        case [word, *operands] if word in _OPS:
            return apply(_OPS[word], *(nodes[place] for place in operands))
    raise KgenError(f"A saved formula has the step {step}, which this kgen does not know. Upgrade kgen.")


def _encode_default(number: Any) -> Any:
    if type(number) in (int, float):
        return number
    return float(number) if constant(number).number is None else _encode_step(constant(number), [])


def _decode_default(number: Any) -> Any:
    return _decode_step(number, []).value if isinstance(number, list) else number


def _decode_symbol(name: str, assumptions: dict[str, bool]) -> Any:
    import sympy

    return sympy.Symbol(name, **assumptions)
