// The densities' rule for edges. A formula takes it with `using Family = Density`.
#pragma once

#include "math/element.h"
#include "options.h"

namespace probserve::PS_ISA {

struct Density {
  // The value at a sample outside the support, where every gradient is 0. A family whose value
  // depends on the side, as a cdf's does, can ask the formula about the sample.
  template <class V, class Formula, class Sample>
  PS_INLINE static V outside_support(const Formula&, const Sample&, Options options) {
    return options.is_log ? -infinity() : 0.0;
  }
};

}  // namespace probserve::PS_ISA
