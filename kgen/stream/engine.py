"""A compiled model and its memory."""

import struct
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from kgen.runtime import library, native
from kgen.runtime.cache import passes_fingerprint
from kgen.runtime.library import ffi
from kgen.runtime.target import current_target
from kgen.stream.layers import Floats
from kgen.stream.source import Design, shared_body

_BRIEF = 1 << 20  # multiplications; shorter calls keep the GIL
_DECLARATIONS = """
void kgen_create(void* memory, const void* weights);
void kgen_process(void* memory, const void* x, void* y, size_t n);
void kgen_reset(void* memory);
bool kgen_settle(void* memory, const void* knobs);
bool kgen_set_sample_rate(void* memory, double host_rate, double model_rate);
void* kgen_state(void* memory);
size_t kgen_state_size(void);
"""


class Engine:
    """Models of one design share a library, so only the first of them is compiled."""

    def __init__(self, design: Design, weights: Floats) -> None:
        target = current_target()

        def source() -> str:
            from kgen.codegen.templating import render
            from kgen.codegen.unit import unit

            body = shared_body(target) + design.body(target, "model")
            return unit({target: body}, render("stream/entries.cpp.j2", target=target))

        key = "stream", *design.key(target), passes_fingerprint()
        self._library = library.load(key, source, _DECLARATIONS)
        self._memory = ffi.from_buffer(np.empty(design.bytes, np.uint8))
        self._library.kgen_create(self._memory, ffi.from_buffer(weights))
        addresses = library.address(self._library, "kgen_process"), int(ffi.cast("uintptr_t", self._memory))
        packed = struct.pack("PPnnn", *addresses, design.inputs, design.outputs, _BRIEF // design.weights)
        # (x, out or None) -> the result, or None unless the arrays are plain float32 of the right shapes
        self.process: Callable[[Any, Any], Floats | None] = partial(native.module().process_stream, packed)

    def reset(self) -> None:
        self._library.kgen_reset(self._memory)

    def settle(self, knobs: Floats) -> bool:
        return bool(self._library.kgen_settle(self._memory, ffi.from_buffer(knobs)))

    def set_sample_rate(self, host_rate: float, model_rate: float) -> bool:
        return bool(self._library.kgen_set_sample_rate(self._memory, host_rate, model_rate))

    @property
    def state(self) -> Any:
        """A writable buffer, whose layout is the same on every target."""
        return ffi.buffer(self._library.kgen_state(self._memory), self._library.kgen_state_size())
