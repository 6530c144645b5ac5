// The kernel of an elementwise operator.
#pragma once

#include "cuda/elements.h"
#include "elementwise/arithmetic.h"

namespace probserve::PS_ISA {

// Two float16 lanes. One rounding gives the same bits as computing in float and rounding again.
struct Half2 {
  UInt32 bits;

  PS_INLINE friend Half2 operator+(Half2 a, Half2 b) {
    return {intrinsics::add_half2(a.bits, b.bits)};
  }
  PS_INLINE friend Half2 operator-(Half2 a, Half2 b) {
    return {intrinsics::sub_half2(a.bits, b.bits)};
  }
  PS_INLINE friend Half2 operator*(Half2 a, Half2 b) {
    return {intrinsics::mul_half2(a.bits, b.bits)};
  }
};

template <class Operator>
constexpr bool runs_on_half2 =
    is_same<Operator, Add<Half2>> || is_same<Operator, Sub<Half2>> || is_same<Operator, Mul<Half2>>;

template <class Operator, class = void>
constexpr bool refuses_integers = false;
template <class Operator>
constexpr bool refuses_integers<Operator, decltype(void(&Operator::refuses))> = true;

template <template <class> class Operator, class T, class Form>
struct OperatorFormula {
  using Stored = T;
  using C = Computed<T>;
  using V = Lanes<C, 1>;
  static constexpr bool has_whole_packs =
      is_same<T, Half> && runs_on_half2<Operator<Half2>> && !Form::with_gradients;
  static constexpr bool has_edges = false, has_positions = false;
  static constexpr int input_count = 2, streamed_count = 2;

  template <class Source>
  PS_INLINE OperatorFormula(Options, Source) {}

  PS_INLINE bool has_parameters() const { return true; }

  PS_INLINE auto at(const C* inputs, [[maybe_unused]] C weight, Options) const {
    const V a = inputs[0], b = inputs[1];
    if constexpr (Form::with_gradients) {
      const Backward<V> result = weighted_backward<Operator>(a, b, V(weight));
      return Results<C, 3>{{result.value.raw, result.lhs.raw, result.rhs.raw}};
    } else {
      Results<C, 1> results{{Operator<V>::value(a, b).raw}};
      if constexpr (!is_float<V> && refuses_integers<Operator<V>>) {
        results.tally.faults = any(Operator<V>::refuses(b));
      }
      return results;
    }
  }

  PS_INLINE auto unchecked(const C* inputs, C weight, Options options, bool& is_ordinary) const {
    const auto results = at(inputs, weight, options);
    is_ordinary = !results.tally.faults;
    return results;
  }

  PS_INLINE static Pack<T> on_packs(const Pack<T>* inputs) {
    Pack<Half2> a = bit_cast<Pack<Half2>>(inputs[0]);
    const Pack<Half2> b = bit_cast<Pack<Half2>>(inputs[1]);
    PS_UNROLL
    for (int j = 0; j < a.width; ++j) {
      a.elements[j] = Operator<Half2>::value(a.elements[j], b.elements[j]);
    }
    return bit_cast<Pack<T>>(a);
  }
};

template <template <class> class Operator, class T, class Form>
PS_INLINE void run_operator(const Launch& launch) {
  run_elements<OperatorFormula<Operator, T, Form>, Form>(launch);
}

}  // namespace probserve::PS_ISA
