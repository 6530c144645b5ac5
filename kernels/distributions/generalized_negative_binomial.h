// The negative binomial by its mean and dispersion: k = 1/alpha, p = 1/(1 + mu alpha)
#pragma once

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
  Mask<V> has_zero_mean;

  PS_INLINE GeneralizedNegativeBinomial(V mu, V alpha)
      : mixture(alpha, 1 / mul_add(mu, alpha, 1), mu / mul_add(mu, alpha, 1)),
        mu(mu),
        inverse_mu(1 / mu),
        by_alpha_at_one(mixture.by_alpha_at_zero() - mixture.m),
        has_zero_mean(mu == 0) {}

  PS_INLINE Mask<V> in_support(V x) const { return is_count(x); }

  PS_INLINE Terms<V, 2> terms(V x) const {
    const V d = (x - mu) * mixture.p;
    const auto result = mixture.at(x, d);
    const V factored = relative_excess(x, mu, inverse_mu) * mixture.p;
    const V by_mu = select(x == 0, -mixture.p, differentiated_as(d * inverse_mu, factored));
    // At x = 1 the general form cancels as mu goes to 0.
    const V by_alpha =
        with_partial(select(x == 1, by_alpha_at_one, result.by_alpha), mu, -d * mixture.p);
    return with_zero_mean<V, 2>({result.log_density, {0, by_mu, by_alpha}}, has_zero_mean, x);
  }
};

// The mean is mu times a known exposure, which has no gradient.
template <class V>
struct ExposedGeneralizedNegativeBinomial : GeneralizedNegativeBinomial<V> {
  static constexpr int parameter_count = 3;
  V exposure;

  PS_INLINE ExposedGeneralizedNegativeBinomial(V mu, V alpha, V exposure)
      : GeneralizedNegativeBinomial<V>(mu * exposure, alpha), exposure(exposure) {
    this->has_zero_mean = (mu == 0) | (exposure == 0);  // and not a product that underflowed
  }

  PS_INLINE Terms<V, 3> terms(V x) const {
    const Terms<V, 2> plain = GeneralizedNegativeBinomial<V>::terms(x);
    const V by_mu = by_exposed_mean(plain.partials[1], exposure);
    return {plain.log_density, {0, by_mu, plain.partials[2], 0}, plain.is_limit};
  }
};

template <class V>
struct GeneralizedNegativeBinomialTails : CountTails<V> {
  static constexpr int parameter_count = 2;
  V mu;

  PS_INLINE GeneralizedNegativeBinomialTails(V mu, V alpha)
      : CountTails<V>(alpha, 1 / mul_add(mu, alpha, 1), mu * alpha / mul_add(mu, alpha, 1),
                      mu / mul_add(mu, alpha, 1), mu == 0),
        mu(mu) {}

  template <bool WithGradients>
  PS_INLINE TailTerms<V, 2> tail(V x) const {
    const ShapedTail<V> at =
        this->template at<WithGradients ? CountShape::alpha_at_fixed_mean : CountShape::none>(x);
    return {at.tail, {0, this->by_mean(x, at.by_scale / mu, 1), at.by_shape}};
  }
};

template <class V>
struct ExposedGeneralizedNegativeBinomialTails : GeneralizedNegativeBinomialTails<V> {
  using Plain = GeneralizedNegativeBinomialTails<V>;
  static constexpr int parameter_count = 3;
  V exposure;

  PS_INLINE ExposedGeneralizedNegativeBinomialTails(V mu, V alpha, V exposure)
      : Plain(exposed_mean(mu, exposure), alpha), exposure(exposure) {}

  template <bool WithGradients>
  PS_INLINE TailTerms<V, 3> tail(V x) const {
    return with_exposure(Plain::template tail<WithGradients>(x), exposure);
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
struct ExposedGeneralizedNegativeBinomialDraws : GeneralizedNegativeBinomialDraws<V> {
  static constexpr int parameter_count = 3;

  PS_INLINE ExposedGeneralizedNegativeBinomialDraws(V mu, V alpha, V exposure)
      : GeneralizedNegativeBinomialDraws<V>(mu * exposure, alpha) {}
};

}  // namespace probserve::PS_ISA
