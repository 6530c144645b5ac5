// -ln(high - low)
#pragma once

#include "distributions/common/terms.h"
#include "families/density.h"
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

}  // namespace probserve::PS_ISA
