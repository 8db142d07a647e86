// Defines the element types, and how each becomes a float64, a label or a sort key.
// CuPy compiles with -ftz=true, which would turn float32 denormals into ties, so floats stay bits.

typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned int u32;
typedef long long i64;
typedef unsigned long long u64;

constexpr i64 I64_MAX = 0x7fffffffffffffffLL;
constexpr i64 I64_MIN = -I64_MAX - 1;
constexpr i64 NO_ROW = I64_MAX;

template <class Bits> struct Integer { Bits bits; };
struct Float16 { u16 bits; };
struct BFloat16 { u16 bits; };
struct Float32 { u32 bits; };
struct Float64 { u64 bits; };
// Stands for a type that is known only at launch. One instantiation then serves every input.
struct AnyType {};

typedef Integer<u8> Byte;
typedef Integer<i32> Int32;
typedef Integer<i64> Int64;

// A type's code is 4 * log2(bytes) + (0 unsigned, 1 signed, 2 float, 3 bfloat).
template <class Visit> __device__ __forceinline__ void with_type(AnyType, int code, Visit visit) {
  switch (code) {
    case 0: return visit(Integer<u8>{});
    case 1: return visit(Integer<i8>{});
    case 4: return visit(Integer<u16>{});
    case 5: return visit(Integer<i16>{});
    case 6: return visit(Float16{});
    case 7: return visit(BFloat16{});
    case 8: return visit(Integer<u32>{});
    case 9: return visit(Integer<i32>{});
    case 10: return visit(Float32{});
    case 12: return visit(Integer<u64>{});
    case 13: return visit(Integer<i64>{});
    default: return visit(Float64{});
  }
}

template <class Type, class Visit> __device__ __forceinline__ void with_type(Type, int, Visit visit) {
  visit(Type{});
}

__device__ __forceinline__ int bytes_of(AnyType, int code) { return 1 << (code >> 2); }
template <class Type> __device__ __forceinline__ int bytes_of(Type, int) { return sizeof(Type); }

__device__ __forceinline__ bool is_any_type(AnyType) { return true; }
template <class Type> __device__ __forceinline__ bool is_any_type(Type) { return false; }

// Returns how many of float64's 52 fraction bits a float of this type leaves at zero.
__device__ __forceinline__ int spare_bits_of(int code) { return code == 10 ? 29 : code == 6 ? 42 : code == 7 ? 45 : 0; }
__device__ __forceinline__ bool is_wide_integer(int code) { return code == 12 || code == 13; }

__device__ __forceinline__ u64 bits_of(double value) { return __double_as_longlong(value); }
__device__ __forceinline__ u64 bits_of(i64 value) { return value; }
__device__ __forceinline__ u64 bits_of(u64 value) { return value; }

// These tests use integers, since most cards do float64 at 1/32 or 1/64 of the speed.
__device__ __forceinline__ bool is_finite(double value) { return (bits_of(value) >> 52 & 0x7ff) != 0x7ff; }
__device__ __forceinline__ bool is_nan(double value) { return bits_of(value) << 1 > 0x7ffULL << 53; }
__device__ __forceinline__ bool is_zero(double value) { return bits_of(value) << 1 == 0; }
// Returns an integer that sorts as the value does. Both zeros give 0, and NaN lies past either infinity.
__device__ __forceinline__ i64 order_of(double value) { return i64(bits_of(value)) < 0 ? I64_MIN - i64(bits_of(value)) : i64(bits_of(value)); }
__device__ __forceinline__ bool is_usable_weight(double weight) { return bits_of(weight) - 1 < (0x7ffULL << 52) - 1; }

// ---- As float64.

template <class Bits> __device__ __forceinline__ double real_of(Integer<Bits> value) { return double(value.bits); }
__device__ __forceinline__ double real_of(Float64 value) { return __longlong_as_double(value.bits); }

__device__ __forceinline__ double real_of(Float32 value) {
#ifdef __CUDA_ARCH__
  double real;  // a cast would become cvt.ftz
  asm("cvt.f64.f32 %0, %1;" : "=d"(real) : "f"(__uint_as_float(value.bits)));
  return real;
#else
  return __uint_as_float(value.bits);
#endif
}

__device__ __forceinline__ double real_of(BFloat16 value) { return real_of(Float32{u32(value.bits) << 16}); }

// The float16's fields are moved into a double's, and a power of two corrects the bias.
__device__ __forceinline__ double real_of(Float16 value) {
  u32 magnitude = value.bits & 0x7fff;
  u32 high = u32(value.bits & 0x8000) << 16 | magnitude << 10 | (magnitude >= 0x7c00 ? 0x7e000000 : 0);
  return __hiloint2double(high, 0) * 0x1p1008;
}

// Returns what `real_of` rounds away, which is zero except for an integer past 2^53.
template <class Type> __device__ __forceinline__ double rest_of(Type) { return 0; }

template <class Bits> __device__ __forceinline__ double rest_of_wide(Bits value) {
  const Bits low = value & 0x7ff;
  return double(value - low) - double(value) + double(low);
}

__device__ __forceinline__ double rest_of(Integer<u64> value) { return value.bits >> 53 ? rest_of_wide(value.bits) : 0; }
__device__ __forceinline__ double rest_of(Integer<i64> value) {
  return (u64(value.bits) + (1ULL << 53)) >> 54 ? rest_of_wide(value.bits) : 0;
}

// ---- As a label.

struct Label {
  i64 value;
  bool whole;
};

template <class Bits> __device__ __forceinline__ Label label_of(Integer<Bits> value) { return {i64(value.bits), true}; }

template <class Float> __device__ __forceinline__ Label label_of(Float value) {
  double real = real_of(value);
  i64 label = fabs(real) < 0x1p63 ? i64(real) : 0;
  return {label, double(label) == real};
}

// ---- As a key: see gpueval/backends/keys.py. Types of up to 32 bits fill only the low half.

struct Keyed {
  u64 key;
  bool finite;
};

template <class Bits> __device__ __forceinline__ Keyed float_key(Bits bits, Bits infinity) {
  Bits top = Bits(-1) >> 1, magnitude = bits & top;
  return {Bits(bits > top ? top + magnitude : top - magnitude), magnitude < infinity};
}

__device__ __forceinline__ Keyed key_of(Float64 value) { return float_key<u64>(value.bits, 0x7ffULL << 52); }
__device__ __forceinline__ Keyed key_of(Float32 value) { return float_key<u32>(value.bits, 0x7f800000); }
__device__ __forceinline__ Keyed key_of(BFloat16 value) { return key_of(Float32{u32(value.bits) << 16}); }
__device__ __forceinline__ Keyed key_of(Float16 value) { return key_of(Float32{__float_as_uint(float(real_of(value)))}); }
__device__ __forceinline__ Keyed key_of(Integer<u64> value) { return {~value.bits, true}; }
__device__ __forceinline__ Keyed key_of(Integer<i64> value) { return {u64(I64_MAX) - u64(value.bits), true}; }
__device__ __forceinline__ Keyed key_of(Integer<u32> value) { return {u32(~value.bits), true}; }

template <class Bits> __device__ __forceinline__ Keyed key_of(Integer<Bits> value) {
  return {0x7fffffffu - u32(i32(value.bits)), true};
}
