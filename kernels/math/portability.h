// What differs between the host compilers and the GPUs', which have no standard headers.
#pragma once

#if defined(__CUDACC__) || defined(__HIP__)
#define PS_GPU
#endif

#if defined(PS_GPU)
#define PS_INLINE __device__ __forceinline__
#define PS_OUTLINE inline __device__ __noinline__
#define PS_COLD inline __device__ __noinline__
#define PS_CONSTANT __device__ constexpr
#define PS_LAMBDA
#define PS_UNROLL _Pragma("unroll")
#else
#define PS_INLINE inline __attribute__((always_inline))
#define PS_OUTLINE inline __attribute__((noinline))
#define PS_COLD inline __attribute__((noinline, cold))
#define PS_CONSTANT constexpr
#define PS_LAMBDA __attribute__((always_inline))
#define PS_UNROLL _Pragma("GCC unroll 16")
#endif

#define PS_LIKELY(condition) __builtin_expect(condition, 1)

// The linker keeps one copy of each inline function. A namespace for each instruction set stops
// an AVX-512 copy from replacing the baseline one; for the same reason, code compiled once for
// each set calls no inline function of the standard library.
#ifndef PS_ISA
#define PS_ISA scalar
#endif

namespace probserve {

using Int8 = signed char;
using UInt8 = unsigned char;
using UInt16 = unsigned short;
using Int32 = int;
using UInt32 = unsigned int;
using Int64 = long long;
using UInt64 = unsigned long long;

}  // namespace probserve

namespace probserve::PS_ISA {

template <class T>
struct Identity {
  using type = T;
};

template <class A, class B>
constexpr bool is_same = false;
template <class A>
constexpr bool is_same<A, A> = true;

// Keeps an argument out of template deduction, so that a plain number converts to it.
template <class T>
using Like = typename Identity<T>::type;

template <class To, class From>
PS_INLINE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
#if defined(__CUDACC__)
  memcpy(&to, &from, sizeof to);
#else
  __builtin_memcpy(&to, &from, sizeof to);
#endif
  return to;
}

}  // namespace probserve::PS_ISA
