// The dtype that a result computed in float64 is stored in, given by its size in bytes.
#pragma once

#include "math/wide.h"

namespace probserve::PS_ISA {

PS_INLINE double largest_stored(int bytes) {
  return bytes == 2 ? 65504 : bytes == 4 ? 0x1.fffffep127 : 0x1.fffffffffffffp1023;
}

PS_INLINE double smallest_stored(int bytes) {
  return bytes == 2 ? 0x1p-24 : bytes == 4 ? 0x1p-149 : 0x1p-1074;
}

// The distance between float16's or float32's numbers near x.
template <class V>
PS_INLINE V stored_spacing(V x, int bytes) {
  const V binade = from_bits<V>(to_bits(clamp(x, 0x1p128)) & to_bits(V(infinity())));
  return at_least(binade, bytes == 2 ? 0x1p-14 : 0x1p-126) * (bytes == 2 ? 0x1p-10 : 0x1p-23);
}

// To the nearest even, except that a number too large for the dtype stays finite.
template <class V>
PS_INLINE V as_stored(V x, int bytes) {
  if constexpr (V::is_wide) {
    return as_stored(Double(x.to_double()), bytes).raw;
  } else {
    if (bytes == 8) return x;
    const V shift = stored_spacing(x, bytes) * 0x1.8p52;
    return copysign((x + shift) - shift, x);
  }
}

template <class V>
PS_INLINE V rounded_up_to_stored(V x, int bytes) {
  if constexpr (V::is_wide) {
    return rounded_up_to_stored(Double(x.to_double()), bytes).raw;
  } else {
    const V nearest = as_stored(x, bytes);
    return bytes == 8 ? x : select(nearest < x, nearest + stored_spacing(x, bytes), nearest);
  }
}

}  // namespace probserve::PS_ISA
