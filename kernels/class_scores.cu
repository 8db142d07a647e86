// Scores a matrix of probabilities or logits that has a column for each class.
// A first look at a row finds the best class other than the true one. A second sums the others' probabilities, or
// their exponentials relative to that best one. Leaving the true class out keeps a loss near zero accurate.

#include "float_pairs.cuh"
#include "status.cuh"

constexpr int MOST_TOP_KS = 16, EDGES = 9;
constexpr int CHUNK = 8;  // the number of scores that a lane loads before it needs the first

// This matches `_REQUEST` in gpueval/backends/cuda/class_scores.py.
struct Request {
  double clip, tolerance;
  u64 edge_bits[EDGES];
  i32 top_ks[MOST_TOP_KS];
  i32 top_k_count, has_edges, logits, losses, brier, probabilities_only;
  i32 lanes;  // the number of neighbouring lanes that share a row, so that its loads coalesce
  i32 batch;
};

__device__ __forceinline__ u32 float32_bits(Float32 value) { return value.bits; }
__device__ __forceinline__ u32 float32_bits(BFloat16 value) { return u32(value.bits) << 16; }
__device__ __forceinline__ u32 float32_bits(Float16 value) {
  const u32 magnitude = value.bits & 0x7fff, moved = (magnitude << 13) + ((magnitude < 0x7c00 ? 112 : 224) << 23);
  return u32(value.bits & 0x8000) << 16 | (magnitude < 0x400 ? __float_as_uint(float(magnitude) * 0x1p-24f) : moved);
}

// Scores are compared as signed integers, which are quick and see denormals. NaN lies past either infinity.
template <class Type> struct Keys {
  typedef i32 Key;
  static constexpr Key NONE = -0x7fffffff - 1, ONE = 0x3f800000, INFINITE = 0x7f800000;

  static __device__ __forceinline__ Key load(const Column& row, int index) {
    const u32 bits = float32_bits(from_bits<Type>(load_bits<Type>(row, 0, index)));
    return i32(bits) < 0 ? -i32(bits & 0x7fffffff) : i32(bits);
  }
  static __device__ __forceinline__ u32 bits(Key key) { return key < 0 ? 0x80000000 - u32(key) : u32(key); }
  static __device__ __forceinline__ double real(Key key) { return real_of(Float32{bits(key)}); }
};

template <> struct Keys<AnyType> {
  typedef i64 Key;
  static constexpr Key NONE = I64_MIN, ONE = 0x3ffLL << 52, INFINITE = 0x7ffLL << 52;

  static __device__ __forceinline__ Key load(const Column& row, int index) {
    const i64 bits = bits_of(load_real<AnyType>(row, 0, index));
    return bits < 0 ? -(bits & I64_MAX) : bits;
  }
  static __device__ __forceinline__ double real(Key key) { return __longlong_as_double(key < 0 ? I64_MIN - key : key); }
};

// The classes of one row that a lane reads: `first`, `first + step` and so on, below `stop`.
struct Share {
  Column scores;
  int true_class, first, step, stop;

  __device__ __forceinline__ bool is_other(int index) const { return index < stop && index != true_class; }
};

template <class Key> struct Rivals {
  Key best, lowest;
  int best_class, ahead;
};

template <class Type, class Key> __device__ __forceinline__ Rivals<Key> find_rivals(const Share& share, Key truth) {
  constexpr int AT_ONCE = sizeof(Key) == 4 ? CHUNK : 1;
  Rivals<Key> rivals = {Keys<Type>::NONE, truth, 0, 0};
  for (int base = share.first; base < share.stop; base += AT_ONCE * share.step) {
    Key keys[AT_ONCE];
#pragma unroll
    for (int i = 0; i < AT_ONCE; i++) keys[i] = Keys<Type>::load(share.scores, Least{}(base + i * share.step, share.stop - 1));
#pragma unroll
    for (int i = 0; i < AT_ONCE; i++) {
      const int index = base + i * share.step;
      const Key key = share.is_other(index) ? keys[i] : Keys<Type>::NONE;
      rivals.lowest = Least{}(rivals.lowest, keys[i]);
      rivals.ahead += key > truth - (index > share.true_class);
      rivals.best_class = key > rivals.best ? index : rivals.best_class;
      rivals.best = Greatest{}(rivals.best, key);
    }
  }
  const Key best = reduce_lanes(rivals.best, Greatest{}, share.step);
  return {best, reduce_lanes(rivals.lowest, Least{}, share.step),
          reduce_lanes(rivals.best == best ? rivals.best_class : 0x7fffffff, Least{}, share.step),
          reduce_lanes(rivals.ahead, Sum{}, share.step)};
}

// The sum of the other classes' values, and of their squares.
struct Others {
  double total = 0, squares = 0;
};

template <class Type> __device__ __forceinline__ Others sum_in_float64(const Share& share, bool logits, double best) {
  Others others;
  for (int index = share.first; index < share.stop; index += share.step) {
    if (index == share.true_class) continue;
    const double score = load_real<Type>(share.scores, 0, index), value = logits ? exp(score - best) : score;
    others.total += value;
    others.squares = fma(value, value, others.squares);
  }
  return others;
}

// Sums the pairs that `value_of` makes of the scores. It spends float64 instructions once a chunk, not once a score.
template <class Type, class ValueOf> __device__ __forceinline__ Others sum_in_pairs(const Share& share, bool brier, ValueOf value_of) {
  Others others;
  for (int base = share.first; base < share.stop; base += CHUNK * share.step) {
    float scores[CHUNK];
#pragma unroll
    for (int i = 0; i < CHUNK; i++) {
      const u64 bits = load_bits<Type>(share.scores, 0, Least{}(base + i * share.step, share.stop - 1));
      scores[i] = __uint_as_float(float32_bits(from_bits<Type>(bits)));
    }
    Pair values[CHUNK], total = {}, squares = {};
#pragma unroll
    for (int i = 0; i < CHUNK; i++) {
      values[i] = value_of(scores[i], share.is_other(base + i * share.step));
      total = total + values[i];
    }
    others.total += total.real();
    if (!brier) continue;
#pragma unroll
    for (int i = 0; i < CHUNK; i++) squares = squares + squared(values[i]);
    others.squares += squares.real();
  }
  return others;
}

__device__ __forceinline__ Others sum_others(AnyType, const Share& share, const Request& request, i64, Rivals<i64> rivals, const u64*) {
  return sum_in_float64<AnyType>(share, request.logits, Keys<AnyType>::real(rivals.best));
}

template <class Type>
__device__ __forceinline__ Others sum_others(Type, const Share& share, const Request& request, i32 truth, Rivals<i32> rivals,
                                             const u64* powers) {
  const float best = __uint_as_float(Keys<Type>::bits(rivals.best));
  if (request.logits) {
    return sum_in_pairs<Type>(share, request.brier, [&](float logit, bool is_other) {
      // The best class adds 1, beside which even a billion terms of exp(-64) are nothing.
      const bool counts = is_other && logit - best > -64;
      const Pair value = exp_of(two_sum(logit, -best), powers);
      return Pair{counts ? value.high : 0, counts ? value.low : 0};
    });
  }
  // In float32, scores outside [0, 1] could overflow or cancel, and the squares of tiny ones underflow. Those squares
  // matter only if they are all of the Brier score: a true class below 1 adds at least 2^-48 to it.
  const bool is_outside = rivals.lowest < 0 || rivals.best > Keys<Type>::ONE;
  const bool is_tiny = truth == Keys<Type>::ONE && rivals.best > 0 && best < 0x1p-30f;
  if (is_outside || is_tiny) return sum_in_float64<Type>(share, false, 0);
  return sum_in_pairs<Type>(share, request.brier, [](float chance, bool is_other) { return Pair{is_other ? chance : 0, 0}; });
}

// What the two looks have found out about a row.
template <class Key> struct Findings {
  i64 row;
  int true_class;
  bool kept, usable;
  Key truth;
  Rivals<Key> rivals;
  Others others;
};

// The lanes that share a row call this together, and each gets all the findings.
template <class Type>
__device__ __forceinline__ auto look_at(i64 row, const Rows& rows, const Planes& planes, const Request& request, const u64* powers) {
  typedef Keys<Type> Scale;
  const bool kept = row < rows.count && is_kept(rows, row);
  const int true_class = kept ? int(load_label<AnyType>(rows.truth, row).value) : 0;
  Share share = {planes.at_row(rows.prediction, row), true_class, lane() % request.lanes, request.lanes, kept ? int(planes.width) : 0};
  const auto truth = kept ? Scale::load(share.scores, true_class) : 0;
  const auto rivals = find_rivals<Type>(share, truth);
  // A logit of minus infinity masks its class, but one class must be left.
  const auto highest = Greatest{}(truth, rivals.best);
  const bool usable = highest < Scale::INFINITE && highest > -Scale::INFINITE && rivals.lowest > -Scale::INFINITE - request.logits;

  Others others;
  if (request.losses) {
    if (!usable || rivals.best == -Scale::INFINITE) share.stop = 0;
    others = sum_others(Type{}, share, request, truth, rivals, powers);
    others.total = reduce_lanes(others.total, Sum{}, request.lanes);
    if (request.brier) others.squares = reduce_lanes(others.squares, Sum{}, request.lanes);
  }
  return Findings<typename Scale::Key>{row, true_class, kept, usable, truth, rivals, others};
}

struct RowScores {
  double loss = 0, brier = 0, confidence = 0;
};

// Every exponential is taken relative to the higher of the two logits, so none overflows.
__device__ __forceinline__ RowScores scores_of_logits(double truth, double best, Others others) {
  const double gap = is_finite(truth) ? best - truth : -truth;
  const double smaller = exp(-fabs(gap)), of_truth = gap > 0 ? smaller : 1, scale = gap > 0 ? 1 : smaller;
  const double past_one = Greatest{}(others.total * scale + (of_truth - 1), 0.0), confidence = 1 / (1 + past_one);
  const double share = scale * confidence, miss = is_finite(truth) ? others.total * share : 1;
  return {Greatest{}(gap, 0.0) + log1p(past_one), miss * miss + others.squares * share * share, confidence};
}

__device__ __forceinline__ RowScores scores_of_probabilities(double truth, double best, Others others, double clip) {
  return {-log(Least{}(Greatest{}(truth, clip), 1 - clip)), (1 - truth) * (1 - truth) + others.squares, Greatest{}(truth, best)};
}

// The fields are those that `ClassScores.of` reads, and then a flag for a bad row. Each thread has its own totals in
// shared memory. The outputs after `winners` are null unless `per_row` is asked for, and `status` is for running totals.
template <class Type>
__global__ void __launch_bounds__(128, 4) score_classes(Rows rows, Planes planes, Request request, const u64* power_table, i32* winners,
                                                        i32* ranks, u8* are_right, double* losses, double* briers, double* confidences,
                                                        u64* status, u64* partials) {
  typedef Keys<Type> Scale;
  const int first_gap = 5 + request.top_k_count, fields = first_gap + (request.has_edges ? EDGES + 1 : 0);
  auto total = [](int field) -> double& { return reinterpret_cast<double*>(shared_words + WARP)[field * blockDim.x + threadIdx.x]; };
  for (int field = 0; field < fields; field++) total(field) = 0;
  u64* powers = shared_words + WARP + fields * blockDim.x;
  for (int i = threadIdx.x; power_table && i < POWER_STEPS; i += blockDim.x) powers[i] = power_table[i];
  __syncthreads();

  FirstFault fault;
  u32 unweighted = 0, outside_rows = 0;
  const int member = lane() % request.lanes, rows_per_warp = WARP / request.lanes, row_in_warp = lane() / request.lanes;
  const i64 step = warps_in_grid() * rows_per_warp;
  for (i64 base = warp_in_grid() * rows_per_warp; base < rows.count;) {
    // A row's logarithm costs the warp as much for one lane as for all. So the lanes that share rows look at as many
    // rows as there are of them, and then each scores one.
    Findings<typename Scale::Key> own = {rows.count};
    for (int turn = 0; turn < request.lanes && base < rows.count; turn++, base += step) {
      const auto findings = look_at<Type>(base + row_in_warp, rows, planes, request, powers);
      if (turn == member) own = findings;
    }
    const auto [row, true_class, kept, usable, truth, rivals, others] = own;
    if (row >= rows.count) continue;

    const bool is_right = kept && (truth > rivals.best || (truth == rivals.best && true_class < rivals.best_class));
    RowScores scores;
    if (kept && usable) {
      const bool outside = !request.logits && (rivals.lowest < 0 || Greatest{}(truth, rivals.best) > Scale::ONE);
      const double w = load_weight(rows, row);
      if (outside && request.probabilities_only) fault.note(row, NO_PROBABILITY);
      if (!is_usable_weight(w)) fault.note(row, BAD_WEIGHT);
      if (rows.weights.data) total(0) += w;
      else unweighted++;
      outside_rows += outside;
#pragma unroll
      for (int k = 0; k < MOST_TOP_KS; k++) {
        if (k >= request.top_k_count) break;
        if (rivals.ahead < request.top_ks[k]) total(5 + k) += w;
      }
      if (request.losses) {
        const double true_score = Scale::real(truth), best = Scale::real(rivals.best);
        scores = request.logits ? scores_of_logits(true_score, best, others) : scores_of_probabilities(true_score, best, others, request.clip);
        if (!request.brier) scores.brier = 0;
        total(1) += w * scores.loss;
        total(2) += w * scores.brier;
        if (!request.logits && fabs(others.total + true_score - 1) > request.tolerance) total(4) += 1;
      }
      if (request.has_edges) {
        int bin = 0;
#pragma unroll
        for (int edge = 0; edge < EDGES; edge++) bin += i64(bits_of(scores.confidence)) > i64(request.edge_bits[edge]);
        total(first_gap + bin) += w * (scores.confidence - is_right);
      }
    } else if (kept) {
      fault.note(row, BAD_PREDICTION);
    }
    winners[row] = is_right || !kept ? true_class : rivals.best_class;
    if (!ranks) continue;
    ranks[row] = rivals.ahead;
    are_right[row] = is_right;
    losses[row] = scores.loss;
    briers[row] = scores.brier;
    confidences[row] = scores.confidence;
  }
  total(0) += unweighted;
  total(3) = outside_rows;
  for (int field = 0; field < fields; field++) store_partial(partials, field, total(field), Sum{});
  store_partial(partials, fields, i64(fault.key != 0), Greatest{});
  if (status) fault.store(status, request.batch);
}
