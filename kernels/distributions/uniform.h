// -ln(high - low)
#pragma once

#include "distributions/common/terms.h"
#include "families/density.h"
#include "families/draw.h"
#include "families/tail.h"
#include "math/log.h"

namespace probserve::PS_ISA {

template <class V>
struct Uniform {
  using Family = Density;
  static constexpr int parameter_count = 2;
  V low, high, density, log_density;

  PS_INLINE Uniform(V low, V high)
      : low(low), high(high), density(1 / (high - low)), log_density(0 - log(high - low)) {}

  PS_INLINE Mask<V> in_support(V x) const { return (x >= low) & (x <= high); }

  PS_INLINE Terms<V, 2> terms(V) const { return {log_density, {0, density, -density}}; }
};

// Measured from the nearer end.
template <class V>
struct UniformTails {
  using Family = Tails;
  static constexpr int parameter_count = 2;
  static constexpr bool is_discrete = false;
  V low, high, width;

  PS_INLINE UniformTails(V low, V high)
      : low(low), high(high), width(retry_if_overflowed(high - low)) {}

  PS_INLINE V lowest() const { return low; }
  PS_INLINE V highest() const { return high; }

  template <bool WithGradients>
  PS_INLINE TailTerms<V, 2> tail(V x) const {
    const Mask<V> is_upper = high - x < x - low;
    const V near = select(is_upper, high - x, x - low), share = near / width;
    const V by_x = select(is_upper, -1, V(1)) / near;
    const V by_near_end = by_x * (share - 1), by_far_end = -by_x * share;
    return {{0, share, is_upper},
            {by_x, select(is_upper, by_far_end, by_near_end),
             select(is_upper, by_near_end, by_far_end)}};
  }

  PS_INLINE V quantile(Tail<V> level) const {
    const V near = factored_exp(level.exponent).product(level.factor * width);
    return select(level.is_upper, high - near, low + near);
  }
};

template <class V>
struct UniformDraws {
  using Family = Draws;
  static constexpr int parameter_count = 2;
  V low, high;

  PS_INLINE UniformDraws(V low, V high) : low(low), high(high) {}

  // In two steps, because the width may overflow.
  PS_INLINE V draw(const Random<V>& random) const {
    const V u = random.at(0).first.uniform(), width = high - low;
    const V half = u * (0.5 * high - 0.5 * low);
    return at_most(select(is_finite(width), mul_add(u, width, low), low + half + half), high);
  }
};

}  // namespace probserve::PS_ISA
