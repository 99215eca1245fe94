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
static int votes, last_votes;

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

inline void atomicOr(int* word, int bits) { *word |= bits; }
