// The part of CUDA C++ that the kernels use, for g++. Like NVRTC, it offers no standard header.
// Anything missing here fails to compile rather than behaving differently.

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
// Only `extern __shared__` at file scope is modelled; g++ rejects this attribute on a local variable.
#define __shared__ __attribute__((weak))
#define UNCHECKED inline __attribute__((no_sanitize("thread", "undefined")))

struct alignas(16) uint4 { unsigned x, y, z, w; };
struct Coordinate { unsigned x; };

extern "C" {
unsigned standin_coordinate(int which);
int standin_barrier(int line, int vote);
const unsigned long long* standin_exchange(int kind, unsigned mask, unsigned long long value);
void standin_atomic(const void* address, int bytes, bool writes);
double fabs(double), sqrt(double), log(double), log1p(double), exp(double), pow(double, double), fma(double, double, double);
float fabsf(float), fmaf(float, float, float);
}

#define threadIdx (Coordinate{standin_coordinate(0)})
#define blockIdx (Coordinate{standin_coordinate(1)})
#define blockDim (Coordinate{standin_coordinate(2)})
#define gridDim (Coordinate{standin_coordinate(3)})
#define __syncthreads() ((void)standin_barrier(__LINE__, 0))
#define __syncthreads_or(vote) standin_barrier(__LINE__, (vote) != 0)
#define memcpy __builtin_memcpy

template <class To, class From> UNCHECKED To same_bits(From value) {
  To result{};
  memcpy(&result, &value, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return result;
}

template <class T> UNCHECKED T value_of_lane(int kind, unsigned mask, T value, int lane) {
  return same_bits<T>(standin_exchange(kind, mask, same_bits<unsigned long long>(value))[lane & 31]);
}
template <class T> UNCHECKED T __shfl_sync(unsigned mask, T value, int lane) { return value_of_lane(0, mask, value, lane); }
template <class T> UNCHECKED T __shfl_xor_sync(unsigned mask, T value, int distance) {
  return value_of_lane(1, mask, value, threadIdx.x ^ distance);
}
template <class T> UNCHECKED T __shfl_up_sync(unsigned mask, T value, int distance) {
  int lane = threadIdx.x % 32;
  return value_of_lane(2, mask, value, lane >= distance ? lane - distance : lane);
}
UNCHECKED unsigned __ballot_sync(unsigned mask, int vote) {
  const unsigned long long* votes = standin_exchange(3, mask, vote != 0);
  unsigned bits = 0;
  for (int lane = 0; lane < 32; lane++) bits |= votes[lane] << lane;
  return bits;
}

UNCHECKED unsigned __match_any_sync(unsigned mask, int value) {
  const unsigned long long* values = standin_exchange(4, mask, unsigned(value));
  unsigned bits = 0;
  for (int lane = 0; lane < 32; lane++) bits |= unsigned(values[lane] == unsigned(value)) << lane;
  return bits;
}

// Only overloads that CUDA has: there is no atomicAdd for long long.
#define ATOMIC(T, signature, result) \
  UNCHECKED T signature { standin_atomic(address, sizeof(T), true); T old = *address; *address = (result); return old; }
typedef unsigned long long StandInWord;
ATOMIC(unsigned, atomicAdd(unsigned* address, unsigned value), old + value)
ATOMIC(double, atomicAdd(double* address, double value), old + value)
ATOMIC(StandInWord, atomicAdd(StandInWord* address, StandInWord value), old + value)
ATOMIC(StandInWord, atomicMax(StandInWord* address, StandInWord value), old > value ? old : value)
ATOMIC(StandInWord, atomicCAS(StandInWord* address, StandInWord expected, StandInWord value), old == expected ? value : old)

// The kernels use these two to peek at words that atomics write, so they count as atomic reads.
template <class T> UNCHECKED T __ldcg(const T* address) { standin_atomic(address, sizeof(T), false); return *address; }
template <class T> UNCHECKED T __ldca(const T* address) { return __ldcg(address); }
template <class T> inline T __ldg(const T* address) { return *address; }

UNCHECKED int __popc(unsigned bits) { return __builtin_popcount(bits); }
UNCHECKED int __clz(unsigned bits) { return bits ? __builtin_clz(bits) : 32; }
UNCHECKED float __fdividef(float a, float b) { return a / b; }
UNCHECKED unsigned __float_as_uint(float value) { return same_bits<unsigned>(value); }
UNCHECKED float __uint_as_float(unsigned bits) { return same_bits<float>(bits); }
UNCHECKED long long __double_as_longlong(double value) { return same_bits<long long>(value); }
UNCHECKED double __longlong_as_double(long long bits) { return same_bits<double>(bits); }
UNCHECKED double __hiloint2double(int high, int low) {
  return same_bits<double>(StandInWord(unsigned(high)) << 32 | unsigned(low));
}

// Each parameter is described by four numbers: kind (as numpy's, V for a struct), bytes, is pointer, is const.
template <class T> struct Parameter {
  static constexpr int kind() {
    if constexpr (__is_class(T)) return 'V';
    else return T(2) == T(1) ? 'b' : T(0.5) != T(0) ? 'f' : T(-1) < T(0) ? 'i' : 'u';
  }
  static void describe(int* out) { out[0] = kind(), out[1] = sizeof(T), out[2] = out[3] = 0; }
};
template <class T> struct Parameter<T*> {
  static void describe(int* out) { Parameter<T>::describe(out), out[2] = 1; }
};
template <class T> struct Parameter<const T*> {
  static void describe(int* out) { Parameter<T*>::describe(out), out[3] = 1; }
};

template <class... Types> int describe_parameters(void (*)(Types...), int* out) {
  ((Parameter<Types>::describe(out), out += 4), ...);
  return sizeof...(Types);
}

template <class... Types> UNCHECKED void call_kernel(void (*kernel)(Types...), void** values) {
  struct InOrder {  // braces fix the order of evaluation
    UNCHECKED InOrder(void (*kernel)(Types...), Types... arguments) { kernel(arguments...); }
  };
  InOrder{kernel, *static_cast<Types*>(*values++)...};
}

#define EXPORT_KERNEL(...) \
  extern "C" int kernel_parameters(int* out) { return describe_parameters(&__VA_ARGS__, out); } \
  extern "C" void kernel_entry(void** values) { call_kernel(&__VA_ARGS__, values); }
