// Takes the place of kernels/cuda/intrinsics.h, whose instructions only a card has.
#pragma once

#include "math/portability.h"

namespace probserve::PS_ISA::intrinsics {

#define PS_LAUNCH_PARAMETER const Launch

inline UInt32 shuffle_xor(UInt32 mask, UInt32 word, int distance) {
  return shim::shuffle_xor(mask, word, distance);
}

inline bool any_thread(bool vote) { return shim::any(0xffffffff, vote); }

inline float widen_half(UInt16 half) {
  const int exponent = half >> 10 & 31, fraction = half & 1023;
  const float special = fraction ? __builtin_nanf("") : __builtin_inff();
  const float size = exponent == 31  ? special
                     : exponent == 0 ? __builtin_ldexpf(fraction, -24)
                                     : __builtin_ldexpf(1024 + fraction, exponent - 25);
  return half >> 15 ? -size : size;
}

inline UInt16 round_to_half(double wide) {
  if (wide != wide) return 0x7fff;
  const int sign = __builtin_signbit(wide) ? 0x8000 : 0;
  const double size = __builtin_fabs(wide);
  if (size >= 0x1p16) return sign | 0x7c00;
  const int exponent = size < 0x1p-14 ? -14 : __builtin_ilogb(size);
  // A significand that rounds up to 2048 carries into the exponent.
  return sign |
         ((exponent + 14) * 1024 + int(__builtin_rint(__builtin_ldexp(size, 10 - exponent))));
}

// A double holds each result exactly, so there is one rounding, as on a card.
template <class Operation>
UInt32 on_half2(UInt32 a, UInt32 b, Operation operation) {
  const UInt32 low = round_to_half(operation(widen_half(a), widen_half(b)));
  return low | UInt32(round_to_half(operation(widen_half(a >> 16), widen_half(b >> 16)))) << 16;
}

inline UInt32 add_half2(UInt32 a, UInt32 b) {
  return on_half2(a, b, [](double x, double y) { return x + y; });
}

inline UInt32 sub_half2(UInt32 a, UInt32 b) {
  return on_half2(a, b, [](double x, double y) { return x - y; });
}

inline UInt32 mul_half2(UInt32 a, UInt32 b) {
  return on_half2(a, b, [](double x, double y) { return x * y; });
}

using shim::rough_reciprocal;

inline void prefetch(const char* address) { (void)*static_cast<const volatile char*>(address); }

}  // namespace probserve::PS_ISA::intrinsics
