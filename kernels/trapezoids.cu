// Sums the area under given points by the trapezoidal rule.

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
