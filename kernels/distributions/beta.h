// (alpha - 1) ln(x) + (beta - 1) ln(1 - x) - ln B(alpha, beta)
//
// Measured from the mean, the terms of size alpha ln(alpha) cancel on paper. Both logarithms are
// taken from one difference, so that its rounding cancels too.
#pragma once

#include "distributions/common/gamma_guess.h"
#include "distributions/common/incomplete_beta.h"
#include "distributions/common/inversion.h"
#include "distributions/common/samplers.h"
#include "families/density.h"
#include "math/chord.h"

namespace probserve::PS_ISA {

template <class V>
struct Beta {
  using Family = Density;
  static constexpr int parameter_count = 2;
  static constexpr Outside outside = Outside::nan;

  // What belongs to x and alpha, or to 1 - x and beta.
  struct Side {
    V shape, inverse, ratio, by_shape_at_mean;

    PS_INLINE Side(V shape, V other)
        : shape(shape),
          inverse(1 / shape),
          ratio(other * inverse),
          by_shape_at_mean(digamma_rise_rest(shape, other)) {}

    PS_INLINE V log_over_mean(V share, V excess) const {
      const V logarithm = log1p_of_product(excess * inverse, share, 1 + ratio);
      return differentiated_as(logarithm, log(share) + log1p(ratio));
    }
  };

  Side a, b;
  V log_at_mean;

  PS_INLINE Beta(V alpha, V beta) : a(alpha, beta), b(beta, alpha) {
    const V total = alpha + beta, spread = (1 + a.ratio) * (1 + b.ratio) * total * (1 / two_pi);
    const V stirling =
        stirling_error(1 / total) - stirling_error(a.inverse) - stirling_error(b.inverse);
    const Mask<V> is_moderate = total + a.inverse + b.inverse < Limits<V>::moderate;
    log_at_mean = retry_unless(is_moderate, mul_add(log(spread), 0.5, stirling));
  }

  PS_INLINE Mask<V> in_support(V x) const { return (x >= 0) & (x <= 1); }

  PS_INLINE Terms<V, 2> terms(V x) const {
    const V y = 1 - x, excess = mul_add(x, b.shape, -y * a.shape);
    const V log_x = a.log_over_mean(x, excess), log_y = b.log_over_mean(y, -excess);
    const ScaledPartial<V> by_x = partial_of_log(a.shape - 1, x, 0);
    const V by_y = select(by_x.scale == 1, partial_of_log(b.shape - 1, y, 0).scaled, 0);
    return {add_log(a.shape - 1, log_x, add_log(b.shape - 1, log_y, log_at_mean)),
            {by_x.scaled - by_y, log_x + a.by_shape_at_mean, log_y + b.by_shape_at_mean},
            (x == 0) | (y == 0),
            by_x.scale};
  }
};

template <class V>
struct BetaTails {
  using Family = Tails;
  static constexpr int parameter_count = 2;
  static constexpr bool is_discrete = false;
  V alpha, beta, smaller, unit;
  GammaGuess<V> start;

  PS_INLINE BetaTails(V alpha, V beta)
      : alpha(alpha), beta(beta), smaller(at_most(alpha, beta)), start(smaller) {
    const V larger = at_least(alpha, beta);
    unit = (log1p(smaller / larger) + digamma_rise_rest(larger, smaller)) / smaller;
  }

  PS_INLINE V lowest() const { return 0; }
  PS_INLINE V highest() const { return 1; }
  PS_INLINE V mean() const { return alpha / (alpha + beta); }

  PS_INLINE V method(V x) const {
    const Mask<V> is_series = series_serves(alpha, beta, x) | series_serves(beta, alpha, 1 - x);
    return method_number(is_series, smaller >= quadrature_from);
  }

  template <bool WithGradients>
  PS_INLINE TailTerms<V, 2> tail(V x) const {
    return incomplete_beta<WithGradients>(alpha, beta, x, 1 - x);
  }

  // In the odds. If alpha is the smaller, -ln(1 - x) is about `unit` times a gamma variable.
  PS_INLINE V quantile(Tail<V> level) const {
    const Mask<V> is_swapped = beta < alpha;
    const V own_log = level.own_log();
    const Tail<V> of_smaller = {level.exponent, level.factor, level.is_upper ^ is_swapped};
    const V odds = expm1(at_most(unit * start.at(of_smaller, own_log).guess, 700));
    const V most = 0x1p60 * (1 + alpha + beta);
    const Search<V> search = {select(is_swapped, 1 / odds, odds), 1 + smaller, 1 / most, most};
    const Root<V> root = invert(level, own_log, search, [&](V r) PS_LAMBDA {
      const V y = 1 / (1 + r), x = r * y;
      const TailTerms<V, 2> at = incomplete_beta<false>(alpha, beta, x, y);
      return SlopedTail<V>{at.tail, at.partials[0] * (x * y), mul_add(alpha, y, -beta * x)};
    });
    const V y = 1 / (1 + root.r);
    return select(root.r > 1, 1 - y, factored_exp(root.log_rest).product(root.r * y));
  }
};

// One gamma draw's share of the sum of two.
template <class V>
struct BetaDraws {
  using Family = Draws;
  static constexpr int parameter_count = 2;
  GammaSampler<V> of_alpha, of_beta;

  PS_INLINE BetaDraws(V alpha, V beta) : of_alpha(alpha), of_beta(beta) {}

  PS_INLINE V draw(const Random<V>& random) const {
    auto a = of_alpha.parts(random), b = of_beta.parts(random.from_turn(second_turns));
    const V smaller = at_most(of_alpha.shape, of_beta.shape);  // keeps two overflows apart
    V against = b.core / a.core;
    if (any(smaller < 1)) {
      const V depth = a.depth * (smaller / of_alpha.shape) - b.depth * (smaller / of_beta.shape);
      against = factored_exp(depth / smaller).product(against);
    }
    return 1 / (1 + against);
  }
};

}  // namespace probserve::PS_ISA
