// Keeps an accumulator's totals on the card. A batch takes three launches: `stage_batch` checks it, `score_classes`
// or `sum_term_columns` sums it by block, and `add_batch` adds those sums to the totals.

#include "histogram.cuh"
#include "status.cuh"

enum BatchKind { AMOUNTS, SCORES, LABELS, MATRIX, INDICATORS };

// This matches `_RULES` in gpueval/backends/cuda/running.py. `BatchPlan` says what the fields mean.
struct Rules {
  i64 classes, ignored;
  double largest;
  i32 kind, has_ignored, drops, probabilities_only, logits, positive_column, scans_prediction, lanes, batch, unused;
};

// What a row's truth, weight or prediction may turn out to be. A strange value is refused only if its row counts.
constexpr int MISSING = 1, REFUSED = 2, STRANGE = 4;

__device__ __forceinline__ int flags_of(double value, double largest) {
  return is_nan(value) ? MISSING : (bits_of(value) & I64_MAX) > bits_of(largest) ? REFUSED : 0;
}

// Returns the number of the class that has this label, or -1. Without `labels`, the classes are their own numbers.
__device__ __forceinline__ int class_of(Label label, i64 classes, const i64* labels, const i32* label_codes) {
  if (!label.whole) return -1;
  if (!labels) return u64(label.value) < u64(classes) ? int(label.value) : -1;
  int low = 0, high = int(classes) - 1;
  while (low < high) {
    const int middle = (low + high) / 2;
    if (labels[middle] < label.value) low = middle + 1;
    else high = middle;
  }
  return labels[low] == label.value ? label_codes[low] : -1;
}

__device__ __forceinline__ void copy_cell(const Column& column, i64 row, i64 index, u8* copy, i64 position) {
  if (!copy) return;
  const u64 bits = load_bits<AnyType>(column, row, index);
  const int bytes = bytes_of(AnyType{}, column.type);
  if (bytes == 8) reinterpret_cast<u64*>(copy)[position] = bits;
  else if (bytes == 4) reinterpret_cast<u32*>(copy)[position] = u32(bits);
  else if (bytes == 2) reinterpret_cast<u16*>(copy)[position] = u16(bits);
  else copy[position] = u8(bits);
}

struct Either {
  __device__ int operator()(int a, int b) const { return a | b; }
};

// Writes which rows are kept, and their classes. `predicted` is for LABELS, and `scores` for two columns of SCORES.
// If the plan keeps the rows, it fills the three copies, each a row after another.
__global__ void __launch_bounds__(256, 2) stage_batch(Rows rows, Planes planes, Rules rules, const i64* labels, const i32* label_codes,
                                                      bool* keep, i32* codes, i32* predicted, double* scores, u8* truth_copy,
                                                      u8* prediction_copy, u8* weight_copy, u64* status) {
  const double largest_score = rules.kind == AMOUNTS ? rules.largest : 0x1.fffffffffffffp1023;
  const i64 truth_width = rules.kind == INDICATORS ? planes.width : 1;
  const int member = lane() % rules.lanes, rows_per_warp = WARP / rules.lanes, row_in_warp = lane() / rules.lanes;
  FirstFault fault;
  u32 counted = 0, dropped = 0, kept = 0, positives = 0;
  u64 pivot_key = 0;
  for (i64 base = warp_in_grid() * rows_per_warp; base < rows.count; base += warps_in_grid() * rows_per_warp) {
    const i64 row = Least{}(base + row_in_warp, rows.count - 1);
    const bool is_row = base + row_in_warp < rows.count;
    const Label truth = load_label<AnyType>(rows.truth, row);
    const double weight = load_weight(rows, row);
    int of_truth = 0, of_prediction = 0, code = 0, predicted_code = 0, has_a_class = !rules.scans_prediction;
    if (rules.classes) code = class_of(truth, rules.classes, labels, label_codes);
    // A class needs no second look, which spares most rows all float64.
    for (i64 j = member; is_row && j < truth_width; j += rules.lanes) {
      copy_cell(rows.truth, row, j, truth_copy, row * truth_width + j);
      if (rules.classes && code >= 0) continue;
      const double value = load_real<AnyType>(rows.truth, row, j);
      const bool is_indicator = is_zero(value) || bits_of(value) == bits_of(1.0);
      of_truth |= flags_of(value, rules.largest) | (rules.classes || (rules.kind == INDICATORS && !is_indicator) ? STRANGE : 0);
    }
    if (is_row && (rules.scans_prediction || is_zero(weight))) {
      const Column cells = planes.at_row(rows.prediction, row);
      for (i64 j = member; j < planes.width; j += rules.lanes) {
        copy_cell(cells, 0, j, prediction_copy, row * planes.width + j);
        const double value = load_real<AnyType>(cells, 0, j);
        const bool is_masked = rules.kind == MATRIX && rules.logits && bits_of(value) == 0xfffULL << 52;
        if (!is_masked) of_prediction |= flags_of(value, largest_score);
        has_a_class |= !is_masked;
        if (rules.probabilities_only && !is_zero(value) && bits_of(value) > bits_of(1.0)) of_prediction |= STRANGE;
      }
      if (predicted) predicted_code = class_of(load_label<AnyType>(cells, 0), rules.classes, labels, label_codes);
      if (predicted_code < 0) of_prediction |= STRANGE;
      if (scores) {
        const double other = rules.logits ? load_real<AnyType>(cells, 0, 1 - rules.positive_column) : 0;
        scores[row] = load_real<AnyType>(cells, 0, rules.positive_column) - other;
      }
    }
    of_truth = reduce_lanes(of_truth, Either{}, rules.lanes);
    of_prediction = reduce_lanes(of_prediction, Either{}, rules.lanes);
    if (!reduce_lanes(has_a_class, Either{}, rules.lanes)) of_prediction |= STRANGE;
    if (member != 0 || !is_row) continue;

    copy_cell(rows.weights, row, 0, weight_copy, row);
    const bool is_negative = i64(bits_of(weight)) < 0 && !is_zero(weight) && !is_nan(weight);
    const int of_weight = flags_of(weight, rules.largest) | (is_negative ? REFUSED : 0), of_any = of_truth | of_weight | of_prediction;
    const bool is_ignored = rules.has_ignored && truth.whole && truth.value == rules.ignored;
    const bool is_dropped = !is_ignored && rules.drops && (of_any & MISSING);
    const bool counts = !is_ignored && !is_dropped && !is_zero(weight) && !is_negative && !is_nan(weight);
    const int refused = is_ignored ? 0 : REFUSED | (rules.drops ? 0 : MISSING) | (counts ? STRANGE : 0);
    if (of_any & refused) {
      const bool is_outside = rules.kind != LABELS && !rules.logits && (of_prediction & refused) == STRANGE;
      const Cause in_prediction = is_outside ? NO_PROBABILITY : BAD_PREDICTION;
      fault.note(row, of_truth & refused ? BAD_TRUTH : of_weight & refused ? BAD_WEIGHT : in_prediction);
    }
    const bool stays = counts && !(of_any & refused);
    keep[row] = stays;
    codes[row] = stays ? code : 0;
    if (predicted) predicted[row] = stays ? predicted_code : 0;
    counted += !is_ignored && !is_dropped;
    dropped += is_dropped;
    kept += stays;
    positives += stays && code == 1;
    if (stays) pivot_key = Greatest{}(pivot_key, pivot_key_of(row, weight));
  }
  fault.store(status, rules.batch);
  auto add = [&](StatusWord word, u32 count) {
    count = reduce_lanes(count, Sum{});
    if (lane() == 0 && count) atomicAdd(status + word, u64(count));
  };
  add(BATCH_ROWS, counted);
  add(BATCH_DROPPED, dropped);
  add(BATCH_KEPT, kept);
  add(BATCH_POSITIVES, positives);
  pivot_key = reduce_lanes(pivot_key, Greatest{});
  if (lane() == 0 && pivot_key) atomicMax(status + PIVOT_KEY, pivot_key);
}

// How the parts of a total combine. Without `roles`, every total is a sum.
enum Role { SUMMED, LARGEST, PIVOT };

// The totals that move with one pivot. Joint moments also have a `product`, and the other value's `partner` sum.
struct MomentFields {
  i32 pivot, first, product, partner;
};

// Moves each pivot to the mean of all rows so far, as `Moments.about` does. The next batch is then summed about it.
__device__ __forceinline__ void centre(double* totals, const MomentFields* moments, int count) {
  const double weight = totals[0];
  for (int at = 0; at < count && weight > 0; at++) {
    const MomentFields fields = moments[at];
    const double pivot = totals[fields.pivot], first = totals[fields.first], mean = pivot + first / weight, shift = mean - pivot;
    if (!is_finite(shift)) continue;
    totals[fields.pivot] = mean;
    totals[fields.first] = first - shift * weight;
    totals[fields.first + 1] -= shift * (first + totals[fields.first]);
    if (fields.product >= 0) totals[fields.product] -= shift * totals[fields.partner];
  }
}

// Adds partials[total][part] to `totals`, whose second half has what rounding has left over from the first. With `cells`,
// it also counts the classes of `rows`. With moments, the grid must be one block.
template <bool WEIGHTED>
__global__ void __launch_bounds__(256, 2) add_batch(const u64* partials, i64 count, i64 parts, const i32* roles, const i32* moments,
                                                    int moment_count, double* totals, u64* status, Rows rows, u32 classes, u32 copies,
                                                    typename CellTypes<WEIGHTED>::InGrid* cells) {
  for (i64 at = warp_in_grid(); at < count; at += warps_in_grid()) {
    const int role = roles ? roles[at] : SUMMED;
    double sum = 0;
    u64 largest = 0;
    for (i64 part = lane(); part < parts; part += WARP) {
      sum += __longlong_as_double(partials[at * parts + part]);
      largest = Greatest{}(largest, partials[at * parts + part]);
    }
    sum = reduce_lanes(sum, Sum{});
    largest = reduce_lanes(largest, Greatest{});
    if (lane() != 0) continue;
    if (role == SUMMED) {
      const double old = totals[at], added = sum + totals[count + at], total = old + added, from_added = total - old;
      totals[at] = total;
      totals[count + at] = is_finite(total) ? (old - (total - from_added)) + (added - from_added) : 0;
    } else {
      totals[at] = __longlong_as_double(role == PIVOT ? largest : Greatest{}(largest, bits_of(totals[at])));
    }
  }
  __syncthreads();
  if (thread_in_grid() == 0) {
    centre(totals, reinterpret_cast<const MomentFields*>(moments), moment_count);
    status[ALL_ROWS] += status[BATCH_ROWS];
    status[ALL_DROPPED] += status[BATCH_DROPPED];
    for (int word = PIVOT_KEY; word <= BATCH_POSITIVES; word++) status[word] = 0;
  }
  if (cells) count_in_cells<Int32, WEIGHTED>(rows, 0, classes, false, copies, cells);
}
