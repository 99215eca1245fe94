// Takes one channel through a stretch of time, reading each sample once. A team does it all: it
// leaves out invalid samples, hands groups of the rest to the stages, and writes what they give.

constexpr int FIRST_RING = IS_SCALED ? 0 : RING;
constexpr int ALL_AXES = DIMENSIONS * AXES;
constexpr int FIRST_POINTS = ALL_AXES * History<FIRST_RING, 1>::LENGTH, LAST_POINTS = ALL_AXES * History<RING, 1>::LENGTH;

// The state of one channel, in each stage.
struct Row {
  Record* records[STAGES];
  Point* points[STAGES];
};

__device__ inline int points_in(int stage) { return stage ? LAST_POINTS : FIRST_POINTS; }
__device__ inline Index team_number() { return Index(blockIdx.x) * TEAMS + threadIdx.x / TEAM; }

__device__ inline Row row_of(const Arguments& s, Index channel) {
  Row row;
  for (int stage = 0; stage < STAGES; ++stage) {
    row.records[stage] = s.stages[stage].records + channel;
    row.points[stage] = s.stages[stage].points + channel * points_in(stage);
  }
  return row;
}

// Many loads are started before the first is waited for.
template <int FROM_PITCH = 1, int TO_PITCH = 1, typename T>
__device__ inline void copy(const T* __restrict__ from, T* __restrict__ to, int count) {
  lanes::synchronise();
#pragma unroll 16
  for (int index = lanes::member(); index < count; index += TEAM) to[index * TO_PITCH] = from[index * FROM_PITCH];
  lanes::synchronise();
}

// The 32 samples from `at`. Those from `stop` on read as invalid.
__device__ inline Groups read_input(const Arguments& s, Index channel, int at, int stop) {
  const auto on = [&](int dimension, int axis) {
    return lanes::each([&](int time) {
      const char* sample = s.input + (channel * DIMENSIONS + dimension) * s.input_row_stride + Index(time) * s.input_time_stride;
      return time < stop ? ((const Point*)sample)[axis] : Point(NOT_A_NUMBER);
    }, lanes::numbers() + at);
  };
  return by_dimension([&](int dimension) { return Group{on(dimension, 0), AXES == 2 ? on(dimension, 1) : 0}; });
}

// After a group that began in an earlier stretch, or that ended before the samples read for it.
__device__ inline Groups read_again(const Arguments& s, Index channel, int at, int stop) {
  return read_input(s, channel, at, stop);
}

// Of the next 32 samples, those up to the one that fills the group.
struct Intake {
  Groups groups;
  unsigned valid;  // a bit for each sample
  int used, count;  // samples, and the lanes of the group that are now filled
  bool is_whole;  // each sample is in its own lane
};

// For each sample, how many lanes are filled once it has been taken.
__device__ inline lanes::Of<int> ranks(unsigned valid, int filled) {
  return lanes::each([=](int lane) { return filled + __popc(valid << (GROUP - 1 - lane)); }, lanes::numbers());
}

__device__ inline lanes::Votes is_set(unsigned bits) {
  return lanes::each([=](int lane) { return bool(bits >> lane & 1); }, lanes::numbers());
}

template <typename History>
__device__ inline Intake pack(Groups samples, unsigned valid, int left, int filled, History history) {
  const auto places = ranks(valid, filled);
  const auto is_used = (lanes::numbers() < left) & (lanes::where(is_set(valid), places - 1, places) < GROUP);
  lanes::synchronise();
#pragma unroll
  for (int dimension = 0; dimension < DIMENSIONS; ++dimension) {
    history.of(dimension).write(is_used & is_set(valid), places + (History::HELD - 1), samples.of[dimension]);
  }
  lanes::synchronise();
  const int used = __popc(lanes::bits(is_used)), count = lesser(filled + __popc(valid), GROUP);
  return {by_dimension([&](int dimension) { return history.of(dimension).read(History::HELD); }), valid, used, count, false};
}

template <typename History>
__device__ inline Intake take_in(Groups samples, int left, int filled, History history) {
  const Point bound = sizeof(Point) == 4 ? UNBOUNDED : rules::LARGEST_SAMPLE;
  const auto is_within = [=](Group each) { return (lanes::magnitude(each.x) < bound) & (lanes::magnitude(each.y) < bound); };
  const auto is_valid = is_within(samples.of[0]) & is_within(samples.of[DIMENSIONS - 1]);
  if (lanes::all(is_valid) && !filled) return {samples, ~0u, GROUP, GROUP, true};
  return pack(samples, lanes::bits(is_valid), left, filled, history);
}

// From the lanes of the group back to the times of the samples.
template <typename T>
__device__ inline lanes::Of<T> unpack(lanes::Of<T> values, const Intake& in, int filled, T before) {
  const auto places = ranks(in.valid, filled);
  return lanes::where(places > filled, lanes::gather(values, places - 1), before);
}

template <typename T>
__device__ inline void report_some(const Arguments& s, T* output, int first, int used, lanes::Of<T> values, int axes) {
  lanes::each([&](int lane, T value) {
    const unsigned since = first + lane, column = since / s.kept_stride;
    if (lane < used && first + lane >= 0 && column * s.kept_stride == since && column < s.kept) output[column * axes] = value;
    return true;
  }, lanes::numbers(), values);
}

// Writes one axis of the values for the `used` times from `at`, if they are among those kept.
template <typename T>
__device__ inline void report(const Arguments& s, Index channel, int at, int used, lanes::Of<T> values, int axes, int axis) {
  T* output = (T*)s.output + channel * s.output_row_length * axes + axis;
  const int first = at - s.first_kept;
  if (s.kept_stride == 1 && used == GROUP && first >= 0 && first + GROUP <= s.kept) {
    output += (first + lanes::member()) * axes;
    FOR_SHARE(i) output[i * TEAM * axes] = values.values[i];
  } else if (s.kept_stride < GROUP || (first + GROUP - 1) % s.kept_stride < GROUP) {
    report_some(s, output, first, used, values, axes);
  }
}

__device__ inline Point given_step(const Arguments& s, Index channel, int time) {
  return *(const float*)(s.given_steps + channel * s.steps_row_stride + time * s.steps_time_stride);
}

// A scaled outlier may overflow, and the estimator counts on valid samples.
__device__ inline Group bounded(Group group) {
  constexpr Point MOST = sizeof(Point) == 4 ? 1e38 : rules::LARGEST_SAMPLE;
  const auto bound = [](Lanes a) { return lanes::maximum(lanes::minimum(a, +MOST), -MOST); };
  return {bound(group.x), AXES == 2 ? bound(group.y) : 0};
}

// Returns the time that it reached, which is `stop` unless the estimator refused a group.
template <typename Estimator, typename History>
__device__ inline int take_groups(const Arguments& s, Index channel, Row row, History history, int at, int stop, bool reports) {
  Record& record = *row.records[LAST];
  Scaler scaler(s.stages[0], *row.records[0]);
  Estimator estimator(s, record, channel);
  Position position = {Index(record.seen), int(record.head)};
  float reading = record.reading;

  Groups samples = read_input(s, channel, at, stop);
  while (at < stop) {
    const Groups ahead = read_input(s, channel, at + GROUP, stop);  // on its way during the work
    const int filled = IS_LITERAL ? 0 : unsigned(position.seen) % GROUP;
    const Intake in = take_in(samples, stop - at, filled, history);
    const bool has_more = in.count > filled;
    const Group group = IS_SCALED ? scaler.take(in.groups.of[0], in.count == GROUP) : in.groups.of[0];
    if (RING) {
      const float before = reading;
      Shares readings = before;
      if (has_more) {
        if (!filled) estimator.begin_group(s.given_steps ? given_step(s, channel, at + __ffs(in.valid) - 1) : -1);
        const Groups groups = {{IS_SCALED ? bounded(group) : group, in.groups.of[1]}};
        if (!estimator.take(groups, in.count, history, position, readings)) break;
        position.head -= position.head < RING ? 0 : RING;
        reading = lanes::from_lane(readings, in.count - 1);
      }
      if (reports) report(s, channel, at, in.used, in.is_whole ? readings : unpack(readings, in, filled, before), 1, 0);
    } else if (reports) {
      for (int axis = 0; axis < AXES; ++axis) {
        Lanes values = axis ? group.y : group.x;
        if (!in.is_whole) values = lanes::where(is_set(in.valid), unpack(values, in, filled, Point(0)), NOT_A_NUMBER);
        report(s, channel, at, in.used, values, AXES, axis);
      }
    }
    at += in.used, position.seen += in.count - filled;
    samples = in.used == GROUP ? ahead : read_again(s, channel, at, stop);
  }

  lanes::synchronise();
  // A stage that has taken nothing may hold a state that its type has not the range for.
  if (!lanes::member() && position.seen > record.seen) {
    if (IS_SCALED) scaler.save(*row.records[0]);
    if (RING) estimator.save(record);
    if (STAGES == 2) row.records[0]->seen += position.seen - record.seen;
    record.seen = position.seen, record.head = position.head, record.reading = reading;
  }
  lanes::synchronise();
  return at;
}

__device__ inline void advance_row(const Arguments& s, Index channel, Row row, int at, int stop, bool reports) {
  constexpr int PITCH = IS_SHARED ? TEAMS : 1;
  __shared__ Point shared[IS_SHARED ? LAST_POINTS * TEAMS : 1];
  const History<RING, PITCH> history = {IS_SHARED ? shared + threadIdx.x / TEAM : row.points[LAST]};
  if (IS_SHARED) copy<1, PITCH>(row.points[LAST], history.points, LAST_POINTS);
  // A part-filled group was left with the first stage: in a scaler, or at the head of the ring.
  const History<FIRST_RING, 1> first = {row.points[0]};
  for (int axis = 0; axis < ALL_AXES && RING; ++axis) {
    copy<1, PITCH>(&first.at(axis, row.records[0]->head), &history.at(axis, history.HELD), GROUP);
  }

  if constexpr (IS_LITERAL) {
    at = take_groups<Literal<float>>(s, channel, row, history, at, stop, reports);
    if (at < stop) take_groups<Literal<double>>(s, channel, row, history, at, stop, reports);
  } else if constexpr (REFERENCE_SIZE > 0) {
    take_groups<Divergence>(s, channel, row, history, at, stop, reports);
  } else if constexpr (DIMENSIONS == 2) {
    take_groups<Information>(s, channel, row, history, at, stop, reports);
  } else {
    take_groups<Guarded>(s, channel, row, history, at, stop, reports);
  }

  for (int axis = 0; axis < AXES && STAGES == 2; ++axis) {
    copy<PITCH, 1>(&history.at(axis, history.HELD), &first.at(axis, 0), GROUP);
  }
  if (IS_SHARED) copy<PITCH, 1>(history.points, row.points[LAST], LAST_POINTS);
}
