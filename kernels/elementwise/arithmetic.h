// Sum, difference and product. Integers wrap.
#pragma once

#include "families/elementwise.h"

namespace probserve::PS_ISA {

template <class V>
struct Add {
  PS_INLINE static V value(V a, V b) { return a + b; }
  PS_INLINE static Backward<V> backward(V a, V b, V g) { return {a + b, g, g}; }
};

template <class V>
struct Sub {
  PS_INLINE static V value(V a, V b) { return a - b; }
  PS_INLINE static Backward<V> backward(V a, V b, V g) { return {a - b, g, -g}; }
};

template <class V>
struct Mul {
  PS_INLINE static V value(V a, V b) { return a * b; }
  PS_INLINE static Backward<V> backward(V a, V b, V g) { return {a * b, g * b, g * a}; }
};

}  // namespace probserve::PS_ISA
