"""Small networks that run in real time, one sample after another."""

from kgen.stream.formats import load
from kgen.stream.formats.pytorch import from_torch
from kgen.stream.graph import Recall, Save
from kgen.stream.layers import GRU, LSTM, Add, BatchNorm, Conv1d, Dense, Elementwise, Gated, PReLU, Softmax
from kgen.stream.model import Model

__all__ = [
    "GRU",
    "LSTM",
    "Add",
    "BatchNorm",
    "Conv1d",
    "Dense",
    "Elementwise",
    "Gated",
    "Model",
    "PReLU",
    "Recall",
    "Save",
    "Softmax",
    "from_torch",
    "load",
]
