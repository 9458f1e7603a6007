"""What the PyTorch and JAX adapters share. Neither framework is imported here."""
