// The terms that each row adds to a tally: as a column, or summed in every resample.

#include "draws.cuh"
#include "probabilities.cuh"

// As `RowTerm` in protocol.py.
enum {
  ONE, ABSOLUTE, SQUARED, RELATIVE, SQUARED_RELATIVE, ABSOLUTE_TRUTH, TRUTH_OFFSET, SQUARED_TRUTH_OFFSET, ERROR_OFFSET,
  SQUARED_ERROR_OFFSET, PREDICTION, HIT, MISS, LOG_LOSS, BRIER, BIN, SCALED_SQUARE
};

struct Terms {
  i64 width, bins;
  double parameter;
  int count, kinds[QUAD];
};

__device__ __forceinline__ double term_of(int term, const Terms& terms, const Rows& rows, i64 row, double truth_pivot,
                                          double error_pivot) {
  const Residual residual = load_residual(rows, row);
  const double y = residual.truth, p = load_real<AnyType>(rows.prediction, row), size = fabs(residual.error);
  auto square = [](double value) { return value * value; };
  switch (term) {
    case ABSOLUTE: return size;
    case SQUARED: return square(size);
    case RELATIVE: return is_zero(y) ? 0 : size / fabs(y);
    case SQUARED_RELATIVE: return is_zero(y) ? 0 : square(size / fabs(y));
    case ABSOLUTE_TRUTH: return fabs(y);
    case TRUTH_OFFSET: return y - truth_pivot + residual.truth_rest;
    case SQUARED_TRUTH_OFFSET: return square(y - truth_pivot + residual.truth_rest);
    case ERROR_OFFSET: return residual.error - error_pivot;
    case SQUARED_ERROR_OFFSET: return square(residual.error - error_pivot);
    case PREDICTION: return p;
    case HIT: return y == p;
    case MISS: return y != p;
    case LOG_LOSS: return log_loss_of_row(rows, row, terms.width, i64(y), terms.parameter);
    case BRIER: return brier_of_row(rows, row, terms.width, i64(y));
    case BIN: return bin_of(p, rows.prediction, int(terms.bins), 1.0 / terms.bins);
    case SCALED_SQUARE: return Greatest{}(square(y * terms.parameter), 0x1p-1022);
    default: return 1;
  }
}

__global__ void __launch_bounds__(256, 2) write_terms(Rows rows, Terms terms, double* values) {
  for (i64 row = thread_in_grid(); row < rows.count; row += threads_in_grid()) {
    values[row] = is_kept(rows, row) ? term_of(terms.kinds[0], terms, rows, row, 0, 0) : 0;
  }
}

// Each lane works out one row's terms, and then all lanes weigh each of those rows in their own resamples.
// `pivots` is [segment][truth, error].
__global__ void __launch_bounds__(256, 1) resample_terms(const i64* table, i64 pieces, Draws draws, Rows rows, const i64* order,
                                                         Terms terms, const double* pivots, double* sums) {
  ResampledPiece piece;
  if (!take_piece(table, pieces, draws, piece)) return;
  double totals[QUAD][QUAD] = {};
  for (i64 base = piece.start; base < piece.stop; base += WARP) {
    const int present = int(Least{}(piece.stop - base, i64(WARP)));
    const i64 row = order[base + Least{}(lane(), present - 1)];
    const double weight = load_weight(rows, row);
    double values[QUAD] = {};
#pragma unroll
    for (int k = 0; k < QUAD; k++) {
      if (k < terms.count) values[k] = term_of(terms.kinds[k], terms, rows, row, pivots[2 * piece.segment], pivots[2 * piece.segment + 1]);
    }
    for (int source = 0; source < present; source++) {
      double drawn[QUAD];
      const i64 number = __shfl_sync(ALL_LANES, row, source);
      draw(draws, piece.resample, number, __shfl_sync(ALL_LANES, weight, source), drawn);
#pragma unroll
      for (int k = 0; k < QUAD; k++) {
        if (k >= terms.count) continue;
        const double value = __shfl_sync(ALL_LANES, values[k], source);
#pragma unroll
        for (int i = 0; i < QUAD; i++) totals[k][i] = fma(value, drawn[i], totals[k][i]);
      }
    }
  }
#pragma unroll
  for (int k = 0; k < QUAD; k++) {
#pragma unroll
    for (int i = 0; i < QUAD; i++) {
      if (k < terms.count) sums[place_of(draws, pieces, k, piece.resample + i, piece.index)] = totals[k][i];
    }
  }
}
