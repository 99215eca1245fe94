// The scale tracker. Its guards make it serial in time, so these have a thread for each row.

__device__ inline double y_of(const Point* ys, Index index) {
  return AXES == 2 ? widen(ys[index]) : 0.0;
}

KERNEL(NARROW) track(const Arguments s) {
  const Index row = thread_number();
  if (row >= s.channels) return;
  const Point* __restrict__ xs = points_of(s, row, 0);
  const Point* __restrict__ ys = points_of(s, row, AXES - 1);
  const Index at = row * s.length, count = s.counts[row];

  if (!s.is_guarded) {
    double variance = s.trackers[row];
    for (Index index = 0; index < count; ++index) {
      s.variances[at + index] = rules::kernel_variance(variance, 0.0, s.settings);
      variance = rules::literal_variance(variance, widen(xs[index]), y_of(ys, index), s.settings);
    }
    s.trackers[row] = variance;
    return;
  }
  rules::Tracker tracker = ((rules::Tracker*)s.trackers)[row];
  for (Index index = 0; index < count; ++index) {
    tracker = rules::track(tracker, widen(xs[index]), y_of(ys, index), s.settings);
    const double step = s.given_steps ? s.steps[at + index] : -1.0;
    s.weights[at + index] = rules::recurrence_weight(tracker, s.settings);
    s.variances[at + index] = rules::guarded_variance(tracker, step, s.settings);
  }
  ((rules::Tracker*)s.trackers)[row] = tracker;
}

// The scaler, straight from input to output.
KERNEL(NARROW) scale(const Arguments s) {
  const Index row = thread_number();
  if (row >= s.channels) return;
  rules::Tracker tracker = ((rules::Tracker*)s.trackers)[row];
  for (Index time = 0; time < s.length; ++time) {
    const double x = widen(read_input(s, row, time, 0));
    const double y = AXES == 2 ? widen(read_input(s, row, time, 1)) : 0.0;
    const bool is_valid = rules::is_valid(x, y);
    if (is_valid) tracker = rules::track(tracker, x, y, s.settings);
    const double gain = rules::gain(tracker, s.settings);
    const Index at = row * s.output_row_length + time;
    Point* scaled = (Point*)s.output + at * AXES;
    scaled[0] = is_valid ? (x - tracker.mean_x) * gain : nan("");
    if (AXES == 2) scaled[AXES - 1] = is_valid ? (y - tracker.mean_y) * gain : y;
    s.output_steps[at] = is_valid ? rules::scaled_step(tracker, gain) : 0.0;
  }
  ((rules::Tracker*)s.trackers)[row] = tracker;
}
