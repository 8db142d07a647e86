// What the kernels of running totals tell each other, and the host, about a batch.
// gpueval/backends/running.py reads these words, and has the same names for the causes.

enum StatusWord { FAULT, PIVOT_KEY, BATCH_ROWS, BATCH_DROPPED, BATCH_KEPT, BATCH_POSITIVES, ALL_ROWS, ALL_DROPPED };
enum Cause { BAD_TRUTH, BAD_WEIGHT, BAD_PREDICTION, NO_PROBABILITY };

constexpr int ROW_BITS = 37;
constexpr u64 ROW_MASK = (1ULL << ROW_BITS) - 1;

// Holds a thread's first fault. The key is inverted, so that the earliest is the largest and none is zero.
struct FirstFault {
  u64 key = 0;

  __device__ __forceinline__ void note(i64 row, Cause cause) { key = Greatest{}(key, ~(u64(row) << 3 | cause)); }
  __device__ __forceinline__ void store(u64* status, i64 batch) const {
    if (key) atomicMax(status + FAULT, key - (u64(batch) << (ROW_BITS + 3)));
  }
};

// The largest key belongs to the first of the heaviest rows. No pivot that is taken from it can be far off centre.
__device__ __forceinline__ u64 pivot_key_of(i64 row, double weight) { return (bits_of(weight) | ROW_MASK) - u64(row); }
__device__ __forceinline__ i64 row_of_pivot_key(u64 key) { return key ? i64(~key & ROW_MASK) : -1; }
