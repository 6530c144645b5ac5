// NaN from either side propagates. A tie, between zeros too, goes to a.
#pragma once

#include "families/elementwise.h"

namespace probserve::PS_ISA {

struct Maximum {
  template <class V>
  PS_INLINE static V value(V a, V b) {
    return select((a >= b) | is_nan(a), a, b);
  }

  template <class V>
  PS_INLINE static Backward<V> backward(V a, V b, V g) {
    return {value(a, b), select(a >= b, g, 0), select(a < b, g, 0)};
  }
};

struct Minimum {
  template <class V>
  PS_INLINE static V value(V a, V b) {
    return select((a <= b) | is_nan(a), a, b);
  }

  template <class V>
  PS_INLINE static Backward<V> backward(V a, V b, V g) {
    return {value(a, b), select(a <= b, g, 0), select(a > b, g, 0)};
  }
};

}  // namespace probserve::PS_ISA
