// Sums over the residuals in one pass. The fields are those of `residual_sums_of` in protocol.py,
// then a flag for an unusable weight and the two pivots.

template <class Values, bool WEIGHTED>
__global__ void __launch_bounds__(256, 2) sum_residuals(Rows rows, bool has_pivots, double truth_pivot, double error_pivot,
                                                     u64* partials) {
  if (!has_pivots && rows.count > 0 && is_kept(rows, 0)) {
    truth_pivot = load_real<Values>(rows.truth, 0);
    error_pivot = load_real<Values>(rows.prediction, 0) - truth_pivot;
  }
  double weight = 0, absolute = 0, squared = 0, absolute_relative = 0, squared_relative = 0, absolute_truth = 0;
  double truth_first = 0, truth_second = 0, error_first = 0, error_second = 0;
  u32 counted = 0, zero_truths = 0;
  u64 largest = 0;
  bool usable = true;

  for_each_batch<Batch<Values, Values, WEIGHTED>>(rows, [&](const auto& batch) {
    double truth[QUAD], prediction[QUAD], weights[QUAD];
    batch.truth.reals(truth);
    batch.prediction.reals(prediction);
    usable &= batch.weights(weights);
#pragma unroll
    for (int i = 0; i < QUAD; i++) {
      if (!batch.kept(i)) continue;
      double w = weights[i], y = truth[i], error = prediction[i] - y, size = fabs(error);
      double relative = is_zero(y) ? 0 : size / fabs(y);
      if (WEIGHTED) weight += w;
      counted++;
      absolute += w * size;
      squared = fma(w * size, size, squared);
      absolute_relative += w * relative;
      squared_relative = fma(w * relative, relative, squared_relative);
      absolute_truth += w * fabs(y);
      zero_truths += is_zero(y);
      largest = Greatest{}(largest, bits_of(error) & I64_MAX);
      y -= truth_pivot;
      error -= error_pivot;
      truth_first += w * y;
      truth_second = fma(w * y, y, truth_second);
      error_first += w * error;
      error_second = fma(w * error, error, error_second);
    }
    return true;
  });

  store_partial(partials, 0, WEIGHTED ? weight : double(counted), Sum{});
  store_partial(partials, 1, absolute, Sum{});
  store_partial(partials, 2, squared, Sum{});
  store_partial(partials, 3, absolute_relative, Sum{});
  store_partial(partials, 4, squared_relative, Sum{});
  store_partial(partials, 5, absolute_truth, Sum{});
  store_partial(partials, 6, double(zero_truths), Sum{});
  store_partial(partials, 7, largest, Greatest{});
  store_partial(partials, 8, truth_first, Sum{});
  store_partial(partials, 9, truth_second, Sum{});
  store_partial(partials, 10, error_first, Sum{});
  store_partial(partials, 11, error_second, Sum{});
  store_partial(partials, 12, i64(!usable), Greatest{});
  if (threadIdx.x == 0) {
    partials[13 * i64(gridDim.x) + blockIdx.x] = bits_of(truth_pivot);
    partials[14 * i64(gridDim.x) + blockIdx.x] = bits_of(error_pivot);
  }
}
