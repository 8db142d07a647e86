// This file has the operations that the generated code of terms calls, and the totals that it adds to.
// A kernel's `TermCode` argument is a class that gpueval/backends/cuda/term_classes.py generates and appends to the kernel's file.

// One row's truth and prediction. Each is exactly its value plus its rest, which is 0 except for an integer past 2^53.
struct Row {
  double y, p, y_rest, p_rest;
};

// The generated statements call these, `is_zero` and the built-in sqrt. See gpueval/backends/cpu/operations.py.
struct Operations {
  static __device__ __forceinline__ double negative(double x) { return -x; }
  static __device__ __forceinline__ double absolute(double x) { return fabs(x); }
  static __device__ __forceinline__ double maximum(double a, double b) { return is_at_most(b, a) || is_nan(a) ? a : b; }
  static __device__ __forceinline__ double minimum(double a, double b) { return is_at_most(a, b) || is_nan(a) ? a : b; }
  static __device__ __forceinline__ double less(double a, double b) { return are_numbers(a, b) & (order_of(a) < order_of(b)) ? 1.0 : 0.0; }
  static __device__ __forceinline__ double less_equal(double a, double b) { return is_at_most(a, b) ? 1.0 : 0.0; }
  static __device__ __forceinline__ double equal(double a, double b) { return !is_nan(a) & (order_of(a) == order_of(b)) ? 1.0 : 0.0; }
  static __device__ __forceinline__ double where(double condition, double a, double b) { return is_zero(condition) ? b : a; }

  // Most cards compare integers far more quickly than float64.
  static __device__ __forceinline__ bool are_numbers(double a, double b) { return !is_nan(a) & !is_nan(b); }
  static __device__ __forceinline__ bool is_at_most(double a, double b) { return are_numbers(a, b) & (order_of(a) <= order_of(b)); }

  static constexpr u64 ROOT_OF_HALF = 0x3fe6a09e667f3bcd, TO_NEXT_EXPONENT = (0x3ffULL << 52) - ROOT_OF_HALF;
  static __device__ __forceinline__ double exponent_of(double x) { return int((bits_of(x) + TO_NEXT_EXPONENT) >> 52) - 1023; }
  static __device__ __forceinline__ double fraction_of(double x) {
    return __longlong_as_double(((bits_of(x) + TO_NEXT_EXPONENT) & ((1ULL << 52) - 1)) + ROOT_OF_HALF);
  }
  static __device__ __forceinline__ double two_to(double k) { return __longlong_as_double(bits_of(k + (0x1p52 + 1023)) << 52); }
};

// Sums -log(chance) over a thread's rows by multiplying the chances, since a logarithm costs as much as 30 products.
// A product rounds by 2^-53, which would swamp the loss of a nearly certain row. So those rows have a product of their
// own, held as its distance below 1. A thread has at most 2^12 rows, so that product stays above 1/e.
struct LossOfProduct {
  static constexpr double NEARLY_CERTAIN = 1 - 0x1p-12, LEAST = 0x1p-500, LN_2 = 0.6931471805599453094;
  static constexpr u64 SHIFT = 512;  // the product is scaled up by 2^SHIFT before it can underflow

  double product = 1, below_one = 0;
  int shifts = 0;

  // A smaller factor could underflow, and one above 1 would cancel the others.
  static __device__ __forceinline__ bool takes(double chance) { return bits_of(chance) >= bits_of(LEAST) && bits_of(chance) <= bits_of(1.0); }

  __device__ __forceinline__ void add(double chance) {
    const bool is_near = bits_of(chance) > bits_of(NEARLY_CERTAIN);
    const double next = fma(is_near ? below_one : product, chance, is_near ? 1 - chance : 0);  // one instruction for either
    below_one = is_near ? next : below_one;
    product = is_near ? product : next;
    const bool is_small = bits_of(product) < (1023 - SHIFT) << 52;
    product = __longlong_as_double(bits_of(product) + (is_small ? SHIFT << 52 : 0));
    shifts += is_small;
  }

  __device__ __forceinline__ double total() const { return shifts * (SHIFT * LN_2) - log(product) - log1p(-below_one); }
};

// A TermCode hands each of a row's fields to one of the next two classes. Its calls name the field by a constant,
// so the arrays live in registers, and what a field does not use is compiled out.
template <class TermCode, bool WEIGHTED> struct Totals {
  double w, sums[TermCode::FIELDS] = {};
  u64 integers[TermCode::FIELDS] = {};  // most cards are slow at float64
  LossOfProduct products[TermCode::FIELDS];

  __device__ __forceinline__ void weight(int field) { WEIGHTED ? sum(field, 1) : count(field, 1); }
  __device__ __forceinline__ void sum(int field, double a) { sums[field] = fma(w, a, sums[field]); }
  __device__ __forceinline__ void product(int field, double a, double b) { sums[field] = fma(w * a, b, sums[field]); }
  __device__ __forceinline__ void count(int field, double a) { integers[field] = u32(integers[field]) + !is_zero(a); }
  __device__ __forceinline__ void largest(int field, double a) { integers[field] = Greatest{}(integers[field], bits_of(a) & I64_MAX); }

  __device__ __forceinline__ void negative_log(int field, double a) {
    if (bits_of(w) == bits_of(1.0) && LossOfProduct::takes(a)) products[field].add(a);
    else sum(field, -log(a));
  }

  // Stores the fields, and then the pivots.
  template <class Store> __device__ __forceinline__ void store_with(const double* pivots, Store store) const {
#pragma unroll
    for (int field = 0; field < TermCode::FIELDS; field++) {
      if (TermCode::is_largest(field)) store(field, integers[field], Greatest{});
      else if (TermCode::is_negative_log(field)) store(field, sums[field] + products[field].total(), Sum{});
      else store(field, sums[field] + double(integers[field]), Sum{});
    }
#pragma unroll
    for (int at = 0; at < TermCode::PIVOTS; at++) store(TermCode::FIELDS + at, pivots[at], Least{});
  }
};

// One row's unweighted values of the QUAD fields from `first` on.
struct Values {
  int first;
  double values[QUAD] = {};

  __device__ __forceinline__ void sum(int field, double a) {
#pragma unroll
    for (int k = 0; k < QUAD; k++) values[k] = field == first + k ? a : values[k];
  }
  __device__ __forceinline__ void weight(int field) { sum(field, 1); }
  __device__ __forceinline__ void product(int field, double a, double b) { sum(field, a * b); }
  __device__ __forceinline__ void negative_log(int field, double a) { sum(field, -log(a)); }
};
