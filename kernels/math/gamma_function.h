// ln Gamma and digamma, and a difference of ln Gamma that keeps its digits. Near their zeros, the
// first two have a small absolute error but not a small relative one.
#pragma once

#include "math/stirling.h"

namespace probserve::PS_ISA {

constexpr double pi = two_pi / 2;

template <class V>
PS_INLINE V log_gamma(V z) {
  return (z - 0.5) * log(z) - z + half_ln_two_pi + stirling_error(1 / z);
}

template <class V>
PS_INLINE V digamma(V z) {
  return log(z) - digamma_gap(1 / z).gap - 1 / z;
}

// sin(pi z) up to its sign, which is that of tan(pi z).
PS_COLD Wide sin_pi(Wide z) {
  const Double whole = floor(Double(z.to_double()) + 0.5);
  const Wide angle = pi * (z - whole.raw);
  Wide series = 1;
  for (int n = 24; n > 0; n -= 2) series = 1 - series * angle * angle / (n * (n + 1.0));
  return angle * series;
}

// On Wide they cover the whole real line, for counts that are negative or infinite.
PS_COLD Wide log_gamma(Wide z) {
  if (!any(is_finite(z))) return abs(z);
  const Mask<Wide> is_reflected = z <= 0;
  const Wide at_y = log_gamma<Wide>(select(is_reflected, 1 - z, z));
  return any(is_reflected) ? log(pi / abs(sin_pi(z))) - at_y : at_y;
}

PS_COLD Wide digamma(Wide z) {
  const Mask<Wide> is_reflected = z <= 0;
  const Wide at_y = digamma<Wide>(select(is_reflected, 1 - z, z));
  return any(is_reflected) ? at_y - pi * abs(sin_pi(z + 0.5)) / sin_pi(z) : at_y;
}

// ln Gamma(1 + k) for k from 0 to 2, in float64. Relative error 1.2e-17, at its zeros too.
template <class V>
PS_INLINE V small_log_factorial(V k) {
  return k * (k - 1) *
         quotient(polynomial(k, 0.57721566490153287, 1.5914461106129432, 1.6560123752522713,
                             0.81060575912670163, 0.18954847761258042, 0.019031698753216579,
                             0.00060061776959451031, 1.3093069817059839e-06),
                  polynomial(k, 1.0, 3.1819952070234314, 3.9516716666592888, 2.4259807590957423,
                             0.76999838970495915, 0.12063036140629112, 0.0080395967235029672,
                             0.00015494927007652173));
}

// ln Gamma(b + k) - ln Gamma(b) - k ln b, with t = 1/b and k <= 2. Its error shrinks with k.
// It raises b by 9 (DLMF 5.5.1), and takes a divided difference of Stirling's series (5.11.1).
template <class V>
PS_OUTLINE V log_gamma_rise(V k, V t) {
  V excess = 0;  // of the product of 1 + k/(b + j) over 1
  for (int j = 0; j < 9; ++j) {
    const V share = k * t / mul_add(t, j, 1);
    excess = mul_add(share, excess, share + excess);
  }
  const V raised = mul_add(t, 9, 1), from = t / raised, u = k * from, to = from / (1 + u);
  const double series[] = {1.0 / 156,  -691.0 / 360360, 1.0 / 1188, -1.0 / 1680,
                           1.0 / 1260, -1.0 / 360,      1.0 / 12};
  V at_from = 0, divided = 0;  // in the squares of `from` and `to`
  PS_UNROLL
  for (const double coefficient : series) {
    divided = mul_add(divided, to * to, at_from);
    at_from = mul_add(at_from, from * from, coefficient);
  }
  const V of_series = -u * to * mul_add(divided, to * (from + to), at_from);
  const Log1p<V> of_u = log1p(u, 1 + u);
  const V steps = k * log1p(9 * t, raised).log - log1p(excess, 1 + excess).log;
  return steps + (mul_add(k - 0.5, of_u.log, -k * u * of_u.curvature) + of_series);
}

}  // namespace probserve::PS_ISA
