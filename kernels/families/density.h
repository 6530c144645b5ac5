// The densities' rule for edges. A formula takes it with `using Family = Density`.
#pragma once

#include "math/element.h"
#include "options.h"

namespace probserve::PS_ISA {

struct Density {
  // The value at a sample outside the support, where every gradient is 0.
  template <class V>
  PS_INLINE static V outside_support(Options options) {
    return options.is_log ? -infinity() : 0.0;
  }
};

}  // namespace probserve::PS_ISA
