"""The instruction sets, as data."""

from dataclasses import dataclass

from kgen.ir.dtypes import DType
from kgen.ir.ops import Op

_FUSED = frozenset({Op.FMA, Op.FMS, Op.FNMA})
_ROUNDING = frozenset({Op.ROUND, Op.FLOOR})
_EXPONENTS = frozenset({Op.REDUCE, Op.SCALE, Op.EXPONENT, Op.MANTISSA})


@dataclass(frozen=True, repr=False)
class Target:
    """An instruction set."""

    name: str
    register_bits: int
    lacks: frozenset[Op]
    # The tables worth trying: (at most this many bytes, the cost of a lookup in FMAs).
    tables: tuple[tuple[int, float], ...] = ()
    lookahead: int = 75  # cycles of a dependency chain that its interleaved vectors hide
    division: float = 5  # its cost in FMAs
    queueing: float = 6  # the cost in FMAs of setting a vector's rare lanes aside, and putting them back
    strict_min_max: bool = False  # whether MIN and MAX pass on a NaN in either operand

    def __repr__(self) -> str:
        return self.name

    def has(self, op: Op) -> bool:
        return op not in self.lacks

    def lanes(self, dtype: DType) -> int:
        return self.register_bits // dtype.bits


AVX512 = Target("avx512", 512, frozenset(), ((64, 0.7), (128, 1.6)))
AVX2 = Target("avx2", 256, _EXPONENTS | {Op.BIT_SELECT}, ((16, 0.8), (32, 2.5)), division=3, queueing=16)
NEON = Target("neon", 128, _EXPONENTS, ((16, 1.0), (32, 1.2), (64, 3.0)), strict_min_max=True)
PORTABLE = Target("portable", 128, _EXPONENTS | _ROUNDING | _FUSED | {Op.BIT_SELECT}, ((256, 4.5),))
TARGETS = {target.name: target for target in (AVX512, AVX2, NEON, PORTABLE)}  # the best first
