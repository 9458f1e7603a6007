"""Functions of one variable: survey them exactly, repair what misses, and fit them whole."""
