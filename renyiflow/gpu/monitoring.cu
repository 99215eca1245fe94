// The channeliser on either side of its FFT, and the sums of each frame.

__device__ inline Point read(const Arguments& s, Index row, Index time, int axis) {
  return ((const Point*)(s.input + row * s.row_stride + time * s.time_stride))[axis];
}

__device__ inline Point or_zero(Point value) { return value - value == 0 ? value : 0; }

// A thread for each branch of each output. Neighbours read neighbouring samples and taps.
KERNEL(WIDE) fold(const Arguments s) {
  const Index columns = s.groups * s.size;
  const Place place = place_of_block(columns, blockDim.x);
  const Index column = place.first + threadIdx.x, phase = column % s.size;
  if (column >= columns) return;
  Point x = 0, y = 0;
  for (Index tap = 0; tap < s.taps; ++tap) {
    const Point weight = s.weights[tap * s.size + phase];
    const Index time = column + tap * s.size;
    if (AXES == 2) {
      x += weight * or_zero(read(s, place.row, time, 0));
      y += weight * or_zero(read(s, place.row, time, AXES - 1));
    } else {  // shifted down by half a channel
      const Point* turn = s.turns + 2 * ((s.first_turn + time) % (2 * s.size));
      const Point value = weight * or_zero(read(s, place.row, time, 0));
      x += value * turn[0];
      y += value * turn[1];
    }
  }
  Point* sum = (Point*)s.output + 2 * (place.row * columns + column);
  sum[0] = x;
  sum[1] = y;
}

// (inputs, groups, bins) to (channels, time), through a tile so that both sides go in whole lines.
KERNEL(WIDE) transpose(const Arguments s) {
  constexpr int SIDE = 16;
  __shared__ Point tile[2][SIDE][SIDE + 1];
  const Index across = blocks_for(s.groups, SIDE), down = blocks_for(s.width, SIDE);
  const Index input = blockIdx.x / (across * down);
  const Index group = blockIdx.x % across * SIDE, channel = blockIdx.x / across % down * SIDE;
  const int fast = threadIdx.x % SIDE, slow = threadIdx.x / SIDE;
  if (group + slow < s.groups && channel + fast < s.width) {
    const Index bin = (channel + fast + s.first_bin) % s.size;
    const Point* value = (const Point*)s.input + 2 * ((input * s.groups + group + slow) * s.size + bin);
    tile[0][slow][fast] = value[0];
    tile[1][slow][fast] = value[1];
  }
  __syncthreads();
  if (group + fast < s.groups && channel + slow < s.width) {
    Point* value = (Point*)(s.output + (input * s.width + channel + slow) * s.row_stride);
    value[2 * (group + fast)] = tile[0][fast][slow];
    value[2 * (group + fast) + 1] = tile[1][fast][slow];
  }
}

// Every thread of a NARROW block gets the sum, or the least, of their values.
__device__ inline double over_block(double value, bool is_least) {
  __shared__ double values[NARROW];
  __syncthreads();
  values[threadIdx.x] = value;
  for (unsigned half = NARROW / 2; half; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) {
      const double ours = values[threadIdx.x], theirs = values[threadIdx.x + half];
      values[threadIdx.x] = is_least ? fmin(ours, theirs) : ours + theirs;
    }
  }
  __syncthreads();
  return values[0];
}

struct Sample {
  double x, y;
};

// Of this block's frame. An invalid one takes the value of the one half a frame away.
__device__ inline Sample sample_at(const Arguments& s, int index) {
  const Index row = blockIdx.x / s.groups, first = blockIdx.x % s.groups * s.size;
  Sample sample;
  for (int attempt = 0; attempt < 2; ++attempt, index = (index + int(s.size) / 2) % int(s.size)) {
    sample.x = widen(read(s, row, first + index, 0));
    sample.y = AXES == 2 ? widen(read(s, row, first + index, AXES - 1)) : 0.0;
    if (rules::is_valid(sample.x, sample.y)) break;
  }
  return sample;
}

__device__ inline float squared_distance(const float* unit, int size, int index, int other) {
  other %= size;
  const float along = unit[2 * other] - unit[2 * index];
  const float up = unit[2 * other + 1] - unit[2 * index + 1];
  return along * along + up * up;
}

// A block for each frame. The rows of `sums` are those of `detection.frames.SUMS`.
KERNEL(NARROW) sum_frames(const Arguments s) {
  const int size = s.size;
  const Sample origin = sample_at(s, 0);
  double x = 0, y = 0, squares = 0;
  for (int index = threadIdx.x; index < size; index += NARROW) {
    const Sample sample = sample_at(s, index);
    x += sample.x - origin.x;
    y += sample.y - origin.y;
  }
  const double mean_x = origin.x + over_block(x, false) / size;
  const double mean_y = origin.y + over_block(y, false) / size;
  for (int index = threadIdx.x; index < size; index += NARROW) {
    const Sample sample = sample_at(s, index);
    squares += (sample.x - mean_x) * (sample.x - mean_x) + (sample.y - mean_y) * (sample.y - mean_y);
  }
  const double variance = over_block(squares, false) / ((size - 1) * AXES);
  const double gain = rules::unit_gain(variance);
  float* unit = (float*)s.output + 2 * Index(blockIdx.x) * size;
  for (int index = threadIdx.x; index < size; index += NARROW) {
    const Sample sample = sample_at(s, index);
    unit[2 * index] = (sample.x - mean_x) * gain;
    unit[2 * index + 1] = (sample.y - mean_y) * gain;
  }
  __syncthreads();

  float least = 1e30f, wide_sum = 0, narrow_sum = 0;
  bool is_held = false;
  for (int axis = 0; axis < AXES; ++axis) {
    bool moves = false, rests = false;
    for (int at = 2 * threadIdx.x + axis; at < 2 * size - 4; at += 2 * NARROW) {
      const float move = unit[at + 2] - unit[at];
      if (move != 0) least = fminf(least, move * move), moves = true;
      rests |= move == 0 && unit[at + 4] == unit[at];
    }
    const bool any_moves = __syncthreads_count(moves), any_rests = __syncthreads_count(rests);
    is_held |= any_moves && any_rests;
  }
  const double narrow = rules::frame_kernel_variance(is_held ? over_block(least, true) : 0.0);
  const float wide_slope = -HALF_LOG2_E, narrow_slope = wide_slope / narrow;
  for (int index = threadIdx.x; index < size; index += NARROW) {
    for (int tap = 0; tap < s.taps; ++tap) {
      const int partner = s.lags[s.taps * (1 + index / 16) + tap] + 15 - index % 16;
      wide_sum += power_of_two(squared_distance(unit, size, index, index + s.lags[tap]) * wide_slope);
      narrow_sum += power_of_two(squared_distance(unit, size, index, partner) * narrow_slope);
    }
  }
  const double wide_total = over_block(wide_sum, false), narrow_total = over_block(narrow_sum, false);
  if (threadIdx.x) return;
  const Index frames = s.channels * s.groups;
  double* sums = s.sums + blockIdx.x;
  sums[0] = sqrt(mean_x * mean_x + mean_y * mean_y);
  sums[frames] = variance;
  sums[2 * frames] = wide_total;
  sums[3 * frames] = narrow_total;
  sums[4 * frames] = narrow;
}

KERNEL(NARROW) sum_squared_powers(const Arguments s) {
  const float* parts = (const float*)s.input + 2 * Index(blockIdx.x) * s.size;
  float total = 0;
  for (int bin = threadIdx.x; bin < s.size; bin += NARROW) {
    const float power = parts[2 * bin] * parts[2 * bin] + parts[2 * bin + 1] * parts[2 * bin + 1];
    total += power * power;
  }
  const double sum = over_block(total, false);
  if (!threadIdx.x) s.sums[5 * s.channels * s.groups + blockIdx.x] = sum;
}
