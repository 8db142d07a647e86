// Scores a matrix of probabilities or logits that has a column for each class.
// A first look at a row finds the best class other than the true one. A second sums the others' probabilities, or
// their exponentials relative to that best one. Leaving the true class out keeps a loss near zero accurate.
// The generated terms then work out the row's losses from those findings.

#include "float_pairs.cuh"
#include "status.cuh"
#include "terms.cuh"

constexpr int CHUNK = 8;  // the number of scores that a lane loads before it needs the first

// What the terms need of the second look. It is known when the kernel is compiled, so the rest takes no registers.
template <bool ARE_LOGITS, bool READS_TOTAL, bool READS_SQUARES> struct Needs {
  static constexpr bool LOGITS = ARE_LOGITS, TOTAL = READS_TOTAL, SQUARES = READS_SQUARES;
};

// What terms can read of a row: see `FINDINGS` in gpueval/tallies/calibration_terms.py.
struct ScoredRow : Row {
  double true_score, best_other, other_total, other_squares;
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

  static __device__ __forceinline__ Key load(const Column& row, int index) { return order_of(load_real<AnyType>(row, 0, index)); }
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
template <class Type, class ValueOf> __device__ __forceinline__ Others sum_in_pairs(const Share& share, bool needs_squares, ValueOf value_of) {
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
    if (!needs_squares) continue;
#pragma unroll
    for (int i = 0; i < CHUNK; i++) squares = squares + squared(values[i]);
    others.squares += squares.real();
  }
  return others;
}

template <class Need> __device__ __forceinline__ Others sum_others(AnyType, const Share& share, i64, Rivals<i64> rivals, const u64*) {
  return sum_in_float64<AnyType>(share, Need::LOGITS, Keys<AnyType>::real(rivals.best));
}

template <class Need, class Type>
__device__ __forceinline__ Others sum_others(Type, const Share& share, i32 truth, Rivals<i32> rivals, const u64* powers) {
  const float best = __uint_as_float(Keys<Type>::bits(rivals.best));
  if (Need::LOGITS) {
    return sum_in_pairs<Type>(share, Need::SQUARES, [&](float logit, bool is_other) {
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
  return sum_in_pairs<Type>(share, Need::SQUARES, [](float chance, bool is_other) { return Pair{is_other ? chance : 0, 0}; });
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
template <class Type, class Need>
__device__ __forceinline__ auto look_at(i64 row, const Rows& rows, const Planes& planes, int lanes, const u64* powers) {
  typedef Keys<Type> Scale;
  const bool kept = row < rows.count && is_kept(rows, row);
  const int true_class = kept ? int(load_label<AnyType>(rows.truth, row).value) : 0;
  Share share = {planes.at_row(rows.prediction, row), true_class, lane() % lanes, lanes, kept ? int(planes.width) : 0};
  const auto truth = kept ? Scale::load(share.scores, true_class) : 0;
  const auto rivals = find_rivals<Type>(share, truth);
  // A logit of minus infinity masks its class, but one class must be left.
  const auto highest = Greatest{}(truth, rivals.best);
  const bool usable = highest < Scale::INFINITE && highest > -Scale::INFINITE && rivals.lowest > -Scale::INFINITE - Need::LOGITS;

  Others others;
  if (Need::TOTAL || Need::SQUARES) {
    if (!usable || rivals.best == -Scale::INFINITE) share.stop = 0;
    others = sum_others<Need>(Type{}, share, truth, rivals, powers);
    if (Need::TOTAL) others.total = reduce_lanes(others.total, Sum{}, lanes);
    if (Need::SQUARES) others.squares = reduce_lanes(others.squares, Sum{}, lanes);
  }
  return Findings<typename Scale::Key>{row, true_class, kept, usable, truth, rivals, others};
}

// The fields are those of `Summed`, and then a flag: 2 for a bad row, or else 1 for a probability outside [0, 1].
// `written` takes the values of `Written` as [term][row]. `lanes` neighbours share a row, so that its loads coalesce.
// `status`, `batch` and `probabilities_only` are for running totals.
template <class Summed, class Written, class Type, class Need>
__global__ void __launch_bounds__(128, 4) score_classes(Rows rows, Planes planes, int lanes, const u64* power_table, const double* constants,
                                                        const double* written_constants, i32* winners, u8* are_right, double* written,
                                                        u64* status, int batch, bool probabilities_only, u64* partials) {
  typedef Keys<Type> Scale;
  u64* powers = shared_words + WARP;
  for (int i = threadIdx.x; power_table && i < POWER_STEPS; i += blockDim.x) powers[i] = power_table[i];
  __syncthreads();

  Totals<Summed, true> totals;
  FirstFault fault;
  bool any_outside = false;
  const int member = lane() % lanes, rows_per_warp = WARP / lanes, row_in_warp = lane() / lanes;
  const i64 step = warps_in_grid() * rows_per_warp;
  for (i64 base = warp_in_grid() * rows_per_warp; base < rows.count;) {
    // A row's logarithm costs the warp as much for one lane as for all. So the lanes that share rows look at as many
    // rows as there are of them, and then each scores one.
    Findings<typename Scale::Key> own = {rows.count};
    for (int turn = 0; turn < lanes && base < rows.count; turn++, base += step) {
      const auto findings = look_at<Type, Need>(base + row_in_warp, rows, planes, lanes, powers);
      if (turn == member) own = findings;
    }
    const auto [row, true_class, kept, usable, truth, rivals, others] = own;
    if (row >= rows.count) continue;

    const bool is_right = kept && (truth > rivals.best || (truth == rivals.best && true_class < rivals.best_class));
    Values values = {0};
    if (kept && usable) {
      const bool outside = !Need::LOGITS && (rivals.lowest < 0 || Greatest{}(truth, rivals.best) > Scale::ONE);
      any_outside |= outside;
      totals.w = load_weight(rows, row);
      if (outside && probabilities_only) fault.note(row, NO_PROBABILITY);
      if (!is_usable_weight(totals.w)) fault.note(row, BAD_WEIGHT);
      const Row y_and_p = {is_right ? 1.0 : 0.0, double(rivals.ahead), 0, 0};
      const ScoredRow scored = {y_and_p, Scale::real(truth), Scale::real(rivals.best), others.total, others.squares};
      Summed::add(scored, false, constants, nullptr, totals);
      Written::add(scored, false, written_constants, nullptr, values);
    } else if (kept) {
      fault.note(row, BAD_PREDICTION);
    }
    winners[row] = is_right || !kept ? true_class : rivals.best_class;
    if (Written::FIELDS) are_right[row] = is_right;
#pragma unroll
    for (int field = 0; field < Written::FIELDS; field++) written[field * rows.count + row] = values.values[field];
  }
  totals.store_with(nullptr, [&](int field, auto value, auto combine) { store_partial(partials, field, value, combine); });
  store_partial(partials, Summed::FIELDS, i64(fault.key ? 2 : any_outside), Greatest{});
  if (status) fault.store(status, batch);
}
