// What the distributions over counts share.
#pragma once

#include "distributions/common/terms.h"
#include "math/factorial.h"

namespace probserve::PS_ISA {

template <class V>
PS_INLINE Mask<V> is_count(V x) {
  return value_of(x) - floor(abs(value_of(x))) == 0;
}

// Where the mean is exactly 0, any count above 0 is impossible.
template <class V, int ParameterCount>
PS_INLINE Terms<V, ParameterCount> with_zero_mean(Terms<V, ParameterCount> terms,
                                                  Mask<V> has_zero_mean, V x) {
  if (PS_LIKELY(!any(has_zero_mean))) return terms;
  terms.is_limit = has_zero_mean & (x > 0);
  terms.log_density = select(terms.is_limit, -infinity(), terms.log_density);
  return terms;
}

// x / mean - 1
template <class V>
PS_INLINE V relative_excess(V x, V mean, V inverse_mean) {
  return differentiated_as((x - mean) * inverse_mean, x * inverse_mean);
}

}  // namespace probserve::PS_ISA
