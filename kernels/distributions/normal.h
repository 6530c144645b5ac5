// -z^2/2 - ln(sigma sqrt(2 pi)), with z = (x - mu) / sigma
#pragma once

#include "distributions/common/terms.h"
#include "families/density.h"
#include "math/log.h"

namespace probserve::PS_ISA {

template <class V>
struct Normal {
  using Family = Density;
  static constexpr int parameter_count = 2;
  static constexpr bool shows_support = true;
  V mu, inverse_sigma, log_peak;

  PS_INLINE Normal(V mu, V sigma)
      : mu(retry_unless(abs(mu) < Limits<V>::huge, mu)),
        inverse_sigma(1 / sigma),
        log_peak(-half_ln_two_pi - log(sigma)) {}

  PS_INLINE Mask<V> in_support(V x) const { return is_finite(x); }

  PS_INLINE Terms<V, 2> terms(V x) const {
    const V z = (x - mu) * inverse_sigma;
    const V by_mu = z * inverse_sigma;
    return {mul_add(z * -0.5, z, log_peak), {-by_mu, by_mu, mul_add(z, by_mu, -inverse_sigma)}};
  }
};

}  // namespace probserve::PS_ISA
