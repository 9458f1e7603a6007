"""The `kgen` command."""

from kgen.cli.commands import main

__all__ = ["main"]
