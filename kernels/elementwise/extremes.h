// NaN from either side propagates. A tie, between zeros too, goes to a.
#pragma once

#include "families/elementwise.h"

namespace probserve::PS_ISA {

template <class V>
struct Maximum {
  PS_INLINE static V value(V a, V b) { return select((a >= b) | is_nan(a), a, b); }

  PS_INLINE static Backward<V> backward(V a, V b, V g) {
    return {value(a, b), select(a >= b, g, 0), select(a < b, g, 0)};
  }
};

template <class V>
struct Minimum {
  PS_INLINE static V value(V a, V b) { return select((a <= b) | is_nan(a), a, b); }

  PS_INLINE static Backward<V> backward(V a, V b, V g) {
    return {value(a, b), select(a <= b, g, 0), select(a > b, g, 0)};
  }
};

}  // namespace probserve::PS_ISA
