// Logarithms, good to 2 ulp.
//
// On Lanes they are NaN unless the argument `is_splittable`. That sends overflow and underflow to
// the retry on Wide.
#pragma once

#include "math/polynomial.h"

namespace probserve::PS_ISA {

constexpr double ln2 = 0.69314718055994531;
constexpr double two_pi = 6.2831853071795865;
constexpr double half_ln_two_pi = 0.91893853320467274;

// 2 (atanh(s) - s) / s^3 at w = s^2 <= 0.0295. Relative error 2.8e-7 in float, 4.6e-16 in double.
template <class V>
PS_INLINE V log_tail(V w) {
  if constexpr (is_single<V>) {
    return polynomial(w, 0.66666685, 0.399887948, 0.29579463);
  } else {
    return polynomial(w, 0.66666666666666696, 0.39999999999899671, 0.28571428625908801,
                      0.22222211144476184, 0.18182888490204502, 0.15331740796215299,
                      0.14616232142260233);
  }
}

// `split`, with an exponent that carries the logarithm's edges.
template <class V>
PS_INLINE Scaled<V> split_for_log(V x) {
  Scaled<V> parts = split(x);
  if constexpr (V::is_wide) {
    const V above_zero = select(is_finite(x), parts.exponent, x);
    parts.exponent = select(x > 0, above_zero, select(x == 0, -infinity(), V(not_a_number())));
  } else {
    parts.exponent = select(is_splittable(x), parts.exponent, not_a_number());
  }
  return parts;
}

// ln(1 + f) = 2 atanh(s) = f - s rest, with s = f / (2 + f). The mantissa is 1 + f.
template <class V>
struct NearLog {
  V s, rest, log;

  PS_INLINE NearLog(Scaled<V> parts, V f) : s(quotient(f, parts.mantissa + 1)) {
    const V w = s * s;
    rest = mul_add(-w, log_tail(w), f);
    log = mul_add(parts.exponent, ln2, mul_add(-s, rest, f));
  }
};

template <class V>
PS_INLINE V log_of_parts(Scaled<V> parts) {
  return NearLog<V>(parts, parts.mantissa - 1).log;
}

template <class V>
PS_INLINE V log(V x) {
  return log_of_parts(split_for_log(x));
}

// For a positive factor. Even on Lanes, x may be 0 and the product may underflow.
template <class V>
PS_INLINE Scaled<V> split_product_for_log(V x, V factor) {
  const V product = x * factor;
  if constexpr (V::is_wide) {
    return split_for_log(product);
  } else {
    if (PS_LIKELY(all(is_splittable(product)))) return split(product);
    const Mask<V> is_tiny = product < Limits<V>::smallest_normal;
    const V lift = Limits<V>::max_exponent;
    const Scaled<V> parts = split_for_log(x * select(is_tiny, power_of_two(lift), 1) * factor);
    return {parts.mantissa, select(x == 0, -infinity(), parts.exponent - select(is_tiny, lift, 0))};
  }
}

template <class V>
PS_INLINE V log_of_product(V x, V factor) {
  return log_of_parts(split_product_for_log(x, factor));
}

// The same where the product is 1 + u, and u has the digits near 0.
template <class V>
PS_INLINE V log1p_of_product(V u, V x, V factor) {
  const Scaled<V> parts = split_product_for_log(x, factor);
  return NearLog<V>(parts, select(parts.exponent == 0, u, parts.mantissa - 1)).log;
}

template <class V>
struct Log1p {
  V log;        // ln(1 + u)
  V shortfall;  // u - ln(1 + u)
  V curvature;  // (u - ln(1 + u)) / u^2, which is 1/2 at 0; for a u that `quotient` takes
};

// The caller forms both u and 1 + u: near 0 and near -1, neither can be had from the other.
template <class V>
PS_INLINE Log1p<V> log1p(V u, V one_plus_u) {
  const Scaled<V> parts = split_for_log(one_plus_u);
  const V f = select(parts.mantissa == one_plus_u, u, parts.mantissa - 1), inverse = quotient(1, u);
  const NearLog<V> near(parts, f);
  const V shortfall = mul_add(near.s, near.rest, mul_add(parts.exponent, -ln2, u - f));
  return {near.log, shortfall, select(abs(u) < 0x1p-53, 0.5, shortfall * inverse * inverse)};
}

template <class V>
PS_INLINE V log1p(V u) {
  return log1p(u, 1 + u).log;
}

// Inlined on Wide, these would be most of the kernels' code and of their time to compile.
PS_OUTLINE Wide log(Wide x) { return log<Wide>(x); }
PS_INLINE Wide log_of_product(Wide x, Wide factor) { return log(x * factor); }
PS_OUTLINE Log1p<Wide> log1p(Wide u, Wide one_plus_u) { return log1p<Wide>(u, one_plus_u); }

}  // namespace probserve::PS_ISA
