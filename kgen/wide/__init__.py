"""The slow, careful end of the guarded path: double-word balls with a separate exponent, and then flint."""
