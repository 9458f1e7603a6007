"""Rewrites for formulas of several operands, which remove an overflow or a cancellation for free.

Some hold only where a power's base is positive. Elsewhere they give NaN, and the formula itself is tried.
"""

import math
from collections import Counter
from collections.abc import Callable
from fractions import Fraction
from itertools import islice, permutations

from kgen import functions as fn
from kgen.functions.common import argument, raised
from kgen.functions.hints import roughly
from kgen.functions.powers import positive_power
from kgen.functions.special import gamma, lgamma
from kgen.ir.function import Function
from kgen.ir.graph import rebuild, rewrite, walk
from kgen.ir.node import Node, const, select, truth
from kgen.ir.ops import Op
from kgen.symbolic.algebra import ADDITIVE, Product, rational, scaled, split, terms_of, total
from kgen.symbolic.identities import HALF, beside_one, of_call
from kgen.symbolic.stabilize import stabilize

Difference = Callable[[Node, Node], Node]
_MOST_TERMS, _MOST_FACTORS = 8, 16


def with_positive_bases(formula: Node) -> Node:
    """A power whose exponent is not a small multiple of 1/2 becomes one that is NaN below 0."""

    def rule(node: Node) -> Node | None:
        exponent = (
            rational(node.args[1]) if node.value is fn.power and node.args[0].variables else Fraction(0)
        )
        is_simple = exponent is not None and (exponent.denominator == 1 or 2 * abs(exponent) in range(16))
        return None if is_simple else positive_power(*node.args)

    return rewrite(formula, rule)


def remove_hazards(formula: Node) -> Node:
    """Before differentiating."""
    for _ in range(3):
        formula, before = stabilize(_shared_exponentials(rewrite(stabilize(formula), _respelt))), formula
        if formula is before:
            break
    return formula


def without_tests_for_overflow(formula: Node, original: Node) -> Node:
    """Identities test for an infinity that would give NaN, which only sends a lane on to the next tier."""

    def is_test(node: Node) -> bool:
        return node.op is Op.LT and node.args[0].op is Op.ABS and node.args[1].number == math.inf

    if any(map(is_test, walk([original]))):  # the user's own mean what they say
        return formula
    return rewrite(formula, lambda node: truth(True) if is_test(node) else None)


def widened_causes(cause: Node) -> list[Node]:
    """A cause of NaN as it is cheaper to test, or as rewritten calls test it. They may hold more often."""
    if cause.op is not Op.LT or cause.args[1].number != 0:
        return [cause]
    if excess := beside_one(cause.args[0]):
        return [excess < -1]
    product = Product.of(cause.args[0])
    opened = {base: power for base, power in product.powers.items() if _has_logarithm(base)}
    rest = product.times((base, -power) for base, power in opened.items()).node()
    signed = [base.args[0] for base in opened if base.value is gamma]  # the others are never negative
    return [each < 0 for each in (rest, *signed)] if opened else [cause]


def as_exponentials(formula: Node) -> Node:
    """With each power as exp(p * log(x)), which takes fewer steps and loses as many bits as that has."""
    return rewrite(
        formula,
        lambda node: fn.exp(node.args[1] * fn.log(node.args[0])) if node.value is positive_power else None,
    )


def by_squaring(formula: Node) -> Node:
    """With whole powers as products, which are quicker and round a few times more."""

    def rule(node: Node) -> Node | None:
        exponent = rational(node.args[1]) if node.value is fn.power else None
        is_whole = exponent and exponent.denominator == 1 and abs(exponent) <= _MOST_FACTORS
        return Product(Fraction(1), {node.args[0]: int(exponent)}).node() if exponent and is_whole else None

    return rewrite(formula, rule)


def by_shares(formula: Node) -> Node:
    """The logarithm of a two-part mixture as the greater part's, plus a softplus.

    Second derivatives then have the product of the parts' shares, and no difference that cancels where
    one part takes all. A negative weight gives NaN.
    """

    def rule(node: Node) -> Node | None:
        mixture = argument(node, fn.log)
        if not (mixture and mixture.op is Op.ADD):
            return None
        parts = [Product.of(part) for part in mixture.args]
        if not all(part.constant > 0 and any(base.value is fn.exp for base in part.powers) for part in parts):
            return None
        a, b = (_logarithm(part) or fn.log(part) for part in mixture.args)
        is_first = roughly(a - b) > 0
        return select(is_first, a, b) + fn.softplus(select(is_first, b - a, a - b))

    return rewrite(formula, rule)


def by_horner(formula: Node) -> Node:
    """With polynomials by Horner's rule, which takes fewer steps and has a smaller bound on its error."""
    nodes = walk([formula])
    uses = Counter(arg for node in nodes for arg in node.args)
    inner = {arg for node in nodes if node.op in ADDITIVE for arg in node.args if uses[arg] == 1}
    done: dict[Node, Node] = {}
    for node in nodes:
        done[node] = rebuild(node, [done[arg] for arg in node.args])
        if node.op in ADDITIVE and node not in inner:
            terms = [
                Product.of(scaled(done[term], sign)) for sign, term in terms_of(node, inner.__contains__)
            ]
            done[node] = _nested(terms) or done[node]
    return done[formula]


def _nested(terms: list[Product]) -> Node | None:
    degrees: dict[Node, set[int]] = {}
    for base, power in (item for term in terms for item in term.powers.items()):
        degrees.setdefault(base, set()).add(power)
    x = max(degrees, key=lambda base: (len(degrees[base]), base.digest), default=None)
    if x is None or not x.variables or min(degrees[x]) < 0 or not 3 <= len(degrees[x]) >= max(degrees[x]) / 2:
        return None
    step = math.gcd(*degrees[x])
    result = const(0)
    for degree in range(max(degrees[x]), -1, -step):
        coefficients = [
            term.times([(x, -degree)]).node() for term in terms if term.powers.get(x, 0) == degree
        ]
        result = total([*([result * raised(x, step)] if result.number != 0 else []), *coefficients])
    return result


def _respelt(node: Node) -> Node | None:
    if not node.variables:
        return None
    if node.value is positive_power:
        logarithm = _logarithm(node.args[0])
        return logarithm and fn.exp(node.args[1] * logarithm)
    if node.value is fn.log:
        return _logarithm(node.args[0])
    if node.op in ADDITIVE:
        return (
            _powers_in_a_sum(node)
            or _difference(node, _PRODUCTS, must_simplify=True)
            or _difference(node, _SHORTER)
        )
    if node.op is Op.DIV:
        return _into_arms(node)
    if node.op is Op.LT and node.args[1].number == 0:
        return _without_positive_factors(node.args[0]) < 0
    return _common_factor(node.args[0], node.value) if node.value in (fn.sigmoid, fn.expm1) else None


def _logarithm(u: Node) -> Node | None:
    """log(u), if that comes to more than a call."""
    if (better := of_call(fn.log(u))) is not fn.log(u):
        return better
    product = Product.of(u)
    opened = {base: power for base, power in product.powers.items() if _has_logarithm(base)}
    if not opened:
        return None
    rest = product.times((base, -power) for base, power in opened.items()).node()
    terms = [scaled(_exponent(base), power) for base, power in opened.items()]
    return total([*terms, *([] if rest.number == 1 else [fn.log(rest)])])


def _has_logarithm(node: Node) -> bool:
    """One that is right where the node itself overflows or underflows, as lgamma is for gamma."""
    is_special = node.op is Op.CALL and node.value.in_units and bool(node.variables)
    return node.value in (fn.exp, positive_power) or (is_special and _exponent(node) is not fn.log(node))


def _exponent(node: Node) -> Node:
    """Of its size, as a power of e."""
    if node.value is fn.exp:
        return node.args[0]
    if node.value is positive_power:
        return node.args[1] * (_logarithm(node.args[0]) or fn.log(node.args[0]))
    if node.value is gamma:
        return lgamma(*node.args)
    return next(filter(None, (rule(fn.log(node)) for rule in node.value.rewrites)), fn.log(node))


def _powers_in_a_sum(node: Node) -> Node | None:
    """x**a - 1 and x**a + y**b, as exponentials, which have identities."""
    is_open = [split(arg)[1].value is positive_power for arg in node.args]
    factors = [split(arg)[0] for arg in node.args]
    has_one = any(split(arg)[1].number == 1 for arg in node.args) and abs(factors[0]) == abs(factors[1])
    if not (all(is_open) or (any(is_open) and has_one)):
        return None
    a, b = (
        scaled(fn.exp(_exponent(split(arg)[1])), factor) if opens else arg
        for arg, factor, opens in zip(node.args, factors, is_open, strict=True)
    )
    return a + b if node.op is Op.ADD else a - b


def _shared_exponentials(formula: Node) -> Node:
    """A power that is also there as an exponential becomes that one."""
    present = set(walk([formula]))

    def rule(node: Node) -> Node | None:
        opened = fn.exp(_exponent(node)) if node.value is positive_power else None
        return opened if opened in present else None

    return rewrite(formula, rule)


def _into_arms(quotient: Node) -> Node | None:
    """Divide each arm of a choice, if one of them cancels the divisor."""
    product = Product.of(quotient)
    below = {base for base, power in product.powers.items() if power < 0}
    for base, power in product.powers.items():
        arms = [Product.of(arm) for arm in base.args[1:]] if base.op is Op.SELECT and power == 1 else []
        if any(arm.powers.get(divisor, 0) > 0 for arm in arms for divisor in below):
            rest = product.times([(base, -1)])
            return select(base.args[0], *((arm * rest).node() for arm in arms))
    return None


def _without_positive_factors(node: Node) -> Node:
    product = Product.of(node)
    positive = [
        (base, -power) for base, power in product.powers.items() if base.value in (fn.exp, fn.sigmoid)
    ]
    return product.times(positive).node() if positive else node


def _common_factor(u: Node, function: Function) -> Node | None:
    factored = _factored(u)
    return None if factored is u else function(factored)


def _factored(u: Node) -> Node:
    """a*t - b*t as (a - b)*t, whose one subtraction is exact where it cancels."""
    if u.op not in ADDITIVE:
        return u
    a, b = Product.of(u.args[0]), Product.of(u.args[1])
    common = Product(
        Fraction(1), {base: power for base, power in a.powers.items() if b.powers.get(base) == power}
    )
    if not any(base.variables for base in common.powers):
        return u
    inner = total([(a / common).node(), scaled((b / common).node(), 1 if u.op is Op.ADD else -1)])
    return (common * Product.of(inner)).node()


def _gap(u: Node, v: Node) -> tuple[Node, bool]:
    """u - v, and whether any terms went in subtracting."""
    terms = [
        split(scaled(term, sign * side * split(whole)[0]))
        for whole, side in ((u, 1), (v, -1))
        for sign, term in islice(terms_of(split(whole)[1]), _MOST_TERMS + 1)
    ]
    gathered: dict[Node, Fraction] = {}
    for factor, rest in terms:
        gathered[rest] = gathered.get(rest, 0) + factor
    if len(terms) > _MOST_TERMS or all(gathered.values()):
        return _factored(total([u, scaled(v, -1)])), False
    return _factored(total(scaled(rest, factor) for rest, factor in gathered.items() if factor)), True


def _reflected(function: Function, small_side: int) -> Difference:
    """f(u) - f(v) on the side where f is small, for a function whose values at u and -u have a fixed sum."""

    def difference(u: Node, v: Node) -> Node:
        side = select(roughly(u + v) < 0, -small_side, small_side)
        return side * (function(side * u) - function(side * v))

    return difference


# f(u) - f(v) as a product, in which u - v carries all that cancels.
_PRODUCTS: dict[Function, Difference] = {
    fn.exp: lambda u, v: fn.exp(v) * fn.expm1(_gap(u, v)[0]),
    fn.log: lambda u, v: fn.log1p(_gap(u, v)[0] / v),
    fn.sqrt: lambda u, v: _gap(u, v)[0] / (fn.sqrt(u) + fn.sqrt(v)),
    fn.sin: lambda u, v: 2 * fn.cos(v + _gap(u, v)[0] / 2) * fn.sin(_gap(u, v)[0] / 2),
    fn.cos: lambda u, v: -2 * fn.sin(v + _gap(u, v)[0] / 2) * fn.sin(_gap(u, v)[0] / 2),
    fn.sigmoid: lambda u, v: -(fn.sigmoid(u) * fn.sigmoid(scaled(v, -1)) * fn.expm1(_gap(v, u)[0])),
    fn.tanh: lambda u, v: fn.sinh(_gap(u, v)[0]) * fn.sech(u) * fn.sech(v),
}
_SHORTER: dict[Function, Difference] = {fn.log: lambda u, v: fn.log(u / v)}
# These cancel in a whole tail, however far apart the arguments are.
_TAILS: dict[Function, Difference] = {
    fn.erfc: _reflected(fn.erfc, 1),
    fn.sigmoid: _reflected(fn.sigmoid, -1),
    fn.tanh: lambda u, v: 2 * _reflected(fn.sigmoid, -1)(2 * u, 2 * v),
}


def as_products(formula: Node) -> Node:
    """With each difference of a function's values as a product, for a divisor to cancel against."""
    return stabilize(rewrite(formula, lambda node: _difference(node, _PRODUCTS)))


def in_the_small_tail(formula: Node) -> Node:
    """After differentiating, which the choice of a side would only lengthen."""
    return rewrite(formula, lambda node: _difference(node, _TAILS))


def _difference(node: Node, rules: dict[Function, Difference], must_simplify: bool = False) -> Node | None:
    if node.op not in ADDITIVE or not node.variables:
        return None
    a, b = Product.of(node.args[0]), Product.of(scaled(node.args[1], 1 if node.op is Op.SUB else -1))
    ratio = a / b
    if ratio.constant != 1 or sorted(ratio.powers.values()) != [-1, 1]:
        return None
    second, first = sorted(ratio.powers, key=ratio.powers.__getitem__)
    if not (
        first.op is second.op is Op.CALL and first.value is second.value in rules and a.powers.get(first) == 1
    ):
        return None
    u, v = first.args[0], second.args[0]
    if not (u.variables and v.variables) or (must_simplify and not _gap(u, v)[1]):
        return None
    return (a.times([(first, -1)]) * Product.of(rules[first.value](u, v))).node()


def by_half_angles(formula: Node) -> Node:
    """The spherical law of cosines as the law of haversines. The two have the same domain."""

    def rule(node: Node) -> Node | None:
        cosine = argument(node, fn.acos)
        for first, second in permutations(cosine.args) if cosine and cosine.op is Op.ADD else ():
            sines, rest = Product.of(first), Product.of(second)
            angles = [argument(base, fn.sin) for base, power in sines.powers.items() if power == 1]
            if (
                len(sines.powers) == len(angles) == 2
                and sines.constant == 1
                and (a := angles[0])
                and (b := angles[1])
            ):
                cosines = fn.cos(a) * fn.cos(b)
                if turn := argument((rest / Product.of(cosines)).node(), fn.cos):
                    return 2 * fn.asin(fn.sqrt(_haversine(a - b) + cosines * _haversine(turn)))
        return None

    return rewrite(formula, rule)


def _haversine(angle: Node) -> Node:
    return raised(fn.sin(scaled(angle, HALF)), 2)


def in_whole_numbers(formula: Node) -> Node:
    """Under a step, x / 0.1 becomes x * 10, so that an exact result is computed without a rounding."""

    def whole(node: Node) -> Node | None:
        if node.op is Op.DIV and (divisor := rational(node.args[1])):
            factor, rest = 1 / divisor, node.args[0]
        elif node.op is Op.MUL and (number := rational(node.args[0])):
            factor, rest = number, node.args[1]
        else:
            return None
        is_short = max(abs(factor.numerator), factor.denominator) < 2**24
        return rest * factor.numerator / factor.denominator if is_short else None

    def rule(node: Node) -> Node | None:
        is_step = node.jumps and node.value.arity == 1
        return node.value(rewrite(node.args[0], whole)) if is_step else None

    return rewrite(formula, rule)
