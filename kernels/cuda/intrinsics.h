// The instructions that CUDA C++ has no word for without the toolkit's headers.
#pragma once

#include "math/portability.h"

namespace probserve::PS_ISA::intrinsics {

PS_INLINE float widen_half(UInt16 half) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(half));
  return wide;
}

PS_INLINE UInt16 round_to_half(float wide) {
  UInt16 half;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(wide));
  return half;
}

PS_INLINE UInt16 round_to_half(double wide) {
  UInt16 half;
  asm("cvt.rn.f16.f64 %0, %1;" : "=h"(half) : "d"(wide));
  return half;
}

// Each takes two halves to a word. They round to nearest even, and keep subnormals.
PS_INLINE UInt32 add_half2(UInt32 a, UInt32 b) {
  asm("add.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

PS_INLINE UInt32 sub_half2(UInt32 a, UInt32 b) {
  asm("sub.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

PS_INLINE UInt32 mul_half2(UInt32 a, UInt32 b) {
  asm("mul.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

PS_INLINE void prefetch(const char* address) {
  asm volatile("prefetch.global.L2 [%0];" : : "l"(__cvta_generic_to_global(address)));
}

}  // namespace probserve::PS_ISA::intrinsics
