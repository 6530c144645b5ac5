// Chord<V>: a function at two points, and the slope between them. The slope keeps its digits
// however near the points are.
#pragma once

#include "math/dual.h"

namespace probserve::PS_ISA {

template <class V>
struct Chord {
  using Scalar = typename V::Scalar;
  static constexpr bool is_wide = false;  // as for Dual
  V first, second, slope;

  PS_INLINE Chord(double constant) : first(constant), second(constant), slope(0) {}
  PS_INLINE Chord(V first, V second, V slope) : first(first), second(second), slope(slope) {}

  PS_INLINE friend Chord operator*(Chord a, Chord b) { return mul_add(a, b, 0); }
  PS_INLINE friend Chord mul_add(Chord a, Chord b, Chord c) {
    return {mul_add(a.first, b.first, c.first), mul_add(a.second, b.second, c.second),
            mul_add(a.slope, b.second, mul_add(a.first, b.slope, c.slope))};
  }
  PS_INLINE friend Chord quotient(Chord a, Chord b) {
    const V second = a.second / b.second;
    return {a.first / b.first, second, mul_add(-second, b.slope, a.slope) / b.first};
  }
};

// digamma(z + h) - digamma(z) - ln(1 + h/z), with an error that shrinks with h. It steps up to
// z + 1 (DLMF 5.5.2), and takes the rest as a chord.
template <class V>
PS_INLINE V digamma_rise_rest(V z, V h) {
  const Chord<V> t(1 / (z + 1), 1 / (z + h + 1), 1);
  const V slope = (t * mul_add(t, digamma_tail_from_one(t), 0.5)).slope;
  return mul_add(h * t.second * t.first, slope, 1 / (z * (1 + z / h)) - log1p(h / z * t.second));
}

// Not inlined, as in log.h.
PS_OUTLINE Wide digamma_rise_rest(Wide z, Wide h) { return digamma_rise_rest<Wide>(z, h); }
PS_OUTLINE Dual<Wide> digamma_rise_rest(Dual<Wide> z, Dual<Wide> h) {
  return digamma_rise_rest<Dual<Wide>>(z, h);
}

}  // namespace probserve::PS_ISA
