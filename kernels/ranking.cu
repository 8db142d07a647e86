// Reads the AUC, the other ranking metrics and the table of steps off rows that are sorted by score.

#include "steps.cuh"

// Totals each span, so that the host can work out the counts that each one starts from.
template <class Key, class Count> __global__ void __launch_bounds__(256, 2) total_spans(Sorted<Key> sorted, double* totals) {
  store_state(walk_span(sorted, warp_in_grid(), SpanState<Count>{}, [](auto...) {}), totals);
}

// Sums only the area, for the AUC of unweighted rows. It uses integers, since a GeForce card is slow at float64.
// Each pair of a positive and a negative adds 2 if the positive scores higher, and 1 if the two tie.
template <class Key>
__global__ void __launch_bounds__(256, 2) count_pairs(Sorted<Key> sorted, const double* starts, u64* partials) {
  u64 area = 0;
  const i64 span = warp_in_grid();
  walk_span(sorted, span, load_state<u32>(starts, span, warps_in_grid()),
            [&](auto now, auto previous, auto...) { area += area_of_step(now, previous, 1, 1); });
  store_partial(partials, 0, area, Sum{});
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
