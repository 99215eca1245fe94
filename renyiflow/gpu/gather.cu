// From samples of any type and strides to rows of valid points, with the history before them.

__device__ inline bool is_valid(const Point* point) {
  return rules::is_valid(widen(point[0]), widen(point[AXES - 1]));
}

// A thread for each point.
KERNEL(WIDE) load(const Arguments s) {
  const Place place = place_of_block(s.window + s.length, blockDim.x);
  const Index row = place.row, time = place.first + threadIdx.x - s.window;
  if (time >= s.length) return;
  Point point[AXES];
  for (int axis = 0; axis < AXES; ++axis) {
    const Point* history_end = s.history + (row * AXES + axis + 1) * s.window;
    point[axis] = time < 0 ? history_end[time] : read_input(s, row, time, axis);
    points_of(s, row, axis)[time] = point[axis];
  }
  if (time < 0) return;
  if (!is_valid(point)) atomicOr(&s.flags[row], HAS_INVALID);
}

// Packs the valid samples of a row together, and returns how many samples remain.
__device__ inline int drop_invalid(const Arguments& s, Index row) {
  __shared__ int ranks[WIDE];
  const int me = threadIdx.x;
  int packed = 0;
  for (Index first = 0; first < s.length; first += WIDE) {
    const Index time = lesser(first + me, s.length - 1), at = row * s.length;
    Point point[AXES];
    for (int axis = 0; axis < AXES; ++axis) point[axis] = points_of(s, row, axis)[time];
    const bool is_inside = first + me < s.length, stays = is_inside && is_valid(point);

    int rank = stays;
    for (int reach = 1; reach < WIDE; reach *= 2) {
      __syncthreads();
      ranks[me] = rank;
      __syncthreads();
      if (me >= reach) rank += ranks[me - reach];
    }
    rank += packed;
    if (is_inside) s.ranks[at + time] = rank;
    if (stays) {
      for (int axis = 0; axis < AXES; ++axis) points_of(s, row, axis)[rank - 1] = point[axis];
    }
    packed += __syncthreads_count(stays);
  }
  return packed;
}

// A block for each row. It also keeps the new history.
KERNEL(WIDE) pack(const Arguments s) {
  const Index row = blockIdx.x;
  const Index count = s.flags[row] & HAS_INVALID ? drop_invalid(s, row) : s.length;
  for (int axis = 0; axis < AXES; ++axis) {
    const Point* latest = points_of(s, row, axis) + count - s.window;
    Point* history = s.history + (row * AXES + axis) * s.window;
    for (Index index = threadIdx.x; index < s.window; index += WIDE) history[index] = latest[index];
  }
  if (threadIdx.x == 0) {
    s.counts[row] = count;
    s.earlier[row] = s.seen[row];
    s.seen[row] += count;
    s.skipped[row] += s.length - count;
  }
}
