// What the kernels of the recursion share.

enum Flag { HAS_INVALID = 1, IS_FAINT = 2 };

constexpr double FAINT = 1e-20;  // a sum below this may lie in tails that float32 cannot hold

// A row's points on one axis. Negative indices reach into the history.
__device__ inline Point* points_of(const Arguments& s, Index row, int axis) {
  return s.points + (row * AXES + axis) * (s.window + s.length) + s.window;
}

__device__ inline Point read_input(const Arguments& s, Index row, Index time, int axis) {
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

__device__ inline double variance_at(const Arguments& s, Index row, Index index) {
  return s.is_tracked ? s.kernel_variances[row * s.length + index] : s.settings.sigma_squared;
}

// The sum over one sample's window in float64, for the widths and tails that float32 cannot hold.
__device__ inline double sum_precisely(const Arguments& s, Index row, Index index) {
  const double slope = -0.5 / variance_at(s, row, index);
  double total = 0;
  for (Index other = index - s.window; other < index; ++other) {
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
