// Works out what each row costs, and what predicting it as positive would add.

// The costs of tp, fp, fn and tn: the four columns of `columns`, or the constant where one is absent.
struct Constants { double tp, fp, fn, tn; };

// A row's cost if it is flagged, its cost if it is not, and whether all four costs are finite.
struct Outcomes { double flagged, passed; bool finite; };

__device__ __forceinline__ Outcomes outcomes_of(i64 row, const Rows& rows, const Rows& columns, const Constants& constants, i64 positive) {
  auto cost = [&](const Column& column, double constant) { return column.data ? load_real<AnyType>(column, row) : constant; };
  const double tp = cost(columns.truth, constants.tp), fp = cost(columns.prediction, constants.fp);
  const double fn = cost(columns.weights, constants.fn), tn = cost(columns.keep, constants.tn);
  const bool is_positive = load_label<AnyType>(rows.truth, row).value == positive;
  return {is_positive ? tp : fp, is_positive ? fn : tn, is_finite(tp) && is_finite(fp) && is_finite(fn) && is_finite(tn)};
}

// `changes`, unless null, gets what flagging each row adds. The fields are a flag for a bad row, then `Priced`'s sums.
__global__ void __launch_bounds__(256, 2) price_rows(Rows rows, Rows columns, Constants constants, i64 positive, bool flags_any,
                                                     u64 last_flagged_key, double* changes, u64* partials) {
  double charges = 0, gains = 0, magnitude = 0;
  bool usable = true;
  for (i64 row = thread_in_grid(); row < rows.count; row += threads_in_grid()) {
    if (changes) changes[row] = 0;
    if (!is_kept(rows, row)) continue;
    const auto [flagged, passed, finite] = outcomes_of(row, rows, columns, constants, positive);
    const u64 key = load_as<AnyType>(rows.prediction, row, 0, [](auto value) { return key_of(value); }).key;
    const double w = load_weight(rows, row);
    const double paid = w * (flags_any && key <= last_flagged_key ? flagged : passed), change = w * (flagged - passed);
    usable &= finite && is_usable_weight(w);
    if (paid < 0) gains -= paid;
    else charges += paid;
    magnitude += fabs(change);
    if (changes) changes[row] = change;
  }
  store_partial(partials, 0, i64(!usable), Greatest{});
  store_partial(partials, 1, charges, Sum{});
  store_partial(partials, 2, gains, Sum{});
  store_partial(partials, 3, magnitude, Sum{});
}

// The prediction holds each row's predicted class.
__global__ void __launch_bounds__(256, 2) charge_rows(Rows rows, Rows columns, Constants constants, i64 positive, double* charges) {
  for (i64 row = thread_in_grid(); row < rows.count; row += threads_in_grid()) {
    double paid = 0;
    if (is_kept(rows, row)) {
      const auto [flagged, passed, finite] = outcomes_of(row, rows, columns, constants, positive);
      paid = load_label<AnyType>(rows.prediction, row).value == positive ? flagged : passed;
      if (!finite) paid = __longlong_as_double(I64_MAX);  // a NaN
    }
    charges[row] = paid;
  }
}
