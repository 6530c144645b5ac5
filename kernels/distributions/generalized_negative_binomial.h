// The negative binomial by its mean and dispersion: k = 1/alpha, p = 1/(1 + mu alpha)
#pragma once

#include "distributions/common/exposed.h"
#include "distributions/common/gamma_poisson.h"
#include "distributions/negative_binomial.h"
#include "families/density.h"

namespace probserve::PS_ISA {

template <class V>
struct GeneralizedNegativeBinomial {
  using Family = Density;
  static constexpr int parameter_count = 2;
  GammaPoisson<V> mixture;
  V mu, inverse_mu, by_alpha_at_one;

  PS_INLINE GeneralizedNegativeBinomial(V mu, V alpha)
      : mixture(alpha, 1 / mul_add(mu, alpha, 1), mu / mul_add(mu, alpha, 1)),
        mu(mu),
        inverse_mu(1 / mu),
        by_alpha_at_one(mixture.by_alpha_at_zero() - mixture.m) {}

  PS_INLINE Mask<V> in_support(V x) const { return is_count(x); }

  PS_INLINE Terms<V, 2> terms(V x) const {
    const V d = (x - mu) * mixture.p;
    const auto result = mixture.at(x, d);
    const V factored = relative_excess(x, mu, inverse_mu) * mixture.p;
    const V by_mu = select(x == 0, -mixture.p, differentiated_as(d * inverse_mu, factored));
    // At x = 1 the general form cancels as mu goes to 0.
    const V by_alpha =
        with_partial(select(x == 1, by_alpha_at_one, result.by_alpha), mu, -d * mixture.p);
    return with_zero_mean<V, 2>({result.log_density, {0, by_mu, by_alpha}}, mu == 0, x);
  }
};

template <class V>
struct GeneralizedNegativeBinomialTails : CountTails<V> {
  static constexpr int parameter_count = 2;
  V mu;

  PS_INLINE GeneralizedNegativeBinomialTails(V mu, V alpha)
      : CountTails<V>{{alpha, 1 / mul_add(mu, alpha, 1), mu * alpha / mul_add(mu, alpha, 1),
                       mu / mul_add(mu, alpha, 1)},
                      mu == 0},
        mu(mu) {}

  template <bool WithGradients>
  PS_INLINE TailTerms<V, 2> tail(V x) const {
    const ShapedTail<V> at =
        this->template at<WithGradients ? BetaShape::inverse_a_at_fixed_scale : BetaShape::none>(x);
    return {at.tail, {0, this->by_mean(x, at.by_scale / mu, 1), at.by_shape}};
  }
};

// From k = 2^128, a gamma draw is its mean to the last digit.
template <class V>
struct GeneralizedNegativeBinomialDraws : NegativeBinomialDraws<V> {
  PS_INLINE GeneralizedNegativeBinomialDraws(V mu, V alpha)
      : NegativeBinomialDraws<V>(1 / at_least(alpha, 0x1p-128), 1) {
    this->rate = at_least(this->sampler.shape / abs(mu), 0x1p-1074);
  }
};

template <class V>
using ExposedGeneralizedNegativeBinomial = Exposed<GeneralizedNegativeBinomial, V>;
template <class V>
using ExposedGeneralizedNegativeBinomialTails = Exposed<GeneralizedNegativeBinomialTails, V>;
template <class V>
using ExposedGeneralizedNegativeBinomialDraws = Exposed<GeneralizedNegativeBinomialDraws, V>;

}  // namespace probserve::PS_ISA
