// -ln(sigma) - (1 + xi) y - e^-y, with the reduced variate y of extreme_value.h
#pragma once

#include "distributions/common/extreme_value.h"
#include "distributions/common/hazard.h"
#include "families/density.h"

namespace probserve::PS_ISA {

template <class V>
struct GeneralizedExtremeValue : ExtremeValue<V> {
  using Family = Density;
  static constexpr Outside outside = Outside::nan;

  PS_INLINE GeneralizedExtremeValue(V mu, V sigma, V xi) : ExtremeValue<V>(mu, sigma, xi) {}

  PS_INLINE Mask<V> in_support(V x) const { return this->has_room(x); }

  PS_INLINE Terms<V, 3> terms(V x) const {
    const Log1pOver<V> y = this->reduced(x);
    const Hazard<V> hazard(-y.value);
    return this->template terms_at<true>(x, y, hazard.value, -hazard.less_one);
  }
};

template <class V>
struct GeneralizedExtremeValueTails : ExtremeValue<V> {
  using Family = Tails;
  static constexpr bool is_discrete = false;

  PS_INLINE GeneralizedExtremeValueTails(V mu, V sigma, V xi) : ExtremeValue<V>(mu, sigma, xi) {}

  PS_INLINE V lowest() const { return select(this->xi > 0, this->end(), -infinity()); }
  PS_INLINE V highest() const { return select(this->xi < 0, this->end(), infinity()); }

  template <bool WithGradients>
  PS_INLINE TailTerms<V, 3> tail(V x) const {
    const Log1pOver<V> y = this->reduced_inside(x);
    const TailTerms<V, 0> at = hazard_tail(-y.value, false);
    return this->chained(at.tail, -at.partials[0], y);
  }

  PS_INLINE V quantile(Tail<V> level) const {
    return this->checked_sample_at(-log_hazard_at(level, false));
  }
};

template <class V>
struct GeneralizedExtremeValueDraws : ExtremeValue<V> {
  using Family = Draws;

  PS_INLINE GeneralizedExtremeValueDraws(V mu, V sigma, V xi) : ExtremeValue<V>(mu, sigma, xi) {}

  PS_INLINE V draw(const Random<V>& random) const {
    return this->sample_at(-drawn_log_hazard(random));
  }
};

}  // namespace probserve::PS_ISA
