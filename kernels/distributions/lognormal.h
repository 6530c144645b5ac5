// The normal distribution of ln x, less ln x
#pragma once

#include "distributions/normal.h"

namespace probserve::PS_ISA {

template <class V>
struct Lognormal : Normal<V> {
  static constexpr Outside outside = Outside::not_finite;

  // Under a larger sigma, a partial could underflow where the density is vast.
  PS_INLINE Lognormal(V mu, V sigma)
      : Normal<V>(mu, retry_unless(sigma < Limits<V>::moderate, sigma)) {}

  PS_INLINE Mask<V> in_support(V x) const { return (x > 0) & (x < infinity()); }

  PS_INLINE Terms<V, 2> terms(V x) const {
    const V log_x = log(x);
    Terms<V, 2> terms = Normal<V>::terms(log_x);
    terms.log_density = terms.log_density - log_x;
    terms.partials[0] = (retry_if_overflowed(terms.partials[0]) - 1) / x;
    return terms;
  }
};

template <class V>
struct LognormalTails : NormalTails<V> {
  PS_INLINE LognormalTails(V mu, V sigma) : NormalTails<V>(mu, sigma) {}

  PS_INLINE V lowest() const { return 0; }

  template <bool WithGradients>
  PS_INLINE TailTerms<V, 2> tail(V x) const {
    TailTerms<V, 2> terms = NormalTails<V>::template tail<WithGradients>(log(x));
    terms.partials[0] = terms.partials[0] / x;
    return terms;
  }

  PS_INLINE V quantile(Tail<V> level) const {
    return factored_exp(NormalTails<V>::quantile(level)).product();
  }
};

template <class V>
struct LognormalDraws : NormalDraws<V> {
  PS_INLINE LognormalDraws(V mu, V sigma) : NormalDraws<V>(mu, sigma) {}

  PS_INLINE V draw(const Random<V>& random) const {
    return factored_exp(NormalDraws<V>::draw(random)).product();
  }

  PS_INLINE V within_support(V x, int bytes) const { return at_least(x, smallest_stored(bytes)); }
};

}  // namespace probserve::PS_ISA
