// The exponential, good to 1 ulp, with its exponent kept apart so that it cannot overflow.
#pragma once

#include "math/exact.h"
#include "math/polynomial.h"

namespace probserve::PS_ISA {

// (e^r - 1 - r) / r^2 for |r| <= ln(2)/2. Relative error 2.7e-9 in float, 2.7e-18 in double.
template <class V>
PS_INLINE V exp_tail(V r) {
  if constexpr (is_single<V>) {
    return polynomial(r, 0.500000001, 0.166666665, 0.0416664657, 0.00833337313, 0.00139335813,
                      0.000198495185);
  } else {
    return polynomial(r, 0.5, 0.16666666666666671, 0.041666666666666609, 0.0083333333333261723,
                      0.0013888888888922606, 0.00019841269874704156, 2.4801587234888854e-05,
                      2.7557255532726743e-06, 2.7557359957636124e-07, 2.5105166777565167e-08,
                      2.0885928222329379e-09);
  }
}

// The same for |t| <= 1.25. Relative error 2.7e-8 in float, 9.9e-18 in double.
template <class V>
PS_INLINE V exp_curvature(V t) {
  if constexpr (is_single<V>) {
    return polynomial(t, 0.499999988, 0.166666691, 0.0416669199, 0.0083332249, 0.00138805688,
                      0.000198507041, 2.56652864e-05, 2.77159412e-06);
  } else {
    return polynomial(t, 0.5, 0.16666666666666671, 0.041666666666666553, 0.0083333333333320079,
                      0.0013888888888899918, 0.00019841269842202529, 2.480158729755429e-05,
                      2.7557318935671653e-06, 2.7557319900998968e-07, 2.5052153994000185e-08,
                      2.0876703351443708e-09, 1.6055190620324883e-10, 1.1472296594508066e-11,
                      7.8124018158200691e-13, 4.8035030271857657e-14);
  }
}

// e^t - 1 for |t| <= 1
template <class V>
PS_INLINE V near_expm1(V t) {
  return mul_add(t * t, exp_curvature(t), t);
}

// Past this size, no factor that the kernels apply brings e^x back into range.
template <class V>
constexpr double exp_bound = is_single<V> ? 350 : 6000;

// Up to this size, e^x is a normal number.
template <class V>
constexpr double normal_exp_bound = is_single<V> ? 87 : 708;

// e^x, with 1 taken off its mantissa.
template <class V>
PS_INLINE Scaled<V> exp_from_one(V x) {
  const V n = round_small(x, 1.4426950408889634);
  const V r = mul_add(n, -ln2_rest<V>, mul_add(n, -ln2_head<V>, x));
  return {mul_add(r * r, exp_tail(r), r), n};
}

template <class V>
PS_INLINE Scaled<V> unclamped_exp(V x) {
  const Scaled<V> parts = exp_from_one(x);
  return {1 + parts.mantissa, parts.exponent};
}

template <class V>
PS_INLINE Scaled<V> scaled_exp(V x) {
  return unclamped_exp(clamp(x, exp_bound<V>));
}

// For an x whose result is a normal number.
template <class V>
PS_INLINE V moderate_exp(V x) {
  const Scaled<V> parts = unclamped_exp(x);
  return parts.mantissa * power_of_two(parts.exponent);
}

// For an argument with extra digits. Good to 0.7 ulp, so results that are exact come out exact.
template <class V>
PS_INLINE Scaled<V> scaled_exp(Exact<V> x) {
  const V high = clamp(x.high, exp_bound<V>), low = select(high == x.high, x.low, 0);
  const V n = round_small(high, 1.4426950408889634);
  const Exact<V> r = exact_sum(mul_add(n, -ln2_head<V>, high), mul_add(n, -ln2_rest<V>, low));
  const Exact<V> head = exact_ordered_sum(V(1), r.high);
  const V rest = mul_add(r.high * r.high, exp_tail(r.high), mul_add(r.low, head.high, head.low));
  return {head.high + rest, n};
}

template <class V>
PS_INLINE Factors<V> factored_exp(V x) {
  if constexpr (V::is_wide) {
    if (!any(is_finite(x))) return {select(x < 0, 0, x), 1};
    const Scaled<Double> parts = scaled_exp(Double(x.to_double()));
    return {any(x < -exp_bound<V>) ? 0 : Wide::scaled(parts.mantissa.raw, parts.exponent.raw), 1};
  } else {
    return factors(scaled_exp(x));
  }
}

// On Lanes it is NaN unless the result is normal, so that, as in log.h, Wide takes over. There it
// is 0 below -exp_bound, and stops growing above exp_bound.
template <class V>
PS_INLINE V exp(V x) {
  return select(abs(x) < normal_exp_bound<V>, moderate_exp(x), not_a_number());
}

// Beside an `exp` of the same x, it costs next to nothing.
template <class V>
PS_INLINE V expm1(V x) {
  const Scaled<V> parts = exp_from_one(x);
  const V scale = power_of_two(parts.exponent), beyond = select(x < 0, -1, V(not_a_number()));
  return select(abs(x) < normal_exp_bound<V>, mul_add(scale, parts.mantissa, scale - 1), beyond);
}

// Not inlined, as in log.h.
PS_OUTLINE Wide moderate_exp(Wide x) { return factored_exp<Wide>(x).first; }
PS_OUTLINE Wide exp(Wide x) { return moderate_exp(x); }
PS_OUTLINE Factors<Wide> factored_exp(Wide x) { return factored_exp<Wide>(x); }
PS_OUTLINE Wide expm1(Wide x) { return any(abs(x) < 1) ? near_expm1(x) : exp(x) - 1; }

}  // namespace probserve::PS_ISA
