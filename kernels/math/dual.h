// Dual<V>: a lane type that carries one derivative along with each number.
//
// Code that is generic over it decides its branches on `value_of`. A `select` on an exact value
// drops the derivative there.
#pragma once

#include "math/log.h"

namespace probserve::PS_ISA {

template <class V>
struct Dual {
  using Scalar = typename V::Scalar;
  static constexpr bool is_wide = false;  // so that nothing takes it for a plain double
  V value, slope;

  Dual() = default;
  PS_INLINE Dual(double constant) : value(constant), slope(0) {}
  PS_INLINE Dual(V value, V slope = 0) : value(value), slope(slope) {}

  PS_INLINE friend Dual operator-(Dual a) { return {-a.value, -a.slope}; }
  PS_INLINE friend Dual operator+(Dual a, Dual b) { return {a.value + b.value, a.slope + b.slope}; }
  PS_INLINE friend Dual operator-(Dual a, Dual b) { return {a.value - b.value, a.slope - b.slope}; }
  PS_INLINE friend Dual operator*(Dual a, Dual b) {
    return {a.value * b.value, mul_add(a.slope, b.value, a.value * b.slope)};
  }
  PS_INLINE friend Dual operator/(Dual a, Dual b) {
    const V quotient = a.value / b.value;
    return {quotient, mul_add(-quotient, b.slope, a.slope) / b.value};
  }
  PS_INLINE friend Dual mul_add(Dual a, Dual b, Dual c) {
    return {mul_add(a.value, b.value, c.value),
            mul_add(a.slope, b.value, mul_add(a.value, b.slope, c.slope))};
  }
  PS_INLINE friend Dual select(Mask<V> mask, Dual yes, Dual no) {
    return {select(mask, yes.value, no.value), select(mask, yes.slope, no.slope)};
  }
};

template <class N>
constexpr bool is_dual = false;
template <class V>
constexpr bool is_dual<Dual<V>> = true;

// The numbers of a computation that may or may not want a derivative.
template <class V, bool WithSlope>
struct MaybeDual : Identity<V> {};
template <class V>
struct MaybeDual<V, true> : Identity<Dual<V>> {};

template <bool WithSlope, class V>
PS_INLINE typename MaybeDual<V, WithSlope>::type with_slope(V value,
                                                            [[maybe_unused]] Like<V> slope) {
  if constexpr (WithSlope) {
    return {value, slope};
  } else {
    return value;
  }
}

template <class V>
PS_INLINE V value_of(V x) {
  return x;
}

template <class V>
PS_INLINE V value_of(Dual<V> x) {
  return x.value;
}

template <class V>
PS_INLINE V slope_of(V) {
  return 0;
}

template <class V>
PS_INLINE V slope_of(Dual<V> x) {
  return x.slope;
}

// ln(1 + u) / u, which is 1 at 0. For u below 2 or so.
template <class V>
PS_INLINE V log1p_ratio(V u) {
  return mul_add(-u, log1p(u, 1 + u).curvature, 1);
}

template <class V>
PS_INLINE Dual<V> log1p_ratio(Dual<V> u) {
  const V curvature = log1p(u.value, 1 + u.value).curvature;
  return {mul_add(-u.value, curvature, 1), (curvature - 1 / (1 + u.value)) * u.slope};
}

}  // namespace probserve::PS_ISA
