// A group of 32 samples as one value, with a sample in each thread of a warp.
// These are the twins of numerics/lanes.py, and they round in the same order.

namespace lanes {

constexpr unsigned ALL = 0xffffffff;

// A number that meets a group takes the group's type, so float32 samples stay in float32.
template <typename T>
struct Of {
  T value;
  __device__ Of(double number) : value(T(number)) {}
  __device__ Of(float number) : value(number) {}

#define ARITHMETIC(op) \
  __device__ friend Of operator op(Of a, Of b) { return a.value op b.value; }
  ARITHMETIC(+) ARITHMETIC(-) ARITHMETIC(*) ARITHMETIC(/)
#undef ARITHMETIC
  __device__ friend bool operator<(Of a, Of b) { return a.value < b.value; }
  __device__ friend bool operator>(Of a, Of b) { return a.value > b.value; }
};

#define ON_LANES template <typename T> __device__ inline
#define WITH_ANY template <typename T, typename Any> __device__ inline

WITH_ANY Of<T> minimum(Of<T> a, Any b) { return a < b ? a : Of<T>(b); }
WITH_ANY Of<T> maximum(Of<T> a, Any b) { return a > b ? a : Of<T>(b); }
WITH_ANY Of<T> where(bool is_chosen, Of<T> a, Any b) { return is_chosen ? a : Of<T>(b); }
ON_LANES Of<T> magnitude(Of<T> a) { return T(fabs(a.value)); }
ON_LANES Of<T> rint(Of<T> a) { return T(::rint(a.value)); }
__device__ inline Of<float> log(Of<float> a) { return logf(a.value); }
__device__ inline double count(bool vote) { return __popc(__ballot_sync(ALL, vote)); }

ON_LANES Of<T> from_lane(Of<T> a, int lane) { return __shfl_sync(ALL, a.value, lane); }
ON_LANES Of<T> across(Of<T> a, int bit) { return __shfl_xor_sync(ALL, a.value, bit); }
ON_LANES double last(Of<T> a) { return from_lane(a, 31).value; }

ON_LANES Of<T> delayed(Of<T> a, double first, unsigned by = 1) {
  const Of<T> moved = __shfl_up_sync(ALL, a.value, by);
  return threadIdx.x < by ? Of<T>(first) : moved;
}

ON_LANES double total(Of<T> a) {
  for (int bit = 16; bit; bit /= 2) a = a + across(a, bit);
  return a.value;
}

ON_LANES double least(Of<T> a, int first_bit = 16) {
  for (int bit = first_bit; bit; bit /= 2) a = minimum(a, across(a, bit));
  return a.value;
}

ON_LANES double sustained(Of<T> a) {
  for (int bit = 16; bit > 4; bit /= 2) a = maximum(a, across(a, bit));
  return least(a, 4);
}

ON_LANES Of<T> faded_sums(Of<T> a, double keep) {
  for (unsigned by = 1; by < 32; by *= 2, keep *= keep) a = delayed(a, 0.0, by) * keep + a;
  return a;
}

}  // namespace lanes

using Lanes = lanes::Of<Point>;
using Shares = lanes::Of<float>;
