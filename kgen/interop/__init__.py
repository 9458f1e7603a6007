"""Other libraries' arrays: containers, JAX, and formulas in a framework's own operations."""
