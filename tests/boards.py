"""Builds array functions for Cortex-M cores, and runs them under qemu. It counts instructions, not cycles."""

import subprocess
from pathlib import Path

import numpy as np

TOOLS = ("arm-none-eabi-g++", "arm-none-eabi-size", "qemu-system-arm")
# The compiler's flags for a core, and a board that has it.
M4 = ["-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"], "mps2-an386"
M3 = ["-mcpu=cortex-m3", "-mthumb", "-mfloat-abi=soft"], "mps2-an385"
_MOST = 4096  # values in an array

# qemu puts a size and the arrays in memory. The results go out by semihosting, after the stack's depth.
_MAIN = """
#include <stdint.h>
#include "acts.h"
%(declarations)s
static float out[%(most)d];
__attribute__((always_inline)) inline uintptr_t host(int request, const void* arguments) {
  register uintptr_t r0 __asm__("r0") = request;
  register const void* r1 __asm__("r1") = arguments;
  __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
  return r0;
}
extern "C" __attribute__((noinline)) void measure() {
  const size_t n = *(size_t*)0x20000000;
  const auto in = (const float (*)[%(most)d])0x20000004;
  volatile uint32_t* top;
  __asm__ volatile("mov %%0, sp" : "=r"(top));
  uint32_t depth = 4096;
  for (uint32_t i = 1; i <= depth / 4; ++i) *(top - i) = 0xdeadbeef;
  %(call)s;
  while (depth && *(top - depth / 4) == 0xdeadbeef) depth -= 4;
  const uintptr_t name[] = {uintptr_t("results"), 5, 7}, file = host(1, name);
  const uintptr_t first[] = {file, uintptr_t(&depth), 4}, second[] = {file, uintptr_t(out), 4 * n};
  host(5, first), host(5, second), host(0x18, (void*)0x20026);
}
extern "C" void _start() {
  *(volatile uint32_t*)0xe000ed88 = 15 << 20;  // turns the FPU on
  __asm__ volatile("isb" : : : "memory");
  measure();
}
static void fault() { host(0x18, nullptr); }
__attribute__((section(".vectors"))) void (*vectors[])() = {(void (*)())0x20400000, _start, fault, fault};
"""


class Board:
    """Compiles the `sources` in `folder`, which has an export called acts."""

    def __init__(self, folder, sources=("acts.cpp",), core=M4, flags=("-O2",), compiler=TOOLS[:1]):
        self.folder, (self.core, self.machine) = Path(folder), core
        apart = ["-fno-exceptions", "-ffunction-sections", "-fdata-sections"]
        self.run(*compiler, *self.core, "-std=c++17", *flags, *apart, "-c", *sources)
        self.objects = [Path(source).with_suffix(".o") for source in sources]

    def run(self, *command, **options):
        done = subprocess.run(list(map(str, command)), cwd=self.folder, capture_output=True, **options)
        assert done.returncode == 0, done.stderr[:4000].decode(errors="replace")
        return done.stdout

    def link(self, name, *arguments):
        linker = ["arm-none-eabi-gcc", *self.core, "-nostartfiles", "-Wl,--gc-sections"]
        self.run(*linker, *arguments, *self.objects, "-lm", "-o", name)
        return self.folder / name

    def flash(self, symbol):
        """The bytes of code and constants that the function needs, with what it takes from libraries."""
        sizes = self.run(TOOLS[1], self.link("alone", f"-Wl,--entry={symbol},--require-defined={symbol}"))
        return sum(map(int, sizes.splitlines()[1].split()[:2]))

    def program(self, call, arrays, declarations=""):
        """`call` is C++ that reads `n` values of `in[0]`, `in[1]` and so on, and writes `out`."""
        values = {"call": call, "arrays": arrays, "most": _MOST, "declarations": declarations}
        (self.folder / "main.cpp").write_text(_MAIN % values)
        name = f"main{len(list(self.folder.glob('main*')))}"
        placed = "-Wl,--section-start=.vectors=0,--require-defined=vectors"
        return Program(self, self.link(name, "-O2", "-fno-exceptions", placed, "main.cpp"))


class Program:
    def __init__(self, board, path):
        self.board, self.path = board, path

    def __call__(self, *arrays):
        """The results, and the bytes of stack that were used."""
        self._emulate(arrays)
        output = (self.board.folder / "results").read_bytes()
        return np.frombuffer(output, np.float32, offset=4), int.from_bytes(output[:4], "little")

    def instructions(self, *arrays):
        """For each value, with its share of the loop and the call."""
        self._emulate(arrays, "-singlestep", "-d", "exec,nochain", "-D", "trace")
        # A line for each instruction ends with the name of its function.
        lines = (self.board.folder / "trace").read_text().splitlines()
        own = (" measure", " _start")
        return sum(line.startswith("Trace") and not line.endswith(own) for line in lines) / len(arrays[0])

    def _emulate(self, arrays, *options):
        size, padded = len(arrays[0]), np.zeros((len(arrays), _MOST), np.float32)
        padded[:, :size] = arrays
        (self.board.folder / "operands").write_bytes(size.to_bytes(4, "little") + padded.tobytes())
        board = ["-M", self.board.machine, "-nodefaults", "-display", "none", "-semihosting"]
        loaded = ["-kernel", self.path, "-device", "loader,file=operands,addr=0x20000000,force-raw=on"]
        self.board.run(TOOLS[2], *board, *loaded, *options, timeout=120)
