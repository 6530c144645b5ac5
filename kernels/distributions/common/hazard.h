// Distributions of which one tail is exp(-e^t), for a t that rises or falls with the sample.
#pragma once

#include "families/draw.h"
#include "families/tail.h"

namespace probserve::PS_ISA {

// The cumulative hazard e^t. Where Lanes would underflow it is 0, since it only stands beside 1.
template <class V>
struct Hazard {
  V value, less_one;

  PS_INLINE explicit Hazard(V t) {
    constexpr double least = is_unbounded<V> ? -exp_bound<V> : 1 - normal_exp_bound<V>;
    const V bounded = at_least(t, least);
    value = select(t < least, 0, exp(bounded));
    less_one = expm1(bounded);
    if constexpr (!is_unbounded<V> && !is_dual<V>) {  // a true overflow needs no retry
      value = select(t > normal_exp_bound<V> + 2, infinity(), value);
    }
  }
};

// exp(-e^t) is the upper tail if `is_upper`, and else the lower. The one partial is by t.
template <class V>
PS_INLINE TailTerms<V, 0> hazard_tail(V t, bool is_upper) {
  const V hazard = factored_exp(at_least(t, -64)).product();
  const Mask<V> is_small = hazard < ln2;
  const V share = mul_add(-hazard, exp_curvature(-at_most(hazard, 1)), 1);  // (1 - e^-h) / h
  return {{select(is_small, t, -hazard), select(is_small, share, 1),
           Tail<V>::side(is_upper) ^ is_small},
          {select(is_small, 1 / share, 0) - hazard}};
}

// The t at which `hazard_tail` is `level`.
template <class V>
PS_INLINE V log_hazard_at(Tail<V> level, bool is_upper) {
  const V hazard = 0 - level.log(Tail<V>::side(is_upper));
  const Mask<V> is_faint = hazard < 0x1p-60;  // it is then the other tail, which may underflow
  if (PS_LIKELY(!any(is_faint))) return log(hazard);
  return select(is_faint, level.own_log(), log(hazard));
}

template <class V>
PS_INLINE V drawn_log_hazard(const Random<V>& random) {
  return log(at_least(random.at(0).first.exponential(), 0x1p-55));
}

}  // namespace probserve::PS_ISA
