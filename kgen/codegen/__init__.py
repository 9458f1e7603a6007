"""From a kernel to C++ text."""
