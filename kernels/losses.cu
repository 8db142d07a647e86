// Losses that the fused pass of residuals.cu does not carry, and the area under given points.

enum { FLOORED_RELATIVE, SQUARED_LOG, PINBALL };  // as `Loss` in protocol.py

__device__ __forceinline__ double loss_of(int loss, double parameter, double y, double p) {
  const double size = fabs(p - y);
  if (loss == FLOORED_RELATIVE) return size / Greatest{}(fabs(y), parameter);
  if (loss == PINBALL) return size * (y > p ? parameter : 1 - parameter);
  const double gap = log1p(size / (1 + Least{}(y, p)));  // the difference of two logarithms would cancel
  return gap * gap;
}

// The fields are a flag for a bad row, then those of `LossTotal`.
__global__ void __launch_bounds__(256, 2) sum_losses(Rows rows, int loss, double parameter, u64* partials) {
  double weight = 0, total = 0;
  bool usable = true;
  for (i64 row = thread_in_grid(); row < rows.count; row += threads_in_grid()) {
    if (!is_kept(rows, row)) continue;
    const double y = load_real<AnyType>(rows.truth, row), p = load_real<AnyType>(rows.prediction, row);
    const double w = load_weight(rows, row);
    usable &= is_usable_weight(w) && is_finite(y) && is_finite(p) && (loss != SQUARED_LOG || (y > -1 && p > -1));
    weight += w;
    total += w * loss_of(loss, parameter, y, p);
  }
  store_partial(partials, 0, i64(!usable), Greatest{});
  store_partial(partials, 1, weight, Sum{});
  store_partial(partials, 2, total, Sum{});
}

__global__ void __launch_bounds__(256, 2) write_deviations(Rows rows, bool* too_high, double* sizes) {
  for (i64 row = thread_in_grid(); row < rows.count; row += threads_in_grid()) {
    const double error = load_real<AnyType>(rows.prediction, row) - load_real<AnyType>(rows.truth, row);
    too_high[row] = error > 0;
    sizes[row] = fabs(error);
  }
}

// x is `rows.truth`. The fields are those of `Trapezoids`.
__global__ void __launch_bounds__(256, 2) sum_trapezoids(Rows rows, u64* partials) {
  double above = 0, below = 0;
  i64 rises = 0, falls = 0;
  for (i64 row = thread_in_grid(); row + 1 < rows.count; row += threads_in_grid()) {
    const double width = load_real<AnyType>(rows.truth, row + 1) - load_real<AnyType>(rows.truth, row);
    const double area = fabs(width) * (load_real<AnyType>(rows.prediction, row) + load_real<AnyType>(rows.prediction, row + 1));
    if (area < 0) below -= area;
    else above += area;  // NaN lands here
    rises += width > 0;
    falls += width < 0;
  }
  store_partial(partials, 0, above, Sum{});
  store_partial(partials, 1, below, Sum{});
  store_partial(partials, 2, double(rises), Sum{});
  store_partial(partials, 3, double(falls), Sum{});
}
