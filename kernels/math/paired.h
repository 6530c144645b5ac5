// Two of the CPU's registers as one. A long formula is a chain of dependent operations, and the
// processor looks too few instructions ahead to start on the next vector by itself.
#pragma once

#include "math/instructions.h"

namespace probserve::PS_ISA {

// `Count` elements of T in each half.
template <class T, int Count>
struct Paired {
  Register<T, Count> low, high;

  PS_INLINE T operator[](int lane) const { return lane < Count ? low[lane] : high[lane - Count]; }

  PS_INLINE friend Paired operator+(Paired a) { return a; }
  PS_INLINE friend Paired operator-(Paired a) { return {-a.low, -a.high}; }
  PS_INLINE friend Paired operator~(Paired a) { return {~a.low, ~a.high}; }
  PS_INLINE friend Paired operator-(T a, Paired b) { return {a - b.low, a - b.high}; }
  PS_INLINE friend Paired operator<<(Paired a, int by) { return {a.low << by, a.high << by}; }
  PS_INLINE friend Paired operator>>(Paired a, int by) { return {a.low >> by, a.high >> by}; }

#define PS_ON_BOTH(Result, op)                                                                   \
  PS_INLINE friend Paired<Result, Count> operator op(Paired a, Paired b) {                       \
    return {Register<Result, Count>(a.low op b.low), Register<Result, Count>(a.high op b.high)}; \
  }
  // clang-format off
  PS_ON_BOTH(T, +) PS_ON_BOTH(T, -) PS_ON_BOTH(T, *) PS_ON_BOTH(T, /)
  PS_ON_BOTH(T, &) PS_ON_BOTH(T, |) PS_ON_BOTH(T, ^)
  PS_ON_BOTH(Int64, ==) PS_ON_BOTH(Int64, !=) PS_ON_BOTH(Int64, <) PS_ON_BOTH(Int64, <=)
  PS_ON_BOTH(Int64, >) PS_ON_BOTH(Int64, >=)
  // clang-format on
#undef PS_ON_BOTH
};

constexpr int paired_width = 2 * instructions::register_bytes / 8;

template <>
struct RegisterOf<double, paired_width> : Identity<Paired<double, paired_width / 2>> {};
template <>
struct RegisterOf<UInt64, paired_width> : Identity<Paired<UInt64, paired_width / 2>> {};

namespace instructions {

using PairedDoubles = Register<double, paired_width>;
using PairedWords = Register<UInt64, paired_width>;
using PairedMask = Paired<Int64, paired_width / 2>;

PS_INLINE PairedDoubles sqrt(PairedDoubles x) { return {sqrt(x.low), sqrt(x.high)}; }

template <int Count>
PS_INLINE Paired<double, Count> fma(Paired<double, Count> a, Paired<double, Count> b,
                                    Paired<double, Count> c) {
  return {fma(a.low, b.low, c.low), fma(a.high, b.high, c.high)};
}

PS_INLINE PairedWords multiply_words(PairedWords a, PairedWords b) {
  return {multiply_words(a.low, b.low), multiply_words(a.high, b.high)};
}

PS_INLINE UInt32 lane_bits(PairedMask m) {
  return lane_bits(DoubleMask(m.low)) | lane_bits(DoubleMask(m.high)) << paired_width / 2;
}

}  // namespace instructions
}  // namespace probserve::PS_ISA
