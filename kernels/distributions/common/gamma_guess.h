// A first guess at the quantile of a gamma distribution of rate 1.
#pragma once

#include "families/tail.h"
#include "math/gamma_function.h"
#include "math/normal_tail.h"

namespace probserve::PS_ISA {

template <class V>
struct GammaGuess {
  V shape, log_factorial;

  struct Result {
    V guess;
    V log_of_least;  // of a lower bound, which is exact as it nears 0
  };

  PS_INLINE explicit GammaGuess(V shape) : shape(shape) {
    const V stirling = half_ln_two_pi + stirling_error(1 / shape);
    log_factorial = mul_add(shape + 0.5, log(shape), stirling - shape);
    if (any(shape < 2))
      log_factorial = select(shape < 2, small_log_factorial(shape), log_factorial);
  }

  // The larger of the series' first term (DLMF 8.7.1) and Wilson and Hilferty's cube (PNAS 17,
  // 1931). Far up, two rounds on the asymptote (DLMF 8.11.2).
  PS_INLINE Result at(Tail<V> level, V own_log) const {
    const V log_cdf = select(level.is_upper, level.log(Mask<V>{}), own_log);
    const V log_of_least = (log_cdf + log_factorial) / shape;
    const V ninth = 1 / (9 * shape), z = normal_deviate(own_log) * select(level.is_upper, 1, V(-1));
    const V root = mul_add(z, sqrt(ninth), 1 - ninth);
    const V cube = select(shape > 0.3, shape * root * root * root, 0);
    const V guess = at_least(factored_exp(log_of_least).product(), cube);
    const Mask<V> is_far = level.is_upper & (own_log < -2 * shape - 2);
    if (!any(is_far)) return {guess, log_of_least};
    const V rest = log(shape) - log_factorial - own_log;
    V y = -own_log;
    for (int round = 0; round < 2; ++round) y = at_least(mul_add(shape - 1, log(y), rest), 1);
    return {select(is_far & (y > 1), y, guess), log_of_least};
  }
};

}  // namespace probserve::PS_ISA
