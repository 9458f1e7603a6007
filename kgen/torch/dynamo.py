"""Dynamo records a call whole. The stages after it run the call as ordinary Python, on tensors that they trace."""

import torch

from kgen.callable import Activation
from kgen.torch import adapter, operator


@torch.compiler.assume_constant_result
def digest_of(f: Activation) -> str:
    return operator.remember(f)


apply_by_digest = torch.compiler.allow_in_graph(adapter.apply_by_digest)
