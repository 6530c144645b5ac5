// Anything but zero is true, NaN included.
#pragma once

#include "families/elementwise.h"

namespace probserve::PS_ISA {

struct LogicalAnd : Predicate<LogicalAnd> {
  template <class V>
  PS_INLINE static Mask<V> holds(V a, V b) {
    return (a != 0) & (b != 0);
  }
};

struct LogicalOr : Predicate<LogicalOr> {
  template <class V>
  PS_INLINE static Mask<V> holds(V a, V b) {
    return (a != 0) | (b != 0);
  }
};

struct LogicalXor : Predicate<LogicalXor> {
  template <class V>
  PS_INLINE static Mask<V> holds(V a, V b) {
    return (a != 0) ^ (b != 0);
  }
};

}  // namespace probserve::PS_ISA
