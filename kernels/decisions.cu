// Decides each row by its segment's threshold, and says what each decision costs.

// Writes 1 for a flagged score, 0 for another, and 2 for one that is not finite. The truth holds the segments.
__global__ void __launch_bounds__(256, 2) flag_rows(Rows rows, const u64* last_flagged_keys, const u8* flags_any, u8* flags) {
  for (i64 row = thread_in_grid(); row < rows.count; row += threads_in_grid()) {
    u8 decision = 0;
    if (is_kept(rows, row)) {
      const i64 segment = load_label<AnyType>(rows.truth, row).value;
      const Keyed score = load_as<AnyType>(rows.prediction, row, 0, [](auto value) { return key_of(value); });
      decision = score.finite ? flags_any[segment] && score.key <= last_flagged_keys[segment] : 2;
    }
    flags[row] = decision;
  }
}

// The costs of tp, fp, fn and tn are the four columns of `columns`, or the constant where one is absent.
__global__ void __launch_bounds__(256, 2) charge_rows(Rows rows, Rows columns, double tp_cost, double fp_cost, double fn_cost,
                                                      double tn_cost, i64 positive, double* charges) {
  for (i64 row = thread_in_grid(); row < rows.count; row += threads_in_grid()) {
    double paid = 0;
    if (is_kept(rows, row)) {
      auto cost = [&](const Column& column, double constant) { return column.data ? load_real<AnyType>(column, row) : constant; };
      const double tp = cost(columns.truth, tp_cost), fp = cost(columns.prediction, fp_cost);
      const double fn = cost(columns.weights, fn_cost), tn = cost(columns.keep, tn_cost);
      const bool is_positive = load_label<AnyType>(rows.truth, row).value == positive;
      const bool is_flagged = load_label<AnyType>(rows.prediction, row).value == positive;
      paid = is_flagged ? (is_positive ? tp : fp) : (is_positive ? fn : tn);
      if (!(is_finite(tp) && is_finite(fp) && is_finite(fn) && is_finite(tn))) paid = __longlong_as_double(I64_MAX);  // a NaN
    }
    charges[row] = paid;
  }
}
