// The standard normal's upper tail and its inverse, in float64.
#pragma once

#include "math/log.h"

namespace probserve::PS_ISA {

// P(Z > z) e^(z^2/2) for z >= 0: Mills' ratio (DLMF 7.8.1) over sqrt(2 pi). Relative error 1.1e-17.
// On Lanes it is 0 or NaN from z = 1e28, where the denominator overflows.
template <class V>
PS_INLINE V normal_tail_factor(V z) {
  return power_sum(z, 0.5, 0.85687773740805939, 0.72553945125062613, 0.39331407498380794,
                   0.14994423439666746, 0.041849036900858304, 0.0086542778498953435,
                   0.001312082008675961, 0.00014025823195460438, 9.6296115525261714e-06,
                   3.2752512796440866e-07) /
         power_sum(z, 1.0, 2.5116400356189859, 2.9550777092159408, 2.1545805325826533,
                   1.0844557583718997, 0.39685257366797061, 0.10814060532883957,
                   0.022042990837237722, 0.0033130397181759391, 0.00035239623371355805,
                   2.4137856591275456e-05, 8.209837464077233e-07);
}

constexpr double sqrt_two_pi = 2.5066282746310002;
constexpr double deepest_near_deviate = 44.8;

// The z with P(|Z| > z) = e^-w, for w up to `deepest_near_deviate`. Relative error 1.8e-17.
template <class V>
PS_INLINE V near_normal_deviate(V w) {
  const V s = sqrt(w + ln2) - 0.75;
  return w *
         polynomial(s, 1.3457717180489344, 6.5171861505112014, 12.39862112737808,
                    11.967830603091226, 6.3922322721296387, 1.952269828928263, 0.32959367128511469,
                    0.026668774522705829, 0.00072690499013947497, -4.2326642050243158e-10) /
         polynomial(s, 1.0, 5.7360271179622462, 13.541202807505076, 17.150994284911171,
                    12.772566782096421, 5.7787152510185917, 1.5815215286759625, 0.2482983687810984,
                    0.019247534046163466, 0.00051395920601252304);
}

// The z with ln P(Z > z) = `log_tail`, which is at most ln(1/2). Far out, it takes three of
// Newton's steps from the asymptote (DLMF 7.17.3).
template <class V>
PS_INLINE V normal_deviate(V log_tail) {
  const V w = -ln2 - log_tail, near = near_normal_deviate(w);
  const Mask<V> is_far = w > deepest_near_deviate;
  if (PS_LIKELY(!any(is_far))) return near;
  V z = sqrt(2 * w - log(two_pi / 2 * w));
  for (int step = 0; step < 3; ++step) {
    const V factor = normal_tail_factor(z);
    z = z + (log(factor) - mul_add(z * 0.5, z, log_tail)) * (sqrt_two_pi * factor);
  }
  return select(is_far, z, near);
}

}  // namespace probserve::PS_ISA
