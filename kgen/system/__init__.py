"""All that differs between operating systems. The two modules offer the same names."""

import sys

if sys.platform == "win32":
    from kgen.system import windows as host
else:
    from kgen.system import posix as host

__all__ = ["host"]
