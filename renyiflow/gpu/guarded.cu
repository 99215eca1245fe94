// The default estimator and the scaler. A warp takes a channel through `group_rules` in one pass,
// as estimators/forgetting/kernels.py and dsp/scaling.py do on the CPU.

using group_rules::Overlap;
using group_rules::Scale;

// Of the next 32 samples, those up to the one that fills the group.
struct Intake {
  Point x, y;
  bool is_used, is_valid;
  int rank;  // valid samples up to and including this lane's
  int used, taken, first_valid;
};

// Puts the valid ones into a group that holds `filled`, and whose axes are `stride` apart.
__device__ inline Intake take(
    const Arguments& s, Index row, Index at, Point* group, Index stride, int filled) {
  const int me = threadIdx.x;
  const Index time = lesser(at + me, s.length - 1);
  Intake in;
  in.x = read_input(s, row, time, 0);
  in.y = AXES == 2 ? read_input(s, row, time, 1) : 0;
  in.is_valid = at + me < s.length && rules::is_valid(in.x, in.y);
  const unsigned valid = __ballot_sync(lanes::ALL, in.is_valid);
  in.rank = __popc(valid << (31 - me));
  in.is_used = at + me < s.length && filled + in.rank - in.is_valid < NARROW;
  in.used = __popc(__ballot_sync(lanes::ALL, in.is_used));
  in.taken = lesser(__popc(valid), NARROW - filled);
  in.first_valid = __ffs(valid) - 1;
  __syncwarp();
  if (in.is_used && in.is_valid) {
    group[filled + in.rank - 1] = in.x;
    if (AXES == 2) group[stride + filled + in.rank - 1] = in.y;
  }
  __syncwarp();
  return in;
}

__device__ inline group_rules::Settings settings_of(const Arguments& s) {
  group_rules::Settings settings = s.group_settings;
  settings.axes = settings.all_axes = AXES;  // constants, to the compiler
  return settings;
}

KERNEL(NARROW) advance(const Arguments s) {
  const Index row = blockIdx.x;
  const int me = threadIdx.x, size = s.slot_count * NARROW, stride = size + NARROW;
  const group_rules::Settings settings = settings_of(s);
  const Shares ones = lanes::faded_sums(Shares(1.0), settings.keep);
  Point* points = s.history + row * AXES * stride;
  Scale scale = s.scales[row];
  Overlap overlap = s.overlaps[row];
  double width = s.widths[row];
  float reading = s.latest[row];
  const Index seen_before = s.seen[row];
  Index seen = seen_before;
  int slot = s.slot[row];

  for (Index at = 0; at < s.length;) {
    const int first = slot * NARROW, filled = seen % NARROW;
    const Intake in = take(s, row, at, points + first, stride, filled);
    const Point x = points[first + me], y = AXES == 2 ? points[stride + first + me] : 0;
    if (!slot) {
      points[size + me] = x;
      if (AXES == 2) points[stride + size + me] = y;
      __syncwarp();
    }
    const bool is_full = filled + in.taken == NARROW;
    if (in.taken && !filled) {
      const char* given = s.given_steps + row * s.steps_row_stride;
      const double step =
          s.given_steps ? *(const float*)(given + (at + in.first_valid) * s.steps_time_stride) : -1;
      const double was = width;
      width = group_rules::kernel_width(scale, step, settings);
      overlap = group_rules::rewiden(scale.age == 1 ? Overlap{} : overlap, was, width, settings);
    }

    Shares entropies = reading;
    if (width > 0 && in.taken) {
      const int cycled = s.slot_count - 1 + seen / NARROW % s.cycle;
      const int* lags = s.lags + (scale.age < settings.oldest ? int(scale.age) : cycled) * s.window;
      const int nearest = group_rules::nearest_lag(scale);
      const Point gain = sqrt(HALF_LOG2_E) / width;
      float sum = 0, squares = 0;
#pragma unroll 4
      for (int index = 0; index < s.window; ++index) {
        int other = first - (lags[index] > nearest ? lags[index] : nearest);
        other += me + (other < 0 ? size : 0);
        // Distances are taken in the points' own type, so a large offset costs no precision.
        const Point along = (x - points[other]) * gain;
        const Point up = AXES == 2 ? (y - points[stride + other]) * gain : 0;
        const float value = power_of_two(-float(along * along + up * up));
        sum += value, squares += value * value;
      }
      const double share = 1.0 / s.window, volume = group_rules::log_volume(width, settings);
      const group_rules::Readings found = group_rules::recur(
          overlap, Shares(sum) * share, Shares(squares) * share, ones, volume, settings);
      entropies = found.entropies;
      if (is_full) overlap = found.overlap;
    }

    const float latest = lanes::from_lane(entropies, (filled + in.rank - 1) & 31).value;
    const Index since = at + me - s.first_kept, column = since / s.kept_stride;
    if (in.is_used && since >= 0 && column * s.kept_stride == since && column < s.kept) {
      ((float*)s.output)[row * s.output_row_length + column] = in.rank ? latest : reading;
    }
    if (in.taken) reading = lanes::from_lane(entropies, filled + in.taken - 1).value;
    if (is_full) {
      const double age = scale.age;
      const bool is_kept =
          s.thinning == 1 || age == 0 ||
          group_rules::is_sampled(seen / NARROW, s.thinning, s.slot_count);
      scale = group_rules::track(scale, x, y, is_kept, settings);
      if (is_kept || (scale.age == 1 && age != 1)) slot = (slot + 1) % int(s.slot_count);
    }
    at += in.used, seen += in.taken;
  }
  if (me) return;
  s.scales[row] = scale, s.overlaps[row] = overlap, s.widths[row] = width, s.latest[row] = reading;
  s.skipped[row] += s.length - (seen - seen_before);
  s.seen[row] = seen, s.slot[row] = slot;
}

KERNEL(NARROW) scale(const Arguments s) {
  const Index row = blockIdx.x;
  const int me = threadIdx.x;
  const group_rules::Settings settings = settings_of(s);
  Point* held = s.held + row * AXES * NARROW;
  Scale scale = s.scales[row];
  int filled = s.filled[row];
  for (Index at = 0; at < s.length;) {
    const Intake in = take(s, row, at, held, NARROW, filled);
    const Point gain = in.is_valid ? group_rules::scaler_gain(scale, settings) : nan("");
    if (in.is_used) {
      Point* scaled = (Point*)s.output + (row * s.output_row_length + at + me) * AXES;
      scaled[0] = (in.x - Point(scale.mean_x)) * gain;
      if (AXES == 2) scaled[AXES - 1] = (in.y - Point(scale.mean_y)) * gain;
    }
    at += in.used, filled = (filled + in.taken) % NARROW;
    if (in.taken && !filled) {
      const Point y = AXES == 2 ? held[NARROW * (AXES - 1) + me] : 0;
      scale = group_rules::track(scale, held[me], y, true, settings);
    }
  }
  if (!me) s.scales[row] = scale, s.filled[row] = filled;
}
