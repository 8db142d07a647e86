// Sums the ranking metrics of each segment, from sorted rows that are grouped by segment.
// Each piece is walked as a span of its bin.

#include "pieces.cuh"
#include "steps.cuh"
#include "programs.cuh"

template <class Key> __device__ __forceinline__ Sorted<Key> rest_of_bin(const Piece& piece, const Key* rows, const double* weights) {
  const i64 count = piece.bin_stop - piece.start;
  return {rows + piece.start, weights ? weights + piece.start : nullptr, count, count, piece.stop - piece.start};
}

template <class Key>
__global__ void __launch_bounds__(256, 2) total_pieces(const i64* table, i64 pieces, const Key* rows, const double* weights, u64* totals) {
  const Sorted<Key> sorted = rest_of_bin(piece_of_warp(table, pieces), rows, weights);
  store_state(for_each_turn<double>(sorted, 0, [](const auto&) {}), reinterpret_cast<double*>(totals));
}

// `of_segment` and the fields are those of `SegmentRanking._scan`.
template <class Key>
__global__ void __launch_bounds__(256, 1) sum_pieces(const i64* table, i64 pieces, const Key* rows, const double* weights,
                                                     const double* starts, const double* of_segment, i64 segments, u64* partials) {
  const Piece piece = piece_of_warp(table, pieces);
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

// Writes the counts at each step. Each segment's steps come after an entry of zero.
template <class Key>
__global__ void __launch_bounds__(256, 2) write_piece_steps(const i64* table, i64 pieces, const Key* rows, const double* weights,
                                                            const double* starts, double* tp, double* fp) {
  if (warp_in_grid() >= pieces) return;
  walk_span(rest_of_bin(piece_of_warp(table, pieces), rows, weights), 0, load_state<double>(starts, warp_in_grid(), pieces),
            [&](auto now, auto, i64 step, auto...) { tp[step + 1] = now.tp, fp[step + 1] = now.fp; });
}

// Writes the values of `SegmentRanking.placements`. `totals` is [segment][positives, negatives].
template <class Key>
__global__ void __launch_bounds__(256, 2) place_rows(const i64* table, i64 pieces, const Key* rows, const double* numbers,
                                                     const double* starts, const double* tp, const double* fp, const double* totals,
                                                     double* placements) {
  if (warp_in_grid() >= pieces) return;
  const Piece piece = piece_of_warp(table, pieces);
  i64 steps = load_state<double>(starts, warp_in_grid(), pieces).steps;
  for (i64 base = piece.start; base < piece.stop; base += WARP) {
    const i64 at = base + lane();
    const u32 ends = __ballot_sync(ALL_LANES, at < piece.stop && (at + 1 == piece.bin_stop || (rows[at] ^ rows[at + 1]) > 1));
    if (at < piece.stop) {
      const i64 step = steps + __popc(ends & ((1u << lane()) - 1)), is_positive = rows[at] & 1;
      const double *others = is_positive ? fp : tp, total = totals[2 * piece.segment + is_positive];
      // The mean of the counts before and after the row's step gives half of the rows that it ties with.
      const double above = total > 0 ? (others[step] / 2 + others[step + 1] / 2) / total : 0;
      placements[i64(numbers[at])] = is_positive ? 1 - above : above;
    }
    steps += __popc(ends);
  }
}

// `totals` and the fields of `winners` are those of `SegmentRanking._search`.
template <class Key>
__global__ void __launch_bounds__(256, 1) search_pieces(const i64* table, i64 pieces, const Key* rows, const double* weights,
                                                        const double* starts, const double* totals, i64 segments, Program program,
                                                        u64* winners) {
  const i64 at = warp_in_grid();
  if (at >= pieces) return;
  const Piece piece = piece_at(table, pieces, at);
  const double positives = totals[piece.segment], negatives = totals[segments + piece.segment];
  Leader<double> best;
  i64 best_row = NO_ROW;
  Key best_key = 0;
  walk_span(rest_of_bin(piece, rows, weights), 0, load_state<double>(starts, at, pieces), [&](auto now, auto, i64, i64 row, Key key) {
    if (best.take(program, now, positives, negatives)) best_row = row, best_key = key;
  });
  if (best.leads_warp(best_row)) best.store(winners + at, pieces, best_key);
}
