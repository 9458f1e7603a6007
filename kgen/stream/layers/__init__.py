"""The layers of a model, as checked data that cannot change. Weights have PyTorch's layouts."""

from kgen.stream.layers.linear import Add, Conv1d, Dense
from kgen.stream.layers.nonlinear import Elementwise, Gated, PReLU, Softmax
from kgen.stream.layers.normalization import BatchNorm
from kgen.stream.layers.protocol import Layer
from kgen.stream.layers.recurrent import GRU, LSTM

# Pickles of format 1 look for their classes here.
__all__ = [
    "GRU",
    "LSTM",
    "Add",
    "BatchNorm",
    "Conv1d",
    "Dense",
    "Elementwise",
    "Gated",
    "Layer",
    "PReLU",
    "Softmax",
]
