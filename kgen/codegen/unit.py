"""A whole C++ file: the headers of some targets, each with its share of the code."""

from collections.abc import Mapping
from dataclasses import dataclass

from kgen.codegen.templating import render
from kgen.ir.targets import Target

_X86 = "KGEN_GNU && defined(__x86_64__)"


@dataclass(frozen=True)
class InstructionSet:
    """What C++ needs to know of a target, beside its header in templates/isa."""

    guard: str = ""  # the preprocessor's condition for compiling it
    header: str = ""
    parts: tuple[str, ...] = ()  # the pieces of GCC's header that are used
    features: str = ""  # for the target attribute
    detected: tuple[str, ...] = ()  # what to ask the CPU for at run time
    native: tuple[str, ...] = ()  # its registers of floats and of doubles
    registers: int = 16
    streams: bool = False  # whether it has stores that bypass the cache


INSTRUCTION_SETS = {
    "avx512": InstructionSet(
        _X86,
        "immintrin.h",
        parts=("avx", "avx2", "avx512f", "avx512dq"),
        features="avx512f,avx512dq",
        detected=("avx512f", "avx512dq"),
        native=("__m512", "__m512d"),
        registers=32,
        streams=True,
    ),
    "avx2": InstructionSet(
        _X86,
        "immintrin.h",
        parts=("avx", "avx2", "fma"),
        features="avx2,fma",
        detected=("avx2", "fma"),
        native=("__m256", "__m256d"),
        streams=True,
    ),
    "neon": InstructionSet(
        "KGEN_GNU && defined(__aarch64__)", "arm_neon.h", native=("float32x4_t", "float64x2_t"), registers=32
    ),
    "portable": InstructionSet(),
}


def unit(
    bodies: Mapping[Target, str],
    footer: str = "",
    namespace: str = "",
    inlined: Mapping[Target, str] | None = None,
) -> str:
    """Each body goes into an internal namespace named after its target, and `footer` at global scope.

    An export wraps those in its own `namespace`. With `inlined`, the file is a header, and that is the
    text of the functions that each target offers.
    """
    return render(
        "unit.cpp.j2",
        bodies=bodies,
        footer=footer,
        namespace=namespace,
        inlined=inlined,
        instruction_sets=INSTRUCTION_SETS,
    )
