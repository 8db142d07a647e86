// Finds the best threshold by running a `Program` (gpueval/formulas/programs.py) at every step.

#include "steps.cuh"

enum { LOAD, STORE, ADD, SUBTRACT, MULTIPLY, DIVIDE, MAXIMUM, EQUAL, LESS, KEEP_IF, POWER, SQRT, EXP, LOG, LOG1P };
enum { TP, FP, FN, TN, COST_CHANGE, SHORTFALL, MERIT };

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

// A warp searches each of the `count` spans in `chosen`.
// `changes` is null, or two addends of each step's COST_CHANGE as `write_steps` gives them.
// `winners` gets each span's shortfall (NaN if it has no winner), merit, key, tp and fp.
template <class Key, class Count>
__global__ void __launch_bounds__(256, sizeof(Count) == 4 ? 2 : 1)  // float64 counts need more registers
    search_steps(Sorted<Key> sorted, const double* starts, i64 spans, const i64* chosen, i64 count, Program program,
                 double positives, double negatives, const u64* changes, const u64* more_changes, u64* winners) {
  const i64 at = warp_in_grid();
  if (at >= count) return;
  const i64 span = chosen[at];
  const double infinity = __longlong_as_double(0x7ffLL << 52);
  double shortfall = infinity, merit = -infinity;
  i64 best_row = NO_ROW;
  Key best_key = 0;
  Point<Count> best = {0, 0};
  walk_span(sorted, span, load_state<Count>(starts, span, spans), [&](auto now, auto, i64 step, i64 row, Key key) {
    slot(TP) = now.tp;
    slot(FP) = now.fp;
    slot(FN) = positives - now.tp;
    slot(TN) = negatives - now.fp;
    if (changes) slot(COST_CHANGE) = __longlong_as_double(changes[step]) + __longlong_as_double(more_changes[step]);
    run(program);
    const double own_shortfall = slot(SHORTFALL), own_merit = slot(MERIT);
    const bool better = own_shortfall < shortfall || (own_shortfall == shortfall && (own_merit > merit || best_row == NO_ROW));
    if (!better || own_merit != own_merit) return;
    shortfall = own_shortfall, merit = own_merit, best_row = row, best_key = key, best = now;
  });
  const bool nearest = shortfall == reduce_lanes(shortfall, Least{});
  const bool leads = (merit == reduce_lanes(nearest ? merit : -infinity, Greatest{})) && nearest;
  const i64 first_row = reduce_lanes(leads ? best_row : NO_ROW, Least{});
  if (first_row == NO_ROW ? lane() != 0 : best_row != first_row) return;
  winners[at] = first_row == NO_ROW ? u64(I64_MAX) : bits_of(shortfall);
  winners[count + at] = bits_of(merit);
  winners[2 * count + at] = whole_key(sorted, best_row, best_key);
  winners[3 * count + at] = bits_of(double(best.tp));
  winners[4 * count + at] = bits_of(double(best.fp));
}
