// The recurrence, in parallel over time. Updates compose, so each segment of a row is reduced to
// one update; those give the potential at the start of each segment; and the segments are redone.

constexpr int RUN = SEGMENT / WIDE;  // consecutive samples for each thread

__device__ inline double apply(Update update, double potential) {
  return update.keep * potential + update.add;
}

__device__ inline Update then(Update first, Update second) {
  return {first.keep * second.keep, apply(second, first.add)};
}

__device__ inline Index filled_at(const Arguments& s, Index row, Index index) {
  return lesser(s.earlier[row] + index, s.window);
}

__device__ inline double peak_at(const Arguments& s, Index row, Index index) {
  return rules::peak(variance_at(s, row, index), AXES);
}

// What a sample with this window sum does to the potential.
__device__ inline Update update_at(const Arguments& s, Index row, Index index, double total) {
  const Index filled = filled_at(s, row, index);
  if (filled <= 0) return Update{1, 0};
  return {rules::recur(1, 0, 0, s.settings),
          rules::recur(0, total / filled, peak_at(s, row, index), s.settings)};
}

// Whether the sum's lost tails could matter, given the potential that it updates.
__device__ inline bool is_faint(const Arguments& s, Index row, Index index, double potential) {
  const Index filled = filled_at(s, row, index);
  return filled > 0 && s.sums[row * s.length + index] < FAINT &&
         potential * (1 - s.settings.forgetting) * filled < FAINT * peak_at(s, row, index);
}

// Leaves in runs[i] what the block's segment does from its start to the end of thread i's run.
__device__ inline void compose_runs(const Arguments& s, Place place, Update* runs) {
  const int me = threadIdx.x;
  const Index first = place.first + me * RUN, stop = lesser(first + RUN, s.counts[place.row]);
  Update so_far = Update{1, 0};
  for (Index index = first; index < stop; ++index) {
    const float total = s.sums[place.row * s.length + index];
    so_far = then(so_far, update_at(s, place.row, index, total));
  }
  runs[me] = so_far;
  __syncthreads();
  for (int reach = 1; reach < blockDim.x; reach *= 2) {
    if (me >= reach) so_far = then(runs[me - reach], so_far);
    __syncthreads();
    runs[me] = so_far;
    __syncthreads();
  }
}

// A block for each segment.
KERNEL(WIDE) reduce_segments(const Arguments s) {
  __shared__ Update runs[WIDE];
  compose_runs(s, place_of_block(s.length, SEGMENT), runs);
  if (threadIdx.x == 0) s.updates[blockIdx.x] = runs[blockDim.x - 1];
}

// A thread for each row.
KERNEL(NARROW) link_segments(const Arguments s) {
  const Index row = thread_number(), segments = blocks_for(s.length, SEGMENT);
  if (row >= s.channels) return;
  double potential = s.before[row] = s.potentials[row];
  for (Index segment = row * segments; segment < (row + 1) * segments; ++segment) {
    s.starts[segment] = potential;
    potential = apply(s.updates[segment], potential);
  }
  s.potentials[row] = potential;
}

// A potential of zero reads as on the CPU, and one of 1 as 0.0 without a sign.
__device__ inline float entropy_of(double potential) {
  return 0.0 - log(fmax(potential, 1.1125369292536007e-308));
}

// A block for each segment. If every sample is kept, and has its place, this writes the output.
KERNEL(WIDE) redo_segments(const Arguments s) {
  __shared__ Update runs[WIDE];
  __shared__ double potentials[RUN][WIDE + 1];  // the padding spreads a run over the banks
  const Place place = place_of_block(s.length, SEGMENT);
  const int me = threadIdx.x;
  const Index row = place.row, count = s.counts[row], first = place.first + me * RUN;
  compose_runs(s, place, runs);

  double potential = s.starts[blockIdx.x];
  if (me) potential = apply(runs[me - 1], potential);
  for (Index index = first; index < lesser(first + RUN, count); ++index) {
    if (is_faint(s, row, index, potential)) atomicOr(&s.flags[row], IS_FAINT);
    potential = apply(update_at(s, row, index, s.sums[row * s.length + index]), potential);
    potentials[index - first][me] = potential;
  }
  __syncthreads();

  // Neighbouring threads now write neighbouring samples.
  const bool is_final = s.kept == s.length && count == s.length;
  for (int i = me; i < lesser(SEGMENT, count - place.first); i += blockDim.x) {
    potential = potentials[i % RUN][i / RUN];
    if (is_final) {
      ((float*)s.output)[row * s.output_row_length + place.first + i] = entropy_of(potential);
    } else {
      s.values[row * s.length + place.first + i] = potential;
    }
  }
}

// A thread for each row, which does it again, in order, if its potential was faint.
KERNEL(NARROW) repair(const Arguments s) {
  const Index row = thread_number();
  if (row >= s.channels || !(s.flags[row] & IS_FAINT)) return;
  double potential = s.before[row];
  for (Index index = 0; index < s.counts[row]; ++index) {
    const Index at = row * s.length + index;
    const double total = is_faint(s, row, index, potential) ? sum_precisely(s, row, index) : s.sums[at];
    s.values[at] = potential = apply(update_at(s, row, index, total), potential);
  }
  s.potentials[row] = potential;
}

// A block for each segment of the output that is not yet final. A skipped sample repeats a reading.
KERNEL(WIDE) report(const Arguments s) {
  const Place place = place_of_block(s.kept, SEGMENT);
  const Index row = place.row, stop = lesser(place.first + SEGMENT, s.kept);
  if (s.kept == s.length && !s.flags[row]) return;
  for (Index column = place.first + threadIdx.x; column < stop; column += blockDim.x) {
    const Index time = s.first_kept + column * s.kept_stride, at = row * s.length;
    const Index rank = s.flags[row] & HAS_INVALID ? s.ranks[at + time] : time + 1;
    const double potential = rank ? s.values[at + rank - 1] : s.before[row];
    ((float*)s.output)[row * s.output_row_length + column] = entropy_of(potential);
  }
}
