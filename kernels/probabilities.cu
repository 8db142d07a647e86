// Sums the log loss, the Brier score and the calibration bins of predicted probabilities.
// Most cards are slow at float64, so probabilities are compared by their bits, which are in the same order.

constexpr int EDGES = 16;  // of one launch's bins; gpueval/backends/cuda/probabilities.py leaves room for them

__device__ __forceinline__ double clipped(double chance, double lowest, double highest) {
  return __longlong_as_double(Least{}(Greatest{}(bits_of(chance), bits_of(lowest)), bits_of(highest)));
}

// Sums -log(chance) over a thread's rows by multiplying the chances, since a logarithm costs as much as 30 products.
// A product rounds by 2^-53, which would swamp the loss of a nearly certain row. So those rows have a product of their
// own, held as its distance below 1. A thread has at most 2^12 rows, so that product stays above 1/e.
struct LossOfProduct {
  static constexpr double NEARLY_CERTAIN = 1 - 0x1p-12, LN_2 = 0.6931471805599453094;
  static constexpr u64 SHIFT = 512;  // the product is scaled up by 2^SHIFT before it can underflow

  double product = 1, below_one = 0;
  int shifts = 0;

  __device__ __forceinline__ void add(double chance) {
    const bool is_near = bits_of(chance) > bits_of(NEARLY_CERTAIN);
    const double next = fma(is_near ? below_one : product, chance, is_near ? 1 - chance : 0);  // one instruction for either
    below_one = is_near ? next : below_one;
    product = is_near ? product : next;
    const bool is_small = bits_of(product) < (1023 - SHIFT) << 52;
    product = __longlong_as_double(bits_of(product) + (is_small ? SHIFT << 52 : 0));
    shifts += is_small;
  }

  __device__ __forceinline__ double total() const { return shifts * (SHIFT * LN_2) - log(product) - log1p(-below_one); }
};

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

// The fields are TruthCheck's, `LossSums`, then negatives, positives and probability for each of the
// `window` bins from `first_bin` on. Each thread has its own bins in shared memory: float atomics would
// make the sums depend on timing. Without weights, the negatives and the positives are counted as integers.
template <bool WEIGHTED>
__global__ void __launch_bounds__(128, 4) bin_probabilities(Rows rows, i64 positive, const double* given_edges, int bins, int first_bin,
                                                         int window, double lowest_chance, double highest_chance, u64* partials) {
  i64* edges = reinterpret_cast<i64*>(shared_words + WARP);
  auto thread_word = [](int field) -> u64& { return shared_words[WARP + EDGES + field * blockDim.x + threadIdx.x]; };
  auto add_to = [&](int field, double value) { thread_word(field) = bits_of(__longlong_as_double(thread_word(field)) + value); };
  for (int field = 0; field < 3 * window; field++) thread_word(field) = 0;
  if (threadIdx.x < EDGES) edges[threadIdx.x] = edge_below(i64(first_bin) + threadIdx.x, given_edges, bins);
  __syncthreads();

  const int spare_bits = spare_bits_of(rows.prediction.type);
  double weight = 0, log_loss = 0, brier = 0;
  u32 count = 0;
  LossOfProduct unweighted_loss;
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
      if (first_bin == 0) {
        const double rest = 1 - p, miss = is_positive ? rest : p;
        const double chance = clipped(is_positive ? p : rest, lowest_chance, highest_chance);
        brier = fma(w * miss, miss, brier);
        if (WEIGHTED) {
          weight += w;
          log_loss -= w * log(chance);
        } else {
          count++;
          unweighted_loss.add(chance);
        }
      }
      const int bin = bin_of(p, spare_bits, edges);
      if (bin < 0 || bin >= window) continue;
      if (WEIGHTED) add_to(is_positive * window + bin, w);
      else thread_word(is_positive * window + bin)++;
      add_to(2 * window + bin, w * p);
    }
    return true;
  });
  check.store(partials);
  store_partial(partials, 3, WEIGHTED ? weight : double(count), Sum{});
  store_partial(partials, 4, WEIGHTED ? log_loss : unweighted_loss.total(), Sum{});
  store_partial(partials, 5, brier, Sum{});
  for (int field = 0; field < 3 * window; field++) {
    const u64 word = thread_word(field);
    store_partial(partials, 6 + field, WEIGHTED || field >= 2 * window ? __longlong_as_double(word) : double(word), Sum{});
  }
}
