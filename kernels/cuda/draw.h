// The kernel of a distribution's draws.
#pragma once

#include "cuda/evaluated.h"
#include "families/draw.h"

namespace probserve::PS_ISA {

template <template <class> class Distribution, class T, class Form>
PS_INLINE void run_draw(const Launch& launch) {
  run_evaluator<DrawEvaluator<Distribution, Double>, T, Form>(launch);
}

}  // namespace probserve::PS_ISA
