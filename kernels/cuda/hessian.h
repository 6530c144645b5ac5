// The kernel of a row of a distribution's Hessian.
#pragma once

#include "cuda/evaluated.h"
#include "families/hessian.h"

namespace probserve::PS_ISA {

template <template <class> class Distribution, class T, class Form>
PS_INLINE void run_hessian(const Launch& launch) {
  run_evaluator<HessianEvaluator<Distribution, Double>, T, Form>(launch);
}

}  // namespace probserve::PS_ISA
