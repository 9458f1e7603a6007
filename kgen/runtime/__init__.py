"""Building, caching, loading and calling kernels."""
