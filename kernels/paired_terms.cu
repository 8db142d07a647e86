// Adds up terms of float32 rows in pairs of float32, which spares most cards nearly all their slow float64 instructions.
// The `PairCode` argument is a class that gpueval/backends/cuda/paired_terms.py generates, from the same statements as
// the `TermCode`. That file decides which formulas pairs can follow, and this one decides which rows.

#include "terms.cu"
#include "float_pairs.cuh"

// A value that pairs cannot vouch for is a doubt: its high part is NaN. A doubt spreads to all that is computed from it,
// but not from the side that `where` leaves out. A row with a doubt in any field is added in float64 instead.
__device__ __forceinline__ Pair doubted_unless(bool is_sound, Pair value) {
  return {is_sound ? value.high : __uint_as_float(0x7fffffff), value.low};
}
__device__ __forceinline__ bool is_doubt(float value) { return value != value; }

// In this range all of a float64's 53 bits lie above float32's denormals, which a card flushes, and no total overflows.
__device__ __forceinline__ bool is_in_range(float value) { return fabsf(value) >= 0x1p-70f && fabsf(value) <= 0x1p100f; }
// A denormal would compare equal to zero, so this looks at the bits.
__device__ __forceinline__ bool fits_pairs(Float32 value) { return value.bits << 1 == 0 || is_in_range(__uint_as_float(value.bits)); }

// A formula's constant or a pivot. It takes three floats to hold all its bits, which a difference may bring to the top.
struct Constant {
  Pair pair;
  float rest;

  // Every lane has the same value. The shuffles keep the compiler from saving registers by splitting it anew for each row.
  static __device__ __forceinline__ Constant of(double value) {
    const float high = float(value), low = float(value - high), rest = float(value - high - low);
    const Pair pair = doubted_unless(is_zero(value) || is_in_range(high), {high, low});
    return {{__shfl_sync(ALL_LANES, pair.high, 0), __shfl_sync(ALL_LANES, pair.low, 0)}, __shfl_sync(ALL_LANES, rest, 0)};
  }
};

// The generated statements call these. In every pair here, the high part is the value rounded to float32.
struct PairOperations {
  static __device__ __forceinline__ Pair single(float x) { return {x, 0}; }
  static __device__ __forceinline__ Pair negative(Pair x) { return {-x.high, -x.low}; }
  static __device__ __forceinline__ Pair absolute(Pair x) { return {fabsf(x.high), x.high < 0 ? -x.low : x.low}; }
  static __device__ __forceinline__ Pair either(bool first, Pair a, Pair b) { return {first ? a.high : b.high, first ? a.low : b.low}; }
  static __device__ __forceinline__ bool is_above(Pair a, Pair b) { return a.high > b.high || (a.high == b.high && a.low > b.low); }
  static __device__ __forceinline__ Pair maximum(Pair a, Pair b) { return either(is_above(a, b) || is_doubt(a.high), a, b); }
  static __device__ __forceinline__ Pair minimum(Pair a, Pair b) { return either(is_above(b, a) || is_doubt(a.high), a, b); }
  static __device__ __forceinline__ Pair where(Pair condition, Pair a, Pair b) {
    return doubted_unless(!is_doubt(condition.high), either(condition.high != 0, a, b));
  }

  // These compare the difference of two values with zero.
  static __device__ __forceinline__ Pair less(Pair x) { return doubted_unless(!is_doubt(x.high), single(x.high < 0)); }
  static __device__ __forceinline__ Pair less_equal(Pair x) { return doubted_unless(!is_doubt(x.high), single(x.high <= 0)); }
  static __device__ __forceinline__ Pair equal(Pair x) { return doubted_unless(!is_doubt(x.high), single(x.high == 0)); }

  // The sum of two floats that lie far apart has more bits than float64 keeps, and a later difference would show it.
  // Adding `unit` rounds a smaller low part to the 52nd bit of the whole; a larger one ends above that bit anyway.
  static __device__ __forceinline__ Pair as_in_float64(Pair x) {
    const float unit = fabsf(x.high) * 0x1p-28f, low = fabsf(x.low);
    return doubted_unless(low >= unit || (low + unit) - unit == low, x);
  }

  // Returns a + b + rest, to 2^-45 of the result however much cancels.
  static __device__ __forceinline__ Pair sum_of(Pair a, Pair b, float rest) {
    const Pair highs = two_sum(a.high, b.high), lows = two_sum(a.low, b.low);
    const Pair sum = quick_two_sum(highs.high, highs.low + lows.high);
    return two_sum(sum.high, (sum.low + lows.low) + rest);
  }

  static __device__ __forceinline__ Pair product_of(Pair a, Pair b) {
    const float high = a.high * b.high, low = fmaf(a.high, b.low, fmaf(a.low, b.high, fmaf(a.high, b.high, -high)));
    return doubted_unless(is_in_range(high) || a.high == 0 || b.high == 0, quick_two_sum(high, low));
  }

  // The remainder corrects a rough reciprocal. Unlike a division, that has no slow path for a zero.
  static __device__ __forceinline__ Pair quotient_of(Pair a, Pair b) {
    const float reciprocal = __fdividef(1, b.high), high = a.high * reciprocal;
    const float remainder = fmaf(-high, b.low, fmaf(-high, b.high, a.high) + a.low);
    return doubted_unless((is_in_range(high) && is_in_range(a.high)) || a.high == 0, quick_two_sum(high, remainder * reciprocal));
  }
};

// A thread's totals of its latest rows. As in `Totals`, what a field does not use is compiled out.
template <class PairCode> struct PairTotals {
  static constexpr int FIELDS = PairCode::FIELDS;
  Pair pairs[FIELDS] = {};
  u32 counts[FIELDS] = {};

  // Adds a row's fields and returns true, unless one of them is a doubt.
  __device__ __forceinline__ bool add(const Pair (&fields)[FIELDS]) {
    bool has_doubt = false;
#pragma unroll
    for (int at = 0; at < FIELDS; at++) has_doubt |= is_doubt(fields[at].high);
    if (has_doubt) return false;
#pragma unroll
    for (int at = 0; at < FIELDS; at++) {
      if (PairCode::is_count(at)) counts[at] += fields[at].high != 0;
      else if (PairCode::is_sum(at)) pairs[at] = pairs[at] + fields[at];
      else pairs[at] = PairCode::maximum(PairCode::absolute(fields[at]), pairs[at]);
    }
    return true;
  }

  template <class Out> __device__ __forceinline__ void move_sums_to(Out& totals) {
#pragma unroll
    for (int at = 0; at < FIELDS; at++) {
      if (!PairCode::is_sum(at)) continue;
      totals.sum(at, pairs[at].real());
      pairs[at] = {};
    }
  }

  template <class Out> __device__ __forceinline__ void move_all_to(Out& totals) {
    move_sums_to(totals);
#pragma unroll
    for (int at = 0; at < FIELDS; at++) {
      if (PairCode::is_count(at)) totals.integers[at] += counts[at];
      else if (!PairCode::is_sum(at)) totals.largest(at, pairs[at].real());
    }
  }
};

// A pair's rounding grows with the square of the rows that it sums. After 16 it is at most 2^-41 of their sizes.
constexpr int BATCHES_IN_PAIRS = 16 / QUAD;

// Takes and stores what `sum_terms` does, for float32 rows without weights.
template <class TermCode, class PairCode>
__global__ void __launch_bounds__(256, 2) sum_terms_in_pairs(Rows rows, const double* constants, const double* given_pivots,
                                                             u64* partials) {
  const Pivots<TermCode> pivots(given_pivots, 0, rows, rows.count > 0 && is_kept(rows, 0) ? 0 : -1, constants);
  const PairCode code(constants, pivots.values);
  Totals<TermCode, false> totals = {1};
  PairTotals<PairCode> latest;
  bool usable = true;
  int batches = 0;
  for_each_batch<Batch<Float32, Float32, false>>(rows, [&](const auto& batch) {
    Float32 truth[QUAD], prediction[QUAD];
    batch.truth.decode(truth, [](Float32 value) { return value; });
    batch.prediction.decode(prediction, [](Float32 value) { return value; });
#pragma unroll
    for (int i = 0; i < QUAD; i++) {
      if (!batch.kept(i)) continue;
      Pair fields[PairCode::FIELDS];
      code.compute(code.single(__uint_as_float(truth[i].bits)), code.single(__uint_as_float(prediction[i].bits)), fields);
      if (fits_pairs(truth[i]) && fits_pairs(prediction[i]) && latest.add(fields)) continue;
      const Row row = {real_of(truth[i]), real_of(prediction[i]), 0, 0};
      usable &= is_finite(row.y) && is_finite(row.p);
      TermCode::add(row, false, constants, pivots.values, totals);
    }
    if (++batches % BATCHES_IN_PAIRS == 0) latest.move_sums_to(totals);
    return true;
  });
  latest.move_all_to(totals);
  totals.store_with(pivots.values, [&](int field, auto value, auto combine) { store_partial(partials, field, value, combine); });
  store_partial(partials, TermCode::FIELDS + TermCode::PIVOTS, i64(!usable), Greatest{});
}
