// The log density at 0, less (df + 1)/2 ln(1 + z^2/df), with z = (x - mu) / sigma
//
// It is written in alpha = 1/df and never divides by that, so it passes smoothly into the normal
// distribution at an infinite df.
#pragma once

#include "distributions/common/incomplete_beta.h"
#include "distributions/common/inversion.h"
#include "distributions/common/samplers.h"
#include "families/density.h"
#include "math/log1p_over.h"

namespace probserve::PS_ISA {

template <class V>
struct StudentT {
  using Family = Density;
  static constexpr int parameter_count = 3;
  static constexpr Outside outside = Outside::nan;
  V df, alpha, mu, sigma, inverse_sigma, log_height;
  V peak_exponent, peak_factor, peak_by_alpha;  // of the standard density at 0

  PS_INLINE StudentT(V df, V mu, V sigma)
      : df(df),
        alpha(retry_unless(df > 1 / Limits<V>::moderate, 1 / df)),
        mu(retry_unless(abs(mu) < Limits<V>::huge, mu)),
        sigma(sigma),
        inverse_sigma(1 / sigma) {
    // Stirling's series at df + 2, which is large enough, and a factor that steps down from there.
    const V shrink = 1 / mul_add(alpha, 2, 1), raised = alpha * shrink, down = 1 / (1 + alpha);
    const Log1pOver<V> step = log1p_over(V(1), raised, df + 2, 1 + raised);
    const V from = 2 * raised, to = from * step.by_z;
    const V stirling = stirling_error_from_one(to) - stirling_error_from_one(from);
    const V tails = step.by_z * step.by_z * digamma_tail_from_one(to) - digamma_tail_from_one(from);
    peak_exponent = mul_add(step.value, 0.5, stirling - (0.5 + half_ln_two_pi));
    peak_factor = sqrt(mul_add(alpha, 2, 1)) * down;
    peak_by_alpha = mul_add(mul_add(step.by_c, 0.5, 2 * tails), shrink * shrink, -raised * down);
    log_height = peak_exponent + log(peak_factor * inverse_sigma);
  }

  PS_INLINE Mask<V> in_support(V x) const { return is_finite(x); }

  PS_INLINE Log1pOver<V> reduced(V square) const {
    return log1p_over(square, alpha, df, mul_add(alpha, square, 1));
  }

  PS_INLINE V by_alpha(Log1pOver<V> y) const {
    return retry_if_overflowed(mul_add(y.by_c + y.by_log_z, -0.5, peak_by_alpha));
  }

  PS_INLINE Terms<V, 3> terms(V x) const {
    const V d = x - mu, z = d * inverse_sigma;
    const Log1pOver<V> y = reduced(z * z);
    // A tiny df or a vast density would magnify an underflow in either of these.
    const V safe_z = retry_unless((abs(z) >= Limits<V>::smallest_normal) | (d == 0), z);
    const V square =
        retry_unless((alpha * alpha > 1 / Limits<V>::huge) | (alpha == 0), alpha * alpha);
    const V by_mu = differentiated_as((1 + alpha) * y.by_z * safe_z * inverse_sigma,
                                      (1 + alpha) * d / mul_add(alpha * d, d, sigma * sigma));
    return {mul_add(mul_add(alpha, -0.5, -0.5), y.value, log_height),
            {-by_mu, -square * by_alpha(y), by_mu, (y.by_log_z - y.by_z) * inverse_sigma}};
  }
};

template <class V>
struct StudentTTails : StudentT<V> {
  using Family = Tails;
  static constexpr bool is_discrete = false;

  PS_INLINE StudentTTails(V df, V mu, V sigma) : StudentT<V>(df, mu, sigma) {}

  PS_INLINE V lowest() const { return -infinity(); }
  PS_INLINE V highest() const { return infinity(); }

  template <bool WithGradients>
  PS_INLINE TailTerms<V, 3> tail(V x) const {
    const V z = (x - this->mu) * this->inverse_sigma, size = abs(z), alpha = this->alpha;
    const ShapedTail<V> at = of_size<WithGradients>(size);
    const Mask<V> is_outer = at.tail.is_upper;
    const V inner = moderate_exp(select(is_outer, 0, at.tail.exponent)) * at.tail.factor;
    const V factor = 0.5 * select(is_outer, at.tail.factor * size, mul_add(-inner, size, 1));
    const V chain = select(is_outer, 1 / size, -0.5 * inner / factor);  // over the size
    const V by_size = chain * at.by_scale, by_x = select(z > 0, by_size, -by_size);
    return {{select(is_outer, at.tail.exponent, 0), factor, z > 0},
            {by_x * this->inverse_sigma, -alpha * (alpha * (chain * size * at.by_shape)),
             -by_x * this->inverse_sigma, -(by_size * size) * this->inverse_sigma}};
  }

  // For a normal deviate n, ln(1 + z^2/df) is about n^2 times its own mean, which is near
  // ln(1 + 1/(df - 1)) for a large df and 2/df for a small one.
  PS_INLINE V quantile(Tail<V> level) const {
    const V df = this->df, alpha = this->alpha, n = normal_deviate(level.own_log());
    const V w = n * n * (1 + alpha / (2 + alpha)), t = at_most(alpha * w, 700);
    const V guess = sqrt(select(t < 0x1p-30, w, df * expm1(t)));
    const Mask<V> is_outer = level.probability(level.is_upper) < 0.25;
    const V inner = mul_add(level.size().product(), -2, 1);
    const Tail<V> both = {select(is_outer, level.exponent, 0),
                          select(is_outer, 2 * level.factor, inner), is_outer};
    const Mask<V> is_median = inner <= 0;
    const V least = 0x1p-30 * sqrt(at_most(df, 1)), most = 0x1p30 * sqrt(df) * sqrt(1 + df);
    const Search<V> search = {select(is_median, not_a_number(), guess), 4, least, most};
    const Root<V> root = invert(both, both.own_log(), search, [&](V size) PS_LAMBDA {
      ShapedTail<V> at = of_size<false>(size);
      at.tail.factor = at.tail.factor * size;
      const V square = size * size;
      return SlopedTail<V>{at.tail, at.by_scale, (1 - square) / mul_add(alpha, square, 1)};
    });
    const V distance = factored_exp(root.log_rest).product(root.r * this->sigma);
    const V x = this->mu + select(is_median, 0, select(level.is_upper, distance, -distance));
    return retry_if_overflowed(x);
  }

 private:
  // A tail of |z| over |z|, from I_x(df/2, 1/2) at x = 1/(1 + z^2/df) (DLMF 8.17.1). The partials
  // are by ln |z| and by alpha.
  template <bool WithShape>
  PS_OUTLINE ShapedTail<V> of_size(V size) const {
    const V square = size * size;
    const Log1pOver<V> y = this->reduced(square);
    const auto alpha = with_derivative<WithShape>(this->alpha, 1);
    const auto x = 1 / mul_add(alpha, square, 1), ay = x * (0.5 * square);
    using N = typename MaybeDual<V, WithShape>::type;
    const BetaPoint<N> point = {0.5, 2 * alpha, x, 2 * alpha * ay, ay, 0.5 * x - ay};
    const Mask<V> is_inner = value_of(point.excess) > value_of(point.y - x);
    const N ratio = ratio_to_tail(point, is_inner, size == size);
    const V plain = value_of(ratio);
    return {{mul_add(y.value, -0.5, this->peak_exponent), this->peak_factor * sqrt(y.by_z) / plain,
             !is_inner},
            select(is_inner, 2, V(-2)) * plain,
            this->by_alpha(y) - derivative_of(ratio) / plain};
  }
};

// A normal draw over the root of a gamma draw of mean 1.
template <class V>
struct StudentTDraws {
  using Family = Draws;
  static constexpr int parameter_count = 3;
  GammaSampler<V> sampler;
  V mu, sigma;

  PS_INLINE StudentTDraws(V df, V mu, V sigma)
      : sampler(at_most(at_least(0.5 * df, 0x1p-500), 0x1p500)), mu(mu), sigma(sigma) {}

  PS_INLINE V draw(const Random<V>& random) const {
    auto parts = sampler.parts(random);
    V z = random.at(second_turns).first.normal() * sqrt(sampler.shape / parts.core);
    if (any(sampler.shape < 1)) z = factored_exp(0.5 * parts.depth / sampler.shape).product(z);
    return mul_add(z, sigma, mu);
  }
};

}  // namespace probserve::PS_ISA
