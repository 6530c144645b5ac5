// What a distribution's header provides, and the small pieces that several share.
//
// A distribution is a struct template over the lane type V, with
//   Family             the struct in families/ that names its rules for edges
//   parameter_count    how many parameters it has
//   a constructor      from the parameters; does all that does not depend on the sample
//   in_support(x)      false for NaN
//   terms(x)           the log density and its partials; the compiler drops what goes unused
//   outside            optional: what the log density on Lanes is sure to be outside the support
//   is_for_regression  optional: it runs only in float64, and only with gradients
// It need not guard against NaN or samples outside the support: evaluate.h does. On Lanes a term
// may be NaN where the formula cannot compute it, and the element then runs again on Wide. An
// infinite term is believed, so it must be an exact limit or a true overflow. It also runs on
// Dual, and the derivatives of the partials must be accurate too.
#pragma once

#include "math/dual.h"
#include "math/gamma_function.h"

namespace probserve::PS_ISA {

// The more that it shows, the less a quick loop has to test.
enum class Outside { anything, not_finite, nan };

template <class V, int ParameterCount>
struct Terms {
  V log_density;
  V partials[1 + ParameterCount];  // the sample's, then each parameter's
  Mask<V> is_limit = {};           // where an infinite term is exact, and not an overflow
  V sample_scale = 1;              // a factor left out of the sample's partial, lest it overflow
};

template <class V>
PS_INLINE Mask<V> is_nonnegative(V x) {
  return (x >= 0) & (x < infinity());
}

// coefficient logarithm + rest, where 0 ln(0) is 0. On Lanes, a NaN logarithm always shows.
template <class V>
PS_INLINE V add_log(V coefficient, V logarithm, V rest) {
  if constexpr (V::is_wide) {
    return times(coefficient, logarithm) + rest;
  } else {
    const V least = select(coefficient == 0, 0, V(-infinity()));
    return mul_add(coefficient, at_least(logarithm, least), rest);
  }
}

// The number scaled scale. Kept apart, it can still take a small weight after it would overflow.
template <class V>
struct ScaledPartial {
  V scaled, scale;
};

// The derivative of coefficient ln(x) + rate x. Adding 0 makes x = -0 an approach from above.
template <class V>
PS_INLINE ScaledPartial<V> partial_of_log(V coefficient, V x, Like<V> rate) {
  if constexpr (V::is_wide) {
    return {select(coefficient == 0, 0, coefficient / (x + 0)) + rate, 1};
  } else {
    // A subnormal x is lifted through its bits, as multiplying or dividing would stall on it.
    constexpr double lift = Limits<V>::moderate, least = Limits<V>::smallest_normal;
    const Mask<V> is_steep = (x > 0) & (x < least) & (coefficient != 0);
    const V lifted = (from_bits<V>(to_bits(x) | to_bits(V(1))) - 1) * (least * lift);
    const V plain = select(coefficient == 0, 0, coefficient / select(is_steep, lifted, x + 0));
    rate = retry_unless(abs(rate) < Limits<V>::huge, rate);  // or it might undo an overflow
    return {plain + select(is_steep, rate * (1 / lift), rate), select(is_steep, lift, 1)};
  }
}

// A zero coefficient, which the form above passes over, still has a derivative.
template <class V>
PS_INLINE ScaledPartial<Dual<V>> partial_of_log(Dual<V> coefficient, Dual<V> x,
                                                Like<Dual<V>> rate) {
  const V inverse = 1 / (x.value + 0), plain = times(coefficient.value, inverse);
  const V change = coefficient.derivative - times(x.derivative, plain);
  return {Dual<V>(plain, times(change, inverse)) + rate, 1};
}

}  // namespace probserve::PS_ISA
