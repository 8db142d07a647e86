// Counts the rows for each pair of true and predicted class. Every thread of a block must call it.

template <bool WEIGHTED> struct CellTypes { typedef u32 InBlock; typedef u64 InGrid; };
template <> struct CellTypes<true> { typedef double InBlock; typedef double InGrid; };

// `cells` is the matrix (if `dense`) or the margins tp, fp, fn, then one cell that flags rows with
// a label outside [low, low + classes) or an unusable weight. It must be zeroed.
// With `copies` above zero, a block counts in that many copies in shared memory, chosen by lane.
template <class Labels, bool WEIGHTED>
__device__ __forceinline__ void count_in_cells(const Rows& rows, i64 low, u32 classes, bool dense, u32 copies,
                                               typename CellTypes<WEIGHTED>::InGrid* cells) {
  typedef typename CellTypes<WEIGHTED>::InBlock Count;
  typedef typename CellTypes<WEIGHTED>::InGrid Total;
  Count* block_cells = reinterpret_cast<Count*>(shared_words + WARP);
  const u32 size = classes * (dense ? classes : 3);
  for (u32 cell = threadIdx.x; cell < size * copies; cell += blockDim.x) block_cells[cell] = 0;
  __syncthreads();

  auto add = [&](u32 cell, Count amount) {
    if (copies) atomicAdd(&block_cells[cell * copies + (threadIdx.x & (copies - 1))], amount);
    else atomicAdd(&cells[cell], Total(amount));
  };
  // A thread adds a run of rows in the same cell at once, so a crowded cell sees few atomics.
  u32 run_truth = 0, run_prediction = 0;
  Count run = 0;
  auto end_run = [&] {
    if (run == 0) return;
    bool missed = run_truth != run_prediction;
    add((dense ? run_truth : u32(missed)) * classes + run_prediction, run);
    if (!dense && missed) add(2 * classes + run_truth, run);
    run = 0;
  };

  bool usable = true;
  for_each_batch<Batch<Labels, Labels, WEIGHTED>>(rows, [&](const auto& batch) {
    Label truth[QUAD], prediction[QUAD];
    double weights[QUAD];
    batch.truth.labels(truth);
    batch.prediction.labels(prediction);
    usable = batch.weights(weights);
#pragma unroll
    for (int i = 0; i < QUAD; i++) {
      if (!batch.kept(i)) continue;
      u64 y = u64(truth[i].value) - u64(low), p = u64(prediction[i].value) - u64(low);
      usable &= y < classes && p < classes && truth[i].whole && prediction[i].whole;
      if (!usable) continue;
      if (u32(y) != run_truth || u32(p) != run_prediction) end_run();
      run_truth = y;
      run_prediction = p;
      run += WEIGHTED ? Count(weights[i]) : 1;
    }
    return usable;
  });
  end_run();

  if (__syncthreads_or(!usable)) {
    if (threadIdx.x == 0) atomicAdd(&cells[size], Total(1));
    return;
  }
  for (u32 cell = threadIdx.x; copies && cell < size; cell += blockDim.x) {
    Count total = 0;
    // Each lane starts at another copy, or all would read the same bank.
    for (u32 copy = 0; copy < copies; copy++) total += block_cells[cell * copies + ((copy + cell) & (copies - 1))];
    if (total != 0) atomicAdd(&cells[cell], Total(total));
  }
}
