// sqrt(a^2 + b^2), good to 1.5 ulp, with no overflow or underflow on the way.
#pragma once

#include "families/elementwise.h"
#include "math/exponent.h"

namespace probserve::PS_ISA {

template <class V>
struct Hypot {
  static constexpr bool floats_only = true;

  PS_INLINE static V value(V a, V b) { return backward(a, b, V(0)).value; }

  PS_INLINE static Backward<V> backward(V a, V b, V g) {
    constexpr double big = is_single<V> ? 0x1p90 : 0x1p700;
    const Mask<V> a_is_longer = abs(a) > abs(b);
    const V longer = select(a_is_longer, abs(a), abs(b)), shorter = select(a_is_longer, b, a);
    const Mask<V> is_huge = longer > Limits<V>::moderate;
    const Mask<V> is_tiny = longer < 1 / Limits<V>::moderate;
    const V up = select(is_tiny, big, 1), down = select(is_huge, 1 / big, 1), scale = up * down;
    const V unscale = select(is_huge, big, select(is_tiny, 1 / big, 1));
    const V x = longer * scale, y = shorter * scale;
    const V length = sqrt(mul_add(x, x, y * y));

    // An infinite side wins even over NaN.
    const Mask<V> is_infinite = (abs(a) == infinity()) | (abs(b) == infinity());
    const V divisor = select(length == 0, 1, length);
    return {select(is_infinite, infinity(), length * unscale), g * (a * up / divisor * down),
            g * (b * up / divisor * down)};
  }
};

}  // namespace probserve::PS_ISA
