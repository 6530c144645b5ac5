// The kernel of the second derivatives of a distribution over vectors.
#pragma once

#include "cuda/vector_density.h"

namespace probserve::PS_ISA {

template <template <class> class Distribution, class T, class Form>
PS_INLINE void run_vector_hessian(const Launch& launch) {
  run_vector_density<Distribution, T, Form, Double>(launch);
}

}  // namespace probserve::PS_ISA
