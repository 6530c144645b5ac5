// NaN compares unequal to everything.
#pragma once

#include "families/elementwise.h"

namespace probserve::PS_ISA {

struct Equal : Predicate<Equal> {
  template <class V>
  PS_INLINE static Mask<V> holds(V a, V b) {
    return a == b;
  }
};

struct NotEqual : Predicate<NotEqual> {
  template <class V>
  PS_INLINE static Mask<V> holds(V a, V b) {
    return a != b;
  }
};

struct Greater : Predicate<Greater> {
  template <class V>
  PS_INLINE static Mask<V> holds(V a, V b) {
    return a > b;
  }
};

struct GreaterEqual : Predicate<GreaterEqual> {
  template <class V>
  PS_INLINE static Mask<V> holds(V a, V b) {
    return a >= b;
  }
};

struct Lesser : Predicate<Lesser> {
  template <class V>
  PS_INLINE static Mask<V> holds(V a, V b) {
    return a < b;
  }
};

struct LesserEqual : Predicate<LesserEqual> {
  template <class V>
  PS_INLINE static Mask<V> holds(V a, V b) {
    return a <= b;
  }
};

}  // namespace probserve::PS_ISA
