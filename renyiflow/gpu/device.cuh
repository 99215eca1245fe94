// What all the kernels share. Point, AXES and the block sizes come before this.

[[maybe_unused]] constexpr double HALF_LOG2_E = 0.7213475204444817, ROOT_TAU = 2.5066282746310002;
[[maybe_unused]] constexpr double ROOT_SLOPE = 0.8493218002880191;  // the root of HALF_LOG2_E
#define NOT_A_NUMBER __int_as_float(0x7fffffff)
#define UNBOUNDED __int_as_float(0x7f800000)

// Asking for only one resident block keeps the compiler from spilling registers to fit more.
#define KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads, 1)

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
__device__ inline double power_of_two(double exponent) { return exp2(exponent); }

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
