"""The Activation and the functions of the DSL."""
