"""The exact reference, the fitter, and a record for each function."""
