// The kernel of a distribution over numbers.
#pragma once

#include "cuda/evaluated.h"

namespace probserve::PS_ISA {

template <template <class> class Distribution, class T, class Form>
PS_INLINE void run_density(const Launch& launch) {
  run_evaluator<Evaluator<Distribution, Lanes<Computed<T>, 1>>, T, Form>(launch);
}

}  // namespace probserve::PS_ISA
