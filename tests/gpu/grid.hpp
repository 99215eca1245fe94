// Runs CUDA kernels on the CPU, for tests. Each thread of a block is a fibre that runs until it
// reaches a barrier or ends. Blocks and threads take their turns in the order that the caller asks
// for, so that a missing barrier, or one block relying on another, changes the result.
#include <math.h>
#include <setjmp.h>
#include <ucontext.h>

#define __device__
#define __global__
#define __shared__ static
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
static unsigned votes, last_votes;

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

// Returns false if some threads of a block ended while others waited at a barrier.
inline bool run(void (*kernel)(), unsigned blocks, unsigned threads, bool backwards) {
  static bool has_fibres = false;
  if (!has_fibres) make_fibres();
  has_fibres = true, body = kernel, blockDim.x = threads;
  for (unsigned block = 0; block < blocks; ++block) {
    blockIdx.x = backwards ? blocks - 1 - block : block;
    for (unsigned ended = 0; ended < threads;) {
      last_votes = votes, votes = 0;
      for (unsigned thread = 0; thread < threads; ++thread) {
        threadIdx.x = backwards ? threads - 1 - thread : thread;
        ended += resume_ends();
      }
      if (ended && ended < threads) return has_fibres = false;
    }
  }
  return true;
}
}  // namespace grid

inline void __syncthreads() { grid::pause(grid::AT_BARRIER); }

inline int __syncthreads_count(int vote) {
  grid::votes += vote != 0;
  __syncthreads();
  return grid::last_votes;
}

// For blocks of one warp. The second barrier keeps a fast lane from overwriting what a slow one reads.
inline void __syncwarp() { __syncthreads(); }

template <typename Value>
inline Value __shfl_sync(unsigned, Value value, unsigned lane) {
  static Value values[32];
  values[threadIdx.x] = value;
  __syncthreads();
  value = values[lane % 32];
  __syncthreads();
  return value;
}

template <typename Value>
inline Value __shfl_xor_sync(unsigned mask, Value value, unsigned bits) {
  return __shfl_sync(mask, value, threadIdx.x ^ bits);
}

template <typename Value>
inline Value __shfl_up_sync(unsigned mask, Value value, unsigned by) {
  return __shfl_sync(mask, value, threadIdx.x < by ? threadIdx.x : threadIdx.x - by);
}

inline unsigned __ballot_sync(unsigned, bool vote) {
  grid::votes |= unsigned(vote) << threadIdx.x;
  __syncthreads();
  return grid::last_votes;
}

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }

inline void atomicOr(int* word, int bits) { *word |= bits; }
