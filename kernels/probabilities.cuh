// One row's losses and bin.

__device__ __forceinline__ double log_loss_of(double probability, double clip) {
  return -log(Least{}(Greatest{}(probability, clip), 1 - clip));
}

// The edges are multiples of `step`, as numpy's linspace rounds them, and belong to the bin below. They count as
// rounded to the scores' type, so p is first moved to the least float64 that rounds to it.
__device__ __forceinline__ int bin_of(double p, const Column& scores, int bins, double step) {
  const int spare = spare_bits_of(scores.type);
  if (spare && !is_zero(p)) p = __longlong_as_double(bits_of(p) - (1ULL << (spare - 1)) + (bits_of(p) >> spare & 1));
  const int bin = Greatest{}(Least{}(int(p * bins), bins - 1), 0);
  return bin + (bin + 1 < bins && p > (bin + 1) * step) - (bin > 0 && p <= bin * step);
}

// With a width of 1, these two take the probability of class 1.
__device__ __forceinline__ double log_loss_of_row(const Rows& rows, i64 row, i64 width, i64 true_class, double clip) {
  const double p = load_real<AnyType>(rows.prediction, row, width > 1 ? true_class : 0);
  return log_loss_of(width > 1 || true_class ? p : 1 - p, clip);
}

__device__ __forceinline__ double brier_of_row(const Rows& rows, i64 row, i64 width, i64 true_class) {
  double squares = 0;
  for (i64 j = 0; j < width; j++) {
    const double miss = load_real<AnyType>(rows.prediction, row, j) - (true_class == (width > 1 ? j : 1));
    squares += miss * miss;
  }
  return squares;
}
