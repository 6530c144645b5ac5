// The kernel of a distribution's quantiles.
#pragma once

#include "cuda/evaluated.h"
#include "families/quantile.h"

namespace probserve::PS_ISA {

template <template <class> class Distribution, class T, class Form>
PS_INLINE void run_quantile(const Launch& launch) {
  run_evaluator<QuantileEvaluator<Distribution, Double>, T, Form>(launch);
}

}  // namespace probserve::PS_ISA
