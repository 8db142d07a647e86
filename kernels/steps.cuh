// Walks sorted rows. A warp walks one span in turns, and calls a visitor at each turn or at each step. A step is the
// last row of a run of tied scores, and so one point of the ROC curve. gpueval/backends/spans.py links the spans.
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

// Replaces the field of a row's class with change(field). Choosing first costs one float64 instruction, not two.
template <class Value, class Change>
__device__ __forceinline__ void change_class(Point<Value>& point, bool is_positive, Change change) {
  const Value changed = change(is_positive ? point.tp : point.fp);
  point = {is_positive ? changed : point.tp, is_positive ? point.fp : changed};
}

// The total of the span's rows before a lane's. It stays in two parts, since the order of additions matters.
template <class Count> struct Earlier {
  Count far, near;

  __device__ __forceinline__ Count plus(Count own) const { return far + (near + own); }
};

// Returns `walked` plus the earlier lanes' values, and adds all lanes' values to `walked`.
__device__ __forceinline__ Earlier<u32> scan_lanes(u32 value, u32& walked) {
  u32 sum = value;
#pragma unroll
  for (int distance = 1; distance < WARP; distance *= 2) {
    u32 earlier = __shfl_up_sync(ALL_LANES, sum, distance);
    if (lane() >= distance) sum += earlier;
  }
  const Earlier<u32> earlier = {walked, sum - value};
  walked += __shfl_sync(ALL_LANES, sum, WARP - 1);
  return earlier;
}

// A tree would round each lane's sum differently, and a count could fall by a last bit. In a chain, each lane starts
// on exactly the number that the lane before it ends on. One chain within each group of lanes, and then one across
// the groups, take 11 additions where a single chain would take 32.
__device__ __forceinline__ Earlier<double> scan_lanes(double value, double& walked) {
  constexpr int GROUP = 8;
  const int first_of_group = lane() & -GROUP;
  Earlier<double> earlier = {0, 0};
  double of_group = __shfl_sync(ALL_LANES, value, first_of_group);
#pragma unroll
  for (int member = 1; member < GROUP; member++) {
    if (first_of_group + member == lane()) earlier.near = of_group;
    of_group += __shfl_sync(ALL_LANES, value, first_of_group + member);
  }
#pragma unroll
  for (int first = 0; first < WARP; first += GROUP) {
    if (first == first_of_group) earlier.far = walked;
    walked += __shfl_sync(ALL_LANES, of_group, first);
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

// The consecutive rows that a lane takes in one turn of its warp. All counts here start at zero with the span.
template <class Key, class Count> struct Turn {
  i64 first_row;
  Key rows[LANE_ROWS];
  Count weights[LANE_ROWS];  // zero past the last row
  u32 step_bits;
  Point<Earlier<Count>> earlier;
  Point<Count> at_last_step;  // at the span's last step before these rows, or zero
  u32 earlier_steps;

  __device__ __forceinline__ void load(const Sorted<Key>& sorted, i64 first) {
    first_row = first;
    double loaded[LANE_ROWS];
    load_run(sorted.rows, first, sorted.count, rows);
    const Key following = first + LANE_ROWS < sorted.count ? __ldg(sorted.rows + first + LANE_ROWS) : 0;
    const bool weighted = sizeof(Count) == 8 && sorted.weights;
    if (weighted) load_run(sorted.weights, first, sorted.count, loaded);
    const int present = int(Greatest{}(Least{}(sorted.count - first, i64(LANE_ROWS)), i64(0)));

    // A half's last row is a step, whatever follows it.
    auto bit_before = [&](i64 edge) { return u64(edge - 1 - first) < LANE_ROWS ? 1u << (edge - 1 - first) : 0; };
    step_bits = bit_before(sorted.first_half) | bit_before(sorted.count);
#pragma unroll
    for (int i = 0; i < LANE_ROWS; i++) {
      weights[i] = i >= present ? 0 : weighted ? Count(loaded[i]) : 1;
      // Rows that tie differ at most in the lowest bit, the label. A row that ties with the next is no step.
      if (i < present && (rows[i] ^ (i + 1 < LANE_ROWS ? rows[(i + 1) % LANE_ROWS] : following)) > 1) step_bits |= 1u << i;
    }
  }

  __device__ __forceinline__ bool is_step(int i) const { return step_bits >> i & 1; }
  __device__ __forceinline__ bool is_positive(int i) const { return rows[i] & 1; }

  __device__ __forceinline__ void add_row(int i, Point<Count>& counts) const {
    change_class(counts, is_positive(i), [&](Count count) { return count + weights[i]; });
  }

  __device__ __forceinline__ Point<Count> in_span(Point<Count> in_lane) const {
    return {earlier.tp.plus(in_lane.tp), earlier.fp.plus(in_lane.fp)};
  }
};

// Calls visit(turn) for each of the lane's turns, and returns the span's own totals.
template <class Count, class Key, class Visit>
__device__ __forceinline__ SpanState<Count> for_each_turn(const Sorted<Key>& sorted, i64 span, Visit visit) {
  const i64 stop = Least{}((span + 1) * sorted.span_rows, sorted.count);
  Point<Count> walked = {0, 0}, at_last_step = {0, 0};
  u32 steps = 0;
  for (i64 base = span * sorted.span_rows; base < stop; base += WARP * LANE_ROWS) {
    Turn<Key, Count> turn;
    turn.load(sorted, base + lane() * LANE_ROWS);
    Point<Count> sum = {0, 0}, lane_last_step = {0, 0};
#pragma unroll
    for (int i = 0; i < LANE_ROWS; i++) {
      turn.add_row(i, sum);
      if (turn.is_step(i)) lane_last_step = sum;
    }
    turn.earlier = {scan_lanes(sum.tp, walked.tp), scan_lanes(sum.fp, walked.fp)};
    turn.earlier_steps = scan_lanes(u32(__popc(turn.step_bits)), steps).plus(0);

    // The step before a lane's first is the last one of the nearest earlier lane that has any.
    lane_last_step = turn.in_span(lane_last_step);
    const u32 lanes_with_step = __ballot_sync(ALL_LANES, turn.step_bits != 0);
    auto last_step_among = [&](u32 lanes) {
      int source = lanes ? 31 - __clz(lanes) : 0;
      Point<Count> theirs = {__shfl_sync(ALL_LANES, lane_last_step.tp, source),
                             __shfl_sync(ALL_LANES, lane_last_step.fp, source)};
      return lanes ? theirs : at_last_step;
    };
    turn.at_last_step = last_step_among(lanes_with_step & ((1u << lane()) - 1));
    at_last_step = last_step_among(lanes_with_step);
    visit(turn);
  }
  return {walked, at_last_step, steps};
}

// Calls visit(now, previous, step, row, key) for each step, with counts that go on from `start`.
template <class Key, class Count, class Visit>
__device__ __forceinline__ void walk_span(const Sorted<Key>& sorted, i64 span, SpanState<Count> start, Visit visit) {
  auto overall = [&](Point<Count> in_span) { return Point<Count>{start.before.tp + in_span.tp, start.before.fp + in_span.fp}; };
  for_each_turn<Count>(sorted, span, [&](const auto& turn) {
    Point<Count> previous = turn.earlier_steps ? overall(turn.at_last_step) : start.at_last_step;
    i64 step = start.steps + turn.earlier_steps;
    Point<Count> in_lane = {0, 0};
#pragma unroll
    for (int i = 0; i < LANE_ROWS; i++) {
      turn.add_row(i, in_lane);
      if (!turn.is_step(i)) continue;
      const Point<Count> now = overall(turn.in_span(in_lane));
      visit(now, previous, step++, turn.first_row + i, Key(turn.rows[i] >> 1));
      previous = now;
    }
  });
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
