// The negative binomial by its mean and dispersion: k = 1/alpha, p = 1/(1 + mu alpha)
#pragma once

#include "distributions/common/gamma_poisson.h"
#include "families/density.h"

namespace probserve::PS_ISA {

template <class V>
struct GeneralizedNegativeBinomial {
  using Family = Density;
  static constexpr int parameter_count = 2;
  GammaPoisson<V> mixture;
  V mu, inverse_mu, by_alpha_at_one;

  PS_INLINE GeneralizedNegativeBinomial(V mu, V alpha)
      : mixture(alpha, 1 / mul_add(mu, alpha, 1), mu / mul_add(mu, alpha, 1)),
        mu(mu),
        inverse_mu(1 / mu),
        by_alpha_at_one(mixture.by_alpha_at_zero() - mixture.m) {}

  PS_INLINE Mask<V> in_support(V x) const { return is_count(x); }

  PS_INLINE Terms<V, 2> terms(V x) const {
    const V d = (x - mu) * mixture.p;
    const auto result = mixture.at(x, d);
    const V by_mu = select(x == 0, -mixture.p, d * inverse_mu);
    // At x = 1 the general form cancels as mu goes to 0.
    return {result.log_density, {0, by_mu, select(x == 1, by_alpha_at_one, result.by_alpha)}};
  }
};

// The mean is mu times a known exposure, which has no gradient.
template <class V>
struct ExposedGeneralizedNegativeBinomial : GeneralizedNegativeBinomial<V> {
  static constexpr int parameter_count = 3;
  V exposure;

  PS_INLINE ExposedGeneralizedNegativeBinomial(V mu, V alpha, V exposure)
      : GeneralizedNegativeBinomial<V>(mu * exposure, alpha), exposure(exposure) {}

  PS_INLINE Terms<V, 3> terms(V x) const {
    const Terms<V, 2> plain = GeneralizedNegativeBinomial<V>::terms(x);
    return {plain.log_density, {0, plain.partials[1] * exposure, plain.partials[2], 0}};
  }
};

}  // namespace probserve::PS_ISA
