// A warp takes one piece of a segment's rows: see gpueval/backends/pieces.py.

struct Piece { i64 start, stop, bin_start, bin_stop, segment; };

__device__ __forceinline__ Piece piece_at(const i64* table, i64 pieces, i64 at) {
  if (at >= pieces) return {};
  return {table[at], table[pieces + at], table[2 * pieces + at], table[3 * pieces + at], table[4 * pieces + at]};
}

// A warp past the last piece gets an empty one, so that it can stay with its block.
__device__ __forceinline__ Piece piece_of_warp(const i64* table, i64 pieces) { return piece_at(table, pieces, warp_in_grid()); }

// Writes the warp's result, as bits, to partials[field][warp].
template <class T, class Combine> __device__ __forceinline__ void store_piece(u64* partials, int field, T value, Combine combine) {
  value = reduce_lanes(value, combine);
  if (lane() == 0) partials[field * warps_in_grid() + warp_in_grid()] = bits_of(value);
}
