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
