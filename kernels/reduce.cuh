// Warp and block reductions. Their order is fixed, so float results are repeatable.

constexpr int WARP = 32;
constexpr u32 ALL_LANES = 0xffffffff;

// All shared memory is sized at launch. The first WARP words are `store_partial`'s.
extern __shared__ u64 shared_words[];

__device__ __forceinline__ int lane() { return threadIdx.x % WARP; }
__device__ __forceinline__ i64 thread_in_grid() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }
__device__ __forceinline__ i64 threads_in_grid() { return i64(gridDim.x) * blockDim.x; }
__device__ __forceinline__ i64 warp_in_grid() { return thread_in_grid() / WARP; }
__device__ __forceinline__ i64 warps_in_grid() { return threads_in_grid() / WARP; }

struct Sum {
  template <class T> __device__ T operator()(T a, T b) const { return a + b; }
};
struct Least {
  template <class T> __device__ T operator()(T a, T b) const { return b < a ? b : a; }
};
struct Greatest {
  template <class T> __device__ T operator()(T a, T b) const { return b > a ? b : a; }
};

// Every lane of each group of `lanes` gets its group's result.
template <class T, class Combine> __device__ __forceinline__ T reduce_lanes(T value, Combine combine, int lanes = WARP) {
  for (int distance = lanes / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(ALL_LANES, value, distance));
  }
  return value;
}

// Writes the block's result, as bits, to partials[field][block]. The host combines the blocks.
template <class T, class Combine> __device__ void store_partial(u64* partials, int field, T value, Combine combine) {
  T* per_warp = reinterpret_cast<T*>(shared_words);
  value = reduce_lanes(value, combine);
  if (lane() == 0) per_warp[threadIdx.x / WARP] = value;
  __syncthreads();
  if (threadIdx.x == 0) {
    for (u32 warp = 1; warp < blockDim.x / WARP; warp++) value = combine(value, per_warp[warp]);
    partials[i64(field) * gridDim.x + blockIdx.x] = bits_of(value);
  }
  __syncthreads();
}

// Tracks the lowest and highest labels other than the positive one, and whether a row was unusable.
struct TruthCheck {
  i64 low = I64_MAX, high = I64_MIN;
  bool bad = false;

  __device__ __forceinline__ bool is_positive(Label label, i64 positive) {
    bad |= !label.whole;
    if (label.value == positive) return true;
    low = Least{}(low, label.value);
    high = Greatest{}(high, label.value);
    return false;
  }

  // Stores the flag and the two labels as the fields 0 to 2.
  __device__ void store(u64* partials) const {
    store_partial(partials, 0, i64(bad), Greatest{});
    store_partial(partials, 1, low, Least{});
    store_partial(partials, 2, high, Greatest{});
  }
};
