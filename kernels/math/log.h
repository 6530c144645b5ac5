// Logarithms, good to 2 ulp.
//
// On Lanes they are NaN unless the argument is positive, normal and finite. That sends overflow and
// underflow to the retry on Wide.
#pragma once

#include "math/polynomial.h"

namespace probserve::PS_ISA {

constexpr double ln2 = 0.69314718055994531;
constexpr double two_pi = 6.2831853071795865;
constexpr double half_ln_two_pi = 0.91893853320467274;

// (atanh(s) - s) / s^3 at w = s^2 <= 0.0295. Relative error 2.8e-7 in float, 4.6e-16 in double.
template <class V>
PS_INLINE V atanh_tail(V w) {
  if constexpr (is_single<V>) {
    return polynomial(w, 0.333333425, 0.199943974, 0.147897315);
  } else {
    return polynomial(w, 0.33333333333333348, 0.19999999999949836, 0.14285714312954401,
                      0.11111105572238092, 0.090914442451022509, 0.076658703981076493,
                      0.073081160711301163);
  }
}

template <class V>
PS_INLINE V with_log_edges(V x, V logarithm) {
  if constexpr (V::is_wide) {
    if (any(x == 0)) return -infinity();
    return select(x > 0, select(is_finite(x), logarithm, x), not_a_number());
  } else {
    return select(is_positive_normal(x), logarithm, not_a_number());
  }
}

// ln(1 + f) = 2 atanh(s), with s = f / (2 + f).
template <class V>
PS_INLINE V log_of_parts(Scaled<V> parts) {
  const V f = parts.mantissa - 1, s = f / (f + 2), w = s * s;
  const V of_mantissa = mul_add(s, mul_add(w + w, atanh_tail(w), -f), f);
  return mul_add(parts.exponent, ln2, of_mantissa);
}

template <class V>
PS_INLINE V log(V x) {
  return with_log_edges(x, log_of_parts(split(x)));
}

// ln(x factor) for a positive factor. Even on Lanes, x may be 0 and the product may underflow.
template <class V>
PS_INLINE V log_of_product(V x, V factor) {
  const V product = x * factor;
  if constexpr (V::is_wide) {
    return log(product);
  } else {
    if (PS_LIKELY(all(is_positive_normal(product)))) return log_of_parts(split(product));
    const V lift = select(product < Limits<V>::smallest_normal, Limits<V>::max_exponent, 0);
    const V lifted = x * power_of_two(lift) * factor;
    const Scaled<V> parts = split(lifted);
    const V logarithm = log_of_parts(Scaled<V>{parts.mantissa, parts.exponent - lift});
    return select(x == 0, -infinity(), with_log_edges(lifted, logarithm));
  }
}

template <class V>
struct Log1p {
  V log;        // ln(1 + u)
  V shortfall;  // u - ln(1 + u)
  V curvature;  // (u - ln(1 + u)) / u^2, which is 1/2 at 0
};

// The caller forms both u and 1 + u: near 0 and near -1, neither can be had from the other.
template <class V>
PS_INLINE Log1p<V> log1p(V u, V one_plus_u) {
  const Scaled<V> parts = split(one_plus_u);
  const Mask<V> is_near_zero = parts.exponent == 0;
  const V f = select(is_near_zero, u, parts.mantissa - 1);
  const V q = 1 / (f + 2), s = f * q;
  const V tail = (s + s) * atanh_tail(s * s);
  const V near_shortfall = s * mul_add(-s, tail, f);
  const V log = with_log_edges(one_plus_u, mul_add(parts.exponent, ln2, f - near_shortfall));
  const V far_shortfall = u - log, inverse = 1 / u;
  return {log, select(is_near_zero, near_shortfall, far_shortfall),
          select(is_near_zero, q * mul_add(-q, tail, 1), far_shortfall * inverse * inverse)};
}

template <class V>
PS_INLINE V log1p(V u) {
  return log1p(u, 1 + u).log;
}

// Inlined on Wide, these would be most of the kernels' code and of their time to compile.
PS_OUTLINE Wide log(Wide x) { return log<Wide>(x); }
PS_OUTLINE Log1p<Wide> log1p(Wide u, Wide one_plus_u) { return log1p<Wide>(u, one_plus_u); }

}  // namespace probserve::PS_ISA
