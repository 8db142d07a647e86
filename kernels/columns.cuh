// Reads columns of any type and stride, four rows to a thread.

constexpr int QUAD = 4;

// These three match the layouts in gpueval/backends/cuda/card.py.
struct Column {
  const char* data;  // null for an absent column
  i64 row_stride, column_stride;  // in bytes
  int type;
  int packed;  // contiguous, and aligned for a load of four elements
};

struct Rows {
  Column truth, prediction, weights, keep;
  i64 count;
};

// How the rows of a matrix lie in planes, as in gpueval/columns/planes.py. A plain matrix has no `plane_rows`.
struct Planes {
  i64 width, plane_rows, plane_stride;

  // Returns a column whose row 0 is this row of the matrix.
  __device__ __forceinline__ Column at_row(Column matrix, i64 row) const {
    const i64 plane = plane_rows ? row / plane_rows : 0;
    matrix.data += plane * plane_stride + (row - plane * plane_rows) * matrix.row_stride;
    return matrix;
  }
};

template <class Type> __device__ __forceinline__ u64 load_bits(const Column& column, i64 row, i64 index = 0) {
  const char* at = column.data + row * column.row_stride + index * column.column_stride;
  int bytes = bytes_of(Type{}, column.type);
  if (bytes == 8) return __ldg(reinterpret_cast<const u64*>(at));
  if (bytes == 4) return __ldg(reinterpret_cast<const u32*>(at));
  if (bytes == 2) return __ldg(reinterpret_cast<const u16*>(at));
  return __ldg(reinterpret_cast<const u8*>(at));
}

template <class Type> __device__ __forceinline__ Type from_bits(u64 bits) { return {decltype(Type::bits)(bits)}; }

template <class Type, class Convert>
__device__ __forceinline__ auto load_as(const Column& column, i64 row, i64 index, Convert convert) {
  u64 bits = load_bits<Type>(column, row, index);
  decltype(convert(Byte{})) result;
  with_type(Type{}, column.type, [&](auto type) { result = convert(from_bits<decltype(type)>(bits)); });
  return result;
}

template <class Type> __device__ __forceinline__ double load_real(const Column& column, i64 row, i64 index = 0) {
  return load_as<Type>(column, row, index, [](auto value) { return real_of(value); });
}

template <class Type> __device__ __forceinline__ Label load_label(const Column& column, i64 row) {
  return load_as<Type>(column, row, 0, [](auto value) { return label_of(value); });
}

__device__ __forceinline__ bool is_kept(const Rows& rows, i64 row) { return !rows.keep.data || load_bits<Byte>(rows.keep, row); }

__device__ __forceinline__ double load_weight(const Rows& rows, i64 row) {
  return rows.weights.data ? load_real<AnyType>(rows.weights, row) : 1;
}

// Four elements as they lie in memory. Loading and decoding are separate steps, so that the loads of
// all columns are in flight before the first is needed.
template <class Type> struct Quad {
  uint4 low, high;
  int type;

  static __device__ __forceinline__ bool is_packed(const Column& column) { return column.packed; }

  template <bool FULL> __device__ __forceinline__ void load(const Column& column, i64 row, i64 count) {
    type = column.type;
    int bytes = bytes_of(Type{}, type);
    if (FULL || (column.packed && row + QUAD <= count)) {
      const char* at = column.data + row * bytes;
      if (bytes >= 4) low = __ldg(reinterpret_cast<const uint4*>(at));
      if (bytes == 8) high = __ldg(reinterpret_cast<const uint4*>(at) + 1);
      if (bytes == 2) low.y = __ldg(reinterpret_cast<const u32*>(at) + 1);
      if (bytes <= 2) low.x = __ldg(reinterpret_cast<const u32*>(at));
    } else {
      gather(column, row, count, bytes);
    }
  }

  __device__ __forceinline__ void gather(const Column& column, i64 row, i64 count, int bytes) {
    u64 bits[QUAD];
#pragma unroll
    for (int i = 0; i < QUAD; i++) bits[i] = row + i < count ? load_bits<Type>(column, row + i) : 0;
    if (bytes == 8) {
      low = {u32(bits[0]), u32(bits[0] >> 32), u32(bits[1]), u32(bits[1] >> 32)};
      high = {u32(bits[2]), u32(bits[2] >> 32), u32(bits[3]), u32(bits[3] >> 32)};
    } else if (bytes == 4) {
      low = {u32(bits[0]), u32(bits[1]), u32(bits[2]), u32(bits[3])};
    } else if (bytes == 2) {
      low = {u32(bits[0] | bits[1] << 16), u32(bits[2] | bits[3] << 16), 0, 0};
    } else {
      low = {u32(bits[0] | bits[1] << 8 | bits[2] << 16 | bits[3] << 24), 0, 0, 0};
    }
  }

  template <class Out, class Convert> __device__ __forceinline__ void decode(Out (&out)[QUAD], Convert convert) const {
    const u32 words[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
    with_type(Type{}, type, [&](auto stored) {
      constexpr int BYTES = sizeof(stored);
#pragma unroll
      for (int i = 0; i < QUAD; i++) {
        u64 bits = words[i * BYTES / 4] >> (i * BYTES % 4 * 8);
        if (BYTES == 8) bits |= u64(words[2 * i + 1]) << 32;
        out[i] = convert(from_bits<decltype(stored)>(bits));
      }
    });
  }

  __device__ __forceinline__ void reals(double (&out)[QUAD]) const {
    decode(out, [](auto value) { return real_of(value); });
  }
  __device__ __forceinline__ void labels(Label (&out)[QUAD]) const {
    decode(out, [](auto value) { return label_of(value); });
  }
  __device__ __forceinline__ void keys(Keyed (&out)[QUAD]) const {
    decode(out, [](auto value) { return key_of(value); });
  }
};

// This stands in place of a type, for a column that a kernel does not read.
struct Unread {};

template <> struct Quad<Unread> {
  static __device__ __forceinline__ bool is_packed(const Column&) { return true; }
  template <bool FULL> __device__ __forceinline__ void load(const Column&, i64, i64) {}
};

// A FULL batch is four kept rows of packed columns, so nothing about it is tested at run time.
template <class Truth, class Prediction, bool WEIGHTED, bool FULL = false> struct Batch {
  typedef Batch<Truth, Prediction, WEIGHTED, true> Full;

  Quad<Truth> truth;
  Quad<Prediction> prediction;
  Quad<AnyType> raw_weights;
  Quad<Byte> keep;
  i64 row;

  static __device__ __forceinline__ bool can_be_full(const Rows& rows) {
    return Quad<Truth>::is_packed(rows.truth) && Quad<Prediction>::is_packed(rows.prediction) &&
           (!WEIGHTED || rows.weights.packed) && !rows.keep.data;
  }

  __device__ __forceinline__ void load(const Rows& rows, i64 first_row) {
    row = first_row;
    truth.template load<FULL>(rows.truth, row, rows.count);
    prediction.template load<FULL>(rows.prediction, row, rows.count);
    if (WEIGHTED) raw_weights.template load<FULL>(rows.weights, row, rows.count);
    if (!FULL && rows.keep.data) {
      keep.template load<false>(rows.keep, row, rows.count);
    } else {
      i64 left = rows.count - row;
      keep.low.x = left >= QUAD ? 0x01010101 : left > 0 ? 0x01010101 >> 8 * (QUAD - left) : 0;
    }
  }

  // Returns whether the batch's row i is kept. It is false past the last row.
  __device__ __forceinline__ bool kept(int i) const { return FULL || keep.low.x >> 8 * i & 1; }

  // Returns whether the kept rows' weights are all usable.
  __device__ __forceinline__ bool weights(double (&out)[QUAD]) const {
    if (WEIGHTED) raw_weights.reals(out);
    bool usable = true;
#pragma unroll
    for (int i = 0; i < QUAD; i++) {
      if (WEIGHTED) usable &= !kept(i) || is_usable_weight(out[i]);
      else out[i] = 1;
    }
    return usable;
  }
};

// Calls `visit(batch)` for the quads at `first`, `first + step`, ... until `stop` or until it returns false.
// A warp's lanes must start at consecutive quads; they then make the same number of calls.
template <class BatchType, class Visit>
__device__ __forceinline__ void for_each_batch(const Rows& rows, i64 first, i64 stop, i64 step, Visit visit) {
  const i64 full_stop = BatchType::can_be_full(rows) ? Least{}(stop, rows.count & -(WARP * QUAD)) : 0;
  i64 row = first;
  typename BatchType::Full next = {};
  if (row < full_stop) next.load(rows, row);
  while (row < full_stop) {
    const auto batch = next;
    row += step;
    if (row < full_stop) next.load(rows, row);  // in flight while this batch is visited
    if (!visit(batch)) return;
  }
  for (; row < stop; row += step) {
    BatchType batch = {};
    batch.load(rows, row);
    if (!visit(batch)) return;
  }
}

template <class BatchType, class Visit> __device__ __forceinline__ void for_each_batch(const Rows& rows, Visit visit) {
  for_each_batch<BatchType>(rows, thread_in_grid() * QUAD, rows.count, threads_in_grid() * QUAD, visit);
}
