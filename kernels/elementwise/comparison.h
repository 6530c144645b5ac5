// NaN compares unequal to everything.
#pragma once

#include "families/elementwise.h"

namespace probserve::PS_ISA {

template <class V>
struct Equal : Predicate<Equal, V> {
  PS_INLINE static Mask<V> holds(V a, V b) { return a == b; }
};

template <class V>
struct NotEqual : Predicate<NotEqual, V> {
  PS_INLINE static Mask<V> holds(V a, V b) { return a != b; }
};

template <class V>
struct Greater : Predicate<Greater, V> {
  PS_INLINE static Mask<V> holds(V a, V b) { return a > b; }
};

template <class V>
struct GreaterEqual : Predicate<GreaterEqual, V> {
  PS_INLINE static Mask<V> holds(V a, V b) { return a >= b; }
};

template <class V>
struct Lesser : Predicate<Lesser, V> {
  PS_INLINE static Mask<V> holds(V a, V b) { return a < b; }
};

template <class V>
struct LesserEqual : Predicate<LesserEqual, V> {
  PS_INLINE static Mask<V> holds(V a, V b) { return a <= b; }
};

}  // namespace probserve::PS_ISA
