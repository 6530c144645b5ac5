// Quotient and remainder.
#pragma once

#include "families/elementwise.h"
#include "math/exact.h"
#include "math/exponent.h"

namespace probserve::PS_ISA {

template <class V>
struct Div {
  PS_INLINE static Mask<V> refuses(V b) { return b == 0; }

  // Integers truncate toward 0.
  PS_INLINE static V value(V a, V b) {
    if constexpr (is_float<V>) {
      return a / b;
    } else {
      // Processors trap on the smallest integer over -1, and on 0.
      Mask<V> traps = refuses(b);
      if constexpr (typename V::Scalar(-1) < 0) traps = traps | (b == -1);
      return select(traps, a * b, a / select(traps, 1, b));
    }
  }

  PS_INLINE static Backward<V> backward(V a, V b, V g) {
    // Dividing twice spares b^2 from overflow, unless a/b has lost digits by underflowing.
    const V quotient = a / b;
    const Mask<V> is_blunt = (abs(quotient) < Limits<V>::smallest_normal) & (a != 0);
    return {quotient, g / b, -g * (select(is_blunt, a, quotient) / select(is_blunt, b * b, b))};
  }
};

// The remainder has the divisor's sign.
template <class V>
struct Mod {
  PS_INLINE static Mask<V> refuses(V b) { return Div<V>::refuses(b); }

  PS_INLINE static V value(V a, V b) { return from_truncated(truncated(a, b), b); }

  PS_INLINE static Backward<V> backward(V a, V b, V g) {
    // The quotient that goes with this remainder; floor(a / b) can be one too large.
    const V remainder = truncated(a, b);
    const V nearly_whole = (a - remainder) / b - select(has_wrong_sign(remainder, b), 1, 0);
    const V below = floor(nearly_whole);
    const V quotient = select(nearly_whole - below > 0.5, below + 1, below);
    return {from_truncated(remainder, b), g, -g * select(b == 0, a / b, quotient)};
  }

 private:
  PS_INLINE static Mask<V> has_wrong_sign(V remainder, V b) {
    return (remainder != 0) & ((remainder < 0) ^ (b < 0));
  }

  PS_INLINE static V from_truncated(V remainder, V b) {
    const V result = select(has_wrong_sign(remainder, b), remainder + b, remainder);
    if constexpr (is_float<V>) {
      return copysign(result, b);
    } else {
      return result;
    }
  }

  // The exact remainder that has the dividend's sign, as C's fmod gives it.
  PS_INLINE static V truncated(V a, V b) {
    if constexpr (is_float<V>) {
      const V x = abs(a), y = abs(b);
      // NaN passes each test.
      const Mask<V> is_hard = (x / y >= 0.25 * Limits<V>::whole_from) |
                              (y < 1 / Limits<V>::moderate) | (y > Limits<V>::moderate);
      if (!PS_LIKELY(!any(is_hard))) return copysign(by_long_division(x, y), a);
      const V nearest = nearest_remainder(x, y);
      return copysign(select(nearest < 0, nearest + y, nearest), a);
    } else {
      return a - Div<V>::value(a, b) * b;
    }
  }

  // For a moderate y and a small quotient. It lies in [-y, y], and a float holds it exactly.
  PS_INLINE static V nearest_remainder(V x, V y) {
    const Exact<V> multiple = exact_product(round_small(x / y), y);
    return (x - multiple.high) - multiple.low;
  }

  // Works on the mantissas, bringing down as many bits at a time as keep the quotient small.
  PS_INLINE static V by_long_division(V x, V y) {
    constexpr int most_bits = Limits<V>::fraction_bits - 3;
    const Mask<V> is_defined = is_finite(x) & (y > 0), divides = is_defined & (x >= y);
    const Scaled<V> dividend = split_any(x), divisor = split_any(y);
    V rest = dividend.mantissa,
      bits_left = select(divides, dividend.exponent - divisor.exponent, 0);
    do {
      const V bits = select(bits_left < most_bits, bits_left, most_bits);
      rest = nearest_remainder(rest * power_of_two(bits), divisor.mantissa);
      bits_left = bits_left - bits;
    } while (any(bits_left > 0));
    rest = select(rest < 0, rest + divisor.mantissa, rest);
    const V remainder = factors(Scaled<V>{rest, divisor.exponent}).product();
    return select(divides, remainder, select(is_defined, x, not_a_number()));
  }
};

}  // namespace probserve::PS_ISA
