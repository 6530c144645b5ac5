// A density, its tails or its draws, with one more input: a known exposure, which multiplies the
// first parameter and has no gradient.
#pragma once

#include "families/draw.h"
#include "families/tail.h"

namespace probserve::PS_ISA {

template <template <class> class Plain, class V>
struct Exposed : Plain<V> {
  static constexpr int parameter_count = Plain<V>::parameter_count + 1;
  V exposure;

  PS_INLINE Exposed(V mean, V exposure) : Plain<V>(product(mean, exposure)), exposure(exposure) {}
  PS_INLINE Exposed(V mean, V second, V exposure)
      : Plain<V>(product(mean, exposure), second), exposure(exposure) {}
  PS_INLINE Exposed(V mean, V second, V third, V exposure)
      : Plain<V>(product(mean, exposure), second, third), exposure(exposure) {}

  PS_INLINE Terms<V, parameter_count> terms(V x) const {
    const auto plain = Plain<V>::terms(x);
    return chained<Terms>({plain.log_density, {}, plain.is_limit, plain.sample_scale}, plain);
  }

  template <bool WithGradients>
  PS_INLINE TailTerms<V, parameter_count> tail(V x) const {
    const auto plain = Plain<V>::template tail<WithGradients>(x);
    return chained<TailTerms>({plain.tail, {}}, plain);
  }

 private:
  // Only Wide can hold a product that is out of range, and a draw never runs on it.
  PS_INLINE static V product(V mean, V exposure) {
    const V product = mean * exposure;
    if constexpr (is_same<typename Plain<V>::Family, Draws>) return product;
    return retry_unless(is_positive_normal(abs(product)) | (mean == 0) | (exposure == 0), product);
  }

  template <template <class, int> class Result>
  PS_INLINE auto chained(Result<V, parameter_count> result,
                         const Result<V, parameter_count - 1>& plain) const {
    PS_UNROLL
    for (int i = 0; i < parameter_count; ++i) result.partials[i] = plain.partials[i];
    const V by_mean = plain.partials[1];
    result.partials[1] = times(exposure, retry_if_overflowed(by_mean));
    return result;
  }
};

}  // namespace probserve::PS_ISA
