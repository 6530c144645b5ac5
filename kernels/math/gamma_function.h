// ln |Gamma| and digamma on the whole real line, for counts that are negative or infinite.
#pragma once

#include "math/stirling.h"

namespace probserve::PS_ISA {

constexpr double pi = two_pi / 2;

// sin(pi z) up to its sign, which is that of tan(pi z).
PS_COLD Wide sin_pi(Wide z) {
  const Double whole = floor(Double(z.to_double()) + 0.5);
  const Wide angle = pi * (z - whole.raw);
  Wide series = 1;
  for (int n = 24; n > 0; n -= 2) series = 1 - series * angle * angle / (n * (n + 1.0));
  return angle * series;
}

PS_COLD Wide log_gamma(Wide z) {
  if (!any(is_finite(z))) return abs(z);
  const Mask<Wide> is_reflected = z <= 0;
  const Wide y = select(is_reflected, 1 - z, z);
  const Wide at_y = (y - 0.5) * log(y) - y + half_ln_two_pi + stirling_error(1 / y);
  return any(is_reflected) ? log(pi / abs(sin_pi(z))) - at_y : at_y;
}

PS_COLD Wide digamma(Wide z) {
  const Mask<Wide> is_reflected = z <= 0;
  const Wide y = select(is_reflected, 1 - z, z);
  const Wide at_y = log(y) - digamma_gap(1 / y).gap - 1 / y;
  return any(is_reflected) ? at_y - pi * abs(sin_pi(z + 0.5)) / sin_pi(z) : at_y;
}

}  // namespace probserve::PS_ISA
