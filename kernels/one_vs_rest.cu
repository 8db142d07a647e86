// Counts the pairs that each class wins against the rest. Only each row's score of its true class is sorted, and
// every cell of the matrix is then looked up among the scores of its column's class.

constexpr int PLACE_BITS = 32;
constexpr int COLUMNS = 8;    // of a block; eight float32 fill one sector of memory
constexpr int SAMPLES = 512;  // of each class's sorted keys, in shared memory

__device__ __forceinline__ u64 load_key(const Column& row, i64 index) {
  return load_as<AnyType>(row, 0, index, [](auto value) { return key_of(value); }).key;
}

// Returns the first of `count` positions that `is_before` does not hold for.
template <class IsBefore> __device__ __forceinline__ u32 first_not(u32 count, IsBefore is_before) {
  u32 low = 0;
  while (count) {
    const u32 half = count / 2;
    const bool before = is_before(low + half);
    low += before ? half + 1 : 0;
    count = before ? count - half - 1 : half;
  }
  return low;
}

__global__ void __launch_bounds__(256, 2) write_true_keys(Rows rows, Planes planes, u64* keys) {
  for (i64 row = thread_in_grid(); row < rows.count; row += threads_in_grid()) {
    keys[row] = is_kept(rows, row) ? load_key(planes.at_row(rows.prediction, row), load_label<AnyType>(rows.truth, row).value) : 0;
  }
}

// Writes each row's class above its place in the order of the keys. A row that is not kept comes after all classes.
__global__ void __launch_bounds__(256, 2) write_places(Rows rows, i64 classes, const i64* order, u64* places) {
  for (i64 at = thread_in_grid(); at < rows.count; at += threads_in_grid()) {
    const i64 row = order[at];
    places[at] = u64(is_kept(rows, row) ? load_label<AnyType>(rows.truth, row).value : classes) << PLACE_BITS | u64(at);
  }
}

// With `places` sorted, writes the keys by class, and where each class starts.
__global__ void __launch_bounds__(256, 2) gather_keys(i64 count, i64 classes, const u64* places, const i64* order, const u64* keys,
                                                      u64* by_class, u64* starts) {
  for (i64 at = thread_in_grid(); at < count; at += threads_in_grid()) by_class[at] = keys[order[u32(places[at])]];
  for (i64 code = thread_in_grid(); code <= classes; code += threads_in_grid()) {
    starts[code] = first_not(u32(count), [&](u32 at) { return places[at] >> PLACE_BITS < u64(code); });
  }
}

// A block takes COLUMNS columns of one of `stripes` interleaved sets of rows. Neighbouring blocks take the same columns,
// so few classes' keys are in use at a time. `won` must be zeroed, and also counts each class's own rows.
__global__ void __launch_bounds__(256, 2) count_class_pairs(Rows rows, Planes planes, i64 stripes, const u64* by_class,
                                                            const u64* starts, u64* won) {
  const i64 column = blockIdx.x / stripes * COLUMNS + threadIdx.x % COLUMNS;
  const u32 member = threadIdx.x / COLUMNS, members = blockDim.x / COLUMNS;
  const bool is_column = column < planes.width;
  const u64* positives = by_class + (is_column ? starts[column] : 0);
  const u32 count = is_column ? u32(starts[column + 1] - starts[column]) : 0;

  // A sample is the last key of each whole run of `step`. The search ends in one run, which is a sector or two.
  const u32 step = count / SAMPLES + 1, samples = count / step;
  auto sample = [](u32 at) -> u64& { return shared_words[WARP + at * COLUMNS + threadIdx.x % COLUMNS]; };
  for (u32 at = member; at < samples; at += members) sample(at) = positives[(at + 1) * step - 1];
  __syncthreads();
  auto count_where = [&](auto holds) {
    const u32 start = step * first_not(samples, [&](u32 at) { return holds(sample(at)); });
    return start + first_not(Least{}(step - 1, count - start), [&](u32 at) { return holds(__ldg(positives + start + at)); });
  };

  u64 total = 0;
  for (i64 row = blockIdx.x % stripes * members + member; count && row < rows.count; row += stripes * members) {
    if (!is_kept(rows, row)) continue;
    const u64 key = load_key(planes.at_row(rows.prediction, row), column);
    const u32 lower = count_where([&](u64 positive) { return positive < key; });
    const bool has_ties = lower < count && __ldg(positives + lower) == key;
    total += u64(lower) + (has_ties ? count_where([&](u64 positive) { return positive <= key; }) : lower);
  }
  for (int distance = WARP / 2; distance >= COLUMNS; distance /= 2) total += __shfl_xor_sync(ALL_LANES, total, distance);
  if (lane() < COLUMNS && total) atomicAdd(won + column, total);
}
