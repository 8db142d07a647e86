// Groups rows by segment with a stable counting sort. The segment numbers are `rows.truth`.
// A warp takes `span_rows` consecutive rows. `cursors` is [span][bin].

// With two halves, the rows from `first_half` on go to their segment's second bin.
struct Bins { i64 count, halves, first_half, span_rows, spans; };

// Calls visit(row, bin, position) for each kept row of the warp's span, and moves the span's cursors past them.
template <class Visit> __device__ __forceinline__ void advance(const Rows& rows, const Bins& bins, u64* cursors, Visit visit) {
  const i64 span = warp_in_grid(), stop = Least{}((span + 1) * bins.span_rows, rows.count);
  for (i64 base = span * bins.span_rows; base < stop; base += WARP) {
    const i64 row = base + lane();
    const bool kept = row < stop && is_kept(rows, row);
    const i32 bin = kept ? i32(load_real<AnyType>(rows.truth, row)) * i32(bins.halves) + (row >= bins.first_half) : -1;
    const u32 peers = __match_any_sync(ALL_LANES, bin);
    const int leader = 31 - __clz(peers);
    u64 first = 0;
    if (kept && lane() == leader) first = atomicAdd(&cursors[span * bins.count + bin], u64(__popc(peers)));
    first = __shfl_sync(ALL_LANES, first, leader);
    if (kept) visit(row, bin, first + __popc(peers & ((1u << lane()) - 1)));
  }
}

__global__ void __launch_bounds__(256, 2) count_bins(Rows rows, Bins bins, u64* cursors) {
  advance(rows, bins, cursors, [](auto...) {});
}

// Turns each span's counts into its first position within the bin.
__global__ void __launch_bounds__(256, 2) total_bins(Bins bins, u64* cursors, i64* sizes) {
  const i64 bin = thread_in_grid();
  if (bin >= bins.count) return;
  u64 total = 0;
  for (i64 span = 0; span < bins.spans; span++) {
    const u64 count = cursors[span * bins.count + bin];
    cursors[span * bins.count + bin] = total;
    total += count;
  }
  sizes[bin] = total;
}

__global__ void __launch_bounds__(256, 2) order_rows(Rows rows, Bins bins, u64* cursors, const i64* edges, i64* order) {
  advance(rows, bins, cursors, [&](i64 row, i32 bin, u64 position) { order[edges[bin] + position] = row; });
}

// Writes truth * classes + inner. Inner is the predicted class or, with `by_key`, whether the score is flagged.
__global__ void __launch_bounds__(256, 2) cross_codes(Rows rows, i64 classes, bool by_key, u64 last_flagged_key, i64* crossed) {
  for (i64 row = thread_in_grid(); row < rows.count; row += threads_in_grid()) {
    const i64 inner = load_as<AnyType>(rows.prediction, row, 0, [&](auto value) {
      return by_key ? i64(key_of(value).key <= last_flagged_key) : label_of(value).value;
    });
    crossed[row] = is_kept(rows, row) ? i64(load_real<AnyType>(rows.truth, row)) * classes + inner : 0;
  }
}

__global__ void __launch_bounds__(256, 2) number_rows(i64 count, double* numbers) {
  for (i64 row = thread_in_grid(); row < count; row += threads_in_grid()) numbers[row] = row;
}

__global__ void __launch_bounds__(256, 2) look_up_segments(Rows rows, const double* numbers, i64 count, i32* segments) {
  for (i64 at = thread_in_grid(); at < count; at += threads_in_grid()) segments[at] = i32(load_real<AnyType>(rows.truth, i64(numbers[at])));
}
