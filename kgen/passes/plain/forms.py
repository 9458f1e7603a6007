"""The spellings of an output that are worth a try, and the settings to try them in."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, lru_cache

from kgen.certify.contract import Contract
from kgen.ir.dtypes import FLOAT32, FLOAT64
from kgen.ir.graph import substitute, walk
from kgen.ir.node import Node, select, var
from kgen.ir.ops import Op
from kgen.passes.plain import rewrites
from kgen.passes.plain.autograd import COARSE_GRADIENTS
from kgen.passes.plain.degrees import with_powers_apart
from kgen.passes.plain.exponents import with_exponents_apart
from kgen.passes.plain.judge import Exact, Judge
from kgen.passes.plain.libraries import Library
from kgen.passes.plain.output import TOLERANCES, Output
from kgen.passes.plain.patches import patched
from kgen.passes.plain.points import on_the_line
from kgen.passes.plain.spelling import Setting
from kgen.passes.prepare import stabilized
from kgen.plan.program import X
from kgen.symbolic.parts import find_parts, gather_parts
from kgen.symbolic.separate import separate
from kgen.symbolic.spellings import Spellings

_PART_UNITS = {FLOAT32: 24, FLOAT64: 2**14}  # for a part, which other operands may scale
_MOST_NODES = 600  # a longer formula is only widened


class Forms:
    def __init__(self, output: Output) -> None:
        self.output, self.usual = output, rewrites.small_factors_first(output.body)
        self._is_long = len(walk([output.body])) > _MOST_NODES

    def settings(self, library: Library, trainable: bool) -> Iterator[Setting]:
        """Each costs more than the one before."""
        setting = Setting(library, self.output.dtype)
        yield setting
        forms = [self.usual] if self._is_long else [self.usual, *self._others(setting)]
        for avoided in (library.coarse, library.coarse | COARSE_GRADIENTS)[: 1 + trainable]:
            before, setting = setting, replace(setting, avoided=avoided)
            if any(setting.spell(each) is not before.spell(each) for each in forms):
                yield setting
        if self.output.dtype is FLOAT32 and library.has_float64:
            yield from dict.fromkeys([Setting(library, FLOAT64), replace(setting, dtype=FLOAT64)])

    def spelt(self, judge: Judge, setting: Setting) -> Iterator[Node]:
        yield setting.spell(self.usual)
        if self._is_long:
            return
        others = self._others(setting)
        forms = [setting.spell(each) for each in (self.usual, *others)]
        if len(self.output.operands) == 1:
            yield patched(self.usual, others, judge, setting)
        else:
            forms.append(setting.spell(with_powers_apart(others[0])))
            regrouped = gather_parts(separate(self.output.body)), self._quick
            forms += [_with_patched_parts(each, setting, bool(judge.slopes)) for each in regrouped]
        for form in forms:
            finite = rewrites.with_finite_arguments(form, setting.dtype)
            yield from (form, finite, rewrites.with_absorbing_zeros(finite))

    def _others(self, setting: Setting) -> list[Node]:
        quick = setting.with_series(self._quick)
        return [quick, *map(with_exponents_apart, (self.usual, quick))]

    def with_series(self, spelt: Node, setting: Setting) -> Node:
        for condition, series in self._series:
            spelt = select(setting.spell(condition), setting.spell(series), spelt)
        return spelt

    @cached_property
    def _quick(self) -> Node:
        """The first spelling of the kernels' guarded path."""
        output = self.output
        spellings = Spellings.of(output.written, output.names, output.request.constants, output.dtype, False)
        return rewrites.small_factors_first(spellings.quick)

    @cached_property
    def _series(self) -> list[tuple[Node, Node]]:
        if len(self.output.operands) == 1 or self._is_long:
            return []
        return rewrites.series_of([self._quick, self.output.body], TOLERANCES[self.output.dtype] / 16)


def _with_patched_parts(formula: Node, setting: Setting, trainable: bool) -> Node:
    """Functions of one value within a formula of several operands are patched by themselves."""
    spelt = {}
    for part in find_parts(formula):
        steps = [node for node in walk([part.function]) if node.variables]
        if len(steps) > 2 and any(node.op in (Op.CALL, Op.DIV) for node in steps):
            spelt[part.node] = _patched_part(part.function, setting, trainable), part.argument
    names = {node: var(f"part {place}") for place, node in enumerate(spelt)}
    done: dict[Node, Node] = {}
    for node, (function, argument) in spelt.items():  # the inner ones come first
        inner = substitute(setting.spell(substitute(argument, names)), done)
        done[names[node]] = substitute(function, {X: inner})
    return substitute(setting.spell(substitute(formula, names)), done)


@lru_cache(maxsize=256)
def _patched_part(function: Node, setting: Setting, trainable: bool) -> Node:
    contract = Contract(setting.dtype, units=_PART_UNITS[setting.dtype])
    points = on_the_line(function, "x", setting.dtype)
    slopes = (
        {"x": Exact(stabilized(function, ["x"]), replace(contract, order=1), points)} if trainable else {}
    )
    judge = Judge(points, Exact(function, contract, points), slopes)
    return patched(function, [with_exponents_apart(function)], judge, setting)
