// The kernel of a distribution's second derivatives.
#pragma once

#include "cuda/evaluated.h"
#include "families/curvature.h"

namespace probserve::PS_ISA {

template <template <class> class Distribution, class T, class Form>
PS_INLINE void run_curvature(const Launch& launch) {
  run_evaluator<Evaluator<CurvatureOf<Distribution>::template Formula, Double>, T, Form>(launch);
}

}  // namespace probserve::PS_ISA
