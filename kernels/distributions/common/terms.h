// What a distribution's header provides, and the small pieces that several share.
//
// A distribution is a struct template over the lane type V, with
//   Family             the struct in families/ that has its rules for edges
//   parameter_count    how many parameters it has
//   a constructor      from the parameters; does all that does not depend on the sample
//   in_support(x)      false for NaN
//   terms(x)           the log density and its partials; the compiler drops what goes unused
//   shows_support      optional: on Lanes, the log density is finite only inside the support
// It need not guard against overflow, NaN or samples outside the support: evaluate.h does.
#pragma once

#include "math/lanes.h"

namespace probserve::PS_ISA {

template <class V, int ParameterCount>
struct Terms {
  V log_density;
  V partials[1 + ParameterCount];  // the sample's, then each parameter's
};

template <class V>
PS_INLINE Mask<V> is_nonnegative(V x) {
  return (x >= 0) & (x < infinity());
}

template <class V>
PS_INLINE Mask<V> is_count(V x) {
  return is_nonnegative(x) & is_whole(x);
}

// coefficient logarithm + rest, where 0 ln(0) is 0. On Lanes ln(0) is NaN, which leaves it to Wide.
template <class V>
PS_INLINE V add_log(V coefficient, V logarithm, V rest) {
  return V::is_wide ? times(coefficient, logarithm) + rest : mul_add(coefficient, logarithm, rest);
}

// The derivative of coefficient ln(x). Adding 0 makes x = -0 an approach from above.
template <class V>
PS_INLINE V slope_of_log(V coefficient, V x) {
  return select(coefficient == 0, 0, coefficient / (x + 0));
}

}  // namespace probserve::PS_ISA
