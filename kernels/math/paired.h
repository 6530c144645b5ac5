// Two of the CPU's registers as one. A long formula is a chain of dependent operations, and the
// processor looks too few instructions ahead to start on the next vector by itself.
#pragma once

#include "math/instructions.h"

namespace probserve::PS_ISA {

template <class Half>
struct Paired {
  Half low, high;

  PS_INLINE auto operator[](int lane) const {
    constexpr int count = sizeof(Half) / sizeof(low[0]);
    return lane < count ? low[lane] : high[lane - count];
  }

  PS_INLINE friend Paired operator+(Paired a) { return a; }
  PS_INLINE friend Paired operator-(Paired a) { return {-a.low, -a.high}; }
  PS_INLINE friend Paired operator~(Paired a) { return {~a.low, ~a.high}; }
  PS_INLINE friend Paired operator<<(Paired a, int by) { return {a.low << by, a.high << by}; }
  PS_INLINE friend Paired operator>>(Paired a, int by) { return {a.low >> by, a.high >> by}; }

  template <class Number>
  PS_INLINE friend Paired operator-(Number a, Paired b) {
    return {a - b.low, a - b.high};
  }

#define PS_ON_BOTH(op)                                                         \
  PS_INLINE friend auto operator op(Paired a, Paired b) {                      \
    return Paired<decltype(a.low op b.low)>{a.low op b.low, a.high op b.high}; \
  }
  // clang-format off
  PS_ON_BOTH(+) PS_ON_BOTH(-) PS_ON_BOTH(*) PS_ON_BOTH(/) PS_ON_BOTH(&) PS_ON_BOTH(|) PS_ON_BOTH(^)
  PS_ON_BOTH(==) PS_ON_BOTH(!=) PS_ON_BOTH(<) PS_ON_BOTH(<=) PS_ON_BOTH(>) PS_ON_BOTH(>=)
  // clang-format on
#undef PS_ON_BOTH
};

template <class T>
constexpr int paired_width = 2 * instructions::register_bytes / sizeof(T);

#define PS_PAIR(T) \
  template <>      \
  struct RegisterOf<T, paired_width<T>> : Identity<Paired<Register<T, paired_width<T> / 2>>> {};
PS_PAIR(float)
PS_PAIR(double)
PS_PAIR(UInt32)
PS_PAIR(UInt64)
#undef PS_PAIR

namespace instructions {

#define PS_ON_HALVES(name)                                             \
  template <class Half, class... Others>                               \
  PS_INLINE Paired<Half> name(Paired<Half> a, Others... others) {      \
    return {name(a.low, others.low...), name(a.high, others.high...)}; \
  }
PS_ON_HALVES(sqrt)
PS_ON_HALVES(fma)
PS_ON_HALVES(floor)
PS_ON_HALVES(multiply_words)
#undef PS_ON_HALVES

template <class Half>
PS_INLINE Paired<Half> max(Paired<Half> a, Paired<Half> b) {
  return {max(a.low, b.low), max(a.high, b.high)};
}

template <class Half>
PS_INLINE Paired<Half> min(Paired<Half> a, Paired<Half> b) {
  return {min(a.low, b.low), min(a.high, b.high)};
}

template <class Half>
PS_INLINE UInt32 lane_bits(Paired<Half> m) {
  return lane_bits(m.low) | lane_bits(m.high) << sizeof(Half) / sizeof(m[0]);
}

}  // namespace instructions
}  // namespace probserve::PS_ISA
