// Calls kgen_loop on the cases in stdin, and writes the memory back to stdout. Each block of memory ends at a
// protected page. A case is: n, blocks, ports; each block's size and bytes; each port's block, offset and stride.
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static bool read_number(ptrdiff_t& number) { return fread(&number, sizeof number, 1, stdin) == 1; }

int main() {
  const ptrdiff_t page = sysconf(_SC_PAGESIZE);
  for (ptrdiff_t n, blocks, ports; read_number(n) && read_number(blocks) && read_number(ports);) {
    char *memory[128], *operands[128];
    ptrdiff_t sizes[128], strides[128];
    for (ptrdiff_t i = 0; i < blocks && read_number(sizes[i]); ++i) {
      const ptrdiff_t room = (sizes[i] / page + 1) * page;
      char* start = static_cast<char*>(mmap(0, room + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0));
      memory[i] = start + room - sizes[i];
      if (mprotect(start + room, page, PROT_NONE) || ptrdiff_t(fread(memory[i], 1, sizes[i], stdin)) != sizes[i]) return 1;
    }
    for (ptrdiff_t i = 0, block, offset; i < ports; ++i) {
      if (!read_number(block) || !read_number(offset) || !read_number(strides[i])) return 1;
      operands[i] = memory[block] + offset;
    }
    kgen_loop(operands, strides, n);
    for (ptrdiff_t i = 0; i < blocks; ++i) fwrite(memory[i], 1, sizes[i], stdout);
  }
}
