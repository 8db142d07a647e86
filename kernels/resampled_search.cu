// Finds the best step of many bootstrap resamples. The pieces are totalled and linked as they are for the sums.

#include "resampled_steps.cu"
#include "programs.cuh"

// `winners` gets what `Leader::store` writes for each resample and piece, without a key.
template <class Key, class Count>
__global__ void __launch_bounds__(256, 1) search_drawn(const i64* table, i64 pieces, Draws draws, Numbered<Key> sorted, const double* counts,
                                                       Program program, u64* winners) {
  ResampledPiece piece;
  if (!take_piece(table, pieces, draws, piece)) return;
  Point<Count> in_piece[QUAD] = {}, before[QUAD];
  Point<double> totals[QUAD];
  Leader<Count> best[QUAD];
#pragma unroll
  for (int i = 0; i < QUAD; i++) {
    auto field = [&](int index) { return counts[index_of(draws, pieces, index, piece.resample + i, piece.index)]; };
    before[i] = {Count(field(TP)), Count(field(FP))}, totals[i] = {field(POSITIVES), field(NEGATIVES)};
  }
  walk_drawn(sorted, piece, draws, in_piece, [&] {
#pragma unroll
    for (int i = 0; i < QUAD; i++) {
      best[i].take(program, {before[i].tp + in_piece[i].tp, before[i].fp + in_piece[i].fp}, totals[i].tp, totals[i].fp);
    }
  });
#pragma unroll
  for (int i = 0; i < QUAD; i++) {
    best[i].store(winners + index_of(draws, pieces, 0, piece.resample + i, piece.index), draws.resamples * pieces, 0);
  }
}
