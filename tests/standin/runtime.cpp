// Runs a grid: blocks one after another in shuffled order, each thread a fiber.
//
// Kernels are compiled with -fsanitize=thread,undefined but linked against this file instead of the
// sanitizers' libraries, so each of their loads and stores calls `check_access`. It reports an access out
// of bounds, a read of what nothing wrote, and two accesses that no barrier orders, whether or not this
// run's schedule made them go wrong.

#include <ucontext.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <random>
#include <vector>

typedef unsigned long long u64;

struct Region {  // as in device.py
  char* start;
  int64_t bytes, element_bytes, writable, argument;
  uint8_t* written;  // a flag per byte
};

extern "C" {
alignas(16) u64 shared_words[48 * 1024 / 8 + 512];
char standin_error[300];
}

namespace {

constexpr int WARP = 32, MOST_THREADS = 1024, STACK_BYTES = 66 * 1024;
constexpr unsigned SEVERAL = ~0u;
enum State { RUNNABLE, AT_BARRIER, AT_EXCHANGE, FINISHED };
enum Access { READ, WRITE, ATOMIC };
const char* const ACCESS_NAMES[] = {"read", "write", "atomic"};

struct Fiber {
  void* resume[5];
  char* stack;
  State state;
  int site, exchanges;
};

struct Touch { unsigned block, phase, thread; };  // blocks count from 1; a phase lies between two barriers
struct History { Touch last[3]; };
struct Tracked : Region { History* history; };

Fiber fibers[MOST_THREADS];
void* scheduler[5];
u64 exchanged[MOST_THREADS / WARP][2][WARP];  // two sets, as a lane may reach the next exchange early
unsigned thread, block, block_threads, grid_blocks, phase;
int votes, last_vote;
void (*kernel)(void**);
void** kernel_values;
std::vector<Tracked> regions;  // the last is shared memory

// The builtins skip the system call that swapcontext makes; they may not share a function.
__attribute__((noipa)) void jump(void** to) { __builtin_longjmp(to, 1); }
__attribute__((noipa)) void switch_fiber(void** from, void** to) {
  if (!__builtin_setjmp(from)) jump(to);
}

void pause(State state, int site) {
  fibers[thread].state = state;
  fibers[thread].site = site;
  switch_fiber(fibers[thread].resume, scheduler);
}

template <class... Values> void report(const char* format, Values... values) {
  int length = snprintf(standin_error, 240, format, values...);
  snprintf(standin_error + std::min(length, 239), 60, " (block %u, thread %u)", block, thread);
}

template <class... Values> [[noreturn]] void fail(const char* format, Values... values) {
  report(format, values...);
  pause(FINISHED, 0);
  abort();
}

void fiber_main() {
  for (;;) {
    pause(FINISHED, 0);
    kernel(kernel_values);
  }
}

__attribute__((noipa)) void start_fiber(unsigned index) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = fibers[index].stack = static_cast<char*>(malloc(STACK_BYTES));
  context.uc_stack.ss_size = STACK_BYTES;
  makecontext(&context, fiber_main, 0);
  thread = index;
  if (!__builtin_setjmp(scheduler)) setcontext(&context);
}

bool is_ordered(Touch earlier) {
  return !earlier.block || (earlier.block == block + 1 && (earlier.phase != phase || earlier.thread == thread));
}

void check_access(const void* pointer, size_t bytes, Access access, bool writes) {
  const char* address = static_cast<const char*>(pointer);
  if (regions.empty() || size_t(address - fibers[thread].stack) < STACK_BYTES) return;
  auto region = std::find_if(regions.begin(), regions.end(), [&](const Region& candidate) {
    return address >= candidate.start && address + bytes <= candidate.start + candidate.bytes;
  });
  if (region == regions.end()) fail("out-of-bounds %s of %zu bytes", ACCESS_NAMES[access], bytes);
  if (writes && !region->writable) fail("write to const argument %d", int(region->argument));

  char name[32] = "shared memory";
  auto named = [&] {
    if (region->argument >= 0) snprintf(name, sizeof name, "argument %d", int(region->argument));
    return name;
  };
  size_t offset = address - region->start;
  for (size_t at = offset; at < offset + bytes; at++) {
    if (access == WRITE) region->written[at] = 1;
    if (!region->written[at]) fail("uninitialised %s of %s at byte %zu", ACCESS_NAMES[access], named(), at);
  }
  if (!region->writable) return;
  for (size_t element = offset / region->element_bytes; element * region->element_bytes < offset + bytes; element++) {
    Touch* last = region->history[element].last;
    for (Access earlier : {READ, WRITE, ATOMIC}) {
      if ((earlier != access || access == WRITE) && !is_ordered(last[earlier])) {
        fail("race on %s at byte %zu: a %s with no barrier after a %s", named(), offset, ACCESS_NAMES[access],
             ACCESS_NAMES[earlier]);
      }
    }
    Touch& own = last[access];
    if (is_ordered(own)) own = {block + 1, phase, thread};
    else if (own.block == block + 1) own.thread = SEVERAL;
    else own.block = SEVERAL;
  }
}

bool all_in_step(unsigned first, unsigned count) {
  return std::all_of(fibers + first, fibers + first + count, [&](const Fiber& fiber) {
    return fiber.state == fibers[first].state && fiber.site == fibers[first].site;
  });
}

// Until the warp reaches a barrier or ends.
bool run_warp(unsigned warp, const std::vector<unsigned>& lanes) {
  Fiber* own = fibers + warp * WARP;
  for (;;) {
    for (unsigned lane : lanes) {
      thread = warp * WARP + lane;
      switch_fiber(scheduler, fibers[thread].resume);
      if (standin_error[0]) return false;
    }
    if (std::none_of(own, own + WARP, [](const Fiber& fiber) { return fiber.state == AT_EXCHANGE; })) return true;
    if (!all_in_step(warp * WARP, WARP)) return report("%s", "a shuffle or vote that not all lanes reach"), false;
  }
}

std::vector<unsigned> shuffled(unsigned count, std::mt19937& random) {
  std::vector<unsigned> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), random);
  return order;
}

bool run_block(std::mt19937& random) {
  Tracked& shared = regions.back();
  std::fill_n(shared.written, shared.bytes, 0);
  std::fill_n(shared.history, shared.bytes / shared.element_bytes, History{});
  for (unsigned index = 0; index < block_threads; index++) fibers[index].exchanges = 0;
  for (phase = 0;; phase++) {
    votes = 0;
    std::vector<unsigned> lanes = shuffled(WARP, random);
    for (unsigned warp : shuffled(block_threads / WARP, random)) {
      if (!run_warp(warp, lanes)) return false;
    }
    if (!all_in_step(0, block_threads)) return report("%s", "a barrier that not all threads reach"), false;
    if (fibers[0].state == FINISHED) return true;
    last_vote = votes;
  }
}

}  // namespace

extern "C" {

unsigned standin_coordinate(int which) {
  return which == 0 ? thread : which == 1 ? block : which == 2 ? block_threads : grid_blocks;
}

int standin_barrier(int line, int vote) {
  votes |= vote;
  pause(AT_BARRIER, line);
  return last_vote;
}

const u64* standin_exchange(int kind, unsigned mask, u64 value) {
  if (mask != ~0u) fail("only whole-warp masks are modelled, not %#x", mask);
  u64* values = exchanged[thread / WARP][fibers[thread].exchanges++ & 1];
  values[thread % WARP] = value;
  pause(AT_EXCHANGE, kind);
  return values;
}

void standin_atomic(const void* address, int bytes, bool writes) {
  if (uintptr_t(address) % bytes) fail("%s", "misaligned atomic");
  check_access(address, bytes, ATOMIC, writes);
}

void __tsan_init() {}
void __tsan_read_range(void* address, size_t bytes) { check_access(address, bytes, READ, false); }
void __tsan_write_range(void* address, size_t bytes) { check_access(address, bytes, WRITE, true); }
#define SIZED_ACCESS(bytes) \
  void __tsan_read##bytes(void* address) { __tsan_read_range(address, bytes); } \
  void __tsan_write##bytes(void* address) { __tsan_write_range(address, bytes); }
SIZED_ACCESS(1) SIZED_ACCESS(2) SIZED_ACCESS(4) SIZED_ACCESS(8) SIZED_ACCESS(16)

#define UNDEFINED(handler, message) void __ubsan_handle_##handler() { fail("%s", message); }
UNDEFINED(type_mismatch_v1, "misaligned access")
UNDEFINED(add_overflow, "signed overflow")
UNDEFINED(sub_overflow, "signed overflow")
UNDEFINED(mul_overflow, "signed overflow")
UNDEFINED(negate_overflow, "signed overflow")
UNDEFINED(divrem_overflow, "integer division by zero")
UNDEFINED(shift_out_of_bounds, "shift out of range")
UNDEFINED(out_of_bounds, "out-of-bounds index into a local array")
UNDEFINED(float_cast_overflow, "float out of an integer's range")

// Returns whether the grid ran cleanly; if not, `standin_error` says why.
bool standin_launch(void (*entry)(void**), void** values, unsigned blocks, unsigned threads, int shared_bytes,
                    const Region* arguments, int argument_count, unsigned seed) {
  kernel = entry, kernel_values = values, grid_blocks = blocks, block_threads = threads;
  standin_error[0] = 0;
  for (unsigned index = 0; index < threads; index++) {
    if (!fibers[index].stack) start_fiber(index);
  }
  std::vector<uint8_t> shared_written(shared_bytes);
  for (int i = 0; i < argument_count; i++) regions.push_back({arguments[i], nullptr});
  regions.push_back({{reinterpret_cast<char*>(shared_words), shared_bytes, 4, true, -1, shared_written.data()}, nullptr});
  for (Tracked& region : regions) {
    if (region.writable) region.history = static_cast<History*>(calloc(region.bytes / region.element_bytes + 1, sizeof(History)));
  }

  std::mt19937 random(seed);
  for (unsigned next : shuffled(blocks, random)) {
    block = next;
    if (!run_block(random)) break;
  }

  for (Tracked& region : regions) free(region.history);
  regions.clear();
  if (!standin_error[0]) return true;
  for (Fiber& fiber : fibers) {  // they stopped inside the kernel, so they start afresh
    free(fiber.stack);
    fiber.stack = nullptr;
  }
  return false;
}
}
