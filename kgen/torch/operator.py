"""The kernels as an operator, for what must see them: torch.compile, dispatch modes and subclasses."""

import json
from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor

from kgen.api.activation import Activation
from kgen.errors import KgenError
from kgen.interop.call import Call
from kgen.torch import kernels

LIBRARY = torch.library.Library("kgen", "DEF")
LIBRARY.define("run(str key, Tensor[] inputs, int[] wanted) -> Tensor[]", tags=[torch.Tag.pt2_compliant_tag])

# Traced graphs name activations by content, so that PyTorch's caches of compiled code stay right.
_traced: dict[str, Activation] = {}


def run(call: Call, inputs: Sequence[Tensor], wanted: list[int]) -> list[Tensor]:
    """As `kernels.run`."""
    dtype = str(call.dtype).removeprefix("torch.")
    key = json.dumps([remember(call.f), call.names, dtype, call.derivatives])
    outputs: list[Tensor] = torch.ops.kgen.run.default(key, inputs, wanted)
    return outputs


def remember(f: Activation) -> str:
    _traced.setdefault(f.digest, f)
    return f.digest


def recall(digest: str) -> Activation:
    if digest not in _traced:
        raise KgenError(
            "This graph calls an activation that another process traced. Save it with torch.export."
        )
    return _traced[digest]


@cache
def call_of(key: str) -> Call:
    digest, names, dtype, derivatives = json.loads(key)
    return Call(recall(digest), tuple(names), getattr(torch, dtype), tuple(map(tuple, derivatives)))


def _on_cpu(key: str, inputs: list[Tensor], wanted: list[int]) -> list[Tensor]:
    call = call_of(key)
    outputs = kernels.attempt(call, tuple(inputs), wanted)
    return kernels.run(call, inputs, wanted) if outputs is NotImplemented else list(outputs)


def _on_fakes(key: str, inputs: list[Tensor], wanted: list[int]) -> list[Tensor]:
    return kernels.allocate(call_of(key), inputs, wanted)


LIBRARY.impl("run", _on_cpu, "CPU")
torch.library.register_fake("kgen::run", _on_fakes, lib=LIBRARY)
