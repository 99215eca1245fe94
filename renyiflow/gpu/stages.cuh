// What is done to each group of valid samples. A stage loads its fields from a `Record`, keeps them
// in registers while it takes one group after another, and saves them again.

using group_rules::Overlap;
using group_rules::Scale;

struct Group {
  Lanes x, y;
};

// The same times in each dimension.
struct Groups {
  Group of[2];
};

template <typename Function>
__device__ inline Groups by_dimension(Function f) {
  return {{f(0), DIMENSIONS == 2 ? f(1) : Group{0, 0}}};
}

// A row's points on each axis: a ring of SIZE, a copy of its start so that no read has to wrap, and
// the group that is being filled. In shared memory the teams' points alternate, which keeps
// them to different banks.
template <int SIZE, int PITCH>
struct History {
  static constexpr int HELD = SIZE ? SIZE + MIRROR : 0, LENGTH = HELD + GROUP;
  Point* points;

  __device__ Point& at(int axis, int index) const { return points[(axis * LENGTH + index) * PITCH]; }

  __device__ History of(int dimension) const { return {&at(dimension * AXES, 0)}; }

  __device__ Group read(int first) const { return read(&at(0, first)); }

  __device__ Group read(const Point* first) const {
    const auto on = [&](int axis) {
      Lanes found = 0;
      FOR_SHARE(i) found.values[i] = first[(axis * LENGTH + lanes::member() + i * TEAM) * PITCH];
      return found;
    };
    return {on(0), AXES == 2 ? on(1) : 0};
  }

  __device__ void write(lanes::Votes is_chosen, lanes::Of<int> places, Group group) const {
    lanes::each([this](bool is_chosen, int place, Point x, Point y) {
      if (is_chosen) at(0, place) = x;
      if (is_chosen && AXES == 2) at(1, place) = y;
      return true;
    }, is_chosen, places, group.x, group.y);
  }

  __device__ void push(int head, Group group) const {
    const auto ahead = lanes::numbers() + head;
    const auto places = IS_LITERAL ? lanes::where(ahead < SIZE, ahead, ahead - SIZE) : ahead;
    lanes::synchronise();
    write(true, places, group);
    write(places < MIRROR, places + SIZE, group);
    lanes::synchronise();
  }
};

// Where a row has got to.
struct Position {
  Index seen;  // valid samples
  int head;    // of the ring
};

// The kernel's value as a share of its peak. Distances are taken in a type that is as wide as the
// points', so a large offset costs no precision.
template <typename Real, typename Wide>
__device__ inline lanes::Of<Real> kernel_values(Group here, Group there, lanes::Of<Wide> gain) {
  const auto along = (lanes::as<Wide>(here.x) - lanes::as<Wide>(there.x)) * gain;
  const auto up = (lanes::as<Wide>(here.y) - lanes::as<Wide>(there.y)) * gain;
  const auto squares = AXES == 2 ? along * along + up * up : along * along;
  return lanes::each([](Real square) { return power_of_two(-square); }, lanes::as<Real>(squares));
}

// They come in both types, or the compiler would convert them again for every group.
template <typename Real>
__device__ inline const Real* settings_as(const Stage& stage) {
  return sizeof(Real) == 4 ? (const Real*)stage.narrow_settings : (const Real*)stage.settings;
}

// The history's places for this group's lags, in bytes, which saves a shift for each.
template <typename History>
__device__ inline const int* lag_places(const int* table, History history, Position position, int age, int nearest) {
  __shared__ __align__(16) int all_places[TEAMS][(WINDOW + 3) / 4 * 4];
  int* places = all_places[threadIdx.x / TEAM];
  const int cycled = SLOTS - 1 + int(unsigned(position.seen) / GROUP % CYCLE);
  const int* lags = table + (age < SLOTS - 1 ? age : cycled) * WINDOW;
  lanes::synchronise();
#pragma unroll
  for (int first = 0; first < WINDOW; first += TEAM) {
    if (const int index = first + lanes::member(); index < WINDOW) {
      const int place = position.head - (lags[index] > nearest ? lags[index] : nearest);
      places[index] = (const char*)&history.at(0, place < 0 ? place + RING : place) - (const char*)history.points;
    }
  }
  return places;
}

template <typename History>
__device__ inline Shares values_at(Group group, History history, int place, Lanes gain) {
  return kernel_values<float>(group, history.read((const Point*)((const char*)history.points + place)), gain);
}

__device__ inline bool is_kept(Point age, Position position) {
  return THINNING == 1 || age == 0 || group_rules::is_sampled(position.seen / GROUP, THINNING, SLOTS);
}

// What the scaler and the default estimators share.
struct Tracker {
  group_rules::Settings settings;
  Scale scale;

  __device__ Tracker(const Stage& stage, const Record& record) {
    settings.load_from(settings_as<Point>(stage));
    settings.axes = settings.all_axes = AXES;  // constants, to the compiler
    scale.load_from(record.scale[0]);
  }
};

// The twin of dsp/scaling.py.
struct Scaler : Tracker {
  using Tracker::Tracker;

  __device__ void save(Record& record) const { scale.save_to(record.scale[0]); }

  __device__ Group take(Group group, bool is_full) {
    const Point gain = group_rules::scaler_gain(scale, settings);
    const Group scaled = {lanes::centred(group.x, scale.mean_x) * gain,
                          AXES == 2 ? lanes::centred(group.y, scale.mean_y) * gain : 0};
    if (is_full) scale = group_rules::track(scale, group.x, group.y, true, settings);
    return scaled;
  }
};

// The twin of estimators/forgetting/kernels.py.
struct Guarded : Tracker {
  const int* table;
  Overlap overlap;
  Point width;
  Shares ones;

  __device__ Guarded(const Arguments& s, const Record& record, Index)
      : Tracker(s.stages[LAST], record),
        table(s.lags),
        width(record.width[0]),
        ones(lanes::faded_sums(Shares(1), settings.keep)) {
    overlap.load_from(record.overlap);
  }

  __device__ void save(Record& record) const {
    scale.save_to(record.scale[0]), overlap.save_to(record.overlap), record.width[0] = width;
  }

  __device__ void begin_group(Point given_step) {
    const Point was = width;
    width = group_rules::kernel_width(scale, given_step, settings);
    if (scale.age == 1) overlap = {0, 0, 0, 0, 0};  // NVRTC 12.9 leaves the last field of {} as it was
    overlap = group_rules::rewiden(overlap, was, width, settings);
  }

  template <typename History>
  __device__ group_rules::Readings compare(Group group, History history, const int* places) const {
    const Lanes gain = Point(ROOT_SLOPE) / width;
    Shares sums = 0, squares = 0;
#pragma unroll(sizeof(Point) == 4 ? GROUP : 4)
    for (int index = 0; index < WINDOW; ++index) {
      const Shares values = values_at(group, history, places[index], gain);
      sums = sums + values, squares = values * values + squares;
    }
    const Point volume = group_rules::log_volume(width, settings);
    return group_rules::recur(overlap, sums * (1.0f / WINDOW), squares * (1.0f / WINDOW), ones, volume, settings);
  }

  // The group's first `count` lanes are filled. Readings are left as they are until there is a scale.
  template <typename History>
  __device__ bool take(Groups groups, int count, History history, Position& position, Shares& readings) {
    const Group group = groups.of[0];
    const Point age = scale.age;
    const bool is_full = count == GROUP, stays = is_kept(age, position);
    // All is worked out and only then chosen, so that the sums can hide the tracker's latency.
    const int* places = lag_places(table, history, position, age, group_rules::nearest_lag(scale));
    history.push(position.head, group);
    const Scale next = group_rules::track(scale, group.x, group.y, stays, settings);
    const group_rules::Readings found = compare(group, history, places);
    if (width > 0) readings = found.entropies;
    if (width > 0 && is_full) overlap = found.overlap;
    if (is_full) scale = next;
    if (is_full && (stays || (scale.age == 1 && age != 1))) position.head += GROUP;
    return true;
  }
};

// Eq. 7 and eq. 9, which both say average ← (1 − λ) · average + λ · term.
template <typename Real>
struct Literal {
  using Reals = lanes::Of<Real>;
  using Wide = decltype(Real() + Point());
  Real forgetting, keep, sigma_squared;
  RunningOf<Real> variance, potential;
  Reals fading, faded;  // (1 − λ)^(lane + 1), and 1 less that

  __device__ Literal(const Arguments& s, const Record& record, Index) : fading(0), faded(0) {
    const Real* settings = settings_as<Real>(s.stages[LAST]);  // as in rules.Settings
    forgetting = settings[0], keep = 1 - forgetting, sigma_squared = settings[1];
    fading = lanes::faded_sums(lanes::where(lanes::numbers() < 1, Reals(keep), 0), keep);
    faded = lanes::faded_sums(Reals(forgetting), keep);
    load(variance, record.variance), load(potential, record.potential);
  }

  __device__ void save(Record& record) const {
    record.variance = stored(variance), record.potential = stored(potential);
  }

  __device__ void begin_group(Point) {}

  // The average after each term. It is moved on by `count` of them.
  __device__ Reals follow(RunningOf<Real>& average, Reals terms, int count) const {
    const Reals fresh = lanes::faded_sums(terms * forgetting, keep), averages = fading * average + fresh;
    // A small change is added, to keep its digits. A large one would cancel them.
    const bool is_slow = forgetting < Real(0.03);
    const Real last = lanes::from_lane(is_slow ? fresh - faded * average : averages, count - 1);
    average = is_slow ? average + last : RunningOf<Real>(last);
    return averages;
  }

  template <typename History>
  __device__ Reals sum_window(Group group, History history, int head, lanes::Of<Wide> gain) const {
    const auto sum = [&](int farthest, int count) {
      const int first = head < farthest ? head - farthest + RING : head - farthest;
      Reals sums = 0;
#pragma unroll(sizeof(Wide) == 4 ? GROUP : sizeof(Real) == 4 ? 4 : 1)
      for (int index = 0; index < count; ++index) {
        sums = sums + kernel_values<Real>(group, history.read(first + index), gain);
      }
      return sums;
    };
    Reals sums = sum(WINDOW, WINDOW % GROUP);
#pragma unroll(sizeof(Wide) == 4 && WINDOW < 5 * GROUP ? 4 : 1)
    for (int farthest = WINDOW / GROUP * GROUP; farthest; farthest -= GROUP) sums = sums + sum(farthest, GROUP);
    return sums;
  }

  // Returns false, and takes nothing, if float32 has not the range for this group.
  template <typename History>
  __device__ bool take(Groups groups, int count, History history, Position& position, Shares& readings) {
    const Group group = groups.of[0];
    RunningOf<Real> next_variance = variance, next_potential = potential;
    const Reals x = lanes::as<Real>(group.x), y = lanes::as<Real>(group.y);
    Reals tracked = 1, variances = sigma_squared;
    if (IS_TRACKED) {
      tracked = follow(next_variance, AXES == 2 ? (x * x + y * y) * 0.5f : x * x, count);
      variances = lanes::maximum(lanes::delayed(tracked, variance) * sigma_squared, rules::SMALLEST_VARIANCE);
    }
    const Reals per_width = Reals(1) / lanes::sqrt(variances), on_axis = per_width * (1 / ROOT_TAU);
    const Reals peaks = AXES == 2 ? on_axis * on_axis : on_axis;

    history.push(position.head, group);
    const Reals sums = sum_window(group, history, position.head, lanes::as<Wide>(per_width * ROOT_SLOPE));
    const Reals others = lanes::minimum(lanes::as<Real>(lanes::numbers() + int(lesser(position.seen, WINDOW))), WINDOW);
    // The first sample has none to be compared with, and leaves the potential as it is.
    const Reals potentials = follow(next_potential, lanes::where(others > 0, peaks * (sums / others), potential), count);
    if (sizeof(Real) == 4) {
      const auto is_ordinary = [](Reals a) { return (a > 1e-20f) & (a < 1e20f); };
      const auto is_held = is_ordinary(tracked) & is_ordinary(variances) &
                           (potentials > lanes::maximum(peaks, potential) * 1e-12f) & (potentials < 1e30f);
      if (!lanes::all(is_held | (lanes::numbers() > count - 1))) return false;
    }
    // A potential of zero reads as it does on the CPU.
    readings = lanes::as<float>(Reals(0) - lanes::log(lanes::maximum(potentials, 1.1125369292536007e-308)));
    variance = next_variance, potential = next_potential, position.head += count;
    return true;
  }
};
