"""The runtime and a kernel at least build for macOS on Arm. Nothing here runs them."""

import pytest
from toolchains import posix_only

import kgen
from kgen.runtime import compiler, native
from kgen.system import host

ARM64_MACH_O = bytes.fromhex("cffaedfe0c000001")


@posix_only
def test_zig_builds_them(tmp_path, monkeypatch):
    pytest.importorskip("ziglang", reason="the `compiler` extra is not installed")
    monkeypatch.setenv("CXX", host.join_command([*compiler.zig_command(), "-target", "aarch64-macos"]))
    (tmp_path / "endian.h").write_text("#include <machine/endian.h>")  # NumPy was configured for Linux
    monkeypatch.setattr(host, "EXTENSION_FLAGS", ["-undefined", "dynamic_lookup", f"-I{tmp_path}"])
    runtime = compiler.build(native._source(), native._flags())
    kernel = compiler.build(kgen.activations.gelu.source(target="neon"))
    assert runtime.startswith(ARM64_MACH_O) and b"_PyInit__kgen_runtime" in runtime
    assert kernel.startswith(ARM64_MACH_O) and b"_kgen_loop" in kernel
