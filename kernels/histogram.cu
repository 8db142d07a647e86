// Counts the rows for each pair of true and predicted class, or on either side of a threshold.

#include "histogram.cuh"

template <class Labels, bool WEIGHTED>
__global__ void __launch_bounds__(256, 2) count_classes(Rows rows, i64 low, u32 classes, bool dense, u32 copies,
                                                     typename CellTypes<WEIGHTED>::InGrid* cells) {
  count_in_cells<Labels, WEIGHTED>(rows, low, classes, dense, copies, cells);
}

// The fields are TruthCheck's, then tp, fp, fn and tn.
template <bool WEIGHTED>
__global__ void __launch_bounds__(256, 2) count_sides(Rows rows, i64 positive, u64 last_flagged_key, u64* partials) {
  typedef typename CellTypes<WEIGHTED>::InBlock Count;
  Count counts[4] = {};
  TruthCheck check;
  for_each_batch<Batch<AnyType, AnyType, WEIGHTED>>(rows, [&](const auto& batch) {
    Label truth[QUAD];
    Keyed scores[QUAD];
    double weights[QUAD];
    batch.truth.labels(truth);
    batch.prediction.keys(scores);
    check.bad |= !batch.weights(weights);
#pragma unroll
    for (int i = 0; i < QUAD; i++) {
      if (!batch.kept(i)) continue;
      check.bad |= !scores[i].finite;
      int cell = 2 * (scores[i].key > last_flagged_key) + !check.is_positive(truth[i], positive);
#pragma unroll
      for (int k = 0; k < 4; k++) counts[k] += k != cell ? 0 : WEIGHTED ? Count(weights[i]) : 1;
    }
    return true;
  });
  check.store(partials);
#pragma unroll
  for (int k = 0; k < 4; k++) store_partial(partials, 3 + k, double(counts[k]), Sum{});
}
