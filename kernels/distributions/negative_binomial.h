// ln C(x + k - 1, x) + k ln(p) + x ln(1 - p)
#pragma once

#include "distributions/common/gamma_poisson.h"
#include "distributions/poisson.h"
#include "families/density.h"

namespace probserve::PS_ISA {

template <class V>
struct NegativeBinomial {
  using Family = Density;
  static constexpr int parameter_count = 2;
  GammaPoisson<V> mixture;
  V by_p_at_zero, inverse_variance;

  PS_INLINE NegativeBinomial(V k, V p)
      : mixture(1 / k, p, k * (1 - p)), by_p_at_zero(k / p), inverse_variance(1 / (p * (1 - p))) {}

  PS_INLINE Mask<V> in_support(V x) const { return is_count(x); }

  PS_INLINE Terms<V, 2> terms(V x) const {
    const V d = mul_add(x, mixture.p, -mixture.m);
    const auto result = mixture.at(x, d);
    const V in_parts = by_p_at_zero - x / (1 - mixture.p);
    const V by_p = select(x == 0, by_p_at_zero, differentiated_as(-d * inverse_variance, in_parts));
    return with_zero_mean<V, 2>({result.log_density, {0, result.by_k, by_p}}, mixture.p == 1, x);
  }
};

template <class V>
struct NegativeBinomialTails : CountTails<V> {
  static constexpr int parameter_count = 2;
  V k;

  PS_INLINE NegativeBinomialTails(V k, V p) : CountTails<V>{{k, p, 1 - p}, p == 1}, k(k) {}

  template <bool WithGradients>
  PS_INLINE TailTerms<V, 2> tail(V x) const {
    const ShapedTail<V> at =
        this->template at<WithGradients ? BetaShape::log_a : BetaShape::none>(x);
    const V by_p = this->by_mean(x, -at.by_scale / (this->beta.mixture.p * this->beta.y), -k);
    return {at.tail, {0, at.by_shape / k, by_p}};
  }
};

// A Poisson draw whose mean is a gamma draw.
template <class V>
struct NegativeBinomialDraws {
  using Family = Draws;
  static constexpr int parameter_count = 2;
  GammaSampler<V> sampler;
  V rate;

  PS_INLINE NegativeBinomialDraws(V k, V p) : sampler(k), rate(p / (1 - p)) {}

  PS_INLINE V draw(const Random<V>& random) const {
    return PoissonDraws<V>(sampler.draw(random, rate)).draw(random);
  }
};

}  // namespace probserve::PS_ISA
