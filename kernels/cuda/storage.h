// Elements as they lie in memory: alone, or 16 bytes at a time.
#pragma once

#include "cuda/intrinsics.h"
#include "cuda/launch.h"
#include "math/lanes.h"

namespace probserve::PS_ISA {

// Storage only: it is computed on as a float.
struct Half {
  UInt16 bits;

  Half() = default;
  PS_INLINE explicit Half(float wide) : bits(intrinsics::round_to_half(wide)) {}
  PS_INLINE explicit Half(double wide) : bits(intrinsics::round_to_half(wide)) {}
};

PS_INLINE float widen(Half half) { return intrinsics::widen_half(half.bits); }

template <class T>
PS_INLINE T widen(T element) {
  return element;
}

template <class T>
using Computed = decltype(widen(T{}));

template <class T>
PS_INLINE Computed<T> load(const char* address) {
  return widen(*reinterpret_cast<const T*>(address));
}

// A draw's position has no memory. It is the address itself.
PS_INLINE double position_at(const char* address) { return reinterpret_cast<UInt64>(address); }

// Rounds to T, unless the output is kept in float64. Does nothing if the launch lacks the output.
template <class T, class Form, class Result>
PS_INLINE void store_output(const Launch& launch, int output, char* address, Result result) {
  if (!Form::wants(output) || !launch.has(value_slot + output)) return;
  if (sizeof(T) < 8 && Form::sums(output) && launch.operands[value_slot + output].itemsize == 8) {
    *reinterpret_cast<double*>(address) = result;
  } else {
    *reinterpret_cast<T*>(address) = T(result);
  }
}

// For the kernels that learn a dtype at run time: calls `visit` with a value of the float type.
template <class Visit>
PS_INLINE auto with_float_type(const Operand& operand, Visit visit) {
  if (operand.itemsize == 2) return visit(Half{});
  return operand.itemsize == 4 ? visit(float{}) : visit(double{});
}

constexpr int pack_bytes = 16;

// Words make one wide access of it, where the compiler would split an array of small elements.
struct alignas(pack_bytes) PackWords {
  UInt32 words[pack_bytes / 4];
};

template <class T>
struct Pack {
  static constexpr int width = pack_bytes / sizeof(T);
  T elements[width];

  PS_INLINE static Pack at(const char* address) {
    return bit_cast<Pack>(*reinterpret_cast<const PackWords*>(address));
  }

  PS_INLINE static Pack repeating(const char* address) {
    Pack pack;
    const T element = *reinterpret_cast<const T*>(address);
    PS_UNROLL
    for (int j = 0; j < width; ++j) pack.elements[j] = element;
    return pack;
  }

  PS_INLINE static Pack rounding(const Computed<T> (&numbers)[width]) {
    Pack pack;
    PS_UNROLL
    for (int j = 0; j < width; ++j) pack.elements[j] = T(numbers[j]);
    return pack;
  }

  PS_INLINE void store(char* address) const {
    *reinterpret_cast<PackWords*>(address) = bit_cast<PackWords>(*this);
  }
};

}  // namespace probserve::PS_ISA
