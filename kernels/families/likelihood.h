// The likelihoods' rule for edges. They run the densities' kernels, with Options::is_likelihood.
#pragma once

#include "math/lanes.h"

namespace probserve::PS_ISA {

struct Likelihood {
  // A dropped observation adds 0 to every sum, whatever its parameters are.
  template <class V>
  PS_INLINE static Mask<V> is_dropped(Mask<V> lacks_sample, V weight) {
    return lacks_sample | (weight == 0);
  }
};

}  // namespace probserve::PS_ISA
