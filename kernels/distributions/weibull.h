// ln(shape / scale) + (shape - 1) ln(x / scale) - (x / scale)^shape
#pragma once

#include "distributions/common/hazard.h"
#include "distributions/common/terms.h"
#include "families/density.h"

namespace probserve::PS_ISA {

// ln(x / scale). A large shape magnifies its rounding near 0.
template <class V>
PS_INLINE V log_ratio_of(V x, V scale, V rate) {
  return log1p_of_product((x - scale) * rate, x, rate);
}

template <class V>
struct Weibull {
  using Family = Density;
  static constexpr int parameter_count = 2;
  static constexpr Outside outside = Outside::nan;
  V shape, scale, inverse_shape, rate, steepness, log_steepness;

  PS_INLINE Weibull(V shape, V scale)
      : shape(shape),
        scale(scale),
        inverse_shape(1 / shape),
        rate(1 / scale),
        steepness(shape * rate),
        log_steepness(log(steepness)) {
    // Or the scale's partial could underflow where the density is vast.
    steepness = retry_unless(steepness * at_most(shape, 1) > 1 / Limits<V>::huge, steepness);
  }

  PS_INLINE Mask<V> in_support(V x) const { return is_nonnegative(x); }

  PS_INLINE Terms<V, 2> terms(V x) const {
    const V log_ratio = log_ratio_of(x, scale, rate);
    const Hazard<V> hazard(shape * log_ratio);
    const Mask<V> is_faint = hazard.value == 0;
    // Only beside a shape of exactly 1 does a faint hazard matter.
    const V power = retry_if_overflowed(mul_add(-shape, hazard.value, shape - 1));
    const auto by_x = partial_of_log(power, x, select(is_faint & (shape == 1), -rate, 0));
    const V by_shape = inverse_shape + select(is_faint, log_ratio, -log_ratio * hazard.less_one);
    return {add_log(shape - 1, log_ratio, log_steepness - hazard.value),
            {by_x.scaled, by_shape, steepness * hazard.less_one},
            x == 0,
            by_x.scale};
  }
};

template <class V>
struct WeibullTails {
  using Family = Tails;
  static constexpr int parameter_count = 2;
  static constexpr bool is_discrete = false;
  V shape, scale, rate;

  PS_INLINE WeibullTails(V shape, V scale) : shape(shape), scale(scale), rate(1 / scale) {}

  PS_INLINE V lowest() const { return 0; }
  PS_INLINE V highest() const { return infinity(); }

  template <bool WithGradients>
  PS_INLINE TailTerms<V, 2> tail(V x) const {
    const V log_ratio = log_ratio_of(x, scale, rate);
    const TailTerms<V, 0> at = hazard_tail(shape * log_ratio, true);
    const V by_log_x = at.partials[0] * shape;
    return {at.tail, {by_log_x / x, at.partials[0] * log_ratio, -by_log_x * rate}};
  }

  PS_INLINE V quantile(Tail<V> level) const { return sample_at(log_hazard_at(level, true)); }

  PS_INLINE V sample_at(V log_hazard) const {
    return factored_exp(log_hazard / shape).product(scale);
  }
};

template <class V>
struct WeibullDraws : WeibullTails<V> {
  using Family = Draws;

  PS_INLINE WeibullDraws(V shape, V scale) : WeibullTails<V>(shape, scale) {}

  PS_INLINE V draw(const Random<V>& random) const {
    return this->sample_at(drawn_log_hazard(random));
  }
};

}  // namespace probserve::PS_ISA
