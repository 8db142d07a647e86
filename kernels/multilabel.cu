// Counts, flattens and ranks the cells of matrices that have a column for each label or output.

__device__ __forceinline__ bool load_indicator(const Column& column, i64 row, i64 index, bool& usable) {
  const Label label = load_as<AnyType>(column, row, index, [](auto value) { return label_of(value); });
  usable &= label.whole && u64(label.value) <= 1;
  return label.value == 1;
}

// A thread takes one column of every `groups`-th row, so that neighbours read neighbouring cells.
// `counts` is [tp, fp, fn, tn][column][group]. The one field is a flag for a bad row.
__global__ void __launch_bounds__(256, 2) count_indicators(Rows rows, i64 width, i64 groups, double* counts, u64* partials) {
  const i64 index = thread_in_grid() % width, group = thread_in_grid() / width;
  double sums[4] = {};
  bool usable = true;
  for (i64 row = group; group < groups && row < rows.count; row += groups) {
    if (!is_kept(rows, row)) continue;
    const double w = load_weight(rows, row);
    usable &= is_usable_weight(w);
    const bool y = load_indicator(rows.truth, row, index, usable), p = load_indicator(rows.prediction, row, index, usable);
#pragma unroll
    for (int k = 0; k < 4; k++) sums[k] += k == 2 * !p + !y ? w : 0;
  }
#pragma unroll
  for (int k = 0; k < 4; k++) {
    if (group < groups) counts[(k * width + index) * groups + group] = sums[k];
  }
  store_partial(partials, 0, i64(!usable), Greatest{});
}

// A pattern is a row's tp, fp and fn as digits in base `chosen + 1`. The one field is a flag for a bad row.
__global__ void __launch_bounds__(256, 2) find_patterns(Rows rows, const i64* columns, i64 chosen, i64* patterns, u64* partials) {
  bool usable = true;
  const i64 base = chosen + 1;
  for (i64 row = thread_in_grid(); row < rows.count; row += threads_in_grid()) {
    i64 pattern = 0;
    for (i64 j = 0; j < chosen; j++) {
      const bool y = load_indicator(rows.truth, row, columns[j], usable);
      const bool p = load_indicator(rows.prediction, row, columns[j], usable);
      pattern += p ? (y ? base * base : base) : y;
    }
    patterns[row] = pattern;
  }
  store_partial(partials, 0, i64(!usable), Greatest{});
}

// Writes the columns of `Flattened`; the last two may be null. The one field is a flag for a bad score.
template <class Key>
__global__ void __launch_bounds__(256, 2) flatten(Rows rows, i64 width, bool truth_is_matrix, bool* flags, Key* ranks,
                                                  double* weights, bool* keep, u64* partials) {
  bool finite = true;
  for (i64 cell = thread_in_grid(); cell < rows.count * width; cell += threads_in_grid()) {
    const i64 row = cell / width, index = cell - row * width;
    const Keyed score = load_as<AnyType>(rows.prediction, row, index, [](auto value) { return key_of(value); });
    finite &= score.finite;
    flags[cell] = load_real<AnyType>(rows.truth, row, truth_is_matrix ? index : 0) == (truth_is_matrix ? 1 : index);
    ranks[cell] = ~Key(score.key);
    if (weights) weights[cell] = load_weight(rows, row);
    if (keep) keep[cell] = is_kept(rows, row);
  }
  store_partial(partials, 0, i64(!finite), Greatest{});
}

// `rows` is flattened. The fields are a flag for a bad weight, then those of `RowRankSums`.
__global__ void __launch_bounds__(256, 2) rank_within_rows(Rows rows, i64 width, double max_fpr, u64* partials) {
  double weight = 0, areas = 0, precisions = 0;
  i64 without_positive = 0, without_negative = 0;
  bool usable = true;
  for (i64 first = thread_in_grid() * width; first < rows.count; first += threads_in_grid() * width) {
    if (!is_kept(rows, first)) continue;
    i64 positives = 0;
    for (i64 j = first; j < first + width; j++) positives += load_bits<Byte>(rows.truth, j);
    const double limit = max_fpr * (width - positives), w = load_weight(rows, first);
    double area = 0, precision = 0;
    for (i64 j = first; j < first + width; j++) {
      if (!load_bits<Byte>(rows.truth, j)) continue;
      const u64 this_score = load_bits<AnyType>(rows.prediction, j);
      i64 tp = 0, fp = 0, fp_above = 0;
      for (i64 other = first; other < first + width; other++) {
        const u64 score = load_bits<AnyType>(rows.prediction, other);
        const bool positive = load_bits<Byte>(rows.truth, other);
        tp += positive && score >= this_score;
        fp += !positive && score >= this_score;
        fp_above += !positive && score > this_score;
      }
      // This positive lifts the curve along a ramp over the negatives that it ties with.
      const double ramp = Least{}(limit, double(fp)) - fp_above;
      area += Greatest{}(limit - fp, 0.0) + (ramp > 0 ? ramp * ramp / (2 * (fp - fp_above)) : 0);
      precision += double(tp) / (tp + fp);
    }
    usable &= is_usable_weight(w);
    weight += w;
    without_positive += positives == 0;
    without_negative += positives == width;
    if (positives > 0 && positives < width) areas += w * area / (positives * (width - positives));
    if (positives > 0) precisions += w * precision / positives;
  }
  store_partial(partials, 0, i64(!usable), Greatest{});
  store_partial(partials, 1, weight, Sum{});
  store_partial(partials, 2, areas, Sum{});
  store_partial(partials, 3, precisions, Sum{});
  store_partial(partials, 4, double(without_positive), Sum{});
  store_partial(partials, 5, double(without_negative), Sum{});
}
