// The few operations that the compilers' vector types cannot spell.
#pragma once

#include "math/element.h"

#if defined(PS_GPU)
#include "cuda/intrinsics.h"
#elif defined(__SSE2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace probserve::PS_ISA {

#if defined(PS_GPU)
template <class T, int N>
struct RegisterOf;
#else
template <class T, int N>
struct RegisterOf {
  typedef T type __attribute__((vector_size(sizeof(T) * N)));
};
#endif

template <class T>
struct RegisterOf<T, 1> {
  using type = T;
};

template <class T, int N>
using Register = typename RegisterOf<T, N>::type;

namespace instructions {

#if defined(PS_GPU) || defined(__FMA__) || defined(__aarch64__)
constexpr bool has_fma = true;
#else
constexpr bool has_fma = false;
#endif

#if defined(PS_GPU) || defined(__AVX2__) || defined(__aarch64__)
constexpr bool has_floor = true;
#else
constexpr bool has_floor = false;
#endif

#if defined(__AVX512F__) || defined(__aarch64__)
constexpr bool has_32_registers = true;
#else
constexpr bool has_32_registers = false;
#endif

// Each gives b if either is NaN.
template <class R>
PS_INLINE R max(R a, R b) {
  return a > b ? a : b;
}

template <class R>
PS_INLINE R min(R a, R b) {
  return a < b ? a : b;
}

#if defined(PS_GPU)

PS_INLINE float abs(float x) { return ::fabsf(x); }
PS_INLINE double abs(double x) { return ::fabs(x); }
PS_INLINE float sqrt(float x) { return ::sqrtf(x); }
PS_INLINE double sqrt(double x) { return ::sqrt(x); }
PS_INLINE float fma(float a, float b, float c) { return ::fmaf(a, b, c); }
PS_INLINE double fma(double a, double b, double c) { return ::fma(a, b, c); }
PS_INLINE float floor(float x) { return ::floorf(x); }
PS_INLINE double floor(double x) { return ::floor(x); }

// A card's own division rounds exactly, by a dozen instructions and a branch.
PS_INLINE float quotient(float a, float b) { return a * intrinsics::rough_reciprocal(b); }
PS_INLINE double quotient(double a, double b) {
  const double rough = intrinsics::rough_reciprocal(b), error = fma(-b, rough, 1);
  return a * fma(rough, fma(error, error, error), rough);
}

#else

PS_INLINE float sqrt(float x) { return __builtin_sqrtf(x); }
PS_INLINE double sqrt(double x) { return __builtin_sqrt(x); }
PS_INLINE float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
PS_INLINE double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
PS_INLINE float floor(float x) { return __builtin_floorf(x); }
PS_INLINE double floor(double x) { return __builtin_floor(x); }

template <class R>
PS_INLINE R quotient(R a, R b) {
  return a / b;
}

#if defined(__AVX512F__)
constexpr int register_bytes = 64;
#elif defined(__AVX2__)
constexpr int register_bytes = 32;
#else
constexpr int register_bytes = 16;
#endif

using Floats = Register<float, register_bytes / 4>;
using Doubles = Register<double, register_bytes / 8>;
using Words = Register<UInt64, register_bytes / 8>;
using FloatMask = decltype(Floats{} < Floats{});
using DoubleMask = decltype(Doubles{} < Doubles{});

#if defined(__AVX512F__)

PS_INLINE Floats sqrt(Floats x) { return _mm512_maskz_sqrt_ps(0xffff, x); }
PS_INLINE Doubles sqrt(Doubles x) { return _mm512_maskz_sqrt_pd(0xff, x); }
PS_INLINE Floats fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
PS_INLINE Doubles fma(Doubles a, Doubles b, Doubles c) { return _mm512_fmadd_pd(a, b, c); }
PS_INLINE Floats floor(Floats x) { return _mm512_maskz_roundscale_ps(0xffff, x, _MM_FROUND_FLOOR); }
PS_INLINE Doubles floor(Doubles x) { return _mm512_maskz_roundscale_pd(0xff, x, _MM_FROUND_FLOOR); }
PS_INLINE Floats max(Floats a, Floats b) { return _mm512_maskz_max_ps(0xffff, a, b); }
PS_INLINE Doubles max(Doubles a, Doubles b) { return _mm512_maskz_max_pd(0xff, a, b); }
PS_INLINE Floats min(Floats a, Floats b) { return _mm512_maskz_min_ps(0xffff, a, b); }
PS_INLINE Doubles min(Doubles a, Doubles b) { return _mm512_maskz_min_pd(0xff, a, b); }
PS_INLINE UInt32 lane_bits(FloatMask m) { return _mm512_movepi32_mask(__m512i(m)); }
PS_INLINE UInt32 lane_bits(DoubleMask m) { return _mm512_movepi64_mask(__m512i(m)); }
PS_INLINE Words multiply_words(Words a, Words b) {
  return Words(_mm512_maskz_mul_epu32(0xff, __m512i(a), __m512i(b)));
}

#elif defined(__AVX2__)

PS_INLINE Floats sqrt(Floats x) { return _mm256_sqrt_ps(x); }
PS_INLINE Doubles sqrt(Doubles x) { return _mm256_sqrt_pd(x); }
PS_INLINE Floats fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
PS_INLINE Doubles fma(Doubles a, Doubles b, Doubles c) { return _mm256_fmadd_pd(a, b, c); }
PS_INLINE Floats floor(Floats x) { return _mm256_floor_ps(x); }
PS_INLINE Doubles floor(Doubles x) { return _mm256_floor_pd(x); }
PS_INLINE Floats max(Floats a, Floats b) { return _mm256_max_ps(a, b); }
PS_INLINE Doubles max(Doubles a, Doubles b) { return _mm256_max_pd(a, b); }
PS_INLINE Floats min(Floats a, Floats b) { return _mm256_min_ps(a, b); }
PS_INLINE Doubles min(Doubles a, Doubles b) { return _mm256_min_pd(a, b); }
PS_INLINE UInt32 lane_bits(FloatMask m) { return _mm256_movemask_ps(__m256(m)); }
PS_INLINE UInt32 lane_bits(DoubleMask m) { return _mm256_movemask_pd(__m256d(m)); }
PS_INLINE Words multiply_words(Words a, Words b) {
  return Words(_mm256_mul_epu32(__m256i(a), __m256i(b)));
}

#elif defined(__SSE2__)

PS_INLINE Floats sqrt(Floats x) { return _mm_sqrt_ps(x); }
PS_INLINE Doubles sqrt(Doubles x) { return _mm_sqrt_pd(x); }
PS_INLINE Floats max(Floats a, Floats b) { return _mm_max_ps(a, b); }
PS_INLINE Doubles max(Doubles a, Doubles b) { return _mm_max_pd(a, b); }
PS_INLINE Floats min(Floats a, Floats b) { return _mm_min_ps(a, b); }
PS_INLINE Doubles min(Doubles a, Doubles b) { return _mm_min_pd(a, b); }
PS_INLINE UInt32 lane_bits(FloatMask m) { return _mm_movemask_ps(__m128(m)); }
PS_INLINE UInt32 lane_bits(DoubleMask m) { return _mm_movemask_pd(__m128d(m)); }
PS_INLINE Words multiply_words(Words a, Words b) {
  return Words(_mm_mul_epu32(__m128i(a), __m128i(b)));
}

#elif defined(__aarch64__)

PS_INLINE Floats sqrt(Floats x) { return vsqrtq_f32(x); }
PS_INLINE Doubles sqrt(Doubles x) { return vsqrtq_f64(x); }
PS_INLINE Floats fma(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
PS_INLINE Doubles fma(Doubles a, Doubles b, Doubles c) { return vfmaq_f64(c, a, b); }
PS_INLINE Floats floor(Floats x) { return vrndmq_f32(x); }
PS_INLINE Doubles floor(Doubles x) { return vrndmq_f64(x); }
PS_INLINE UInt32 lane_bits(FloatMask m) { return vaddvq_s32(int32x4_t(m & FloatMask{1, 2, 4, 8})); }
PS_INLINE UInt32 lane_bits(DoubleMask m) { return vaddvq_s64(int64x2_t(m & DoubleMask{1, 2})); }
PS_INLINE Words multiply_words(Words a, Words b) {
  return Words(vmull_u32(vmovn_u64(uint64x2_t(a)), vmovn_u64(uint64x2_t(b))));
}

#else
#error "The kernels are written for x86-64 and AArch64."
#endif

#endif

PS_INLINE UInt32 lane_bits(bool m) { return m; }

// The whole product of the low 32 bits of each.
PS_INLINE UInt64 multiply_words(UInt64 a, UInt64 b) { return UInt64(UInt32(a)) * UInt32(b); }

}  // namespace instructions
}  // namespace probserve::PS_ISA
