"""From a formula to a kernel. `pipeline.py` gives the order."""
