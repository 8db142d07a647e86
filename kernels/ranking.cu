// Reads the AUC, the other ranking metrics and the table of steps off rows that are sorted by score.

#include "steps.cuh"

// The rows of `totals` that follow those of `store_state`.
enum { TWICE_PAIRS_WON = 5, TP_AT_FIRST_STEP };

// Counts are multiplied as integers, since a GeForce card is slow at float64.
__device__ __forceinline__ u64 plus_product(u64 sum, u32 a, u32 b) { return sum + u64(a) * b; }
__device__ __forceinline__ double plus_product(double sum, double a, double b) { return fma(a, b, sum); }

// Totals each span, so that the host can work out the counts that each one starts from. It also counts the span's own
// pairs of a positive and a negative, so that the AUC needs no second scan: a pair adds 2 if the positive scores higher,
// and 1 if the two tie. The negatives of a tie are sorted before its positives. So a negative loses to every positive
// before it, and a positive ties with the negatives since the last step.
template <class Key, class Count> __global__ void __launch_bounds__(256, 2) total_spans(Sorted<Key> sorted, double* totals) {
  Point<typename StepSums<Count>::Product> pairs = {0, 0};  // the ties of the positives, and the losses of the negatives
  Count tp_at_first_step = 0;  // these positives end any tie that began in an earlier span
  const SpanState<Count> state = for_each_turn<Count>(sorted, warp_in_grid(), [&](const auto& turn) {
    Point<Count> rivals = turn.in_span({0, 0});  // the positives so far, and the negatives since the last step
    rivals.fp -= turn.at_last_step.fp;
    bool has_stepped = turn.earlier_steps != 0;
#pragma unroll
    for (int i = 0; i < LANE_ROWS; i++) {
      const Count met = turn.is_positive(i) ? rivals.fp : rivals.tp;
      change_class(pairs, turn.is_positive(i), [&](auto sum) { return plus_product(sum, turn.weights[i], met); });
      turn.add_row(i, rivals);
      if (!turn.is_step(i)) continue;
      if (!has_stepped) tp_at_first_step = rivals.tp;
      has_stepped = true, rivals.fp = 0;
    }
  });
  store_state(state, totals);
  auto store_sum = [&](int field, auto value) {
    value = reduce_lanes(value, Sum{});
    if (lane() == 0) totals[field * warps_in_grid() + warp_in_grid()] = value;
  };
  store_sum(TWICE_PAIRS_WON, pairs.tp + 2 * pairs.fp);
  store_sum(TP_AT_FIRST_STEP, tp_at_first_step);  // only one lane has it
}

// The fields are those of `RankSums`. The rows of a tie are added together, as one step.
template <class Key, class Count>
__global__ void __launch_bounds__(256, sizeof(Count) == 4 ? 2 : BLOCKS_OF_DOUBLE_SUMS)
    sum_steps(Sorted<Key> sorted, const double* starts, Count positives, Count negatives, double tp_scale, double fp_scale,
              u64* partials) {
  StepSums<Count> sums = {positives, negatives, tp_scale, fp_scale};
  const i64 span = warp_in_grid();
  walk_span(sorted, span, load_state<Count>(starts, span, warps_in_grid()),
            [&](auto now, auto previous, auto...) { sums.add(now, previous); });
  store_partial(partials, 0, sums.area, Sum{});
  store_partial(partials, 1, sums.precision, Sum{});
  store_partial(partials, 2, sums.widest_gap, Greatest{});
}

// The one field is twice the scaled area under the ROC curve up to `fp_limit` false positives.
template <class Key, class Count>
__global__ void __launch_bounds__(256, 2) area_until(Sorted<Key> sorted, const double* starts, double fp_limit,
                                                  double tp_scale, double fp_scale, u64* partials) {
  double area = 0;
  const i64 span = warp_in_grid();
  SpanState<Count> start = load_state<Count>(starts, span, warps_in_grid());
  if (start.at_last_step.fp < fp_limit) {
    walk_span(sorted, span, start, [&](auto now, auto previous, auto...) {
      area += area_of_step_until(now, previous, fp_limit, tp_scale, fp_scale);
    });
  }
  store_partial(partials, 0, area, Sum{});
}

// Writes the steps of the spans [first_span, stop_span), the first of them at element 0.
// `tp` and `fp` get the bits of an i64, or of a double if there are weights.
template <class Key, class Count>
__global__ void __launch_bounds__(256, 2) write_steps(Sorted<Key> sorted, const double* starts, i64 spans, i64 first_span,
                                                   i64 stop_span, Key* keys, u64* tp, u64* fp) {
  const i64 span = first_span + warp_in_grid();
  if (span >= stop_span) return;
  const i64 first_step = load_state<Count>(starts, first_span, spans).steps;
  auto stored = [&](Count count) { return sorted.weights ? bits_of(double(count)) : u64(count); };
  walk_span(sorted, span, load_state<Count>(starts, span, spans), [&](auto now, auto, i64 step, i64 row, Key key) {
    keys[step - first_step] = whole_key(sorted, row, key);
    tp[step - first_step] = stored(now.tp);
    fp[step - first_step] = stored(now.fp);
  });
}
