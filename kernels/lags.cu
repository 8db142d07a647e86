// Sums the squares of moving windows of a difference, for rows in time order. This gives its long-run variance.
// `centres` is [segment][mean, scale].

#include "pieces.cuh"

__global__ void __launch_bounds__(256, 2) square_windows(const i64* table, i64 pieces, Rows rows, const i64* order,
                                                         const double* centres, i64 lags, u64* partials) {
  const Piece piece = piece_of_warp(table, pieces);
  const double mean = centres[2 * piece.segment], scale = centres[2 * piece.segment + 1];
  auto squared_sum = [&](i64 start, i64 stop) {
    double sum = 0;
    for (i64 at = start; at < stop; at++) {
      const i64 row = order[at];
      const double difference = load_real<AnyType>(rows.prediction, row) - load_real<AnyType>(rows.truth, row);
      sum += load_weight(rows, row) * scale * (difference - mean);
    }
    return sum * sum;
  };
  double total = 0;
  for (i64 at = piece.start + lane(); at < piece.stop; at += WARP) {
    total += squared_sum(Greatest{}(at - lags, piece.bin_start), at + 1);
    if (at >= piece.bin_stop - lags) total += squared_sum(at, piece.bin_stop);
  }
  store_piece(partials, 0, total, Sum{});
}
