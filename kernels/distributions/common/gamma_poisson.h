// The negative binomial in saddle-point form, for both of its parameterisations.
//
// With alpha = 1/k and p = 1/(1 + alpha mu), it is written in m = mu p and d = (x - mu) p. Nothing
// divides by alpha, so it passes smoothly into the Poisson distribution at alpha = 0.
#pragma once

#include "distributions/common/counts.h"
#include "math/gamma_function.h"

namespace probserve::PS_ISA {

template <class V>
struct GammaPoisson {
  V alpha, p, m, log_p, stirling_at_k, digamma_tail_at_k;

  struct Result {
    V log_density;
    V by_k;      // with p fixed
    V by_alpha;  // with mu fixed
  };

  PS_INLINE GammaPoisson(V alpha, V p, V m)
      : alpha(alpha),
        p(retry_unless(p >= Limits<V>::smallest_normal, p)),
        m(retry_unless((m >= Limits<V>::smallest_normal) | (m == 0), m)),
        log_p(log(p)),
        stirling_at_k(stirling_error(alpha)),
        digamma_tail_at_k(digamma_gap(alpha).tail) {}

  PS_INLINE Result at(V x, V d) const {
    if constexpr (V::is_wide) {
      if (!any(is_nonnegative(x))) return textbook(x, d);
    }
    const Mask<V> is_zero = x == 0;
    V growth = mul_add(alpha, x, 1);
    growth = retry_unless(growth < Limits<V>::huge, growth);  // which `quotient` could not invert
    const V r = quotient(1, growth);
    const V inverse_x = quotient(1, x), inverse_k_plus_x = select(is_zero, 0, alpha * r);

    const Log1p<V> of_k = log1p(alpha * d, p * growth);
    const Log1p<V> of_x = log1p(-d * inverse_x, m * (growth * inverse_x));
    const V of_count =
        mul_add(-x, of_x.shortfall, stirling_error(inverse_k_plus_x) - stirling_at_k);
    const V saddle = mul_add(log_p - of_k.log, 0.5, of_count - factorial_rest(x));
    const V shortfall_ratio = d * of_k.curvature;

    // k^2 (digamma(k + x) - digamma(k) - ln(1 + x/k))
    const V tails = mul_add(-r * r, digamma_gap(inverse_k_plus_x).tail, digamma_tail_at_k);
    const V gap = select(is_zero, 0, mul_add(x * r, 0.5, tails));

    const V log_of_k = differentiated_as(of_k.log, log_p + log(growth));

    return {mul_add(-alpha * d, shortfall_ratio, select(is_zero, d, saddle)),
            mul_add(alpha, alpha * gap, log_of_k), mul_add(d, shortfall_ratio, -gap)};
  }

  // For x > 0, the log density plus ln(2 pi x (1 + alpha x)) / 2.
  PS_INLINE V exponent(V x, V d) const {
    const V growth = mul_add(alpha, x, 1), inverse_x = 1 / x;
    const V shortfall = log1p(-d * inverse_x, m * (growth * inverse_x)).shortfall;
    const V of_poisson = mul_add(-x, shortfall, -stirling_error(inverse_x));
    if (all(alpha == 0)) return of_poisson;
    const V shortfall_ratio = d * log1p(alpha * d, p * growth).curvature;
    const V stirling = stirling_error(alpha / growth) - stirling_at_k;
    return mul_add(-alpha * d, shortfall_ratio, of_poisson + stirling);
  }

  // m^2 h(-alpha m), with h the curvature of log1p: the derivative in alpha at x = 0.
  PS_INLINE V by_alpha_at_zero() const { return m * (m * log1p(-alpha * m, p).curvature); }

  PS_INLINE Result textbook(V x, V d) const {
    const V poisson_part = x * log(m) - log_gamma(x + 1) - m - alpha * by_alpha_at_zero();
    if (any(alpha == 0)) return {poisson_part, 0, (d * d - x) * 0.5};
    const V k = 1 / alpha, by_k = digamma(x + k) - digamma(k) + log_p;
    return {poisson_part + log_gamma(x + k) - log_gamma(k) - x * log(k), by_k, k * (d - k * by_k)};
  }
};

}  // namespace probserve::PS_ISA
