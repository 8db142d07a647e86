// Finds the median error of each of many short columns, without sorting them.

// Returns the highest of a warp's errors that has `target` weight at or above it. Errors are ordered as their
// bits are, so it is built from the top bit down. A lane reads only the errors that it wrote.
__device__ __forceinline__ double error_reaching(const Rows& rows, const u64* errors, double target) {
  u64 found = 0;
  for (int bit = 62; bit >= 0; bit--) {
    const u64 tried = found | 1ULL << bit;
    double above = 0;
    int count = 0;  // without weights, the loop needs no float64
    for (i64 row = lane(); row < rows.count; row += WARP) {
      if (errors[row] < tried) continue;
      if (rows.weights.data) above += load_weight(rows, row);
      else count++;
    }
    above = reduce_lanes(above + count, Sum{});
    if (above > 0 && above >= target) found = tried;
  }
  return __longlong_as_double(found);
}

// A warp takes a column at a time, and copies its errors into its own stretch of `all_errors`, since the
// column's cells lie a row apart. A row that is not kept gets the error 0, which no trial counts.
__global__ void __launch_bounds__(256, 2) median_errors(Rows rows, i64 width, double slack, u64* all_errors, double* medians,
                                                        u64* partials) {
  bool usable = true;
  for (i64 column = warp_in_grid(); column < width; column += warps_in_grid()) {
    u64* errors = all_errors + warp_in_grid() * rows.count;
    double total = 0;
    for (i64 row = lane(); row < rows.count; row += WARP) {
      errors[row] = 0;
      if (!is_kept(rows, row)) continue;
      auto rest = [&](const Column& matrix) { return load_as<AnyType>(matrix, row, column, [](auto value) { return rest_of(value); }); };
      const double difference = load_real<AnyType>(rows.prediction, row, column) - load_real<AnyType>(rows.truth, row, column);
      const double error = fabs(difference + (rest(rows.prediction) - rest(rows.truth))), w = load_weight(rows, row);
      usable &= is_finite(error) && is_usable_weight(w);
      errors[row] = bits_of(error);
      total += w;
    }
    const double half = reduce_lanes(total, Sum{}) / 2;
    usable &= is_finite(half);
    const double upper = error_reaching(rows, errors, half * (1 - slack)), lower = error_reaching(rows, errors, half * (1 + slack));
    if (lane() == 0) medians[column] = upper / 2 + lower / 2;
  }
  store_partial(partials, 0, i64(!usable), Greatest{});
}
