// The kernel of a distribution's cdf and sf.
#pragma once

#include "cuda/evaluated.h"
#include "families/tail.h"

namespace probserve::PS_ISA {

template <template <class> class Distribution, class T, class Form>
PS_INLINE void run_tail(const Launch& launch) {
  run_evaluator<TailEvaluator<Distribution, Double>, T, Form>(launch);
}

}  // namespace probserve::PS_ISA
