// Taking a float apart into mantissa and exponent, and putting it back together.
#pragma once

#include "math/lanes.h"

namespace probserve::PS_ISA {

// mantissa 2^exponent, where the exponent is whole and may be far outside the type's range.
template <class V>
struct Scaled {
  V mantissa, exponent;
};

// Two floats whose product may be subnormal or out of range. A further factor goes in between
// them, and the result is then right wherever it fits the type.
template <class V>
struct Factors {
  V first, second;

  PS_INLINE V product() const { return first * second; }
  PS_INLINE V product(V factor) const { return (factor * first) * second; }
};

constexpr double sqrt_half = 0.70710678118654752;

// x's bits, moved up so that the exponent steps at sqrt(2) and not at 2.
template <class V>
PS_INLINE typename V::Bits moved_bits(V x) {
  return to_bits(x) + (to_bits(V(1)) - to_bits(V(sqrt_half)));
}

// For a positive, normal x. The mantissa lies in [sqrt(1/2), sqrt(2)).
template <class V>
PS_INLINE Scaled<V> split(V x) {
  using Bits = typename V::Bits;
  constexpr int shift = Limits<V>::fraction_bits;
  const V whole_from = Limits<V>::whole_from;
  const Bits moved = moved_bits(x), fraction = moved & ((Bits(1) << shift) - 1);
  const V biased = from_bits<V>((moved >> shift) | to_bits(whole_from));
  return {from_bits<V>(fraction + to_bits(V(sqrt_half))),
          biased - (whole_from + Limits<V>::max_exponent)};
}

// `is_positive_normal` by one comparison beside a `split`. It also refuses the type's last numbers,
// from sqrt(1/2) of the largest.
template <class V>
PS_INLINE Mask<V> is_splittable(V x) {
  return from_bits<V>(moved_bits(x)) >= from_bits<V>(moved_bits(V(Limits<V>::smallest_normal)));
}

// `split` for any positive, finite x, subnormal or not.
template <class V>
PS_INLINE Scaled<V> split_any(V x) {
  const Mask<V> is_subnormal = x < Limits<V>::smallest_normal;
  const Scaled<V> parts = split(x * select(is_subnormal, Limits<V>::whole_from, 1));
  return {parts.mantissa, parts.exponent - select(is_subnormal, Limits<V>::fraction_bits, 0)};
}

// For a whole n up to `max_exponent` in size. The lowest gives 0.
template <class V>
PS_INLINE V power_of_two(V n) {
  const V biased = n + (Limits<V>::whole_from + Limits<V>::max_exponent);
  return from_bits<V>(to_bits(biased) << Limits<V>::fraction_bits);
}

template <class V>
PS_INLINE Factors<V> factors(Scaled<V> x) {
  const V exponent = clamp(x.exponent, 2 * Limits<V>::max_exponent);
  const V half = round_small(exponent, 0.5);
  return {x.mantissa * power_of_two(half), power_of_two(exponent - half)};
}

// ln 2 in two parts. The first has so few digits that its product with an exponent is exact.
template <class V>
constexpr double ln2_head = is_single<V> ? 0x1.62e4p-1 : 0x1.62e42feep-1;
template <class V>
constexpr double ln2_rest = is_single<V> ? 1.4286068203094172e-6 : 1.9082149292705877e-10;

}  // namespace probserve::PS_ISA
