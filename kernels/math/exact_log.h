// The logarithm with about 12 extra bits, which a power needs to be good to its last digit.
#pragma once

#include "math/exact.h"
#include "math/polynomial.h"

namespace probserve::PS_ISA {

// (atanh(s) - s - s^3/3) / s^5 at w = s^2 <= 0.0295. Relative error 3.8e-7 and 4.6e-18.
template <class V>
PS_INLINE V atanh_far_tail(V w) {
  if constexpr (is_single<V>) {
    return polynomial(w, 0.200000075, 0.142811279, 0.115237719);
  } else {
    return polynomial(w, 0.20000000000000001, 0.14285714285714682, 0.11111111110828753,
                      0.090909091675270545, 0.076922974980973266, 0.066674014881443311,
                      0.058531398739527084, 0.058613739461915504);
  }
}

// As `log`, with the series' first two terms carried exactly.
template <class V>
PS_INLINE Exact<V> exact_log(Scaled<V> x) {
  using T = typename V::Scalar;
  constexpr T two_thirds = T(2) / 3;
  constexpr T two_thirds_rest = is_single<V> ? -1.98682149e-8 : 3.7007434154171883e-17;

  const V f = x.mantissa - 1;
  const Exact<V> divisor = exact_ordered_sum(V(2), f);
  const V inverse = 1 / divisor.high, s = f * inverse;
  const Exact<V> back = exact_product(s, divisor.high);
  const V s_low = mul_add(-s, divisor.low, (f - back.high) - back.low) * inverse;

  const Exact<V> square = exact_product(s, s);
  const V w = square.high;
  const Exact<V> cube = exact_product(w, s);
  const Exact<V> second = exact_product(cube.high, two_thirds);
  const V second_low = mul_add(mul_add(square.low, s, cube.low), two_thirds,
                               mul_add(cube.high, two_thirds_rest, second.low));
  // The series' later terms, and its derivative 1/(1 - w) times the error in s.
  const V half_rest =
      mul_add(cube.high * w, atanh_far_tail(w), mul_add(s_low, mul_add(w, w, w), s_low));

  const Exact<V> first_sum = exact_ordered_sum(x.exponent * ln2_head<V>, s + s);
  const Exact<V> sum = exact_ordered_sum(first_sum.high, second.high);
  const V low = mul_add(x.exponent, ln2_rest<V>, first_sum.low + sum.low);
  return exact_ordered_sum(sum.high, mul_add(half_rest, 2, second_low) + low);
}

}  // namespace probserve::PS_ISA
