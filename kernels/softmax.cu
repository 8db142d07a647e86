// Writes the logarithm of the softmax of a matrix, a class after another.

#include "terms.cuh"

// `Functions` is a generated class that has exp and log1p, with the same bits as on the CPU.
// The sum is relative to the second highest logit, so that it keeps its digits when one class is nearly certain. Each
// term is split into multiples of 2^-26 and of 2^-52. Their sums are exact, so the order of the classes has no effect.
template <class Functions> __global__ void __launch_bounds__(256, 2) log_softmax(Rows rows, Planes planes, double* results) {
  constexpr double LOWEST = -0x1.fffffffffffffp1023;
  for (i64 at = thread_in_grid(); at < rows.count; at += threads_in_grid()) {
    const Column row = planes.at_row(rows.prediction, at);
    const bool kept = is_kept(rows, at);
    auto logit = [&](i64 index) { return Greatest{}(load_real<AnyType>(row, 0, index), LOWEST); };
    double top = LOWEST, second = LOWEST, coarse = -1, fine = 0;  // the top class adds the 1
    for (i64 j = 0; kept && j < planes.width; j++) {
      const double value = logit(j);
      second = Greatest{}(second, Least{}(top, value));
      top = Greatest{}(top, value);
    }
    for (i64 j = 0; kept && j < planes.width; j++) {
      const double value = Functions::exp(Least{}(logit(j) - second, 0.0)), rounded = (value + 0x1.8p26) - 0x1.8p26;
      coarse += rounded;
      fine += (value - rounded + 1.5) - 1.5;
    }
    const double offset = Functions::log1p((coarse + fine) * Functions::exp(second - top));
    for (i64 j = 0; j < planes.width; j++) {
      const double value = kept ? logit(j) : 0;
      results[j * rows.count + at] = !kept || value == LOWEST ? value : Greatest{}((value - top) - offset, LOWEST);
    }
  }
}
