"""Dynamo records a call whole. The later stages run it as ordinary Python, on tensors that they trace."""

from torch.compiler import allow_in_graph, assume_constant_result

from kgen.torch import calls, operator

remember = assume_constant_result(operator.remember)
replay = allow_in_graph(calls.replay)
