// Prepares rows for the sort: each becomes key << 1 | is_positive, in one of two halves (see keys.py).
// A warp takes `span_rows` consecutive rows and knows where they go, so the order is repeatable.

template <class BatchType, class Visit>
__device__ __forceinline__ void for_each_batch_in_span(const Rows& rows, i64 span_rows, Visit visit) {
  // Lanes past the last row carry on with empty batches, so that the warp can vote.
  i64 start = warp_in_grid() * span_rows, offset = lane() * QUAD;
  i64 stop = Least{}(start + span_rows, rows.count);
  for_each_batch<BatchType>(rows, start + offset, stop + offset, WARP * QUAD, visit);
}

template <class Key> __device__ __forceinline__ bool in_second_half(Keyed score) {
  return Key(score.key) >> (8 * sizeof(Key) - 1);
}

// Counts the kept rows, as counts[half][span].
template <class Key, class Scores>
__global__ void __launch_bounds__(256, 2) count_halves(Rows rows, i64 span_rows, i64* counts) {
  u32 kept = 0, second_half = 0;
  for_each_batch_in_span<Batch<Unread, Scores, false>>(rows, span_rows, [&](const auto& batch) {
    Keyed scores[QUAD];
    batch.prediction.keys(scores);
#pragma unroll
    for (int i = 0; i < QUAD; i++) {
      kept += batch.kept(i);
      second_half += batch.kept(i) && in_second_half<Key>(scores[i]);
    }
    return true;
  });
  kept = reduce_lanes(kept, Sum{});
  second_half = reduce_lanes(second_half, Sum{});
  if (lane() == 0) {
    counts[warp_in_grid()] = kept - second_half;
    counts[warps_in_grid() + warp_in_grid()] = second_half;
  }
}

// `starts` is the exclusive sum of `counts`, and then their total. The fields are TruthCheck's.
// If another stream changes the scores meanwhile, the counts are wrong; that is flagged as a bad row.
template <class Key, class Scores, bool WEIGHTED>
__global__ void __launch_bounds__(256, 2) pack_rows(Rows rows, i64 span_rows, i64 positive, const i64* starts, Key* packed,
                                                 double* packed_weights, u64* partials) {
  i64 first_cursor = starts[warp_in_grid()], second_cursor = starts[warps_in_grid() + warp_in_grid()];
  const i64 first_stop = starts[warp_in_grid() + 1], second_stop = starts[warps_in_grid() + warp_in_grid() + 1];
  const u32 earlier_lanes = (1u << lane()) - 1;
  TruthCheck check;
  for_each_batch_in_span<Batch<AnyType, Scores, WEIGHTED>>(rows, span_rows, [&](const auto& batch) {
    Label truth[QUAD];
    Keyed scores[QUAD];
    double weights[QUAD];
    batch.truth.labels(truth);
    batch.prediction.keys(scores);
    check.bad |= !batch.weights(weights);
#pragma unroll
    for (int i = 0; i < QUAD; i++) {
      bool second = in_second_half<Key>(scores[i]);
      u32 firsts = __ballot_sync(ALL_LANES, batch.kept(i) && !second);
      u32 seconds = __ballot_sync(ALL_LANES, batch.kept(i) && second);
      const i64 at = (second ? second_cursor : first_cursor) + __popc((second ? seconds : firsts) & earlier_lanes);
      if (batch.kept(i) && at < (second ? second_stop : first_stop)) {
        check.bad |= !scores[i].finite;
        packed[at] = Key(scores[i].key) << 1 | check.is_positive(truth[i], positive);
        if (WEIGHTED) packed_weights[at] = weights[i];
      }
      first_cursor += __popc(firsts);
      second_cursor += __popc(seconds);
    }
    return true;
  });
  check.bad |= first_cursor != first_stop || second_cursor != second_stop;
  check.store(partials);
}

template <class Value>
__global__ void __launch_bounds__(256, 2) gather_rows(const i64* order, i64 count, const Value* values, Value* gathered) {
  for (i64 row = thread_in_grid(); row < count; row += threads_in_grid()) gathered[row] = values[order[row]];
}
