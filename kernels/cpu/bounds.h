// Checking an input against its bounds while its tile is in the cache.
#pragma once

#include <limits>

#include "cpu/stream.h"

namespace probserve::PS_ISA {

// The nearest T to an end of an interval that is still inside it. `inward` is 1 at the lower end.
template <class T>
T rounded_inward(double end, int inward) {
  constexpr T least = std::numeric_limits<T>::lowest(), most = std::numeric_limits<T>::max();
  if (Element<T>::is_float && !any(is_finite(Lanes<double, 1>(end)))) return T(end);
  if (end <= double(least) || end >= double(most)) return end > 0 ? most : least;
  const T near = T(end);
  if (inward > 0 ? double(near) >= end : double(near) <= end) return near;
  return Element<T>::is_float ? T(__builtin_nextafterf(near, inward * infinity())) : near + inward;
}

// NaN means missing, and passes. Only an integer's domain can exclude 0, and only a float's
// fractions.
template <class T>
bool is_within(const Bounds& bounds, const Tile& tile) {
  using V = Vector<T>;
  const bool has_floor = bounds.floor_slot >= 0;
  const Stream& input = tile.streams[bounds.slot];
  const Stream& lower = has_floor ? tile.streams[bounds.floor_slot] : input;
  const Int64 depth = input.line_stride || lower.line_stride ? tile.depth : 1;
  const Int64 length = input.lane_mask || lower.lane_mask ? tile.length : 1;
  const V lowest = rounded_inward<T>(bounds.lowest, 1);
  const V highest = rounded_inward<T>(bounds.highest, -1);
  V least = lowest, most = highest;
  for_each_vector<V>(depth, length, [&](Position at) PS_LAMBDA {
    const V x = load<V>(input, at);
    least = at_most(least, x), most = at_least(most, x);
  });
  Mask<V> is_bad = (lowest > highest) | (least < lowest) | (most > highest);
  if (has_floor || bounds.excludes_zero || bounds.is_whole) {
    for_each_vector<V>(depth, length, [&](Position at) PS_LAMBDA {
      const V x = load<V>(input, at);
      if (!Element<T>::is_float && bounds.excludes_zero) is_bad = is_bad | (x == 0);
      if constexpr (Element<T>::is_float) {
        if (bounds.is_whole) is_bad = is_bad | (floor(x) < x);
      }
      if (has_floor) is_bad = is_bad | (x <= load<V>(lower, at));
    });
  }
  if constexpr (Element<T>::is_float) {
    return !any(is_bad);
  } else {  // `any` has instructions only for the masks of floats
    const V flags = select(is_bad, V(1), V(0)), none = 0;
    return __builtin_memcmp(&flags, &none, sizeof(V)) == 0;
  }
}

}  // namespace probserve::PS_ISA
