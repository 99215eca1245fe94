// The twins of estimators/forgetting/divergence_kernels.py.

struct Divergence : Tracker {
  const int* table;
  const Point* reference;
  divergence_rules::Separation sums;
  Point width, logarithm;

  __device__ Divergence(const Arguments& s, const Record& record, Index channel)
      : Tracker(s.stages[LAST], record), table(s.lags) {
    const Index row = lesser(channel, s.reference_rows - 1);
    reference = s.references + row * AXES * (REFERENCE_SIZE + GROUP);
    width = s.reference_facts[2 * row], logarithm = s.reference_facts[2 * row + 1];
    sums.load_from(record.overlap);
  }

  __device__ void save(Record& record) const {
    scale.save_to(record.scale[0]), sums.save_to(record.overlap), record.width[0] = width;
  }

  __device__ void begin_group(Point) {}

  __device__ Group reference_at(unsigned first) const {
    const auto on = [&](int axis) {
      const Point* points = reference + axis * (REFERENCE_SIZE + GROUP) + (first & (REFERENCE_SIZE - 1u));
      return lanes::each([=](int lane) { return points[lane]; }, lanes::numbers());
    };
    return {on(0), AXES == 2 ? on(1) : 0};
  }

  template <typename History>
  __device__ bool take(Groups groups, int count, History history, Position& position, Shares& readings) {
    const Group group = groups.of[0];
    const int* places = lag_places(table, history, position, scale.age, 0);
    history.push(position.head, group);
    if (scale.age > 0) {
      const Lanes gain = Point(ROOT_SLOPE) / width;
      const unsigned phase = unsigned(position.seen) / GROUP * STRIDE;
      Shares own = 0, cross = 0;
#pragma unroll 4
      for (int index = 0; index < WINDOW; ++index) {
        const Group others = reference_at(phase + (index * ((REFERENCE_SIZE << 16) / WINDOW) >> 16));
        own = own + values_at(group, history, places[index], gain);
        cross = cross + kernel_values<float>(group, others, gain);
      }
      const auto found = divergence_rules::diverge(sums, own * (1.0f / WINDOW), cross * (1.0f / WINDOW), logarithm, settings);
      readings = found.readings;
      if (count == GROUP) sums = found.sums;
    }
    if (count == GROUP && is_kept(scale.age, position)) {
      position.head += GROUP, scale.age = fmin(scale.age + 1, settings.oldest);
    }
    return true;
  }
};

struct Information : Tracker {
  const int* table;
  Scale second;  // the first stream's is the tracker's
  divergence_rules::Dependence sums;
  Point widths[2];

  __device__ Information(const Arguments& s, const Record& record, Index)
      : Tracker(s.stages[LAST], record), table(s.lags), widths{Point(record.width[0]), Point(record.width[1])} {
    second.load_from(record.scale[1]), sums.load_from(record.overlap);
  }

  __device__ void save(Record& record) const {
    scale.save_to(record.scale[0]), second.save_to(record.scale[1]), sums.save_to(record.overlap);
    record.width[0] = widths[0], record.width[1] = widths[1];
  }

  __device__ void begin_group(Point) {
    widths[0] = group_rules::kernel_width(scale, -1, settings), widths[1] = group_rules::kernel_width(second, -1, settings);
    if (fmin(scale.age, second.age) == 1) sums = {0, 0, 0, 0, 0};
  }

  template <typename History>
  __device__ bool take(Groups groups, int count, History history, Position& position, Shares& readings) {
    const Point age = fmin(scale.age, second.age);
    const int nearest = fmax(group_rules::nearest_lag(scale), group_rules::nearest_lag(second));
    const int* places = lag_places(table, history, position, age, nearest);
    history.of(0).push(position.head, groups.of[0]), history.of(1).push(position.head, groups.of[1]);
    if (fmin(widths[0], widths[1]) > 0) {
      const Lanes gain = Point(ROOT_SLOPE) / widths[0], other_gain = Point(ROOT_SLOPE) / widths[1];
      Shares firsts = 0, seconds = 0, joints = 0;
#pragma unroll 4
      for (int index = 0; index < WINDOW; ++index) {
        const Shares one = values_at(groups.of[0], history.of(0), places[index], gain);
        const Shares two = values_at(groups.of[1], history.of(1), places[index], other_gain);
        firsts = firsts + one, seconds = seconds + two, joints = one * two + joints;
      }
      constexpr float EACH = 1.0f / WINDOW;
      const auto found = divergence_rules::depend(sums, firsts * EACH, seconds * EACH, joints * EACH, WINDOW, settings);
      readings = found.readings;
      if (count == GROUP) sums = found.sums;
    }
    if (count < GROUP) return true;
    bool stays = is_kept(age, position);
    const auto follow = [&](Scale& each, Group group) {
      each = group_rules::track(each, group.x, group.y, stays, settings);
      stays |= each.age == 1 && age != 1;
    };
    follow(scale, groups.of[0]), follow(second, groups.of[1]);
    if (stays) position.head += GROUP;
    return true;
  }
};
