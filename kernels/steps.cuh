// Walks sorted rows. A warp walks one span and calls a visitor at each step: the last row of a run of
// tied scores, and so one point of the ROC curve. gpueval/backends/spans.py links the spans.
// Count is u32 for fewer than 2^32 unweighted rows, whose products then fit in u64; otherwise double.

constexpr int LANE_ROWS = 8;

#if __CUDA_ARCH__ >= 1200
constexpr int BLOCKS_OF_DOUBLE_SUMS = 1;  // with the registers of two, a walk would spill
#else
constexpr int BLOCKS_OF_DOUBLE_SUMS = 2;
#endif

template <class Key> struct Sorted {
  const Key* rows;
  const double* weights;  // null if unweighted
  i64 count, first_half, span_rows;
};

template <class Count> struct Point { Count tp, fp; };

template <class Count> struct SpanState {
  Point<Count> before, at_last_step;
  i64 steps;
};

// Returns the sum of the earlier lanes' values, and sets `total` to the sum of all lanes' values.
__device__ __forceinline__ u32 scan_lanes(u32 value, u32& total) {
  u32 sum = value;
#pragma unroll
  for (int distance = 1; distance < WARP; distance *= 2) {
    u32 earlier = __shfl_up_sync(ALL_LANES, sum, distance);
    if (lane() >= distance) sum += earlier;
  }
  total = __shfl_sync(ALL_LANES, sum, WARP - 1);
  return sum - value;
}

// A tree would round each lane's sum differently, and a count could fall by a last bit. A chain cannot.
__device__ __forceinline__ double scan_lanes(double value, double& total) {
  double earlier = 0;
  total = 0;
  for (int source = 0; source < WARP; source++) {
    if (source == lane()) earlier = total;
    total += __shfl_sync(ALL_LANES, value, source);
  }
  return earlier;
}

template <class T, int N> __device__ __forceinline__ void load_run(const T* values, i64 first, i64 count, T (&run)[N]) {
  if (first + N <= count) {
    uint4 words[N * sizeof(T) / 16];
#pragma unroll
    for (u32 i = 0; i < sizeof(words) / 16; i++) words[i] = __ldg(reinterpret_cast<const uint4*>(values + first) + i);
    memcpy(run, words, sizeof(words));
  } else {
#pragma unroll
    for (int i = 0; i < N; i++) run[i] = first + i < count ? values[first + i] : 0;
  }
}

// Calls visit(now, previous, step, row, key) and returns the state after the span.
template <class Key, class Count, class Visit>
__device__ __forceinline__ SpanState<Count> walk_span(const Sorted<Key>& sorted, i64 span, SpanState<Count> start,
                                                      Visit visit) {
  const i64 stop = Least{}((span + 1) * sorted.span_rows, sorted.count);
  Point<Count> walked = {0, 0}, at_last_step = start.at_last_step;
  i64 steps = start.steps;
  for (i64 base = span * sorted.span_rows; base < stop; base += WARP * LANE_ROWS) {
    const i64 first = base + lane() * LANE_ROWS;
    Key rows[LANE_ROWS];
    double weights[LANE_ROWS];
    load_run(sorted.rows, first, sorted.count, rows);
    const Key following = first + LANE_ROWS < sorted.count ? __ldg(sorted.rows + first + LANE_ROWS) : 0;
    const bool weighted = sizeof(Count) == 8 && sorted.weights;
    if (weighted) load_run(sorted.weights, first, sorted.count, weights);
    const int present = int(Greatest{}(Least{}(sorted.count - first, i64(LANE_ROWS)), i64(0)));

    // A half's last row is a step, whatever follows it.
    auto bit_before = [&](i64 edge) { return u64(edge - 1 - first) < LANE_ROWS ? 1u << (edge - 1 - first) : 0; };
    u32 is_step = bit_before(sorted.first_half) | bit_before(sorted.count);
    Point<Count> sum = {0, 0}, lane_last_step = {0, 0};
    auto add_row = [&](int i) {
      Count weight = i >= present ? 0 : weighted ? Count(weights[i]) : 1;
      sum.tp += rows[i] & 1 ? weight : 0;
      sum.fp += rows[i] & 1 ? 0 : weight;
    };
#pragma unroll
    for (int i = 0; i < LANE_ROWS; i++) {
      add_row(i);
      // Rows that tie differ at most in the lowest bit, the label. A row that ties with the next is no step.
      if (i < present && (rows[i] ^ (i + 1 < LANE_ROWS ? rows[(i + 1) % LANE_ROWS] : following)) > 1) is_step |= 1u << i;
      if (is_step >> i & 1) lane_last_step = sum;
    }

    Point<Count> total;
    u32 total_steps;
    const Point<Count> earlier = {scan_lanes(sum.tp, total.tp), scan_lanes(sum.fp, total.fp)};
    i64 step = steps + scan_lanes(u32(__popc(is_step)), total_steps);
    auto overall = [&](Point<Count> point) {
      return Point<Count>{start.before.tp + (walked.tp + (earlier.tp + point.tp)),
                          start.before.fp + (walked.fp + (earlier.fp + point.fp))};
    };

    // The step before a lane's first is the last one of the nearest earlier lane that has any.
    lane_last_step = overall(lane_last_step);
    const u32 lanes_with_step = __ballot_sync(ALL_LANES, is_step != 0);
    auto last_step_among = [&](u32 lanes) {
      int source = lanes ? 31 - __clz(lanes) : 0;
      Point<Count> theirs = {__shfl_sync(ALL_LANES, lane_last_step.tp, source),
                             __shfl_sync(ALL_LANES, lane_last_step.fp, source)};
      return lanes ? theirs : at_last_step;
    };
    Point<Count> previous = last_step_among(lanes_with_step & ((1u << lane()) - 1));
    at_last_step = last_step_among(lanes_with_step);

    sum = {0, 0};
#pragma unroll
    for (int i = 0; i < LANE_ROWS; i++) {
      add_row(i);
      if (!(is_step >> i & 1)) continue;
      Point<Count> now = overall(sum);
      visit(now, previous, step++, first + i, Key(rows[i] >> 1));
      previous = now;
    }
    walked = {walked.tp + total.tp, walked.fp + total.fp};
    steps += total_steps;
  }
  return {{start.before.tp + walked.tp, start.before.fp + walked.fp}, at_last_step, steps};
}

// Both tables have five rows (tp, fp, steps, tp and fp at the last step) and a column per span.
template <class Count> __device__ __forceinline__ SpanState<Count> load_state(const double* starts, i64 span, i64 spans) {
  auto field = [&](int index) { return starts[index * spans + span]; };
  return {{Count(field(0)), Count(field(1))}, {Count(field(3)), Count(field(4))}, i64(field(2))};
}

// Writes the state into the warp's column of such a table.
template <class Count> __device__ __forceinline__ void store_state(const SpanState<Count>& state, double* table) {
  if (lane() != 0) return;
  const i64 span = warp_in_grid(), spans = warps_in_grid();
  table[span] = state.before.tp;
  table[spans + span] = state.before.fp;
  table[2 * spans + span] = state.steps;
  table[3 * spans + span] = state.at_last_step.tp;
  table[4 * spans + span] = state.at_last_step.fp;
}

// Returns the key with the top bit that packing dropped.
template <class Key> __device__ __forceinline__ Key whole_key(const Sorted<Key>& sorted, i64 row, Key key) {
  return key | Key(row >= sorted.first_half) << (8 * sizeof(Key) - 1);
}

// Products of counts are exact in u64, where no scale is needed; doubles are scaled so as not to overflow.
__device__ __forceinline__ u64 factor(u32 count, double) { return count; }
__device__ __forceinline__ double factor(double count, double scale) { return count * scale; }

// Returns twice the area under the ROC curve between two steps. The rows of a tie are one step, so the curve
// crosses them on a diagonal. The trapezoid under it gives the AUC half of each tied pair of a positive and a negative.
template <class Count>
__device__ __forceinline__ auto area_of_step(Point<Count> now, Point<Count> previous, double tp_scale, double fp_scale) {
  auto width = factor(Count(now.fp - previous.fp), fp_scale);
  return width * factor(now.tp, tp_scale) + width * factor(previous.tp, tp_scale);
}

// Adds up the fields of `RankSums`. The area and the gap are u64 and unscaled if Count is u32.
template <class Count> struct StepSums {
  typedef decltype(factor(Count(), 1.0)) Product;
  Count positives, negatives;
  double tp_scale, fp_scale;
  Product area = 0, widest_gap = 0;
  double precision = 0;

  __device__ __forceinline__ void add(Point<Count> now, Point<Count> previous) {
    area += area_of_step(now, previous, tp_scale, fp_scale);
    Product ahead = factor(now.tp, tp_scale) * factor(negatives, fp_scale);
    Product behind = factor(now.fp, fp_scale) * factor(positives, tp_scale);
    widest_gap = Greatest{}(widest_gap, ahead > behind ? ahead - behind : behind - ahead);
    if (now.tp != previous.tp) {
      precision += double(now.tp - previous.tp) * tp_scale * (double(now.tp) / double(now.tp + now.fp));
    }
  }
};

// Returns the part of that area up to `fp_limit`. A limit that falls within a tie cuts the tie's diagonal.
template <class Count>
__device__ __forceinline__ double area_of_step_until(Point<Count> now, Point<Count> previous, double fp_limit, double tp_scale,
                                                     double fp_scale) {
  double width = Least{}(double(now.fp), fp_limit) - previous.fp;
  if (width <= 0) return 0;
  double rise = double(now.tp - previous.tp) * tp_scale * (width / double(now.fp - previous.fp));
  return width * fp_scale * (2 * (previous.tp * tp_scale) + rise);
}
