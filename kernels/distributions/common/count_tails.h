// The tails of all three count distributions, in the terms of gamma_poisson.h.
#pragma once

#include "distributions/common/gamma_guess.h"
#include "distributions/common/gamma_poisson.h"
#include "distributions/common/incomplete_beta.h"

namespace probserve::PS_ISA {

// What `by_shape` is the partial by.
enum class CountShape { none, log_k_at_fixed_p, alpha_at_fixed_mean };

template <class V>
struct CountTails {
  using Family = Tails;
  using Searched = CountTails;  // so that one copy of the search serves every count
  static constexpr bool is_discrete = true;
  GammaPoisson<V> mixture;
  V q;
  Mask<V> has_zero_mean;

  PS_INLINE CountTails(V alpha, V p, V q, V m, Mask<V> has_zero_mean)
      : mixture(alpha, p, retry_unless(has_zero_mean | (m > 0), m)),
        q(q),
        has_zero_mean(has_zero_mean) {}

  PS_INLINE V lowest() const { return 0; }
  PS_INLINE V highest() const { return select(has_zero_mean, 0, V(infinity())); }
  PS_INLINE Mask<V> is_heavy() const { return mixture.alpha > 1; }
  PS_INLINE ShapedTail<V> probe(V x) const { return at<CountShape::none>(x); }

  // From the shifted gamma distribution with the same mean, variance and skewness.
  PS_INLINE V quantile(Tail<V> level) const {
    const V half = 0.5 * (1 + q), shape = mixture.m / (half * half);
    const V y = GammaGuess<V>(shape).at(level, level.own_log()).guess;
    return mul_add(half, y - shape, mixture.m) / mixture.p + 0.5;
  }

  // With a mean of 0, the partials are left to the caller.
  template <CountShape Shape>
  PS_OUTLINE ShapedTail<V> at(V x) const {
    constexpr bool has_shape = Shape != CountShape::none;
    constexpr bool is_by_k = Shape == CountShape::log_k_at_fixed_p;
    const V alpha = mixture.alpha, p = mixture.p, m = mixture.m, b = x + 1, d = mul_add(b, p, -m);
    const Mask<V> is_series = (alpha > 1 / series_below) & (p * b < series_below) & (p <= 0.5);
    const Mask<V> is_upper = (d > 0) | (alpha > 1);

    const auto moving = [](V value, V by_log_k, V by_alpha) PS_LAMBDA {
      return with_derivative<has_shape>(value, is_by_k ? by_log_k : by_alpha);
    };
    BetaPoint<decltype(moving(b, 0, 0))> point = {moving(b, 0, 0),      moving(alpha, -alpha, 1),
                                                  moving(p, 0, -m * p), moving(q, 0, m * p),
                                                  moving(m, m, -m * m), moving(d, -m, -m * d)};
    const auto pmf = mixture.at(b, d);
    const auto ratio = ratio_to_tail(point, is_upper, (x == x) & !(is_series | has_zero_mean));
    const V size = value_of(ratio), factor = sqrt(b / (two_pi * mul_add(alpha, b, 1))) / size;
    ShapedTail<V> result = {{pmf.exponent, factor, is_upper}, select(is_upper, size, -size), 0};
    if constexpr (has_shape) {
      const V by_alpha = select(b == 1, mixture.by_alpha_at_zero() - m, pmf.by_alpha);
      result.by_shape = (is_by_k ? pmf.by_k / alpha : by_alpha) - ratio.derivative / size;
    }

    if (any(is_series)) {
      const V k = 1 / alpha;
      ShapedTail<V> series = small_shape_series<has_shape>(k, p * b, 1 / b);
      series.by_scale = -q * series.by_scale;
      series.by_shape = k * (is_by_k ? series.by_shape : series.by_scale - k * series.by_shape);
      result = select_tail(is_series, series, result);
    }
    result.tail.factor = retry_unless(is_positive_normal(result.tail.factor), result.tail.factor);
    return select_tail(has_zero_mean, {{0, 1, Mask<V>{}}, 0, 0}, result);
  }

  // The partial for a mean, or for something that moves it at the rate `at_zero` where it is 0.
  PS_INLINE V by_mean(V x, V plain, V at_zero) const {
    return select(has_zero_mean, select(x == 0, -at_zero, 0), plain);
  }
};

// The first parameter is multiplied by a known exposure, which has no gradient.
template <int ParameterCount, class V>
PS_INLINE TailTerms<V, ParameterCount + 1> with_exposure(const TailTerms<V, ParameterCount>& plain,
                                                         V exposure) {
  TailTerms<V, ParameterCount + 1> terms = {plain.tail, {0, plain.partials[1] * exposure}};
  if constexpr (ParameterCount > 1) terms.partials[2] = plain.partials[2];
  return terms;
}

}  // namespace probserve::PS_ISA
