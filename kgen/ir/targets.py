"""The instruction sets, as data. Each also has a header in templates/isa."""

from dataclasses import dataclass

from kgen.ir.dtypes import DType
from kgen.ir.ops import Op

_FUSED = frozenset({Op.FMA, Op.FMS, Op.FNMA})
_ROUNDING = frozenset({Op.ROUND, Op.FLOOR})
_EXPONENTS = frozenset({Op.REDUCE, Op.SCALE, Op.EXPONENT, Op.MANTISSA})
_X86 = "KGEN_GNU && defined(__x86_64__)"


@dataclass(frozen=True, repr=False)
class Target:
    """An instruction set."""

    name: str
    register_bits: int
    registers: int
    lacks: frozenset[Op]
    strict_min_max: bool = False  # whether MIN and MAX pass on a NaN in either operand
    streams: bool = False  # whether it has stores that bypass the cache
    needs: tuple[str, ...] = ()  # of the CPU, by NumPy's names

    # Costs, in FMAs. Those of NEON and portable are estimates.
    tables: tuple[tuple[int, float], ...] = ()  # those worth trying: at most this many bytes, and a lookup
    division: float = 5
    queueing: float = 6  # setting a vector's rare lanes aside, and putting them back

    # For C++.
    guard: str = ""  # the preprocessor's condition for compiling it
    header: str = ""
    parts: tuple[str, ...] = ()  # the pieces of GCC's header that are used
    features: tuple[str, ...] = ()  # by the compilers' names, for the target attribute and run-time dispatch
    native: tuple[str, ...] = ()  # its registers of floats and of doubles

    def __repr__(self) -> str:
        return self.name

    def has(self, op: Op) -> bool:
        return op not in self.lacks

    def lanes(self, dtype: DType) -> int:
        return self.register_bits // dtype.bits


# Costs are from Zen 5.
AVX512 = Target(
    "avx512",
    register_bits=512,
    registers=32,
    lacks=frozenset(),
    streams=True,
    needs=("AVX512F", "AVX512DQ", "AVX512BW", "AVX512VL", "AVX2", "FMA3", "F16C"),
    tables=((64, 0.7), (128, 1.6)),
    guard=_X86,
    header="immintrin.h",
    parts=("avx", "avx2", "avx512f", "avx512dq"),
    features=("avx512f", "avx512dq"),
    native=("__m512", "__m512d"),
)
# Costs are from Zen 3, where a permute across the two halves of a register is slow.
AVX2 = Target(
    "avx2",
    register_bits=256,
    registers=16,
    lacks=_EXPONENTS | {Op.BIT_SELECT},
    streams=True,
    needs=("AVX2", "FMA3", "F16C"),
    tables=((16, 0.8), (32, 2.5)),
    division=3,
    queueing=16,
    guard=_X86,
    header="immintrin.h",
    parts=("avx", "avx2", "fma"),
    features=("avx2", "fma"),
    native=("__m256", "__m256d"),
)
NEON = Target(
    "neon",
    register_bits=128,
    registers=32,
    lacks=_EXPONENTS,
    strict_min_max=True,
    needs=("ASIMD",),
    tables=((16, 1.0), (32, 1.2), (64, 3.0)),
    guard="KGEN_GNU && defined(__aarch64__)",
    header="arm_neon.h",
    native=("float32x4_t", "float64x2_t"),
)
PORTABLE = Target(
    "portable",
    register_bits=128,
    registers=16,
    lacks=_EXPONENTS | _ROUNDING | _FUSED | {Op.BIT_SELECT},
    tables=((256, 4.5),),
)
TARGETS = {target.name: target for target in (AVX512, AVX2, NEON, PORTABLE)}  # the best first
