"""Small networks that run in real time, one sample after another."""

from kgen.stream.files import load
from kgen.stream.layers import GRU, LSTM, Dense, Elementwise, Softmax
from kgen.stream.model import Model
from kgen.stream.pytorch import from_torch

__all__ = ["GRU", "LSTM", "Dense", "Elementwise", "Model", "Softmax", "from_torch", "load"]
