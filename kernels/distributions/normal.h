// -z^2/2 - ln(sigma sqrt(2 pi)), with z = (x - mu) / sigma
#pragma once

#include "distributions/common/terms.h"
#include "families/density.h"
#include "families/draw.h"
#include "families/tail.h"
#include "math/log.h"

namespace probserve::PS_ISA {

template <class V>
struct Normal {
  using Family = Density;
  static constexpr int parameter_count = 2;
  static constexpr Outside outside = Outside::not_finite;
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

template <class V>
struct NormalTails : Normal<V> {
  using Family = Tails;
  static constexpr bool is_discrete = false;
  V sigma;

  PS_INLINE NormalTails(V mu, V sigma) : Normal<V>(mu, sigma), sigma(sigma) {}

  PS_INLINE V lowest() const { return -infinity(); }
  PS_INLINE V highest() const { return infinity(); }

  template <bool WithGradients>
  PS_INLINE TailTerms<V, 2> tail(V x) const {
    const V z = (x - this->mu) * this->inverse_sigma, factor = normal_tail_factor(abs(z));
    const V by_x = this->inverse_sigma / (factor * select(z > 0, -sqrt_two_pi, V(sqrt_two_pi)));
    return {{z * -0.5 * z, factor, z > 0}, {by_x, -by_x, -by_x * z}};
  }

  PS_INLINE V quantile(Tail<V> level) const {
    const V z = normal_deviate(level.own_log());
    return mul_add(select(level.is_upper, z, -z), sigma, this->mu);
  }
};

template <class V>
struct NormalDraws {
  using Family = Draws;
  static constexpr int parameter_count = 2;
  V mu, sigma;

  PS_INLINE NormalDraws(V mu, V sigma) : mu(mu), sigma(sigma) {}

  PS_INLINE V draw(const Random<V>& random) const {
    return mul_add(random.at(0).first.normal(), sigma, mu);
  }
};

}  // namespace probserve::PS_ISA
