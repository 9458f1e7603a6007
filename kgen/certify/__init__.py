"""The accuracy contract, and the exact reference that kernels are judged by."""
