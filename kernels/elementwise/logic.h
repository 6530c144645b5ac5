// Anything but zero is true, NaN included.
#pragma once

#include "families/elementwise.h"

namespace probserve::PS_ISA {

template <class V>
struct LogicalAnd : Predicate<LogicalAnd, V> {
  PS_INLINE static Mask<V> holds(V a, V b) { return (a != 0) & (b != 0); }
};

template <class V>
struct LogicalOr : Predicate<LogicalOr, V> {
  PS_INLINE static Mask<V> holds(V a, V b) { return (a != 0) | (b != 0); }
};

template <class V>
struct LogicalXor : Predicate<LogicalXor, V> {
  PS_INLINE static Mask<V> holds(V a, V b) { return (a != 0) ^ (b != 0); }
};

}  // namespace probserve::PS_ISA
