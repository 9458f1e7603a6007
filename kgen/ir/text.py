"""A formula as a line of text, for reports and comments."""

from fractions import Fraction

from kgen.ir.graph import fold
from kgen.ir.node import Node
from kgen.ir.ops import Op

_INFIX = {Op.OR: (" | ", 0), Op.AND: (" & ", 0), Op.LT: (" < ", 1), Op.LE: (" <= ", 1), Op.EQ: (" == ", 1)}
_INFIX |= {Op.ADD: (" + ", 2), Op.SUB: (" - ", 2), Op.MUL: ("*", 3), Op.DIV: ("/", 3)}
_NAMES = {Op.SELECT: "where", Op.ISNAN: "isnan"}
_ATOM = 5


def as_text(formula: Node, longest: int = 400) -> str:
    """Parts that would make the line longer than about `longest` are left out, so any size is safe."""

    def rule(node: Node, args: list[tuple[str, int]]) -> tuple[str, int]:
        text, strength = _step(node, args)
        return (text, strength) if len(text) <= longest or node is formula else ("...", _ATOM)

    return fold([formula], rule)[formula][0]


def _step(node: Node, args: list[tuple[str, int]]) -> tuple[str, int]:
    """The text, and how strongly it binds."""

    def operand(index: int, least: int) -> str:
        text, strength = args[index]
        return text if strength >= least else f"({text})"

    if node.op is Op.CONST:
        text = _number(node.value)
        return text, 3 if "/" in text or text.startswith("-") else _ATOM
    if node.op in _INFIX:
        sign, strength = _INFIX[node.op]
        left, right = (2, 2) if strength < 2 else (strength, strength + (node.op in (Op.SUB, Op.DIV)))
        return operand(0, left) + sign + operand(1, right), strength
    if node.op in (Op.NEG, Op.NOT):
        return "-~"[node.op is Op.NOT] + operand(0, 3), 3
    name = _NAMES.get(node.op, node.op.value if node.value is None else str(node.value))
    return f"{name}({', '.join(text for text, _ in args)})" if args else name, _ATOM


def _number(number: Fraction | float) -> str:
    if isinstance(number, float) or (
        number.denominator < 1000 and abs(number) < 10**9 and 1000 % number.denominator
    ):
        return str(number)
    return "huge" if abs(number) > 2**1023 else repr(float(number)).removesuffix(".0")
