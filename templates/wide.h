// The interpreter of wide programs, which redo the lanes that a guard rejects in ball arithmetic.
namespace wide {

struct Ball { F64 high, low, radius, exponent; };
enum Instruction : uint16_t { leave, call, constant, leave_if_decided, first_step };
using Row = uint16_t[6];  // the instruction, the slot that it writes, and up to four that it reads
using Step = void (*)(Ball* slots, const Row* row);
// Writes the results whose states are not 0. `lanes` doubles lie side by side for each operand and state.
using LastResort = void (*)(uint64_t key, const double* arguments, double* results, size_t lanes);

struct Program {
  uint64_t key;
  size_t operands, results, entry;
  const Row* rows;
  const uint64_t (*constants)[4];  // as bits, since -Ofast has no use for infinities
  const Step* steps;
  LastResort last_resort;
};

KGEN_INLINE bool is_decided(const Program& program, const Ball* slots) {
  F64 states = 0.0;
  for (size_t i = 0; i < program.results; ++i) states = states + slots[program.operands + i].radius;
  return all(states == F64(0.0));
}

KGEN_OUTLINE void interpret(const Program& program, Ball* slots, const Row* row) {
  for (; **row != leave; ++row) {
    const uint16_t instruction = (*row)[0], result = (*row)[1], operand = (*row)[2];
    if (instruction >= first_step) {
      program.steps[instruction - first_step](slots, row);
    } else if (instruction == constant) {
      const uint64_t* parts = program.constants[operand];
      slots[result] = {F64::bits(parts[0]), F64::bits(parts[1]), F64::bits(parts[2]), F64::bits(parts[3])};
    } else if (instruction == call) {
      interpret(program, slots, program.rows);
    } else if (is_decided(program, slots)) {
      return;
    }
  }
}

// `arguments` are the operands and then the results' states, each with `lanes` doubles.
KGEN_OUTLINE void run(const Program& program, Ball* slots, double* arguments, double* results, size_t lanes) {
  bool is_open = false;
  for (size_t k = 0; k < lanes; k += F64::lanes) {
    for (size_t i = 0; i < program.operands + program.results; ++i) {
      slots[i] = {0.0, 0.0, 0.0, 0.0};
      load(i < program.operands ? slots[i].high : slots[i].radius, arguments + i * lanes + k);
    }
    if (!is_decided(program, slots)) interpret(program, slots, program.rows + program.entry);
    is_open |= !is_decided(program, slots);
    for (size_t i = 0; i < program.results; ++i) {
      store(results + i * lanes + k, slots[program.operands + i].high);
      store(arguments + (program.operands + i) * lanes + k, slots[program.operands + i].radius);
    }
  }
  if (is_open && program.last_resort) program.last_resort(program.key, arguments, results, lanes);
}

template <class V, size_t N> struct Results {
  double lanes[N * V::lanes];
  KGEN_INLINE V operator[](size_t i) const { V y; load(y, lanes + i * V::lanes); return y; }
};

template <class Rerun, class V, class... Others>
KGEN_INLINE Results<V, Rerun::results> rerun(const V& first_operand, const Others&... others) {
  double arguments[(1 + sizeof...(others)) * V::lanes], *next = arguments;
  store(next, first_operand), (store(next += V::lanes, V(others)), ...);
  Results<V, Rerun::results> results;
  Rerun::run(arguments, results.lanes, V::lanes);
  return results;
}

}  // namespace wide
