// ln(lam) - lam x
#pragma once

#include "distributions/common/terms.h"
#include "families/density.h"
#include "families/draw.h"
#include "families/tail.h"
#include "math/log.h"

namespace probserve::PS_ISA {

template <class V>
struct Exponential {
  using Family = Density;
  static constexpr int parameter_count = 1;
  V lam, log_lam, mean;

  PS_INLINE explicit Exponential(V lam) : lam(lam), log_lam(log(lam)), mean(1 / lam) {}

  PS_INLINE Mask<V> in_support(V x) const { return is_nonnegative(x); }

  PS_INLINE Terms<V, 1> terms(V x) const { return {mul_add(-lam, x, log_lam), {-lam, mean - x}}; }
};

template <class V>
struct ExponentialTails {
  using Family = Tails;
  static constexpr int parameter_count = 1;
  static constexpr bool is_discrete = false;
  V lam;

  PS_INLINE explicit ExponentialTails(V lam) : lam(lam) {}

  PS_INLINE V lowest() const { return 0; }
  PS_INLINE V highest() const { return infinity(); }

  template <bool WithGradients>
  PS_INLINE TailTerms<V, 1> tail(V x) const {
    const Tail<V> tail = Tail<V>::of_log(-lam * x, !Mask<V>{});
    const V by_product = select(tail.is_upper, -1, (1 - tail.factor) / tail.factor);
    return {tail, {by_product * lam, by_product * x}};
  }

  PS_INLINE V quantile(Tail<V> level) const {
    const V product = 0 - level.log(!Mask<V>{});
    return retry_unless(is_positive_normal(product), product) / lam;
  }
};

template <class V>
struct ExponentialDraws {
  using Family = Draws;
  static constexpr int parameter_count = 1;
  V lam;

  PS_INLINE explicit ExponentialDraws(V lam) : lam(lam) {}

  PS_INLINE V draw(const Random<V>& random) const { return random.at(0).first.exponential() / lam; }
};

}  // namespace probserve::PS_ISA
