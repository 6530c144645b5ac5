// alpha ln(beta) + (alpha - 1) ln(x) - beta x - ln Gamma(alpha)
//
// Measured from the mean, r = x / mean, the terms of size alpha ln(alpha) cancel on paper:
// (alpha - 1) ln(r) - alpha (r - 1) + the log density at the mean.
#pragma once

#include "distributions/common/terms.h"
#include "families/density.h"
#include "math/stirling.h"

namespace probserve::PS_ISA {

template <class V>
struct Gamma {
  using Family = Density;
  static constexpr int parameter_count = 2;
  static constexpr bool shows_support = true;
  V alpha, beta, mean, inverse_mean, log_at_mean, by_alpha_at_mean;

  PS_INLINE Gamma(V alpha, V beta)
      : alpha(alpha), beta(beta), mean(alpha / beta), inverse_mean(beta / alpha) {
    const V inverse_alpha = 1 / alpha;
    V log_spread = log(inverse_mean * beta * (1 / two_pi));
    if (any(is_nan(log_spread))) {  // in very large or small units, the product is out of range
      const V in_parts = log(inverse_mean) + log(beta * (1 / two_pi));
      log_spread = select(is_nan(log_spread), in_parts, log_spread);
    }
    const V saddle =
        retry_unless(alpha < Limits<V>::huge, 0.5 * log_spread - stirling_error(inverse_alpha));
    // With alpha = 1 this is the exponential distribution, to the last digit.
    log_at_mean = any(alpha == 1) ? select(alpha == 1, log(beta) - 1, saddle) : saddle;
    by_alpha_at_mean = digamma_gap(inverse_alpha).gap + inverse_alpha;
  }

  PS_INLINE Mask<V> in_support(V x) const { return is_nonnegative(x); }

  PS_INLINE Terms<V, 2> terms(V x) const {
    const V r = x * inverse_mean, log_r = log_of_product(x, inverse_mean);
    const V log_density = add_log(alpha - 1, log_r, mul_add(alpha, 1 - r, log_at_mean));
    const Slope<V> by_x = slope_of_log(alpha - 1, x, -beta);
    return {log_density, {by_x.scaled, log_r + by_alpha_at_mean, mean - x}, x == 0, by_x.scale};
  }
};

}  // namespace probserve::PS_ISA
