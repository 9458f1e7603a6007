"""A compiled model and its memory."""

import struct
from collections.abc import Callable
from types import MethodType
from typing import Any

import numpy as np

from kgen.errors import KgenError
from kgen.runtime import library, native
from kgen.runtime.cache import passes_fingerprint
from kgen.runtime.library import ffi
from kgen.runtime.notice import compiling
from kgen.runtime.target import current_target
from kgen.stream.arrays import Floats
from kgen.stream.design import Design, shared_body
from kgen.system.floats import default_float_mode

_BRIEF = 1 << 20  # multiplications; shorter calls keep the GIL
_DECLARATIONS = """
void kgen_create(void* memory, const void* weights);
void kgen_process(void* memory, const void* x, void* y, size_t n);
void kgen_reset(void* memory);
bool kgen_settle(void* memory, const void* knobs);
bool kgen_set_sample_rate(void* memory, double host_rate, double model_rate);
void kgen_save(void* memory, void* state);
void kgen_restore(void* memory, const void* state);
"""


class Engine:
    """Models of one design share a library, so only the first of them is compiled."""

    @default_float_mode()
    def __init__(self, design: Design, weights: Floats) -> None:
        target = current_target()
        self._design, self.ratio = design, 1.0  # of the host's rate to the model's

        def source() -> str:
            from kgen.codegen.templating import render
            from kgen.codegen.unit import unit

            body = shared_body(target) + design.body(target, "model")
            return unit({target: body}, render("stream/entries.cpp.j2", target=target))

        with compiling("a stream model"):
            design.warn_of_misses(target)
            key = "stream", *design.key(target), passes_fingerprint()
            self._library = library.load(key, source, _DECLARATIONS)
        self._memory = ffi.from_buffer(np.empty(design.bytes, np.uint8))
        self._library.kgen_create(self._memory, ffi.from_buffer(weights))
        addresses = library.address(self._library, "kgen_process"), int(ffi.cast("uintptr_t", self._memory))
        packed = struct.pack("PPnnn", *addresses, design.inputs, design.outputs, _BRIEF // design.weights)
        # (x, out or None) -> the result, or None unless the arrays are plain float32 of the right shapes.
        # Python calls a bound method faster than a partial.
        self.process: Callable[[Any, Any], Floats | None] = MethodType(native.module().process_stream, packed)

    def reset(self) -> None:
        self._library.kgen_reset(self._memory)

    @default_float_mode()
    def settle(self, knobs: Floats) -> bool:
        return bool(self._library.kgen_settle(self._memory, ffi.from_buffer(knobs)))

    @default_float_mode()
    def set_ratio(self, ratio: float) -> bool:
        if accepted := bool(self._library.kgen_set_sample_rate(self._memory, ratio, 1)):
            self.ratio = ratio
        return accepted

    def save(self) -> Floats:
        """The state, in a form that is the same on every target."""
        state = np.empty(self._design.state_size(self.ratio), np.float32)
        self._library.kgen_save(self._memory, ffi.from_buffer(state))
        return state

    def restore(self, ratio: float, state: Floats) -> None:
        if not self.set_ratio(ratio) or state.shape != (self._design.state_size(ratio),):
            raise KgenError(
                f"The saved state, {state.size} values at a ratio of {ratio:g}, is not this model's"
            )
        self._library.kgen_restore(self._memory, ffi.from_buffer(np.ascontiguousarray(state, np.float32)))
