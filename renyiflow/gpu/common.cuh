// What all the kernels share. Point, AXES, the block sizes, the rules and Slab come before this.

// Asking for only two resident blocks keeps the compiler from spilling registers to fit more.
#define KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads, 2)

enum Flag { HAS_INVALID = 1, IS_FAINT = 2 };

constexpr double FAINT = 1e-20;  // a sum below this may lie in tails that float32 cannot hold

#ifdef __CUDA_ARCH__
// CuPy compiles with -ftz=true, under which a plain cast would flush denormal samples to zero.
__device__ inline double widen(float value) {
  double wide;
  asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(value));
  return wide;
}

__device__ inline float power_of_two(float exponent) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
  return power;
}
#else
__device__ inline float power_of_two(float exponent) { return exp2f(exponent); }
#endif
template <typename Number>
__device__ inline double widen(Number value) {
  return double(value);
}

__device__ inline Index lesser(Index a, Index b) { return a < b ? a : b; }
__device__ inline Index blocks_for(Index count, Index size) { return (count + size - 1) / size; }

// Grids are flat, because only their first dimension can pass 65,535.
struct Place {
  Index row, first;
};

// This block's row, and its first column if each row of `columns` is cut into pieces of `size`.
__device__ inline Place place_of_block(Index columns, unsigned size) {
  const unsigned pieces = (unsigned(columns) + size - 1) / size;
  return {blockIdx.x / pieces, Index(blockIdx.x % pieces) * size};
}

__device__ inline Index thread_number() { return Index(blockIdx.x) * blockDim.x + threadIdx.x; }

__device__ inline Index span(const Slab& s) { return s.gap + s.window; }

// A row's points on one axis. Negative indices reach into the history.
__device__ inline Point* points_of(const Slab& s, Index row, int axis) {
  return s.points + (row * AXES + axis) * (span(s) + s.length) + span(s);
}

__device__ inline Point read_input(const Slab& s, Index row, Index time, int axis) {
  const char* at = s.input + row * s.input_row_stride + time * s.input_time_stride;
  switch (s.input_type) {
#define X(number, Part)                                            \
  case number: {                                                   \
    const Part part = ((const Part*)at)[axis];                     \
    return sizeof(Point) == 4 ? Point(part) : Point(widen(part));  \
  }
    PART_TYPES
#undef X
  }
  return 0;
}

__device__ inline double variance_at(const Slab& s, Index row, Index index) {
  return s.is_tracked ? s.variances[row * s.length + index] : s.settings.sigma_squared;
}

// The sum over one sample's window in float64, for the widths and tails that float32 cannot hold.
__device__ inline double sum_precisely(const Slab& s, Index row, Index index) {
  const double slope = -0.5 / variance_at(s, row, index);
  double total = 0;
  for (Index other = index - span(s); other < index - s.gap; ++other) {
    double squared = 0;
    for (int axis = 0; axis < AXES; ++axis) {
      const Point* points = points_of(s, row, axis);
      const double along = widen(points[index]) - widen(points[other]);
      squared += along * along;
    }
    total += exp(squared * slope);
  }
  return total;
}
