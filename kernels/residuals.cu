// Sums over the residuals in one pass. The fields are those of `residual_sums_of` in protocol.py,
// then a flag for an unusable weight and the two pivots.

#include "pieces.cuh"

template <bool WEIGHTED> struct ResidualSums {
  double truth_pivot, error_pivot;
  double weight = 0, absolute = 0, squared = 0, absolute_relative = 0, squared_relative = 0, absolute_truth = 0;
  double truth_first = 0, truth_second = 0, error_first = 0, error_second = 0;
  u32 counted = 0, zero_truths = 0;
  u64 largest = 0;
  bool usable = true;

  template <class Values> __device__ __forceinline__ void pivot_on(const Rows& rows, i64 row) {
    truth_pivot = load_real<Values>(rows.truth, row);
    error_pivot = load_real<Values>(rows.prediction, row) - truth_pivot;
  }

  __device__ __forceinline__ void add(double w, const Residual& row) {
    add(w, row.truth, row.error, row.truth - truth_pivot + row.truth_rest);
  }

  __device__ __forceinline__ void add(double w, double y, double error, double truth_offset) {
    double size = fabs(error);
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
    error -= error_pivot;
    truth_first += w * truth_offset;
    truth_second = fma(w * truth_offset, truth_offset, truth_second);
    error_first += w * error;
    error_second = fma(w * error, error, error_second);
  }

  template <class Store> __device__ __forceinline__ void store_with(Store store) const {
    store(0, WEIGHTED ? weight : double(counted), Sum{});
    store(1, absolute, Sum{});
    store(2, squared, Sum{});
    store(3, absolute_relative, Sum{});
    store(4, squared_relative, Sum{});
    store(5, absolute_truth, Sum{});
    store(6, double(zero_truths), Sum{});
    store(7, largest, Greatest{});
    store(8, truth_first, Sum{});
    store(9, truth_second, Sum{});
    store(10, error_first, Sum{});
    store(11, error_second, Sum{});
    store(12, i64(!usable), Greatest{});
    store(13, truth_pivot, Least{});
    store(14, error_pivot, Least{});
  }
};

template <class Values, bool WEIGHTED>
__global__ void __launch_bounds__(256, 2) sum_residuals(Rows rows, bool has_pivots, double truth_pivot, double error_pivot,
                                                        u64* partials) {
  ResidualSums<WEIGHTED> sums = {truth_pivot, error_pivot};
  if (!has_pivots && rows.count > 0 && is_kept(rows, 0)) sums.template pivot_on<Values>(rows, 0);
  for_each_batch<Batch<Values, Values, WEIGHTED>>(rows, [&](const auto& batch) {
    double truth[QUAD], prediction[QUAD], weights[QUAD];
    batch.truth.reals(truth);
    batch.prediction.reals(prediction);
    sums.usable &= batch.weights(weights);
#pragma unroll
    for (int i = 0; i < QUAD; i++) {
      if (!batch.kept(i)) continue;
      if (is_any_type(Values{}) && has_wide_integers(rows)) sums.add(weights[i], load_residual(rows, batch.row + i));
      else sums.add(weights[i], truth[i], prediction[i] - truth[i], truth[i] - sums.truth_pivot);
    }
    return true;
  });
  sums.store_with([&](int field, auto value, auto combine) { store_partial(partials, field, value, combine); });
}

// `pivots` is [segment][truth, error]; if it is null, each segment's first row serves.
template <bool WEIGHTED>
__global__ void __launch_bounds__(256, 2) sum_residual_pieces(const i64* table, i64 pieces, Rows rows, const i64* order,
                                                              const double* pivots, u64* partials) {
  const Piece piece = own_piece(table, pieces);
  ResidualSums<WEIGHTED> sums = {pivots ? pivots[2 * piece.segment] : 0, pivots ? pivots[2 * piece.segment + 1] : 0};
  if (!pivots && piece.start < piece.stop) sums.template pivot_on<AnyType>(rows, order[piece.bin_start]);
  for (i64 at = piece.start + lane(); at < piece.stop; at += WARP) {
    const i64 row = order[at];
    sums.add(WEIGHTED ? load_weight(rows, row) : 1, load_residual(rows, row));
  }
  sums.store_with([&](int field, auto value, auto combine) { store_piece(partials, field, value, combine); });
}
