"""Products in a canonical form, so that like terms can be told."""

from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache

from kgen import functions as fn
from kgen.functions.common import argument
from kgen.ir.node import Node, const
from kgen.ir.ops import Op
from kgen.symbolic.algebra import ADDITIVE, Product, rational, terms_of

ZERO = Product(Fraction(0), {})
_MOST_TERMS = 40  # of a sum that is multiplied out


def canonical(node: Node) -> Product:
    """With sqrt(2 * pi) as sqrt(2) * sqrt(pi), so that equal constants look alike."""
    product = Product.of(node)
    for base, power in product.powers.items():
        under = Product.of(argument(base, fn.sqrt) or const(0))
        if under.constant > 0 and under.powers.keys() <= {fn.pi()}:
            roots = (
                (fn.sqrt(const(under.constant)), under.constant != 1),
                (fn.sqrt(fn.pi()), under.powers.get(fn.pi(), 0)),
            )
            product = product.times([(base, -power), *((root, times * power) for root, times in roots)])
    return simplified(product)


def simplified(product: Product) -> Product:
    """With sqrt(2) * sqrt(2) as 2, and a sign for its own reciprocal."""
    for base, power in product.powers.items():
        square = rational(argument(base, fn.sqrt) or const(0))
        if base.op is Op.SELECT and {arm.number for arm in base.args[1:]} == {-1, 1}:
            square = Fraction(1)
        if square and square > 0:
            product = times(product.times([(base, -(power // 2) * 2)]), square ** (power // 2))
    return product


def times(product: Product, factor: Fraction | int) -> Product:
    return Product(product.constant * factor, product.powers)


def key(product: Product) -> object:
    return frozenset(product.powers.items())


def gathered(terms: Sequence[Product]) -> list[Product]:
    like: dict[object, Product] = {}
    for term in terms:
        like[key(term)] = Product(like.get(key(term), ZERO).constant + term.constant, term.powers)
    return [term for term in like.values() if term.constant]


def constant_ratio(a: Product, b: Product) -> Fraction | None:
    """a / b, if its exponentials come to what cancels its other factors, as two normal densities can."""
    ratio = a / b
    exponentials = {base: power for base, power in ratio.powers.items() if base.value is fn.exp}
    parts = [(_multiplied_out(base.args[0]), power) for base, power in exponentials.items()]
    if len(parts) < 2 or not all(terms for terms, _ in parts):
        return None
    ratio = ratio.times((base, -power) for base, power in exponentials.items())
    for term in gathered([times(term, power) for terms, power in parts for term in terms]):
        inside = [*term.powers.values()] == [1] and argument(next(iter(term.powers)), fn.log)
        if not inside or term.constant.denominator != 1 or not canonical(inside).constant:
            return None
        ratio *= canonical(inside) ** int(term.constant)
    return None if ratio.powers else ratio.constant


@lru_cache(maxsize=1024)
def _multiplied_out(node: Node, depth: int = 6) -> list[Product]:
    """The terms, of which none has a sum as a factor. Empty if there are too many."""
    found: list[Product] = []
    for sign, term in terms_of(node):
        product = times(canonical(term), sign)
        sums = {base: power for base, power in product.powers.items() if base.op in ADDITIVE and power > 0}
        terms = [product.times((base, -power) for base, power in sums.items())]
        for base in (base for base, power in sums.items() for _ in range(power)):
            parts = _multiplied_out(base, depth - 1) if depth else []
            terms = gathered([_without_squared_roots(each * part) for each in terms for part in parts])
            if not 0 < len(terms) <= _MOST_TERMS:
                return []
        found += map(_without_squared_roots, terms)
        if len(found) > _MOST_TERMS:
            return []
    return gathered(found)


def _without_squared_roots(product: Product) -> Product:
    for base, power in product.powers.items():
        if (square := argument(base, fn.sqrt)) and (under := canonical(square)).constant:
            product = product.times([(base, -(power // 2) * 2)]) * under ** (power // 2)
    return product
