// Arithmetic on pairs of float32, whose sum holds about 46 bits. A GeForce runs it far faster than float64.

struct Pair {
  float high, low;

  __device__ __forceinline__ double real() const { return double(high) + double(low); }
};

// Returns a + b exactly.
__device__ __forceinline__ Pair two_sum(float a, float b) {
  const float sum = a + b, from_b = sum - a;
  return {sum, (a - (sum - from_b)) + (b - from_b)};
}

// Returns a + b exactly, given that b is the smaller.
__device__ __forceinline__ Pair quick_two_sum(float a, float b) {
  const float sum = a + b;
  return {sum, b - (sum - a)};
}

// The low part gathers rounding errors, so a total is good for only a few terms.
__device__ __forceinline__ Pair operator+(Pair total, Pair term) {
  const Pair sum = two_sum(total.high, term.high);
  return {sum.high, total.low + (term.low + sum.low)};
}

__device__ __forceinline__ Pair squared(Pair value) {
  const float high = value.high * value.high;
  return {high, fmaf(2 * value.high, value.low, fmaf(value.high, value.high, -high))};
}

constexpr int POWER_STEPS = 1024;

// Returns exp(x) for x from -64 to 0, to about 1e-13. `powers` holds the pairs 2^(i / POWER_STEPS), high part first.
__device__ __forceinline__ Pair exp_of(Pair x, const u64* powers) {
  constexpr double STEP = 0.6931471805599453094 / POWER_STEPS;
  constexpr float STEP_HIGH = float(STEP), STEP_LOW = float(STEP - STEP_HIGH), ROUNDER = 0x1.8p23f;
  const float rounded = fmaf(x.high, float(1 / STEP), ROUNDER), whole_steps = rounded - ROUNDER;
  const i32 steps = i32(__float_as_uint(rounded) - __float_as_uint(ROUNDER));
  // What is left of x is r + r_low. It is under 2^-11, so r is exact and the series ends with the cube.
  const float r = fmaf(whole_steps, -STEP_HIGH, x.high), r_low = fmaf(whole_steps, -STEP_LOW, x.low);
  const float left = r + r_low, past_r = fmaf(left * left, fmaf(left, 1.0f / 6, 0.5f), r_low);
  const u64 entry = powers[steps & (POWER_STEPS - 1)];
  const float power = __uint_as_float(u32(entry)), power_low = __uint_as_float(u32(entry >> 32));
  const float high = fmaf(power, r, power);
  const float low = fmaf(power, r, power - high) + fmaf(power, past_r, fmaf(power_low, r, power_low));
  const float scale = __uint_as_float(u32((steps >> 10) + 127) << 23);
  return {high * scale, low * scale};
}
