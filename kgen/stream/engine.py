"""A compiled model and its memory."""

from typing import Any

import numpy as np

from kgen.runtime import library
from kgen.runtime.cache import passes_fingerprint
from kgen.runtime.library import ffi
from kgen.runtime.target import current_target
from kgen.stream.layers import Floats
from kgen.stream.source import Design

_DECLARATIONS = """
void kgen_create(void* memory, const void* weights);
void kgen_process(void* memory, const void* x, void* y, size_t n);
void kgen_reset(void* memory);
bool kgen_settle(void* memory, const void* knobs);
bool kgen_set_rate_ratio(void* memory, double ratio);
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

            return unit(
                {target: design.body(target, "model")}, render("stream/entries.cpp.j2", target=target)
            )

        key = "stream", *design.key(target), passes_fingerprint()
        self._library = library.load(key, source, _DECLARATIONS)
        self._memory = ffi.from_buffer(np.empty(design.bytes, np.uint8))
        self._library.kgen_create(self._memory, ffi.from_buffer(weights))

    def process(self, x: Floats, y: Floats) -> None:
        self._library.kgen_process(self._memory, ffi.from_buffer(x), ffi.from_buffer(y), len(x))

    def reset(self) -> None:
        self._library.kgen_reset(self._memory)

    def settle(self, knobs: Floats) -> bool:
        return bool(self._library.kgen_settle(self._memory, ffi.from_buffer(knobs)))

    def set_rate_ratio(self, ratio: float) -> None:
        self._library.kgen_set_rate_ratio(self._memory, ratio)

    @property
    def state(self) -> Any:
        """A writable buffer, whose layout is the same on every target."""
        return ffi.buffer(self._library.kgen_state(self._memory), self._library.kgen_state_size())
