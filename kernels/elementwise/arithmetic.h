// Sum, difference and product. Integers wrap.
#pragma once

#include "families/elementwise.h"

namespace probserve::PS_ISA {

struct Add {
  template <class V>
  PS_INLINE static V value(V a, V b) {
    return a + b;
  }

  template <class V>
  PS_INLINE static Backward<V> backward(V a, V b, V g) {
    return {a + b, g, g};
  }
};

struct Sub {
  template <class V>
  PS_INLINE static V value(V a, V b) {
    return a - b;
  }

  template <class V>
  PS_INLINE static Backward<V> backward(V a, V b, V g) {
    return {a - b, g, -g};
  }
};

struct Mul {
  template <class V>
  PS_INLINE static V value(V a, V b) {
    return a * b;
  }

  template <class V>
  PS_INLINE static Backward<V> backward(V a, V b, V g) {
    return {a * b, g * b, g * a};
  }
};

}  // namespace probserve::PS_ISA
