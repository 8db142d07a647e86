// Runs a `Program` (gpueval/formulas/programs.py), which rates a step by its shortfall and its merit.
// steps.cuh must come first.

enum { LOAD, STORE, ADD, SUBTRACT, MULTIPLY, DIVIDE, MAXIMUM, EQUAL, LESS, KEEP_IF, POWER, SQRT, EXP, LOG, LOG1P };
struct Slot {
  enum { TP, FP, FN, TN, COST_CHANGE, SHORTFALL, MERIT };
};

struct Program {
  const i32* codes;
  const double* constants;
  i64 length;
};

// The slots are in shared memory because they are chosen at run time, which registers cannot be.
__device__ __forceinline__ double& slot(int index) {
  return reinterpret_cast<double*>(shared_words)[index * blockDim.x + threadIdx.x];
}

__device__ __forceinline__ void run(const Program& program) {
  double value = 0;
#pragma unroll 1
  for (int at = 0; at < int(program.length); at++) {
    const i32 op = __ldg(program.codes + 2 * at), index = __ldg(program.codes + 2 * at + 1);
    if (op == STORE) {
      slot(index) = value;
      continue;
    }
    const double operand = index < 0 ? __ldg(program.constants + at) : slot(index);
    switch (op) {
      case LOAD: value = operand; break;
      case ADD: value += operand; break;
      case SUBTRACT: value -= operand; break;
      case MULTIPLY: value *= operand; break;
      case DIVIDE: value /= operand; break;
      case MAXIMUM: value = value >= operand || value != value ? value : operand; break;
      case EQUAL: value = value == operand; break;
      case LESS: value = value < operand; break;
      case KEEP_IF: value = is_zero(operand) ? 0 : value; break;
      case POWER: value = pow(value, operand); break;
      case SQRT: value = sqrt(value); break;
      case EXP: value = exp(value); break;
      case LOG: value = log(value); break;
      default: value = log1p(value);
    }
  }
}

// The best of the steps that a thread has rated, and the first among equals.
template <class Count> struct Leader {
  double shortfall = __longlong_as_double(0x7ffLL << 52), merit = -shortfall;
  Point<Count> counts = {0, 0};
  bool exists = false;

  // Rates a step, and returns whether it is the new leader. The caller fills the slot COST_CHANGE, if it is used.
  __device__ __forceinline__ bool take(const Program& program, Point<Count> now, double positives, double negatives) {
    slot(Slot::TP) = now.tp;
    slot(Slot::FP) = now.fp;
    slot(Slot::FN) = positives - now.tp;
    slot(Slot::TN) = negatives - now.fp;
    run(program);
    const double own_shortfall = slot(Slot::SHORTFALL), own_merit = slot(Slot::MERIT);
    const bool better = own_shortfall < shortfall || (own_shortfall == shortfall && (own_merit > merit || !exists));
    if (!better || own_merit != own_merit) return false;
    shortfall = own_shortfall, merit = own_merit, counts = now, exists = true;
    return true;
  }

  // Returns whether this lane's leader, which is at `row`, is the warp's. If no lane has one, lane 0 is chosen.
  __device__ __forceinline__ bool leads_warp(i64 row) const {
    const bool nearest = shortfall == reduce_lanes(shortfall, Least{});
    const bool leads = (merit == reduce_lanes(nearest ? merit : Leader().merit, Greatest{})) && nearest && exists;
    const i64 first_row = reduce_lanes(leads ? row : NO_ROW, Least{});
    return first_row == NO_ROW ? lane() == 0 : row == first_row;
  }

  // Writes the fields of `Candidate`, `stride` apart, with a key for the threshold. The shortfall is NaN if there is no leader.
  __device__ __forceinline__ void store(u64* fields, i64 stride, u64 key) const {
    fields[0] = exists ? bits_of(shortfall) : u64(I64_MAX);
    fields[stride] = bits_of(merit);
    fields[2 * stride] = key;
    fields[3 * stride] = bits_of(double(counts.tp));
    fields[4 * stride] = bits_of(double(counts.fp));
  }
};
