"""Writes kernel nodes as C++ statements."""

import itertools
from collections import ChainMap, Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from textwrap import wrap

from kgen.codegen.literals import literal
from kgen.codegen.names import comment
from kgen.codegen.parts import parts
from kgen.codegen.schedule import Branch, Step, operands, positive, results, schedule
from kgen.ir.dtypes import DType
from kgen.ir.kernel import Kernel
from kgen.ir.node import Node
from kgen.ir.ops import Op

_INFIX = {Op.ADD: "+", Op.SUB: "-", Op.MUL: "*", Op.DIV: "/", Op.LT: "<", Op.LE: "<=", Op.EQ: "=="}
_INFIX |= {Op.AND: "&", Op.OR: "|"}
_PREFIX = {Op.NEG: "-", Op.NOT: "!"}
_FUNCTIONS = {Op.MIN: "minimum", Op.MAX: "maximum"}
_ON_BITS = frozenset({Op.BIT_AND, Op.BIT_OR, Op.BIT_XOR, Op.BIT_SELECT, Op.INT_ADD, Op.INT_SUB})
_NESTED_LENGTH = 32  # characters; a shorter expression with one use gets no name of its own


@dataclass(frozen=True)
class Value:
    """A C++ expression."""

    text: str
    scalar: bool = False  # one number, which becomes a vector only beside another
    compound: bool = False  # needs brackets beside an operator


@dataclass(frozen=True)
class Block:
    """A C++ scope that is being written."""

    kernel: Kernel
    tables: dict[Node, str]  # names, by a LOOKUP with no operand; the struct declares them
    vector: str  # the type of the kernel's own lanes
    values: ChainMap[Node, Value]
    may_defer: bool = False  # whether the caller can choose to leave long branches for later
    lines: list[str] = field(default_factory=list)
    numbers: Iterator[int] = field(default_factory=lambda: itertools.count(1))
    is_rare: bool = False

    def compute(self, roots: Sequence[Node]) -> list[str]:
        """Add the statements for `roots`, and give an expression for each."""
        steps = schedule(roots, self.values)
        uses = Counter([*roots, *[operand for step in steps for operand in operands(step)]])
        for step in steps:
            if isinstance(step, Branch):
                uses.update([*step.borrowed, positive(step.mask)])
        if runs := parts(steps, self.is_rare):
            self._write_apart(runs, uses, roots)
        else:
            self._write(steps, uses)
        return [self._vector(root) for root in roots]

    def _write(self, steps: Sequence[Step], uses: Counter[Node]) -> None:
        for step in steps:
            if isinstance(step, Branch):
                self._branch(step)
                continue
            value = self._expression(step)
            if uses[step] > 1 or len(value.text) > _NESTED_LENGTH or step in self.kernel.labels:
                value = self._declare(step, value.text)
            self.values[step] = value

    def _write_apart(self, runs: list[Sequence[Step]], uses: Counter[Node], roots: Sequence[Node]) -> None:
        """Each run is a function of its own, and leaves what is needed later in a struct."""
        last_run = {node: i for i, run in enumerate(runs) for step in run for node in operands(step)}
        masks = [positive(step.mask) for run in runs for step in run if isinstance(step, Branch)]
        last_run |= dict.fromkeys([*roots, *masks], len(runs))  # the caller may go on to use the masks
        for i, run in enumerate(runs):
            inner, name = replace(self, values=self.values.new_child(), lines=[]), f"part{next(self.numbers)}"
            inner._write(run, uses)
            members = []
            for node in (node for step in run for node in results(step) if last_run.get(node, i) > i):
                kind, member = self._type(node), f"v{next(self.numbers)}"
                members.append(f"{f'MaskOf<{kind}>' if node.is_condition else kind} {member};")
                inner.lines.append(f"{name}.{member} = {inner.values[node].text};")
                self.values[node] = Value(f"{name}.{member}")
            self.lines.extend(["struct {", *_indented(wrap(" ".join(members), 100)), f"}} {name};"])
            self.lines.extend(["apart([&]() KGEN_TARGET {", *_indented(inner.lines), "});"])

    def _declare(self, node: Node, text: str) -> Value:
        kind, name = ("auto", "m") if node.is_condition else (self._type(node), "v")
        kind = "const auto" if node.op is Op.RERUN else kind
        name += str(next(self.numbers))
        label = " ".join(self.kernel.labels.get(node, "").split())
        remark = f"  {comment(label).splitlines()[0]}" if label else ""
        self.lines.append(f"{kind} {name} = {text};{remark}")
        return Value(name)

    def _branch(self, branch: Branch) -> None:
        for node in branch.nodes:
            self.values[node] = self._declare(node, self._vector(node.args[2]))
        inner = replace(self, values=self.values.new_child(), may_defer=False, lines=[], is_rare=True)
        slow = inner.compute([node.args[1] for node in branch.nodes])
        mask, negated = self._value(positive(branch.mask)).text, branch.mask.op is Op.NOT
        for node, result in zip(branch.nodes, slow, strict=True):
            name = self.values[node].text
            arms = (name, result) if negated else (result, name)
            inner.lines.append(f"{name} = select({mask}, {', '.join(arms)});")
        test = f"KGEN_UNLIKELY({'!all' if negated else 'any'}({mask}))"
        if self.may_defer and not branch.is_short:
            test = f"Rare::now && {test}"
        self.lines.extend([f"if ({test}) {{", *_indented(inner.lines), "}"])

    def _expression(self, node: Node) -> Value:
        op, args = node.op, node.args
        match op:
            case Op.TRUTH:
                zero = literal(0, lane_type(node))
                return Value(
                    f"{self._type(node)}({zero}) {'==' if node.value else '<'} {zero}", compound=True
                )
            case Op.SELECT:
                return Value(self._select(*args))
            case Op.LOOKUP:
                return Value(self._lookup(node))
            case Op.LANES:
                return Value(f"constants<{node.value}>()")
            case Op.RERUN:
                passed = ", ".join(map(self._vector, args))
                return Value(f"wide::rerun<{program_name(self.kernel, node)}>({passed})")
            case Op.RESULT:
                return Value(f"{self.values[args[0]].text}[{node.value}]")
            case Op.SUBROUTINE:
                return Value(f"subroutine<{node.value.name}>({', '.join(map(self._vector, args))})")
            case Op.CONVERT:
                return Value(
                    f"{'widen' if lane_type(node).bits == 64 else 'narrow'}({self._vector(args[0])})"
                )
        values = self._operands(args, as_bits=op in _ON_BITS)
        bracketed = [f"({value.text})" if value.compound else value.text for value in values]
        if op in _INFIX:
            return Value(f" {_INFIX[op]} ".join(bracketed), compound=True)
        if op in _PREFIX:
            return Value(_PREFIX[op] + bracketed[0], compound=True)
        name = _FUNCTIONS.get(op, op.value)
        if node.value is not None:
            name += f"<{node.value}>"
        return Value(f"{name}({', '.join(value.text for value in values)})")

    def _select(self, condition: Node, if_true: Node, if_false: Node) -> str:
        if condition.op is Op.NOT:
            if_true, if_false = if_false, if_true
        mask = self._value(positive(condition)).text
        for name, kept, other in (("zero_unless", if_true, if_false), ("zero_where", if_false, if_true)):
            if other.op is Op.CONST and other.value == 0:
                return f"{name}({mask}, {self._vector(kept)})"
        return f"select({mask}, {', '.join(arm.text for arm in self._operands([if_true, if_false]))})"

    def _lookup(self, node: Node) -> str:
        # A table that is shorter than a register is repeated, so that the index needs no masking.
        entries = node.value * max(1, self.kernel.target.lanes(lane_type(node)) // len(node.value))
        name = self.tables.setdefault(
            Node(Op.LOOKUP, (), entries, node.dtype), f"table{len(self.tables) + 1}"
        )
        return f"lookup<{len(node.value).bit_length() - 1}>({name}, {self._vector(node.args[0])})"

    def _operands(self, nodes: Sequence[Node], as_bits: bool = False) -> list[Value]:
        """At least one of them is a vector."""
        values = [self._value(node, as_bits) for node in nodes]
        if all(value.scalar for value in values):
            values[0] = Value(self._vector(nodes[0]))
        return values

    def _vector(self, node: Node) -> str:
        value = self._value(node)
        return f"{self._type(node)}({value.text})" if value.scalar else value.text

    def _value(self, node: Node, as_bits: bool = False) -> Value:
        if node.op is not Op.CONST:
            return self.values[node]
        dtype = lane_type(node)
        number = dtype.decode(node.value)
        # -Ofast has no use for infinities, NaNs, subnormals or -0, so those are spelt as bits too.
        if as_bits or not (node.value == 0 or dtype.tiny <= abs(number) <= dtype.max):
            return Value(f"{self._type(node)}::bits({node.value:#x}{'ull' if dtype.bits == 64 else 'u'})")
        return Value(literal(number, dtype), scalar=True)

    def _type(self, node: Node) -> str:
        return self.vector if node.dtype == self.kernel.dtype else f"Wide<{self.vector}>"


def _indented(lines: Sequence[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def program_name(kernel: Kernel, rerun: Node) -> str:
    return f"program{[program.key for program in kernel.programs].index(rerun.value.key) + 1}"


def lane_type(node: Node) -> DType:
    assert node.dtype, f"{node} belongs to a formula, not to a kernel"
    return node.dtype
