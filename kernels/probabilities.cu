// Counts predicted probabilities in the bins of a calibration curve, and sums terms on the way.
// Most cards are slow at float64, so probabilities are compared by their bits, which are in the same order.

#include "terms.cuh"

constexpr int EDGES = 16;  // of one launch's bins; gpueval/backends/cuda/probabilities.py leaves room for them

// Returns the bits that a probability must exceed to be in this bin or a higher one.
// Unless they are given, the edges are multiples of 1 / bins, as numpy's linspace rounds them. Each belongs to the bin below.
__device__ __forceinline__ i64 edge_below(i64 bin, const double* given, int bins) {
  return bin == 0 ? -1 : bin >= bins ? I64_MAX : i64(bits_of(given ? given[bin - 1] : bin * (1.0 / bins)));
}

// Returns the last of the edges that p is above, or -1. The edges count as rounded to the scores' type, so p is first
// moved to the least float64 that rounds to it.
__device__ __forceinline__ int bin_of(double p, int spare_bits, const i64* edges) {
  i64 bits = bits_of(p);
  if (spare_bits && bits) bits += (bits >> spare_bits & 1) - (1LL << (spare_bits - 1));
  int bin = 0;
#pragma unroll
  for (int half = EDGES / 2; half; half /= 2) bin += bits > edges[bin + half] ? half : 0;
  return bits > edges[0] ? bin : -1;
}

// The fields are TruthCheck's, the terms', then negatives, positives and probability for each of the
// `window` bins from `first_bin` on. Each thread has its own bins in shared memory: float atomics would
// make the sums depend on timing. Without weights, the negatives and the positives are counted as integers.
template <class TermCode, bool WEIGHTED>
__global__ void __launch_bounds__(128, 4) bin_probabilities(Rows rows, i64 positive, const double* constants, const double* given_edges,
                                                            int bins, int first_bin, int window, u64* partials) {
  i64* edges = reinterpret_cast<i64*>(shared_words + WARP);
  auto thread_word = [](int field) -> u64& { return shared_words[WARP + EDGES + field * blockDim.x + threadIdx.x]; };
  auto add_to = [&](int field, double value) { thread_word(field) = bits_of(__longlong_as_double(thread_word(field)) + value); };
  for (int field = 0; field < 3 * window; field++) thread_word(field) = 0;
  if (threadIdx.x < EDGES) edges[threadIdx.x] = edge_below(i64(first_bin) + threadIdx.x, given_edges, bins);
  __syncthreads();

  const int spare_bits = spare_bits_of(rows.prediction.type);
  Totals<TermCode, WEIGHTED> totals;
  TruthCheck check;
  for_each_batch<Batch<AnyType, AnyType, WEIGHTED>>(rows, [&](const auto& batch) {
    Label truth[QUAD];
    double probabilities[QUAD], weights[QUAD];
    batch.truth.labels(truth);
    batch.prediction.reals(probabilities);
    check.bad |= !batch.weights(weights);
#pragma unroll
    for (int i = 0; i < QUAD; i++) {
      if (!batch.kept(i)) continue;
      const double w = weights[i], p = is_zero(probabilities[i]) ? 0 : probabilities[i];  // -0 has the wrong bits
      const bool is_positive = check.is_positive(truth[i], positive);
      if (bits_of(p) > bits_of(1.0)) {
        check.bad = true;
        continue;
      }
      totals.w = w;
      if (first_bin == 0) TermCode::add(Row{is_positive ? 1.0 : 0.0, p, 0, 0}, false, constants, nullptr, totals);
      if (window == 0) continue;
      const int bin = bin_of(p, spare_bits, edges);
      if (bin < 0 || bin >= window) continue;
      if (WEIGHTED) add_to(is_positive * window + bin, w);
      else thread_word(is_positive * window + bin)++;
      add_to(2 * window + bin, w * p);
    }
    return true;
  });
  check.store(partials);
  totals.store_with(nullptr, [&](int field, auto value, auto combine) { store_partial(partials, 3 + field, value, combine); });
  for (int field = 0; field < 3 * window; field++) {
    const u64 word = thread_word(field);
    const double total = WEIGHTED || field >= 2 * window ? __longlong_as_double(word) : double(word);
    store_partial(partials, 3 + TermCode::FIELDS + field, total, Sum{});
  }
}
