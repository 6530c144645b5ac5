// All that differs between NVIDIA's kernels and AMD's. Neither side needs a toolkit's headers.
#pragma once

#include "math/portability.h"

namespace probserve::PS_ISA::intrinsics {

#if defined(__HIP__)

#define PS_LAUNCH_PARAMETER const Launch

// A shuffle stays within 32 lanes, so each half of a wavefront of 64 is a warp of its own.
PS_INLINE UInt32 shuffle_xor(UInt32, UInt32 word, int distance) {
  return __shfl_xor(word, distance, 32);
}

// True if it is for any thread of the warp, and perhaps for the warp beside it.
PS_INLINE bool any_thread(bool vote) { return __any(vote); }

PS_INLINE float widen_half(UInt16 half) { return bit_cast<_Float16>(half); }
PS_INLINE UInt16 round_to_half(float wide) { return bit_cast<UInt16>(_Float16(wide)); }
PS_INLINE UInt16 round_to_half(double wide) { return bit_cast<UInt16>(_Float16(wide)); }

typedef _Float16 Halves __attribute__((vector_size(4)));

PS_INLINE UInt32 add_half2(UInt32 a, UInt32 b) {
  return bit_cast<UInt32>(bit_cast<Halves>(a) + bit_cast<Halves>(b));
}

PS_INLINE UInt32 sub_half2(UInt32 a, UInt32 b) {
  return bit_cast<UInt32>(bit_cast<Halves>(a) - bit_cast<Halves>(b));
}

PS_INLINE UInt32 mul_half2(UInt32 a, UInt32 b) {
  return bit_cast<UInt32>(bit_cast<Halves>(a) * bit_cast<Halves>(b));
}

// Good to 1 ulp in float and to 20 bits in double. A subnormal may count as 0, going in or out.
PS_INLINE float rough_reciprocal(float x) { return __builtin_amdgcn_rcpf(x); }
PS_INLINE double rough_reciprocal(double x) { return __builtin_amdgcn_rcp(x); }

PS_INLINE void prefetch(const char*) {}

#else

#define PS_LAUNCH_PARAMETER const __grid_constant__ Launch

PS_INLINE UInt32 shuffle_xor(UInt32 mask, UInt32 word, int distance) {
  return __shfl_xor_sync(mask, word, distance);
}

PS_INLINE bool any_thread(bool vote) { return __any_sync(0xffffffff, vote); }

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

PS_INLINE float rough_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

PS_INLINE double rough_reciprocal(double x) {
  asm("rcp.approx.ftz.f64 %0, %0;" : "+d"(x));
  return x;
}

PS_INLINE void prefetch(const char* address) {
  asm volatile("prefetch.global.L2 [%0];" : : "l"(__cvta_generic_to_global(address)));
}

#endif

}  // namespace probserve::PS_ISA::intrinsics
