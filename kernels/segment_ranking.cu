// Scans sorted rows that are grouped by segment. Each piece is walked as a span of its own bin.

#include "pieces.cuh"
#include "steps.cuh"

template <class Key> __device__ __forceinline__ Sorted<Key> rest_of_bin(const Piece& piece, const Key* rows, const double* weights) {
  const i64 count = piece.bin_stop - piece.start;
  return {rows + piece.start, weights ? weights + piece.start : nullptr, count, count, piece.stop - piece.start};
}

template <class Key>
__global__ void __launch_bounds__(256, 2) total_pieces(const i64* table, i64 pieces, const Key* rows, const double* weights, u64* totals) {
  const Sorted<Key> sorted = rest_of_bin(own_piece(table, pieces), rows, weights);
  store_state(walk_span(sorted, 0, SpanState<double>{}, [](auto...) {}), reinterpret_cast<double*>(totals));
}

// `of_segment` and the fields are those of `SegmentRanking._scan`.
template <class Key>
__global__ void __launch_bounds__(256, 1) sum_pieces(const i64* table, i64 pieces, const Key* rows, const double* weights,
                                                     const double* starts, const double* of_segment, i64 segments, u64* partials) {
  const Piece piece = own_piece(table, pieces);
  auto field = [&](int index) { return of_segment[index * segments + piece.segment]; };
  StepSums<double> sums = {field(0), field(1), field(2), field(3)};
  const double fp_limit = field(4);
  double area_until = 0;
  const SpanState<double> start = load_state<double>(starts, Least{}(warp_in_grid(), pieces - 1), pieces);
  walk_span(rest_of_bin(piece, rows, weights), 0, start, [&](auto now, auto previous, auto...) {
    sums.add(now, previous);
    area_until += area_of_step_until(now, previous, fp_limit, sums.tp_scale, sums.fp_scale);
  });
  store_piece(partials, 0, sums.area, Sum{});
  store_piece(partials, 1, sums.precision, Sum{});
  store_piece(partials, 2, sums.widest_gap, Greatest{});
  store_piece(partials, 3, area_until, Sum{});
}
