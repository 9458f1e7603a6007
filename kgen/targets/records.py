"""The instruction sets, as data. Each also has a header in templates/isa."""

from dataclasses import replace

from kgen.ir.ops import Op
from kgen.ir.target import Costs, Target

_FUSED = frozenset({Op.FMA, Op.FMS, Op.FNMA})
_ROUNDING = frozenset({Op.ROUND, Op.FLOOR})
_EXPONENTS = frozenset({Op.REDUCE, Op.SCALE, Op.EXPONENT, Op.MANTISSA})
_X86 = "KGEN_X86"

# Costs are from Zen 5.
AVX512 = Target(
    "avx512",
    register_bits=512,
    registers=32,
    lacks=frozenset(),
    streams=True,
    needs=("AVX512F", "AVX512DQ", "AVX512BW", "AVX512VL", "AVX2", "FMA3", "F16C"),
    costs=Costs(tables=((64, 0.7), (128, 0.95)), division=3, spill=0.6, chain=0.28, branch=1.2, queueing=18),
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
    costs=Costs(tables=((16, 0.8), (32, 2.5)), division=3, queueing=16),
    guard=_X86,
    header="immintrin.h",
    parts=("avx", "avx2", "fma"),
    features=("avx2", "fma"),
    native=("__m256", "__m256d"),
)
# These costs are estimates, as are those of portable.
NEON = Target(
    "neon",
    register_bits=128,
    registers=32,
    lacks=_EXPONENTS,
    strict_min_max=True,
    needs=("ASIMD",),
    costs=Costs(tables=((16, 1.0), (32, 1.2), (64, 3.0))),
    guard="KGEN_GNU && defined(__aarch64__)",
    header="arm_neon.h",
    native=("float32x4_t", "float64x2_t"),
)
PORTABLE = Target(
    "portable",
    register_bits=128,
    registers=16,
    lacks=_EXPONENTS | _ROUNDING | _FUSED | {Op.BIT_SELECT},
    costs=Costs(tables=((256, 4.5),)),
)
TARGETS = {target.name: target for target in (AVX512, AVX2, NEON, PORTABLE)}  # the best first

# For exports only. Costs are from a Cortex-M4, which loads each constant much as it does an entry of a table.
# An export has both, and the preprocessor picks. Without an FMA, the functions expand as on portable.
SCALAR_UNFUSED = Target(
    "scalar_unfused",
    register_bits=32,
    registers=32,
    lacks=PORTABLE.lacks,
    costs=Costs(
        tables=((64, 2.0), (128, 2.0)),
        division=7,
        double=40,
        all_double=40,
        vectors_per_branch=1,
        queueing=4,
        rerun=1,
        chain=0,
    ),
)
SCALAR = replace(
    SCALAR_UNFUSED,
    name="scalar",
    lacks=PORTABLE.lacks - _FUSED,
    soft_doubles=SCALAR_UNFUSED,
    costs=replace(SCALAR_UNFUSED.costs, tables=((64, 0.5), (128, 0.6))),
    guard="defined(__FP_FAST_FMAF) || defined(__FMA__) || (defined(__ARM_FEATURE_FMA) && defined(__ARM_FP))",
)
EXPORT_TARGETS = TARGETS | {SCALAR.name: SCALAR}
