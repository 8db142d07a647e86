// Prepares rows for the sort: each becomes key << 1 | is_positive, in one of two halves (see keys.py).
// A warp takes `span_rows` consecutive rows.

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

struct Halves { u32 firsts, seconds; };

// Returns how many of the batch's kept rows belong in each half.
template <class Key, class BatchType>
__device__ __forceinline__ Halves halves_of(const BatchType& batch, const Keyed (&scores)[QUAD]) {
  u32 kept = 0, seconds = 0;
#pragma unroll
  for (int i = 0; i < QUAD; i++) {
    kept += batch.kept(i);
    seconds += batch.kept(i) && in_second_half<Key>(scores[i]);
  }
  return {kept - seconds, seconds};
}

// Counts the kept rows, as counts[half][span].
template <class Key, class Scores>
__global__ void __launch_bounds__(256, 2) count_halves(Rows rows, i64 span_rows, i64* counts) {
  u32 firsts = 0, seconds = 0;
  for_each_batch_in_span<Batch<Unread, Scores, false>>(rows, span_rows, [&](const auto& batch) {
    Keyed scores[QUAD];
    batch.prediction.keys(scores);
    const Halves own = halves_of<Key>(batch, scores);
    firsts += own.firsts, seconds += own.seconds;
    return true;
  });
  firsts = reduce_lanes(firsts, Sum{});
  seconds = reduce_lanes(seconds, Sum{});
  if (lane() == 0) {
    counts[warp_in_grid()] = firsts;
    counts[warps_in_grid() + warp_in_grid()] = seconds;
  }
}

// Gives a warp its places among the packed rows, in one of two ways.
// - With `starts`, the exclusive sum of the counts of `count_halves` and then their total, rows keep their order.
// - Otherwise warps claim places as they come, from two counters that start at zero: the first half fills up from the
//   front and the second from the back. That needs no count, but the order is arbitrary and all rows must be kept.
struct Places {
  i64 next[2] = {}, stop[2] = {};
  u64* claimed;
  i64 count;

  __device__ __forceinline__ Places(const i64* starts, u64* claimed, i64 count) : claimed(claimed), count(count) {
    if (claimed) return;
#pragma unroll
    for (int half = 0; half < 2; half++) {
      next[half] = starts[half * warps_in_grid() + warp_in_grid()];
      stop[half] = starts[half * warps_in_grid() + warp_in_grid() + 1];
    }
  }

  // Makes room for the warp's rows, given how many of each half this lane has.
  __device__ __forceinline__ void reserve(Halves own) {
    if (!claimed) return;
    const u32 both = reduce_lanes(own.firsts | own.seconds << 16, Sum{}), firsts = both & 0xffff, seconds = both >> 16;
    // The lanes 0 and 1 claim for one half each, so the warp waits only once.
    const u64 wanted = lane() == 0 ? firsts : lane() == 1 ? seconds : 0;
    const i64 taken = wanted ? atomicAdd(claimed + lane(), wanted) : 0;
    next[0] = __shfl_sync(ALL_LANES, taken, 0), stop[0] = next[0] + firsts;
    stop[1] = count - __shfl_sync(ALL_LANES, taken, 1), next[1] = stop[1] - seconds;
  }

  // Every lane offers a row. This returns its place, or -1 if it is not kept or its half is full.
  __device__ __forceinline__ i64 take(bool kept, bool second) {
    const u32 firsts = __ballot_sync(ALL_LANES, kept && !second), seconds = __ballot_sync(ALL_LANES, kept && second);
    const i64 at = (second ? next[1] : next[0]) + __popc((second ? seconds : firsts) & ((1u << lane()) - 1));
    next[0] += __popc(firsts), next[1] += __popc(seconds);
    return kept && at < (second ? stop[1] : stop[0]) ? at : -1;
  }

  __device__ __forceinline__ bool are_filled() const { return next[0] == stop[0] && next[1] == stop[1]; }
};

// If Word is wider than Key, its low half takes the bits of the row's weight, which then needs no gather after the sort.
// The fields are TruthCheck's, and then the number of rows in the first half.
// If another stream changes the scores after `count_halves`, its counts are wrong; that is flagged as a bad row.
template <class Key, class Scores, bool WEIGHTED, class Word>
__global__ void __launch_bounds__(256, 2) pack_rows(Rows rows, i64 span_rows, i64 positive, const i64* starts, u64* claimed,
                                                 Word* packed, double* packed_weights, u64* partials) {
  constexpr bool HOLDS_WEIGHT = sizeof(Word) > sizeof(Key);
  Places places(starts, claimed, rows.count);
  TruthCheck check;
  u32 first_half = 0;
  for_each_batch_in_span<Batch<AnyType, Scores, WEIGHTED>>(rows, span_rows, [&](const auto& batch) {
    Keyed scores[QUAD];
    batch.prediction.keys(scores);
    const Halves own = halves_of<Key>(batch, scores);
    places.reserve(own);
    first_half += own.firsts;

    Label truth[QUAD];
    double weights[QUAD];
    [[maybe_unused]] u32 weight_bits[QUAD];
    batch.truth.labels(truth);
    check.bad |= !batch.weights(weights);
    if constexpr (HOLDS_WEIGHT) batch.raw_weights.decode(weight_bits, [](auto weight) { return u32(weight.bits); });
#pragma unroll
    for (int i = 0; i < QUAD; i++) {
      const i64 at = places.take(batch.kept(i), in_second_half<Key>(scores[i]));
      if (at < 0) continue;
      check.bad |= !scores[i].finite;
      Word word = Key(scores[i].key) << 1 | check.is_positive(truth[i], positive);
      if constexpr (HOLDS_WEIGHT) word = word << 32 | weight_bits[i];
      else if (WEIGHTED) packed_weights[at] = weights[i];
      packed[at] = word;
    }
    return true;
  });
  check.bad |= !places.are_filled();
  check.store(partials);
  store_partial(partials, 3, i64(first_half), Sum{});
}

// Splits the words that hold a weight into packed rows and float64 weights. `type` is the code of the weights' own type.
__global__ void __launch_bounds__(256, 2) split_words(const u64* words, i64 count, int type, u32* rows, double* weights) {
  with_type(AnyType{}, type, [&](auto stored) {
    for (i64 row = thread_in_grid(); row < count; row += threads_in_grid()) {
      const u64 word = __ldg(words + row);
      rows[row] = u32(word >> 32);
      weights[row] = real_of(from_bits<decltype(stored)>(u32(word)));
    }
  });
}

template <class Value>
__global__ void __launch_bounds__(256, 2) gather_rows(const i64* order, i64 count, const Value* values, Value* gathered) {
  for (i64 row = thread_in_grid(); row < count; row += threads_in_grid()) gathered[row] = values[order[row]];
}
