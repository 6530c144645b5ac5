// -ln(sigma) - (1 + xi) y, with the reduced variate y of extreme_value.h
#pragma once

#include "distributions/common/extreme_value.h"
#include "families/density.h"
#include "families/draw.h"

namespace probserve::PS_ISA {

template <class V>
struct GeneralizedPareto : ExtremeValue<V> {
  using Family = Density;

  PS_INLINE GeneralizedPareto(V low, V sigma, V xi) : ExtremeValue<V>(low, sigma, xi) {}

  PS_INLINE Mask<V> in_support(V x) const { return (x >= this->mu) & this->has_room(x); }

  PS_INLINE Terms<V, 3> terms(V x) const {
    return this->template terms_at<false>(x, this->reduced(x), 0, 1);
  }
};

template <class V>
struct GeneralizedParetoTails : ExtremeValue<V> {
  using Family = Tails;
  static constexpr bool is_discrete = false;

  PS_INLINE GeneralizedParetoTails(V low, V sigma, V xi) : ExtremeValue<V>(low, sigma, xi) {}

  PS_INLINE V lowest() const { return this->mu; }
  PS_INLINE V highest() const { return select(this->xi < 0, this->end(), infinity()); }

  template <bool WithGradients>
  PS_INLINE TailTerms<V, 3> tail(V x) const {
    const Log1pOver<V> y = this->reduced_inside(x);
    const Tail<V> tail = Tail<V>::of_log(-y.value, !Mask<V>{});
    return this->chained(tail, select(tail.is_upper, -1, (1 - tail.factor) / tail.factor), y);
  }

  PS_INLINE V quantile(Tail<V> level) const {
    const V y = 0 - level.log(!Mask<V>{});
    return this->checked_sample_at(retry_unless(is_positive_normal(y), y));
  }
};

template <class V>
struct GeneralizedParetoDraws : ExtremeValue<V> {
  using Family = Draws;

  PS_INLINE GeneralizedParetoDraws(V low, V sigma, V xi) : ExtremeValue<V>(low, sigma, xi) {}

  PS_INLINE V draw(const Random<V>& random) const {
    return this->sample_at(random.at(0).first.exponential());
  }
};

}  // namespace probserve::PS_ISA
