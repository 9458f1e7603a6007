"""Ball arithmetic, limits, fitting and double words."""
