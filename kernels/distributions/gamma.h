// alpha ln(beta) + (alpha - 1) ln(x) - beta x - ln Gamma(alpha)
//
// Measured from a = alpha + 1, with r = beta x / a, the terms of size alpha ln(alpha) cancel on
// paper: (alpha - 1) ln(r) - a (r - 1) + the log density at r = 1. As a is at least 1, a small
// shape needs no other form of Stirling's series.
#pragma once

#include "distributions/common/gamma_guess.h"
#include "distributions/common/incomplete_beta.h"
#include "distributions/common/inversion.h"
#include "distributions/common/samplers.h"
#include "distributions/common/terms.h"
#include "families/density.h"
#include "math/stirling.h"

namespace probserve::PS_ISA {

template <class V>
struct Gamma {
  using Family = Density;
  static constexpr int parameter_count = 2;
  static constexpr Outside outside = Outside::nan;
  V alpha, beta, a, mean, scale, centre = 1, log_at_centre, by_alpha_at_one;

  PS_INLINE Gamma(V alpha, V beta) : alpha(alpha), beta(beta), a(alpha + 1) {
    // Beside a subnormal x, a mean that underflowed would still matter to the gradient.
    mean = retry_unless(alpha / beta >= Limits<V>::smallest_normal, alpha / beta);
    const V t = 1 / a;
    scale = beta * t;
    const V height = alpha * scale, stirling = stirling_error_from_one(t);
    log_at_centre = mul_add(log(height * height * (t * (1 / two_pi))), 0.5, -stirling);
    const Mask<V> is_modest = alpha < Limits<V>::huge;
    const Mask<V> is_usual = (log_at_centre == log_at_centre) & (alpha != 1) & is_modest;
    if (!PS_LIKELY(all(is_usual))) {
      // In very large or small units, the product is out of range.
      const V in_parts = log(scale) + mul_add(log(t * (1 / two_pi)), 0.5, log(alpha) - stirling);
      // With alpha = 1 it is measured from 0, and there equals the exponential distribution's.
      centre = select(alpha == 1, 0, centre);
      const V unusual = select(alpha == 1, log(beta), in_parts);
      log_at_centre = select(is_usual, log_at_centre, retry_unless(is_modest, unusual));
    }
    by_alpha_at_one = mul_add(t, mul_add(t, digamma_tail_from_one(t), 0.5), 1 / alpha);
  }

  PS_INLINE Mask<V> in_support(V x) const { return is_nonnegative(x); }

  PS_INLINE Terms<V, 2> terms(V x) const {
    const V r = x * scale, log_r = log_of_product(x, scale);
    const V log_density = mul_add(a, centre - r, add_log(alpha - 1, log_r, log_at_centre));
    const ScaledPartial<V> by_x = partial_of_log(alpha - 1, x, -beta);
    return {log_density, {by_x.scaled, log_r + by_alpha_at_one, mean - x}, x == 0, by_x.scale};
  }
};

// For regression: by the shape and by the mean, which an exposure multiplies. With the mean held,
// the derivatives in a large shape would cancel if they came from the rate's form. x is above 0.
template <class V>
struct ExposedGammaByMean {
  using Family = Density;
  static constexpr int parameter_count = 3;
  static constexpr bool is_for_regression = true;
  V mean, alpha, exposure, log_peak, by_alpha_at_mean;

  PS_INLINE ExposedGammaByMean(V mean, V alpha, V exposure)
      : mean(mean),
        alpha(alpha),
        exposure(exposure),
        log_peak(mul_add(log(alpha), 0.5, -half_ln_two_pi) - stirling_error(1 / alpha)),
        by_alpha_at_mean(log_less_digamma(1 / alpha)) {}

  PS_INLINE Mask<V> in_support(V x) const { return (x > 0) & (x < infinity()); }

  PS_INLINE Terms<V, 3> terms(V x) const {
    const V exposed = mean * exposure, excess = (x - exposed) / exposed;
    const V shortfall = log1p(excess, x / exposed).shortfall, pull = alpha * excess;
    return {mul_add(-alpha, shortfall, log_peak - log(x)),
            {-(pull + 1) / x, pull / mean, by_alpha_at_mean - shortfall, 0}};
  }
};

template <class V>
struct GammaTails {
  using Family = Tails;
  static constexpr int parameter_count = 2;
  static constexpr bool is_discrete = false;
  V alpha, beta, inverse_alpha, stirling, peak, by_alpha_at_mean;
  GammaGuess<V> start;

  PS_INLINE GammaTails(V alpha, V beta)
      : alpha(alpha),
        beta(beta),
        inverse_alpha(1 / alpha),
        stirling(stirling_error(inverse_alpha)),
        peak(sqrt(alpha * (1 / two_pi))),
        by_alpha_at_mean(log_less_digamma(inverse_alpha)),
        start(alpha) {}

  PS_INLINE V lowest() const { return 0; }
  PS_INLINE V highest() const { return infinity(); }
  PS_INLINE V mean() const { return alpha / beta; }
  PS_INLINE Mask<V> needs_series(V y) const { return (alpha < series_below) & (y < series_below); }

  PS_INLINE V method(V x) const {
    return method_number(needs_series(beta * x), needs_quadrature(alpha, V(0)));
  }

  template <bool WithGradients>
  PS_INLINE TailTerms<V, 2> tail(V x) const {
    ShapedTail<V> at = at_rate_one<WithGradients>(beta * x);
    return {at.tail, {at.by_scale / x, at.by_shape, at.by_scale / beta}};
  }

  PS_INLINE V quantile(Tail<V> level) const {
    const V own_log = level.own_log();
    auto first = start.at(level, own_log);
    const Mask<V> is_exact = first.log_of_least < -40;
    const Search<V> search = {select(is_exact, not_a_number(), first.guess), 1 + alpha};
    const V y = invert(level, own_log, search, [&](V y) PS_LAMBDA {
                  ShapedTail<V> at = at_rate_one<false>(y);
                  return SlopedTail<V>{at.tail, at.by_scale, alpha - y};
                }).r;
    if (!any(is_exact)) return y / beta;
    const Factors<V> tiny = factored_exp(first.log_of_least);
    const V safe_beta = retry_unless(beta > 1 / Limits<V>::moderate, beta);
    return select(is_exact, tiny.first / safe_beta * tiny.second, y / beta);
  }

  // The tail is y times the density, in the saddle-point form above, over `ratio_to_tail`.
  template <bool WithShape>
  PS_INLINE ShapedTail<V> at_rate_one(V y) const {
    y = retry_unless(y >= Limits<V>::smallest_normal, y);
    const V d = alpha - y;
    const Mask<V> is_series = needs_series(y);
    // Just past the mean, the lower tail's fraction is still the quicker, and the cdf below 0.91.
    const Mask<V> is_lower = d > select(alpha < quadrature_from, -at_most(alpha, 2), 0);
    using N = typename MaybeDual<V, WithShape>::type;
    // The beta function's limit, in which this shape is b, and the two tails are swapped.
    BetaPoint<N> point = {with_derivative<WithShape>(alpha, 1), 0, 1, 0, y,
                          with_derivative<WithShape>(d, 1)};
    Log1p<V> from_mean = log1p(-d * inverse_alpha, y * inverse_alpha);
    const N ratio = ratio_to_tail(point, is_lower, (y == y) & !is_series);
    const V size = value_of(ratio);
    ShapedTail<V> result = {
        {-mul_add(alpha, from_mean.shortfall, stirling), peak / size, !is_lower},
        select(is_lower, size, -size),
        from_mean.log + by_alpha_at_mean - derivative_of(ratio) / size};
    if (!any(is_series)) return result;
    return select_tail(is_series, small_shape_series<WithShape>(alpha, y, V(0)), result);
  }
};

template <class V>
struct GammaDraws {
  using Family = Draws;
  static constexpr int parameter_count = 2;
  GammaSampler<V> sampler;
  V beta;

  PS_INLINE GammaDraws(V alpha, V beta) : sampler(alpha), beta(beta) {}

  PS_INLINE V draw(const Random<V>& random) const { return sampler.draw(random, beta); }
};

}  // namespace probserve::PS_ISA
