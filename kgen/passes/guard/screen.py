"""Few operations that imply many checks, for the hot loop. Lanes that fail them get the checks themselves.

Comparisons and masks are costly, so most checks become a test of one bit. Less an offset, a number has the
top bit of its exponent clear just where its size is in a window of half of all exponents. One integer
subtraction thus rules out underflow, overflow and NaN, and the words of many checks are joined by OR.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial, reduce

from kgen.ir.node import Node, apply, equal, select
from kgen.ir.ops import Op
from kgen.passes.guard.estimate import Arithmetic, Excuses, all_of

_ROOMY = 1000


def screen(
    checks: Iterable[Node],
    rules: Arithmetic,
    weighed: Excuses,
    varying: str,
    computed: Collection[Node],
) -> Node:
    """A mask that holds only where all `checks` do. Of their excuses it has only those `weighed`.

    `computed` has the nodes that the results need anyway.
    """
    return _Screen(rules, weighed, varying, computed).mask(checks)


@dataclass
class _Demands:
    """What some checks ask, sorted by kind."""

    least: dict[Node, float] = field(default_factory=dict)  # for each size
    most: dict[Node, float] = field(default_factory=dict)
    ratios: dict[tuple[Node, Node], float] = field(default_factory=dict)  # the most of error / size
    # Checks that count only in one arm, by the mask of the other.
    unless: dict[Node, list[Node]] = field(default_factory=lambda: defaultdict(list))
    positive: set[Node] = field(default_factory=set)  # numbers that must not be negative
    masks: set[Node] = field(default_factory=set)
    implied: dict[Node, float] = field(default_factory=dict)  # the most of the terms of sizes in `most`


@dataclass
class _Screen:
    rules: Arithmetic
    weighed: Excuses
    varying: str
    computed: Collection[Node]

    def mask(self, checks: Iterable[Node]) -> Node:
        m = self.rules.m
        word, masks = self._word(self._sorted(checks, {}), {}, _Demands())
        if word:
            flags = apply(Op.BIT_AND, word, m.const(-2))  # the sign, and the top bit of the exponent
            masks.append(equal(apply(Op.BIT_OR, flags, m.const(1)), 1))
        return all_of(masks, m)

    def _sorted(self, checks: Iterable[Node], given: Mapping[Node, bool]) -> _Demands:
        """`given` has the masks whose values are known here."""
        found, pending, seen = _Demands(), list(checks), set()
        while pending:
            strict, excuse = self.rules.stricter.get(check := pending.pop(), (check, Excuses.NONE))
            if excuse not in self.weighed:
                pending.append(strict)
                continue
            if check in seen or _value_of(check, given):
                continue
            seen.add(check)
            first, second = (*check.args, check, check)[:2]
            if check.op is Op.AND:
                pending += check.args
            elif check.op is Op.NOT and first.op in (Op.OR, Op.AND) and first not in self.computed:
                a, b = first.args
                pending.append(~a & ~b if first.op is Op.OR else ~a | ~b)
            elif check.op is Op.OR and any(map(_is_missing, check.args)):
                pending.append(second if _is_missing(first) else first)
            elif check.op is Op.OR and (arms := [a for a in check.args if self._is_computed(a)]):
                other = second if arms[0] is first else first
                (pending if _value_of(arms[0], given) is False else found.unless[arms[0]]).append(other)
            elif check in self.rules.upper_bounds:
                found.most[first] = min(float(second.number or 0), found.most.get(first, math.inf))
                found.implied |= self.rules.implied.get(check, {})
            elif check.op is Op.NOT and first.op is Op.ISNAN:
                found.most.setdefault(abs(first.args[0]), math.inf)
            elif check.op is Op.NOT and first.op is Op.LT and first.args[1].number == 0:
                found.positive.add(first.args[0])
            elif check.op is Op.LE and 0 < (first.number or 0) <= 1:
                found.least[second] = max(float(first.number or 0), found.least.get(second, 0))
            elif check in self.rules.ratios:
                error, size, most = self.rules.ratios[check]
                found.ratios[error, size] = min(most, found.ratios.get((error, size), math.inf))
            else:
                found.masks.add(check)
        return found

    def _is_computed(self, mask: Node) -> bool:
        return mask in self.computed or ~mask in self.computed

    def _word(
        self, asked: _Demands, given: Mapping[Node, bool], sure: _Demands
    ) -> tuple[Node | None, list[Node]]:
        """A word whose two top bits are clear, and masks that hold, only where the demands are met.

        What is `sure` is tested elsewhere.
        """
        m, dtype = self.rules.m, self.rules.m.dtype
        width, floor = dtype.max, 2.0 ** -(dtype.bias * 5 // 8)
        least = {size: low for size, low in asked.least.items() if low > sure.least.get(size, 0)}
        most = {size: high for size, high in asked.most.items() if not sure.most.get(size, math.nan) <= high}
        masks = list(asked.masks - sure.masks)
        sure = _Demands(dict(sure.least), dict(sure.most), dict(sure.ratios), masks=sure.masks | asked.masks)

        def beyond(number: Node, low: float) -> tuple[Node, float]:
            low = max(floor, 256.0 ** math.ceil(math.log(low, 256)))  # few offsets, for few registers
            return apply(Op.INT_SUB, number, m.const(low)), low

        signed: list[Node] = []
        unsigned: list[Node] = []
        for (error, size), limit in asked.ratios.items():
            if limit < sure.ratios.get((error, size), math.inf):
                sure.ratios[error, size] = limit
                slack = m.fma(error, -(1 + 4 * dtype.epsilon) / limit, size)
                word, sure.least[size] = beyond(slack, least.pop(size, floor))
                sure.most.setdefault(size, dtype.max)
                signed.append(word)
        for size, low in least.items():
            word, low = beyond(number := size.args[0] if size.op is Op.ABS else size, low)
            sure.least[size], sure.most[size] = low, min(low * width, sure.most.get(size, math.inf))
            if number is size or number in asked.positive:
                sure.least[number] = low
            (signed if number in sure.least else unsigned).append(word)
        for size, high in asked.implied.items():
            sure.most[size] = min(high, sure.most.get(size, math.inf))
        most = {size: high for size, high in most.items() if not sure.most.get(size, math.nan) <= high}
        sure.most |= most
        if shares := self._shares(most):
            signed.append(shares)
        if positive := asked.positive - sure.least.keys():
            signed.append(m.sign_bit(self._joined(positive)))
        if unsigned:
            signed.append(apply(Op.BIT_AND, self._joined(unsigned), m.const(2)))
        for mask, checks in asked.unless.items():
            here = {**given, mask: False}
            inner, others = self._word(self._sorted(checks, here), here, sure)
            signed += [select(mask, 0, inner)] if inner else []
            masks += [mask | all_of(others, m)] if others else []
        return (self._joined(signed) if signed else None), masks

    def _joined(self, words: Iterable[Node]) -> Node:
        return reduce(partial(apply, Op.BIT_OR), self._in_order({*words}))

    def _in_order(self, nodes: Iterable[Node]) -> list[Node]:
        """Nodes that lack the `varying` operand come first, since those can often leave the loop."""
        return sorted(nodes, key=lambda node: (self.varying in node.variables, node.digest))

    def _shares(self, most: Mapping[Node, float]) -> Node | None:
        """Upper bounds as one sum that stays below 2, in which each size costs an FMA."""
        m = self.rules.m
        root_of_largest = math.sqrt(1 / m.dtype.tiny)
        shares = m.const(0)
        squares: dict[float, Node] = {}
        # Without vectors each constant takes a load, so all roomy bounds give way to the tightest of them.
        roomy = [high for high in most.values() if high >= _ROOMY and m.target.is_scalar]
        common = min([*roomy, root_of_largest])
        for size in self._in_order(most):
            high = min(most[size], common)
            if high == common or (size.op is Op.ABS and high == self.rules.largest_factor):
                signed = size.args[0] if size.op is Op.ABS else size
                squares[high] = m.fma(signed, signed, squares.get(high, 1))
            else:
                shares = m.fma(size, 2.002 / high, shares)
        for high, total in sorted(
            squares.items(), key=lambda item: (self.varying in item[1].variables, item[0])
        ):
            shares = m.fma(total, 2.002 / high**2, shares)
        return shares if most else None


def _is_missing(mask: Node) -> bool:
    """Whether it holds only beside a NaN. The screen need not pass such lanes."""
    holds = all if mask.op is Op.OR else any
    return mask.op is Op.ISNAN or (mask.op in (Op.AND, Op.OR) and holds(map(_is_missing, mask.args)))


def _value_of(mask: Node, given: Mapping[Node, bool]) -> bool | None:
    if mask.op is Op.TRUTH:
        return bool(mask.value)
    return given[mask] if mask in given else not given[~mask] if ~mask in given else None
