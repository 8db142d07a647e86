// Adds up terms over all rows, by segment or in resamples, or writes a term for each row.
// gpueval/backends/cpu/term_loops.py has the CPU twins of these loops.

#include "draws.cuh"
#include "status.cuh"
#include "terms.cuh"

__device__ __forceinline__ void load_rests(const Rows& rows, i64 at, Row& row) {
  if (!is_wide_integer(rows.truth.type) && !is_wide_integer(rows.prediction.type)) return;
  row.y_rest = load_as<AnyType>(rows.truth, at, 0, [](auto value) { return rest_of(value); });
  row.p_rest = load_as<AnyType>(rows.prediction, at, 0, [](auto value) { return rest_of(value); });
}

__device__ __forceinline__ Row load_row(const Rows& rows, i64 at) {
  Row row = {load_real<AnyType>(rows.truth, at), load_real<AnyType>(rows.prediction, at), 0, 0};
  load_rests(rows, at, row);
  return row;
}

// Holds the `given` pivots of a segment. If those are null, it computes them from the row `at`, unless that is -1.
template <class TermCode> struct Pivots {
  double values[TermCode::PIVOTS + 1] = {};

  __device__ __forceinline__ Pivots(const double* given, i64 segment, const Rows& rows, i64 at, const double* constants) {
    if (TermCode::PIVOTS && !given && at >= 0) TermCode::find_pivots(load_row(rows, at), false, constants, values);
#pragma unroll
    for (int k = 0; k < TermCode::PIVOTS; k++) values[k] = given ? given[segment * TermCode::PIVOTS + k] : values[k];
  }
};

// After the fields and the pivots comes a flag for an unusable row.
template <class TermCode, class Type, bool WEIGHTED>
__global__ void __launch_bounds__(256, 2) sum_terms(Rows rows, const double* constants, const double* given_pivots, u64* partials) {
  const Pivots<TermCode> pivots(given_pivots, 0, rows, rows.count > 0 && is_kept(rows, 0) ? 0 : -1, constants);
  Totals<TermCode, WEIGHTED> totals;
  bool usable = true;
  for_each_batch<Batch<Type, Type, WEIGHTED>>(rows, [&](const auto& batch) {
    double truth[QUAD], prediction[QUAD], weights[QUAD];
    batch.truth.reals(truth);
    batch.prediction.reals(prediction);
    usable &= batch.weights(weights);
#pragma unroll
    for (int i = 0; i < QUAD; i++) {
      if (!batch.kept(i)) continue;
      Row row = {truth[i], prediction[i], 0, 0};
      usable &= is_finite(row.p - row.y);  // one test for both, of a value that most terms need anyway
      if (is_any_type(Type{})) load_rests(rows, batch.row + i, row);
      totals.w = weights[i];
      TermCode::add(row, is_any_type(Type{}), constants, pivots.values, totals);
    }
    return true;
  });
  totals.store_with(pivots.values, [&](int field, auto value, auto combine) { store_partial(partials, field, value, combine); });
  store_partial(partials, TermCode::FIELDS + TermCode::PIVOTS, i64(!usable), Greatest{});
}

// Does as `sum_terms` for each column of two matrices, and stores partials[field][column][stripe]. A stripe is every
// `stripes`th row. A thread takes one column of one stripe, so that loads coalesce; with one column, a block takes a stripe.
// Running totals pass their `weight_so_far`. While it is zero they have no pivots, and the row in `pivot_key` gives them.
template <class TermCode>
__global__ void __launch_bounds__(256, 1) sum_term_columns(Rows rows, i64 width, i64 stripes, const double* constants,
                                                           const double* given_pivots, const double* weight_so_far,
                                                           const u64* pivot_key, u64* partials) {
  const i64 column = thread_in_grid() % width, stripe = thread_in_grid() / width;
  if (width > 1 && stripe >= stripes) return;
  rows.truth.data += column * rows.truth.column_stride;
  rows.prediction.data += column * rows.prediction.column_stride;
  i64 pivot_row = rows.count > 0 && is_kept(rows, 0) ? 0 : -1;
  if (weight_so_far && is_zero(*weight_so_far)) {
    given_pivots = nullptr;
    pivot_row = row_of_pivot_key(*pivot_key);
  }
  const Pivots<TermCode> pivots(given_pivots, column, rows, pivot_row, constants);
  Totals<TermCode, true> totals;
  bool usable = true;
  for (i64 at = stripe; at < rows.count; at += width > 1 ? stripes : threads_in_grid()) {
    if (!is_kept(rows, at)) continue;
    const Row row = load_row(rows, at);
    totals.w = load_weight(rows, at);
    usable &= is_finite(row.p - row.y) && is_usable_weight(totals.w);
    TermCode::add(row, true, constants, pivots.values, totals);
  }
  auto store = [&](int field, auto value, auto combine) {
    if (width == 1) store_partial(partials, field, value, combine);
    else partials[(field * width + column) * stripes + stripe] = bits_of(value);
  };
  totals.store_with(pivots.values, store);
  store(TermCode::FIELDS + TermCode::PIVOTS, i64(!usable), Greatest{});
}

template <class TermCode>
__global__ void __launch_bounds__(256, 2) sum_term_pieces(const i64* table, i64 pieces, Rows rows, const i64* order,
                                                          const double* constants, const double* given_pivots, u64* partials) {
  const Piece piece = piece_of_warp(table, pieces);
  const Pivots<TermCode> pivots(given_pivots, piece.segment, rows, piece.start < piece.stop ? order[piece.bin_start] : -1, constants);
  Totals<TermCode, true> totals;
  for (i64 at = piece.start + lane(); at < piece.stop; at += WARP) {
    totals.w = load_weight(rows, order[at]);
    TermCode::add(load_row(rows, order[at]), true, constants, pivots.values, totals);
  }
  totals.store_with(pivots.values, [&](int field, auto value, auto combine) { store_piece(partials, field, value, combine); });
}

template <class TermCode>
__global__ void __launch_bounds__(256, 2) write_term(Rows rows, const double* constants, double* values) {
  for (i64 at = thread_in_grid(); at < rows.count; at += threads_in_grid()) {
    Values row_terms = {0};
    if (is_kept(rows, at)) TermCode::add(load_row(rows, at), true, constants, nullptr, row_terms);
    values[at] = row_terms.values[0];
  }
}

// Each lane works out one row's terms, and then all lanes weigh each of those rows in their own resamples.
// More than QUAD fields at once would not fit in registers, so a launch takes those from `first` on.
template <class TermCode>
__global__ void __launch_bounds__(256, 1) resample_terms(const i64* table, i64 pieces, Draws draws, Rows rows,
                                                         const i64* order, const double* constants, const double* pivots,
                                                         int first, double* sums) {
  ResampledPiece piece;
  if (!take_piece(table, pieces, draws, piece)) return;
  const int fields = TermCode::FIELDS - first;
  double totals[QUAD][QUAD] = {};
  for (i64 base = piece.start; base < piece.stop; base += WARP) {
    const int present = int(Least{}(piece.stop - base, i64(WARP)));
    const i64 row = order[base + Least{}(lane(), present - 1)];
    const double weight = load_weight(rows, row);
    Values row_terms = {first};
    TermCode::add(load_row(rows, row), true, constants, pivots + piece.segment * TermCode::PIVOTS, row_terms);
    for (int source = 0; source < present; source++) {
      double drawn[QUAD];
      const i64 number = __shfl_sync(ALL_LANES, row, source);
      if (rows.weights.data) {
        draw(draws, piece.resample, number, __shfl_sync(ALL_LANES, weight, source), drawn);
      } else {  // a draw then costs one float64 instruction, its conversion
        u32 counts[QUAD] = {};
        add_draws(draws, piece.resample, number, 0, counts);
#pragma unroll
        for (int i = 0; i < QUAD; i++) drawn[i] = counts[i];
      }
#pragma unroll
      for (int k = 0; k < QUAD; k++) {
        if (k >= fields) continue;
        const double value = __shfl_sync(ALL_LANES, row_terms.values[k], source);
#pragma unroll
        for (int i = 0; i < QUAD; i++) totals[k][i] = fma(value, drawn[i], totals[k][i]);
      }
    }
  }
#pragma unroll
  for (int k = 0; k < QUAD; k++) {
#pragma unroll
    for (int i = 0; i < QUAD; i++) {
      if (k < fields) sums[index_of(draws, pieces, k, piece.resample + i, piece.index)] = totals[k][i];
    }
  }
}
