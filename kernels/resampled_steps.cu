// Sums the ranking metrics of many bootstrap resamples, each with its own running counts. The pieces are first
// totalled, then linked within their segments, then scanned.
// Count is u32 for rows without weights, since a GeForce card is slow at float64, and otherwise double.

#include "draws.cuh"
#include "steps.cuh"

enum { TP, FP, LAST_TP, LAST_FP, POSITIVES, NEGATIVES };  // the fields of `counts`

template <class Key> struct Numbered {
  const Key* rows;
  const double *numbers, *weights;
};

// Adds each row's drawn weights to `in_piece`, and calls at_step() after each step. All lanes read the same row.
template <class Key, class Count, class AtStep>
__device__ __forceinline__ void walk_drawn(const Numbered<Key>& sorted, const ResampledPiece& piece, const Draws& draws,
                                           Point<Count> (&in_piece)[QUAD], AtStep at_step) {
  for (i64 at = piece.start; at < piece.stop; at++) {
    const Key row = __ldg(sorted.rows + at);
    const u64 number = u64(__ldg(sorted.numbers + at));
    Count drawn[QUAD] = {};
    if constexpr (sizeof(Count) == 4) add_draws(draws, piece.resample, number, 0, drawn);
    else draw(draws, piece.resample, number, sorted.weights ? __ldg(sorted.weights + at) : 1, drawn);
#pragma unroll
    for (int i = 0; i < QUAD; i++) {
      if (row & 1) in_piece[i].tp += drawn[i];
      else in_piece[i].fp += drawn[i];
    }
    if (at + 1 == piece.bin_stop || (row ^ __ldg(sorted.rows + at + 1)) > 1) at_step();  // only the last row of a tie is a step
  }
}

// Totals each piece. Its counts at the last step are negative if it has no step.
template <class Key, class Count>
__global__ void __launch_bounds__(256, 2) total_drawn(const i64* table, i64 pieces, Draws draws, Numbered<Key> sorted, double* counts) {
  ResampledPiece piece;
  if (!take_piece(table, pieces, draws, piece)) return;
  Point<Count> in_piece[QUAD] = {}, last[QUAD] = {};
  bool has_step = false;
  walk_drawn(sorted, piece, draws, in_piece, [&] {
    has_step = true;
#pragma unroll
    for (int i = 0; i < QUAD; i++) last[i] = in_piece[i];
  });
#pragma unroll
  for (int i = 0; i < QUAD; i++) {
    auto field = [&](int index) -> double& { return counts[index_of(draws, pieces, index, piece.resample + i, piece.index)]; };
    field(TP) = in_piece[i].tp, field(FP) = in_piece[i].fp;
    field(LAST_TP) = has_step ? last[i].tp : -1.0, field(LAST_FP) = has_step ? last[i].fp : -1.0;
  }
}

// Turns each piece's own counts into those that it starts from. `edges` has each segment's first piece, then `pieces`.
__global__ void __launch_bounds__(256, 2) link_drawn(const i64* edges, i64 segments, Draws draws, double* counts) {
  const i64 segment = thread_in_grid() % segments, resample = thread_in_grid() / segments;
  if (resample >= draws.resamples) return;
  auto field = [&](int index, i64 piece) -> double& { return counts[index_of(draws, edges[segments], index, resample, piece)]; };
  Point<double> before = {}, last = {};
  for (i64 piece = edges[segment]; piece < edges[segment + 1]; piece++) {
    const Point<double> in_piece = {field(TP, piece), field(FP, piece)}, last_in_piece = {field(LAST_TP, piece), field(LAST_FP, piece)};
    field(TP, piece) = before.tp, field(FP, piece) = before.fp, field(LAST_TP, piece) = last.tp, field(LAST_FP, piece) = last.fp;
    if (last_in_piece.tp >= 0) last = {before.tp + last_in_piece.tp, before.fp + last_in_piece.fp};
    before = {before.tp + in_piece.tp, before.fp + in_piece.fp};
  }
  for (i64 piece = edges[segment]; piece < edges[segment + 1]; piece++) {
    field(POSITIVES, piece) = before.tp, field(NEGATIVES, piece) = before.fp;
  }
}

// The fields of `sums` are those of `SegmentRanking._resample`. `scales` is [segment][tp, fp].
template <class Key, class Count>
__global__ void __launch_bounds__(256, 1) sum_drawn(const i64* table, i64 pieces, Draws draws, Numbered<Key> sorted, const double* counts,
                                                    const double* scales, bool area_only, double max_fpr, double* sums) {
  ResampledPiece piece;
  if (!take_piece(table, pieces, draws, piece)) return;
  const double tp_scale = scales[2 * piece.segment], fp_scale = scales[2 * piece.segment + 1];
  Point<Count> in_piece[QUAD] = {}, before[QUAD], last[QUAD];
  StepSums<Count> steps[QUAD];
  double area_until[QUAD] = {};
#pragma unroll
  for (int i = 0; i < QUAD; i++) {
    auto field = [&](int index) { return Count(counts[index_of(draws, pieces, index, piece.resample + i, piece.index)]); };
    before[i] = {field(TP), field(FP)}, last[i] = {field(LAST_TP), field(LAST_FP)};
    steps[i] = {field(POSITIVES), field(NEGATIVES), tp_scale, fp_scale};
  }
  walk_drawn(sorted, piece, draws, in_piece, [&] {
#pragma unroll
    for (int i = 0; i < QUAD; i++) {
      const Point<Count> now = {before[i].tp + in_piece[i].tp, before[i].fp + in_piece[i].fp};
      if (area_only) {
        steps[i].area += area_of_step(now, last[i], tp_scale, fp_scale);
      } else {
        steps[i].add(now, last[i]);
        area_until[i] += area_of_step_until(now, last[i], max_fpr * steps[i].negatives, tp_scale, fp_scale);
      }
      last[i] = now;
    }
  });
  const double scale = sizeof(Count) == 4 ? tp_scale * fp_scale : 1;  // products of integers are still unscaled
#pragma unroll
  for (int i = 0; i < QUAD; i++) {
    auto field = [&](int index) -> double& { return sums[index_of(draws, pieces, index, piece.resample + i, piece.index)]; };
    field(0) = in_piece[i].tp, field(1) = in_piece[i].fp, field(2) = steps[i].area * scale;
    field(3) = steps[i].precision, field(4) = steps[i].widest_gap * scale, field(5) = area_until[i];
  }
}
