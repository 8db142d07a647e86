// Finds the rows that hold unusable values, and makes the mask that leaves rows out.
// The column is `rows.truth`, and may be `width` values wide.

__device__ __forceinline__ Rows one_column(Rows rows, i64 index) {
  rows.truth.data += index * rows.truth.column_stride;
  return rows;
}

// The fields are those of `FirstBadRows`.
__global__ void __launch_bounds__(256, 2) find_bad_rows(Rows rows, i64 width, double low, double high, u64* partials) {
  constexpr int KINDS = 6;
  i64 first[KINDS] = {NO_ROW, NO_ROW, NO_ROW, NO_ROW, NO_ROW, NO_ROW};
  for (i64 index = 0; index < width; index++) {
    for_each_batch<Batch<AnyType, Unread, false>>(one_column(rows, index), [&](const auto& batch) {
      double values[QUAD];
      Label labels[QUAD];
      batch.truth.reals(values);
      batch.truth.labels(labels);
#pragma unroll
      for (int i = 0; i < QUAD; i++) {
        double value = values[i];
        bool finite = is_finite(value), missing = value != value;
        bool is_kind[KINDS] = {missing, !finite && !missing, finite && (value < low || value > high),
                               finite && !labels[i].whole, is_zero(value), bits_of(value) == 0x7ffULL << 52};
#pragma unroll
        for (int kind = 0; kind < KINDS; kind++) {
          if (batch.kept(i) && is_kind[kind]) first[kind] = Least{}(first[kind], batch.row + i);
        }
      }
      return true;
    });
  }
#pragma unroll
  for (int kind = 0; kind < KINDS; kind++) store_partial(partials, kind, first[kind], Least{});

  i64 all_masked = NO_ROW;
  for (i64 row = thread_in_grid(); width > 1 && row < rows.count; row += threads_in_grid()) {
    i64 masked = 0;
    while (masked < width && bits_of(load_real<AnyType>(rows.truth, row, masked)) == 0xfffULL << 52) masked++;
    if (masked == width && is_kept(rows, row)) all_masked = Least{}(all_masked, row);
  }
  store_partial(partials, KINDS, all_masked, Least{});
}

// The one field is the number of rows kept.
__global__ void __launch_bounds__(256, 2) drop_rows(Rows rows, i64 width, double unwanted, bool* keep, u64* partials) {
  i64 kept = 0;
  for (i64 row = thread_in_grid(); row < rows.count; row += threads_in_grid()) {
    bool stays = is_kept(rows, row);
    for (i64 index = 0; index < width; index++) {
      double value = load_real<AnyType>(rows.truth, row, index);
      stays &= is_nan(unwanted) ? !is_nan(value) : value != unwanted;
    }
    keep[row] = stays;
    kept += stays;
  }
  store_partial(partials, 0, kept, Sum{});
}
