// The window sums, with a thread for each sample, so that time is as parallel as channels are.
// The window passes through shared memory LAGS at a time, and so may be of any length.

constexpr int LAGS = 256;

// Eq. 9, with a thread for each row.
KERNEL(NARROW) track(const Arguments s) {
  const Index row = thread_number();
  if (row >= s.channels) return;
  const Point* __restrict__ xs = points_of(s, row, 0);
  const Point* __restrict__ ys = points_of(s, row, AXES - 1);
  double variance = s.variances[row];
  for (Index index = 0; index < s.counts[row]; ++index) {
    s.kernel_variances[row * s.length + index] = rules::kernel_variance(variance, s.settings);
    const double y = AXES == 2 ? widen(ys[index]) : 0.0;
    variance = rules::literal_variance(variance, widen(xs[index]), y, s.settings);
  }
  s.variances[row] = variance;
}

KERNEL(WIDE) sum_windows(const Arguments s) {
  __shared__ Point others[AXES][WIDE + LAGS];
  const Place place = place_of_block(s.length, blockDim.x);
  const Index row = place.row, count = s.counts[row];
  if (place.first >= count) return;
  const int me = threadIdx.x, threads = lesser(blockDim.x, count - place.first);

  // Threads past the end still help to fetch, and sum for the last sample again.
  const int offset = me < threads ? me : threads - 1;
  const Index index = place.first + offset;
  const double variance = variance_at(s, row, index);
  const Point slope = Point(-HALF_LOG2_E) / Point(variance);
  Point here[AXES];
  for (int axis = 0; axis < AXES; ++axis) here[axis] = points_of(s, row, axis)[index];

  double total = 0;
  for (Index done = 0; done < s.window; done += LAGS) {
    const int lags = lesser(LAGS, s.window - done);
    if (done) __syncthreads();
    for (int axis = 0; axis < AXES; ++axis) {
      const Point* oldest = points_of(s, row, axis) + place.first - s.window + done;
      for (int i = me; i < threads + lags - 1; i += blockDim.x) others[axis][i] = oldest[i];
    }
    __syncthreads();
    float part = 0;
#pragma unroll 8
    for (int lag = 0; lag < lags; ++lag) {
      // Distances are taken in the points' own type, so a large offset costs no precision.
      Point along = here[0] - others[0][offset + lag], squared = along * along;
      if (AXES == 2) {
        along = here[AXES - 1] - others[AXES - 1][offset + lag];
        squared += along * along;
      }
      part += power_of_two(float(squared * slope));
    }
    total += part;
  }
  if (me >= threads) return;
  if (sizeof(Point) == 4 && !rules::suits_float32(variance)) total = sum_precisely(s, row, index);
  s.sums[row * s.length + index] = total;
}
