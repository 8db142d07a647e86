// Sums the log loss, the Brier score and the calibration bins of predicted probabilities.

__device__ __forceinline__ double log_loss_of(double probability, double clip) {
  return -log(Least{}(Greatest{}(probability, clip), 1 - clip));
}

// Returns the calibration bin of the probability p.
// The edges are multiples of `step`, as numpy's linspace rounds them, and belong to the bin below. They count as
// rounded to the scores' type, so p is first moved to the least float64 that rounds to it.
__device__ __forceinline__ int bin_of(double p, const Column& scores, int bins, double step) {
  const int spare = spare_bits_of(scores.type);
  if (spare && !is_zero(p)) p = __longlong_as_double(bits_of(p) - (1ULL << (spare - 1)) + (bits_of(p) >> spare & 1));
  const int bin = Greatest{}(Least{}(int(p * bins), bins - 1), 0);
  return bin + (bin + 1 < bins && p > (bin + 1) * step) - (bin > 0 && p <= bin * step);
}

// The fields are TruthCheck's, `LossSums`, then negatives, positives and probability for each of the
// `window` bins from `first_bin` on. Each thread has its own bins in shared memory: float atomics would
// make the sums depend on timing.
template <bool WEIGHTED>
__global__ void __launch_bounds__(128, 4) bin_probabilities(Rows rows, i64 positive, int bins, int first_bin, int window,
                                                         double clip, u64* partials) {
  auto thread_sum = [](int field) -> double& {
    return reinterpret_cast<double*>(shared_words + WARP)[field * blockDim.x + threadIdx.x];
  };
  for (int field = 0; field < 3 * window; field++) thread_sum(field) = 0;

  const double step = 1.0 / bins;
  double weight = 0, log_loss = 0, brier = 0;
  TruthCheck check;
  for_each_batch<Batch<AnyType, AnyType, WEIGHTED>>(rows, [&](const auto& batch) {
    Label truth[QUAD];
    double probabilities[QUAD], weights[QUAD];
    batch.truth.labels(truth);
    batch.prediction.reals(probabilities);
    check.bad |= !batch.weights(weights);
#pragma unroll
    for (int i = 0; i < QUAD; i++) {
      if (!batch.kept(i)) continue;
      double w = weights[i], p = probabilities[i];
      bool is_positive = check.is_positive(truth[i], positive);
      if (!(p >= 0 && p <= 1)) {
        check.bad = true;
        continue;
      }
      if (first_bin == 0) {
        double miss = is_positive ? p - 1 : p;
        weight += w;
        log_loss += w * log_loss_of(is_positive ? p : 1 - p, clip);
        brier += w * miss * miss;
      }
      const int bin = bin_of(p, rows.prediction, bins, step) - first_bin;
      if (bin < 0 || bin >= window) continue;
      thread_sum(is_positive * window + bin) += w;
      thread_sum(2 * window + bin) += w * p;
    }
    return true;
  });
  check.store(partials);
  store_partial(partials, 3, weight, Sum{});
  store_partial(partials, 4, log_loss, Sum{});
  store_partial(partials, 5, brier, Sum{});
  for (int field = 0; field < 3 * window; field++) store_partial(partials, 6 + field, thread_sum(field), Sum{});
}

// `lanes` neighbouring lanes, a power of two, share a row of the matrix, so that its loads coalesce.
// The fields are a flag for a bad row, `LossSums`, the top-k hits, and the outside and unnormalised rows.
__global__ void __launch_bounds__(256, 2) sum_class_losses(Rows rows, i64 classes, int lanes, double clip, double tolerance,
                                                        i64 top_k, i32* winners, u64* partials) {
  double weight = 0, log_loss = 0, brier = 0, hits = 0;
  i64 outside = 0, unnormalised = 0;
  bool bad = false;
  const int member = lane() % lanes, rows_per_warp = WARP / lanes;
  for (i64 base = warp_in_grid() * rows_per_warp; base < rows.count; base += warps_in_grid() * rows_per_warp) {
    const i64 row = base + lane() / lanes;
    const bool kept = row < rows.count && is_kept(rows, row);
    const i64 true_class = kept ? i64(load_real<AnyType>(rows.truth, row)) : 0;
    const double true_score = kept ? load_real<AnyType>(rows.prediction, row, true_class) : 0;

    double total = 0, squares = 0, highest = -0x1.fffffffffffffp1023;
    i32 winner = 0, ahead = 0, is_outside = 0;
    for (i64 j = member; kept && j < classes; j += lanes) {
      double score = load_real<AnyType>(rows.prediction, row, j), miss = j == true_class ? score - 1 : score;
      bad |= !is_finite(score);
      total += score;
      squares += miss * miss;
      ahead += score > true_score || (score == true_score && j > true_class);
      is_outside |= score < 0 || score > 1;
      if (score > highest) {
        highest = score;
        winner = j;
      }
    }
    total = reduce_lanes(total, Sum{}, lanes);
    squares = reduce_lanes(squares, Sum{}, lanes);
    ahead = reduce_lanes(ahead, Sum{}, lanes);
    is_outside = reduce_lanes(is_outside, Greatest{}, lanes);
    const bool has_highest = highest == reduce_lanes(highest, Greatest{}, lanes);
    winner = reduce_lanes(has_highest ? winner : i32(classes), Least{}, lanes);

    if (member != 0 || row >= rows.count) continue;
    winners[row] = winner;
    if (!kept) continue;
    const double w = load_weight(rows, row);
    bad |= !is_usable_weight(w);
    weight += w;
    log_loss += w * log_loss_of(true_score, clip);
    brier += w * squares;
    hits += ahead < top_k ? w : 0;
    outside += is_outside;
    unnormalised += fabs(total - 1) > tolerance;
  }
  store_partial(partials, 0, i64(bad), Greatest{});
  store_partial(partials, 1, weight, Sum{});
  store_partial(partials, 2, log_loss, Sum{});
  store_partial(partials, 3, brier, Sum{});
  store_partial(partials, 4, hits, Sum{});
  store_partial(partials, 5, double(outside), Sum{});
  store_partial(partials, 6, double(unnormalised), Sum{});
}
