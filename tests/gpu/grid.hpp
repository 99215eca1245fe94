// Runs CUDA kernels on the CPU, for tests. Each thread of a block is a fibre that runs until it
// reaches a barrier or ends. Blocks and threads take their turns in the order that the caller asks
// for, so that a missing barrier, or one block relying on another, changes the result.
#include <math.h>
#include <setjmp.h>
#include <stdlib.h>
#include <ucontext.h>

#define __device__
#define __global__
#define __shared__ static
#define __align__(bytes)
#define __launch_bounds__(threads, blocks)

struct Dimension {
  unsigned x;
};
static Dimension threadIdx, blockIdx, blockDim;

namespace grid {
constexpr unsigned MOST_THREADS = 1024, STACK = 1 << 15;
enum Stop { AT_BARRIER = 1, ENDED };

static char stacks[MOST_THREADS][STACK];
static jmp_buf scheduler, fibres[MOST_THREADS];
static void (*body)();
static unsigned long arrivals;
static struct Barrier {
  unsigned waiting, round, votes, result;
} barriers[5];  // the block's, and each team's

inline void pause(Stop why) {
  if (!_setjmp(fibres[threadIdx.x])) _longjmp(scheduler, why);
}

// Fibres are made once, because only _longjmp switches between them without a system call.
inline void serve() {
  for (;;) {
    pause(ENDED);
    body();
  }
}

inline void make_fibres() {
  for (threadIdx.x = 0; threadIdx.x < MOST_THREADS; ++threadIdx.x) {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = stacks[threadIdx.x];
    context.uc_stack.ss_size = STACK;
    makecontext(&context, serve, 0);
    if (!_setjmp(scheduler)) setcontext(&context);
  }
}

__attribute__((noinline)) inline bool resume_ends() {
  switch (_setjmp(scheduler)) {
    case 0: _longjmp(fibres[threadIdx.x], 1);
    case ENDED: return true;
  }
  return false;
}

// Returns false if some threads wait at a barrier that the others never reach.
inline bool run(void (*kernel)(), unsigned blocks, unsigned threads, bool backwards) {
  static bool has_fibres = false;
  if (!has_fibres) make_fibres();
  has_fibres = true, body = kernel, blockDim.x = threads;
  for (unsigned block = 0; block < blocks; ++block) {
    blockIdx.x = backwards ? blocks - 1 - block : block;
    bool has_ended[MOST_THREADS] = {};
    for (Barrier& barrier : barriers) barrier = {};
    for (unsigned ended = 0; ended < threads;) {
      const unsigned long before = arrivals + ended;
      for (unsigned thread = 0; thread < threads; ++thread) {
        threadIdx.x = backwards ? threads - 1 - thread : thread;
        if (!has_ended[threadIdx.x]) ended += has_ended[threadIdx.x] = resume_ends();
      }
      if (arrivals + ended == before) return has_fibres = false;
    }
  }
  return true;
}

// Waits for `count` threads, and returns the total of their votes.
inline unsigned meet(Barrier& barrier, unsigned count, unsigned vote = 0) {
  const unsigned round = barrier.round;
  barrier.votes += vote, ++arrivals;
  if (++barrier.waiting == count) barrier = {0, round + 1, 0, barrier.votes};
  // Even the last to come gives way, so that the threads go on in the order that was asked for.
  do pause(AT_BARRIER); while (barrier.round == round);
  return barrier.result;
}

// For blocks of one warp, whose masks name a half or a quarter of it.
inline Barrier& team(unsigned mask) {
  if (!(mask >> threadIdx.x & 1)) abort();
  return barriers[1 + __builtin_ctz(mask) / 8];
}
}  // namespace grid

inline int __syncthreads_count(int vote) { return grid::meet(grid::barriers[0], blockDim.x, vote != 0); }
inline void __syncthreads() { __syncthreads_count(0); }

inline bool __all_sync(unsigned mask, bool vote) { return !grid::meet(grid::team(mask), __builtin_popcount(mask), !vote); }
inline void __syncwarp(unsigned mask) { __all_sync(mask, true); }

// Two sets of values keep a fast thread from overwriting what a slow one has yet to read.
template <typename Value>
inline Value __shfl_sync(unsigned mask, Value value, unsigned lane, unsigned width) {
  static Value sets[2][32];
  Value* values = sets[grid::team(mask).round % 2];
  values[threadIdx.x] = value;
  __syncwarp(mask);
  return values[threadIdx.x / width * width + lane % width];
}

template <typename Value>
inline Value __shfl_xor_sync(unsigned mask, Value value, unsigned bits) {
  return __shfl_sync(mask, value, threadIdx.x ^ bits, 32);
}

template <typename Value>
inline Value __shfl_up_sync(unsigned mask, Value value, unsigned by, unsigned width) {
  return __shfl_sync(mask, value, threadIdx.x % width < by ? threadIdx.x : threadIdx.x - by, width);
}

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
