// Finds the best threshold by running a `Program` (gpueval/formulas/programs.py) at every step.

#include "steps.cuh"
#include "programs.cuh"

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
  Leader<Count> best;
  i64 best_row = NO_ROW;
  Key best_key = 0;
  walk_span(sorted, span, load_state<Count>(starts, span, spans), [&](auto now, auto, i64 step, i64 row, Key key) {
    if (changes) slot(Slot::COST_CHANGE) = __longlong_as_double(changes[step]) + __longlong_as_double(more_changes[step]);
    if (best.take(program, now, positives, negatives)) best_row = row, best_key = key;
  });
  if (best.leads_warp(best_row)) best.store(winners + at, count, whole_key(sorted, best_row, best_key));
}
