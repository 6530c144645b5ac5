// ln(lam) - lam x
#pragma once

#include "distributions/common/terms.h"
#include "families/density.h"
#include "math/log.h"

namespace probserve::PS_ISA {

template <class V>
struct Exponential {
  using Family = Density;
  static constexpr int parameter_count = 1;
  V lam, log_lam, mean;

  PS_INLINE explicit Exponential(V lam) : lam(lam), log_lam(log(lam)), mean(1 / lam) {}

  PS_INLINE Mask<V> in_support(V x) const { return is_nonnegative(x); }

  PS_INLINE Terms<V, 1> terms(V x) const { return {mul_add(-lam, x, log_lam), {-lam, mean - x}}; }
};

}  // namespace probserve::PS_ISA
