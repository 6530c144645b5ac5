// The tails of all three count distributions. For k successes of chance p, the cdf at x is
// I_p(k, x + 1). The Poisson distribution is the limit of an infinite k.
#pragma once

#include "distributions/common/gamma_guess.h"
#include "distributions/common/incomplete_beta.h"

namespace probserve::PS_ISA {

template <class V>
struct CountTails {
  using Family = Tails;
  using Searched = CountTails;  // so that one copy of the search serves every count
  static constexpr bool is_discrete = true;
  IncompleteBeta<V> beta;
  Mask<V> has_zero_mean;

  PS_INLINE V lowest() const { return 0; }
  PS_INLINE V highest() const { return select(has_zero_mean, 0, V(infinity())); }
  PS_INLINE V mean() const { return beta.mixture.m / beta.mixture.p; }
  PS_INLINE Mask<V> is_heavy() const { return beta.mixture.alpha > 1; }
  PS_INLINE ShapedTail<V> probe(V x) const { return at<BetaShape::none>(x); }

  PS_INLINE V method(V x) const {
    return method_number(beta.needs_series(x + 1), needs_quadrature(x + 1, beta.mixture.alpha));
  }

  // From the shifted gamma distribution with the same mean, variance and skewness.
  PS_INLINE V quantile(Tail<V> level) const {
    const V half = 0.5 * (1 + beta.y), shape = beta.mixture.m / (half * half);
    const V y = GammaGuess<V>(shape).at(level, level.own_log()).guess;
    return mul_add(half, y - shape, beta.mixture.m) / beta.mixture.p + 0.5;
  }

  // With a mean of 0, the partials are left to the caller.
  template <BetaShape Shape>
  PS_INLINE ShapedTail<V> at(V x) const {
    const ShapedTail<V> at = beta.template at<Shape>(select(has_zero_mean, not_a_number(), x + 1));
    return select_tail(has_zero_mean, {{0, 1, Mask<V>{}}, 0, 0}, at);
  }

  // The partial for a mean, or for something that moves it at the rate `at_zero` where it is 0.
  PS_INLINE V by_mean(V x, V plain, V at_zero) const {
    return select(has_zero_mean, select(x == 0, -at_zero, 0), plain);
  }
};

}  // namespace probserve::PS_ISA
