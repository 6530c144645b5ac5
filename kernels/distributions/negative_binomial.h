// ln C(x + k - 1, x) + k ln(p) + x ln(1 - p)
#pragma once

#include "distributions/common/gamma_poisson.h"
#include "families/density.h"

namespace probserve::PS_ISA {

template <class V>
struct NegativeBinomial {
  using Family = Density;
  static constexpr int parameter_count = 2;
  GammaPoisson<V> mixture;
  V by_p_at_zero, inverse_variance;

  PS_INLINE NegativeBinomial(V k, V p)
      : mixture(1 / k, p, k * (1 - p)), by_p_at_zero(k / p), inverse_variance(1 / (p * (1 - p))) {}

  PS_INLINE Mask<V> in_support(V x) const { return is_count(x); }

  PS_INLINE Terms<V, 2> terms(V x) const {
    const V d = mul_add(x, mixture.p, -mixture.m);
    const auto result = mixture.at(x, d);
    const V by_p = select(x == 0, by_p_at_zero, -d * inverse_variance);
    return with_zero_mean<V, 2>({result.log_density, {0, result.by_k, by_p}}, mixture.p == 1, x);
  }
};

}  // namespace probserve::PS_ISA
