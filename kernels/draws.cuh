// Draws each row's weight in each bootstrap resample, as gpueval/backends/draws.py defines.
// Each lane takes four resamples.

#include "pieces.cuh"

constexpr int BLOCK_OF_RESAMPLES = WARP * QUAD;

struct Draws {
  u64 seed;
  i64 first, resamples, digits;
  const u32* words;
  const i64* layout;
  const i32* clusters;  // null if each row is drawn by itself
};

__device__ __forceinline__ uint4 philox(uint4 c, u64 seed) {
  u32 k0 = u32(seed), k1 = u32(seed >> 32);
#pragma unroll
  for (int round = 0; round < 10; round++) {
    const u64 first = u64(c.x) * 0xD2511F53u, second = u64(c.z) * 0xCD9E8D57u;
    c = {u32(second >> 32) ^ c.y ^ k0, u32(second), u32(first >> 32) ^ c.w ^ k1, u32(first)};
    k0 += 0x9E3779B9u;
    k1 += 0xBB67AE85u;
  }
  return c;
}

// A warp takes one piece for one block of resamples. Neighbouring warps share a piece, and so its cache lines.
struct ResampledPiece : Piece {
  i64 index, resample;  // `resample` is the lane's first, counted from `draws.first`
};

// Fills in the warp's piece. Returns false for a warp past the last piece.
__device__ __forceinline__ bool take_piece(const i64* table, i64 pieces, const Draws& draws, ResampledPiece& piece) {
  const i64 blocks = draws.resamples / BLOCK_OF_RESAMPLES, index = warp_in_grid() / blocks;
  piece = {piece_at(table, pieces, index), index, warp_in_grid() % blocks * BLOCK_OF_RESAMPLES + lane() * QUAD};
  return index < pieces;
}

// Adds how often the row is drawn in the lane's resamples, for one binary digit of its frequency.
template <class Count> __device__ __forceinline__ void add_draws(const Draws& draws, i64 resample, u64 row, u32 digit, Count (&counts)[QUAD]) {
  if (draws.clusters) row = __ldg(draws.clusters + row);
  const uint4 random = philox({u32(row), u32(row >> 32), u32((draws.first + resample) / QUAD), digit}, draws.seed);
  const u32 words[QUAD] = {random.x, random.y, random.z, random.w};
  const i64* layout = draws.layout + 3 * digit;
  const u32* table = draws.words + __ldg(layout);
  u32 positions[QUAD] = {};
  for (u32 half = u32(__ldg(layout + 1)) / 2; half; half /= 2) {
#pragma unroll
    for (int i = 0; i < QUAD; i++) positions[i] += __ldg(table + positions[i] + half - 1) < words[i] ? half : 0;
  }
#pragma unroll
  for (int i = 0; i < QUAD; i++) counts[i] += Count(__ldg(layout + 2)) + positions[i];
}

__device__ __forceinline__ void draw(const Draws& draws, i64 resample, u64 row, double weight, double (&drawn)[QUAD]) {
  u64 counts[QUAD] = {};
  for (u32 repeats = draws.digits ? u32(weight) : 1, digit = 0; repeats; repeats >>= 1, digit++) {
    if (repeats & 1) add_draws(draws, resample, row, digit, counts);
  }
#pragma unroll
  for (int i = 0; i < QUAD; i++) drawn[i] = draws.digits ? double(counts[i]) : double(u32(counts[i])) * weight;
}

// Returns the index of an element in a table that is [field][resample][piece].
__device__ __forceinline__ i64 index_of(const Draws& draws, i64 pieces, int field, i64 resample, i64 piece) {
  return (field * draws.resamples + resample) * pieces + piece;
}
