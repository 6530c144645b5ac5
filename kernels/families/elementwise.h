// What an operator provides, and the rule for gradients that all of them share.
//
// An operator is a struct template over the lane type V, with static functions:
//   value(a, b)         for floats and, unless it sets floats_only, for integers
//   backward(a, b, g)   for floats: the value, and g times each partial
//   refuses(b)          optional: the integers outside `integer_rhs` in operators.py
#pragma once

#include "math/lanes.h"

namespace probserve::PS_ISA {

template <class V>
struct Backward {
  V value, lhs, rhs;
};

// A zero weight adds exactly 0, whatever the partials are.
template <template <class> class Operator, class V>
PS_INLINE Backward<V> weighted_backward(V a, V b, V weight) {
  const Backward<V> result = Operator<V>::backward(a, b, weight);
  const Mask<V> counts = weight != 0;
  return {result.value, select(counts, result.lhs, 0), select(counts, result.rhs, 0)};
}

// The base of an operator that answers 1 or 0, from its `holds(a, b)`.
template <template <class> class Operator, class V>
struct Predicate {
  PS_INLINE static V value(V a, V b) { return select(Operator<V>::holds(a, b), 1, 0); }
  PS_INLINE static Backward<V> backward(V a, V b, V) { return {value(a, b), 0, 0}; }
};

template <class Operator, class = void>
constexpr bool is_floats_only = false;
template <class Operator>
constexpr bool is_floats_only<Operator, decltype(void(Operator::floats_only))> = true;

}  // namespace probserve::PS_ISA
