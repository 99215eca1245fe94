// A group of 32 samples as one value. These are the twins of numerics/lanes.py.
//
// A team of 8 or 16 threads holds a group, with every TEAM-th lane in the same thread. So a warp
// takes several rows at once, and they share the cost of what is worked out once for each group.

[[maybe_unused]] constexpr int GROUP = 32, TEAMS = NARROW / TEAM, SHARE = GROUP / TEAM;

// A float32 total that remembers what rounding took from it (Kahan's summation). Without that, a
// small λ would stall it.
template <typename T>
struct RunningOf {
  T value, lost;
  __device__ RunningOf(T value = 0, T lost = 0) : value(value), lost(lost) {}
  __device__ operator T() const { return value; }
  template <typename Term>
  __device__ RunningOf operator+(Term term) const {
    const T owed = T(term) + lost, sum = value + owed;
    return {sum, owed - (sum - value)};
  }
};

// Between launches, every field is a double, as it is on the CPU.
template <typename T, typename Stored>
__device__ inline void load(T& field, Stored stored) { field = T(stored); }
template <typename T>
__device__ inline void load(RunningOf<T>& field, double stored) {
  field = {T(stored), T(stored - T(stored))};
}
template <typename T>
__device__ inline double stored(T field) { return field; }
template <typename T>
__device__ inline double stored(RunningOf<T> field) { return double(field.value) + field.lost; }

namespace lanes {

#define FOR_SHARE(i) _Pragma("unroll") for (int i = 0; i < SHARE; ++i)

__device__ inline int member() { return threadIdx.x % TEAM; }
__device__ inline unsigned team() { return ((1u << TEAM) - 1) << (threadIdx.x - member()); }
__device__ inline void synchronise() { __syncwarp(team()); }

template <typename T>
struct Of;

template <typename Function, typename... Groups>
__device__ inline auto each(Function f, Groups... a) {
  Of<decltype(f(a.values[0]...))> result = 0;
  FOR_SHARE(i) result.values[i] = f(a.values[i]...);
  return result;
}

// A number that meets a group takes the group's type, so float32 samples stay in float32.
template <typename T>
struct Of {
  T values[SHARE];

  template <typename Number>
  __device__ Of(Number number) {
    FOR_SHARE(i) values[i] = T(number);
  }

#define OPERATOR(Result, op) \
  __device__ friend Of<Result> operator op(Of a, Of b) { return each([](T a, T b) -> Result { return a op b; }, a, b); }
  OPERATOR(T, +) OPERATOR(T, -) OPERATOR(T, *) OPERATOR(T, /) OPERATOR(bool, <) OPERATOR(bool, >)
#undef OPERATOR
};

using Votes = Of<bool>;
__device__ inline Votes operator&(Votes a, Votes b) { return each([](bool a, bool b) { return a && b; }, a, b); }
__device__ inline Votes operator|(Votes a, Votes b) { return each([](bool a, bool b) { return a || b; }, a, b); }

#define ON_LANES template <typename T> __device__ inline
#define WITH_ANY template <typename T, typename Any> __device__ inline

__device__ inline Of<int> numbers() {
  Of<int> lanes = member();
  FOR_SHARE(i) lanes.values[i] += i * TEAM;
  return lanes;
}

template <typename To, typename T>
__device__ inline Of<To> as(Of<T> a) { return each([](T a) { return To(a); }, a); }
WITH_ANY Of<T> where(Votes is_chosen, Of<T> a, Any b) {
  return each([](bool is_first, T a, T b) { return is_first ? a : b; }, is_chosen, a, Of<T>(b));
}
WITH_ANY Of<T> minimum(Of<T> a, Any b) { return each([](T a, T b) { return fmin(a, b); }, a, Of<T>(b)); }
WITH_ANY Of<T> maximum(Of<T> a, Any b) { return each([](T a, T b) { return fmax(a, b); }, a, Of<T>(b)); }
ON_LANES Of<T> centred(Of<T> a, RunningOf<T> mean) { return a - mean.value - mean.lost; }
ON_LANES Of<T> magnitude(Of<T> a) { return each([](T a) { return fabs(a); }, a); }
ON_LANES Of<T> rint(Of<T> a) { return each([](T a) { return ::rint(a); }, a); }
ON_LANES Of<T> sqrt(Of<T> a) { return each([](T a) { return ::sqrt(a); }, a); }
ON_LANES Of<T> log(Of<T> a) { return each([](T a) { return ::log(a); }, a); }

ON_LANES T from_member(T value, int member) { return __shfl_sync(team(), value, member, TEAM); }
ON_LANES T last(Of<T> a) { return from_member(a.values[SHARE - 1], TEAM - 1); }

// Every thread must name the same lane.
ON_LANES T from_lane(Of<T> a, int lane) {
  T value = a.values[0];
  FOR_SHARE(i) value = lane >= i * TEAM ? a.values[i] : value;
  return from_member(value, lane);
}

ON_LANES Of<T> gather(Of<T> a, Of<int> lanes) {
  Of<T> found = 0;
  FOR_SHARE(i) {
    const auto theirs = each([&](int lane) { return from_member(a.values[i], lane); }, lanes);
    found = where(lanes < i * TEAM, found, theirs);
  }
  return found;
}

WITH_ANY Of<T> delayed(Of<T> a, Any first) {
  const Of<T> turned = each([](T a) { return from_member(a, member() + TEAM - 1); }, a);
  FOR_SHARE(i) a.values[i] = member() ? turned.values[i] : i ? turned.values[i - 1] : T(first);
  return a;
}

// Combines lanes that are 16 apart, then 8, and so on. `f` is also told how far.
template <typename T, typename Function>
__device__ inline T fold(Of<T> a, Function f) {
#pragma unroll
  for (int apart = GROUP / 2; apart; apart /= 2) {
    FOR_SHARE(i) if (i < apart / TEAM) a.values[i] = f(a.values[i], a.values[i + apart / TEAM], apart);
    if (apart < TEAM) a.values[0] = f(a.values[0], __shfl_xor_sync(team(), a.values[0], apart), apart);
  }
  return a.values[0];
}

ON_LANES T total(Of<T> a) { return fold(a, [](T a, T b, int) { return a + b; }); }
ON_LANES T least(Of<T> a) { return fold(a, [](T a, T b, int) { return fmin(a, b); }); }
ON_LANES T sustained(Of<T> a) { return fold(a, [](T a, T b, int apart) { return apart > 4 ? fmax(a, b) : fmin(a, b); }); }
__device__ inline float count(Votes votes) { return total(as<float>(votes)); }

// By shuffles, because the teams of a warp would have to vote one after another.
__device__ inline bool all(Votes votes) {
  return fold(as<int>(votes), [](int a, int b, int) { return a & b; });
}

// A bit for each lane.
__device__ inline unsigned bits(Votes votes) {
  return total(each([](bool vote, int lane) { return unsigned(vote) << lane; }, votes, numbers()));
}

WITH_ANY Of<T> faded_sums(Of<T> a, Any given_keep) {
  T keep = given_keep, fading = keep;  // it ends as keep^(member + 1)
#pragma unroll
  for (int by = 1; by < TEAM; by *= 2, keep *= keep) {
    a = each([by](T a) { return __shfl_up_sync(team(), a, by, TEAM); }, a) * (member() < by ? 0 : keep) + a;
    if (member() & by) fading *= keep;
  }
  FOR_SHARE(i) if (i) a.values[i] += from_member(a.values[i - 1], TEAM - 1) * fading;
  return a;
}

}  // namespace lanes

using Lanes = lanes::Of<Point>;
using Shares = lanes::Of<float>;
