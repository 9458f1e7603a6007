"""The arithmetic of several formulas in fewer steps: like terms gathered, common factors taken out.

The chain rule leaves sums of long products. Factored, they cancel only where the mathematics does, and what
multiplies them adds nothing to that error. The arguments of calls and comparisons stay as they were written.
"""

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from itertools import combinations, permutations

from kgen import functions as fn
from kgen.functions.common import argument
from kgen.ir.graph import walk
from kgen.ir.node import Node, select
from kgen.ir.ops import Op
from kgen.symbolic.algebra import ADDITIVE, Product, rational, total
from kgen.symbolic.identities import one_plus
from kgen.symbolic.monomials import ZERO, canonical, constant_ratio, gathered, key, simplified, times
from kgen.symbolic.sharing import shared_products

_MULTIPLICATIVE = (Op.MUL, Op.DIV, Op.NEG)
_MOST_NODES = 1200
_MOST_TERMS = 12  # longer sums are not compared term by term


def regrouped(formulas: Sequence[Node], given: Sequence[Node], varying: str) -> list[Node]:
    """The formulas, as they are unless this shortens them. The steps of those `given` cost nothing.

    Factors that lack the operand `varying` are multiplied first, since they can often leave a loop.
    """
    if len(walk(formulas)) > _MOST_NODES:
        return list(formulas)
    forms = _Forms(formulas)
    wanted = [forms.of[formula] for formula in formulas]
    products = [
        node for node in walk([*forms.fixed, *given]) if node.op in (Op.MUL, Op.DIV) and node.variables
    ]
    at_hand = {node: forms.of[node] for node in products if node in forms.of}
    results = shared_products(wanted, forms.parts, at_hand, varying)
    free = [*given, *forms.by_products]
    saved, in_loop = (steps([*formulas, *free], x) - steps([*results, *free], x) for x in (None, varying))
    return results if saved > 0 or (saved == 0 and in_loop > 1) or forms.is_more_stable else list(formulas)


def steps(formulas: Sequence[Node], operand: str | None = None) -> int:
    """A rough cost, in additions, of all steps or of those that depend on an `operand`."""
    costs = {Op.NEG: 0, Op.VAR: 0, Op.DIV: 2, Op.CALL: 10}
    counted = [node for node in walk(formulas) if (operand in node.variables if operand else node.variables)]
    return sum(costs.get(node.op, 1) for node in counted)


class _Forms:
    """Each node as a product. `parts` has the terms or the arms of its bases that are sums or choices."""

    def __init__(self, formulas: Sequence[Node]) -> None:
        nodes = walk(formulas)
        opaque = [node for node in nodes if node.op not in (*ADDITIVE, *_MULTIPLICATIVE, Op.SELECT)]
        self.fixed = dict.fromkeys(walk(arg for node in opaque for arg in node.args))
        self.of: dict[Node, Product] = {}
        self.parts: dict[Node, list[Product]] = {}
        self.is_more_stable = False
        self._exponentials: dict[object, Node] = {}
        # An expansion may compute an exponential of its derivative, as erfc does. That spelling goes first.
        calls = [node for node in opaque if node.op is Op.CALL and node.variables and node.value.arity == 1]
        slopes = walk(slope for call in calls for slope in call.value.partials(*call.args) if slope)
        own = set(nodes)
        self.by_products = [self._exponential(n) for n in slopes if argument(n, fn.exp) and n not in own]

        users: dict[Node, list[Node]] = {node: [] for node in nodes}
        for node in nodes:
            for arg in node.args:
                users[arg].append(node)
        # The terms of a sum that only another sum needs wait for that one's.
        self._terms: dict[Node, list[Product]] = {}
        for node in nodes:
            if node.op in ADDITIVE and node.variables and node not in self.fixed:
                a, b = (self._terms.get(arg) or [self.of[arg]] for arg in node.args)
                terms = a + [times(term, 1 if node.op is Op.ADD else -1) for term in b]
                if len(users[node]) == 1 and users[node][0].op in ADDITIVE and node not in formulas:
                    self._terms[node] = terms
                else:
                    self.of[node] = self._sum(terms)
            elif not node.is_condition:
                self.of[node] = self._form(node)

    def _form(self, node: Node) -> Product:
        args = [self.of[arg] for arg in node.args if not arg.is_condition]
        match node.op, args:
            case Op.CONST, _ if (number := rational(node)) is not None:
                return Product(number, {})
            case _ if not node.variables:
                return canonical(node)
            case Op.NEG, [a]:
                return a if a is ZERO else times(a, -1)
            case ((Op.MUL | Op.DIV), _) if any(
                self.of[arg] is ZERO for arg in node.args[: 1 + (node.op is Op.MUL)]
            ):
                return ZERO
            case Op.MUL, [a, b] if a.constant and b.constant:
                return simplified(a * b)
            case Op.DIV, [a, b] if a.constant and b.constant:
                return simplified(a / b)
            case Op.CALL, _ if node.value is fn.exp and node not in self.fixed:
                return _base(self._exponential(node))
            case _ if node in self.fixed:
                pass
            case Op.SELECT, [a, b]:
                return self._choice(node.args[0], a, b)
        return _base(node)

    def _exponential(self, node: Node) -> Node:
        exponent = canonical(node.args[0])
        return self._exponentials.setdefault((exponent.constant, key(exponent)), node)

    def _multiplied_out(self, term: Product, base: Node) -> list[Product]:
        return [simplified(term.times([(base, -1)]) * part) for part in self.parts[base]]

    def _choice(self, condition: Node, a: Product, b: Product) -> Product:
        if condition.op in (Op.NOT, Op.LE):  # one spelling for a condition and its opposite
            opposite = condition.args[0] if condition.op is Op.NOT else condition.args[1] < condition.args[0]
            return self._choice(opposite, b, a)
        node = select(condition, a.node(), b.node())
        self.parts[node] = [a, b]
        return _base(node)

    def _sum(self, terms: list[Product]) -> Product:
        terms = gathered(terms)
        if 1 < len(terms) <= _MOST_TERMS and (
            fewer := self._cancelled(terms) or self._one_choice(terms) or self._joined(terms)
        ):
            return self._sum(fewer)
        if len(terms) < 2:
            return terms[0] if terms else ZERO
        common, sharing = _common_factor(terms) if len(terms) <= _MOST_TERMS else (ZERO, [])
        if sharing:
            factored = simplified(common * self._sum([term / common for term in sharing]))
            return self._sum([factored, *(term for term in terms if term not in sharing)])
        # As few terms as can be keep a constant factor, and the first is positive.
        terms.sort(key=lambda term: Product(Fraction(1), term.powers).node().digest)
        sizes = Counter(abs(term.constant) for term in terms if term.powers or abs(term.constant) == 1)
        scale = max(sizes, key=lambda size: (sizes[size], size == 1)) * (1 if terms[0].constant > 0 else -1)
        terms = [times(term, 1 / scale) for term in terms]
        node = total(term.node() for term in terms)
        self.parts[node] = terms
        return Product(scale, {node: 1})

    def _cancelled(self, terms: list[Product]) -> list[Product] | None:
        """With one or two sums multiplied out, if terms then cancel or join."""
        opened = [
            (term, self._multiplied_out(term, base))
            for term in terms
            for base, power in term.powers.items()
            if power == 1 and base.op in ADDITIVE and base in self.parts
        ]
        for term, parts in opened:
            fewer = gathered([*(other for other in terms if other is not term), *parts])
            if len(fewer) < len(terms):
                return fewer or [ZERO]
            if len(fewer) <= len(terms) + 1 and (joined := self._joined(fewer)):
                return joined
        for (a, first), (b, second) in combinations(opened, 2):  # as in s * (u + v) + (1 - s) * v
            if a is not b and len(fewer := gathered(first + second)) <= len(first + second) - 2:
                return [*(term for term in terms if term is not a and term is not b), *fewer] or [ZERO]
        return None

    def _joined(self, terms: list[Product]) -> list[Product] | None:
        """With two terms as one by an identity such as 1 - erf(u) = erfc(u)."""
        for a, b in permutations(terms, 2):
            joined = one_plus(a, b) if all(base.op is Op.CALL for base in (b / a).powers) else None
            joined = joined or self._complement(a, b)
            if joined := times(a, 1 + ratio) if (ratio := constant_ratio(b, a)) else joined:
                self.is_more_stable = True
                return [joined, *(term for term in terms if term is not a and term is not b)]
        return None

    def _complement(self, a: Product, b: Product) -> Product | None:
        """a + b as a * r / (t + r), if it is a * (1 - t / (t + r))."""
        ratio = simplified(b / a)
        for base, power in ratio.powers.items():
            if power == -1 and base.op in ADDITIVE and base in self.parts and base not in a.powers:
                rest = gathered([*self.parts[base], ratio.times([(base, 1)])])
                if len(rest) < len(self.parts[base]):
                    return simplified((a * self._sum(rest)).times([(base, -1)]))
        return None

    def _one_choice(self, terms: list[Product]) -> list[Product] | None:
        """With two multiples of choices on one condition as one, if each arm of that has a single term."""
        choices = [
            (t, base) for t in terms for base in t.powers if base in self.parts and base.op is Op.SELECT
        ]
        for (a, first), (b, second) in combinations(choices, 2):
            if (
                a is not b
                and a.powers == {first: 1}
                and b.powers == {second: 1}
                and first.args[0] is second.args[0]
            ):
                arms = zip(self._multiplied_out(a, first), self._multiplied_out(b, second), strict=True)
                joined = self._choice(first.args[0], *(self._sum([*pair]) for pair in arms))
                return [joined, *(term for term in terms if term is not a and term is not b)]
        return None


def _common_factor(terms: Sequence[Product]) -> tuple[Product, list[Product]]:
    """The factor that the most terms share, and those terms."""

    def shared(base: Node, sign: int) -> tuple[Product, list[Product]]:
        sharing = [term for term in terms if term.powers.get(base, 0) * sign > 0]
        columns = {each: [term.powers.get(each, 0) for term in sharing] for each in sharing[0].powers}
        least = {
            each: min(powers, key=abs) for each, powers in columns.items() if min(powers) * max(powers) > 0
        }
        return Product(Fraction(1), least), sharing

    counts = Counter((base, 1 if power > 0 else -1) for term in terms for base, power in term.powers.items())
    most = max(counts.values(), default=0)
    found = [
        shared(*each) for each in sorted(counts, key=lambda each: each[0].digest) if counts[each] == most > 1
    ]
    return max(found, key=lambda each: sum(map(abs, each[0].powers.values())), default=(ZERO, []))


def _base(node: Node) -> Product:
    return Product(Fraction(1), {node: 1})
