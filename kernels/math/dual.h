// Dual<V>: a lane type that carries one derivative along with each number.
//
// Comparisons look at the values. A `select` on an exact value takes the derivative of the branch
// that it chooses, which must then be right at that value.
#pragma once

#include "math/exp.h"
#include "math/stirling.h"

namespace probserve::PS_ISA {

template <class V>
struct Dual;

template <class V>
struct Mask<Dual<V>> : Mask<V> {
  Mask() = default;
  PS_INLINE Mask(Mask<V> values) : Mask<V>(values) {}

  PS_INLINE friend Mask operator&(Mask a, Mask b) { return Mask<V>(a) & Mask<V>(b); }
  PS_INLINE friend Mask operator|(Mask a, Mask b) { return Mask<V>(a) | Mask<V>(b); }
  PS_INLINE friend Mask operator!(Mask a) { return !Mask<V>(a); }
};

template <class V>
struct Dual {
  using Scalar = typename V::Scalar;
  static constexpr bool is_wide = false;  // so that nothing takes it for a plain double
  V value, derivative;

  Dual() = default;
  PS_INLINE Dual(double constant) : value(constant), derivative(0) {}
  PS_INLINE Dual(V value, V derivative = 0) : value(value), derivative(derivative) {}

  PS_INLINE friend Dual operator-(Dual a) { return {-a.value, -a.derivative}; }
  PS_INLINE friend Dual operator+(Dual a, Dual b) {
    return {a.value + b.value, a.derivative + b.derivative};
  }
  PS_INLINE friend Dual operator-(Dual a, Dual b) {
    return {a.value - b.value, a.derivative - b.derivative};
  }
  PS_INLINE friend Dual operator*(Dual a, Dual b) {
    return {a.value * b.value, mul_add(a.derivative, b.value, a.value * b.derivative)};
  }
  PS_INLINE friend Dual operator/(Dual a, Dual b) {
    const V quotient = a.value / b.value;
    return {quotient, mul_add(-quotient, b.derivative, a.derivative) / b.value};
  }
  PS_INLINE friend Dual quotient(Dual a, Dual b) { return a / b; }
  PS_INLINE friend Dual mul_add(Dual a, Dual b, Dual c) {
    return {mul_add(a.value, b.value, c.value),
            mul_add(a.derivative, b.value, mul_add(a.value, b.derivative, c.derivative))};
  }
  PS_INLINE friend Dual select(Mask<V> mask, Dual yes, Dual no) {
    return {select(mask, yes.value, no.value), select(mask, yes.derivative, no.derivative)};
  }
  PS_INLINE friend Dual select(Mask<Dual> mask, Dual yes, Dual no) {
    return select(Mask<V>(mask), yes, no);
  }
  PS_INLINE friend Dual abs(Dual a) { return select(a < 0, -a, a); }
  PS_INLINE friend Dual at_least(Dual a, Dual bound) { return select(a < bound, bound, a); }
  PS_INLINE friend Dual at_most(Dual a, Dual bound) { return select(a > bound, bound, a); }

  PS_INLINE friend Mask<Dual> operator==(Dual a, Dual b) { return a.value == b.value; }
  PS_INLINE friend Mask<Dual> operator!=(Dual a, Dual b) { return a.value != b.value; }
  PS_INLINE friend Mask<Dual> operator<(Dual a, Dual b) { return a.value < b.value; }
  PS_INLINE friend Mask<Dual> operator>(Dual a, Dual b) { return a.value > b.value; }
  PS_INLINE friend Mask<Dual> operator<=(Dual a, Dual b) { return a.value <= b.value; }
  PS_INLINE friend Mask<Dual> operator>=(Dual a, Dual b) { return a.value >= b.value; }
};

// Whether nothing overflows on it.
template <class V>
constexpr bool is_unbounded = V::is_wide;
template <class V>
constexpr bool is_unbounded<Dual<V>> = V::is_wide;

// Sends the lanes that are not safe to Wide. `value` must go into the result.
template <class V>
PS_INLINE V retry_unless(Mask<V> is_safe, V value) {
  return is_unbounded<V> ? value : select(is_safe, value, not_a_number());
}

template <class V>
PS_INLINE V retry_if_overflowed(V value) {
  return retry_unless(is_finite(value), value);
}

template <class N>
constexpr bool is_dual = false;
template <class V>
constexpr bool is_dual<Dual<V>> = true;

// The numbers of a computation that may or may not want a derivative.
template <class V, bool WithDerivative>
struct MaybeDual : Identity<V> {};
template <class V>
struct MaybeDual<V, true> : Identity<Dual<V>> {};

template <bool WithDerivative, class V>
PS_INLINE typename MaybeDual<V, WithDerivative>::type with_derivative(
    V value, [[maybe_unused]] Like<V> derivative) {
  if constexpr (WithDerivative) {
    return {value, derivative};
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
PS_INLINE V derivative_of(V) {
  return 0;
}

template <class V>
PS_INLINE V derivative_of(Dual<V> x) {
  return x.derivative;
}

// For a form that keeps its digits but whose derivative would cancel. The second argument has the
// same derivative.
template <class V>
PS_INLINE V differentiated_as(V value, V) {
  return value;
}

template <class V>
PS_INLINE Dual<V> differentiated_as(Dual<V> for_value, Dual<V> for_derivative) {
  return {for_value.value, for_derivative.derivative};
}

// The same for one partial alone, which is known. Only one input may change at a time.
template <class V>
PS_INLINE V with_partial(V value, V, V) {
  return value;
}

template <class V>
PS_INLINE Dual<V> with_partial(Dual<V> f, Dual<V> input, Dual<V> partial) {
  return {f.value, select(input.derivative == 0, f.derivative, partial.value * input.derivative)};
}

template <class V>
PS_INLINE Dual<V> sqrt(Dual<V> x) {
  const V root = sqrt(x.value);
  return {root, times(x.derivative, 0.5 / root)};
}

template <class V>
PS_INLINE Dual<V> exp(Dual<V> x) {
  const V power = exp(x.value);
  return {power, power * x.derivative};
}

template <class V>
PS_INLINE Dual<V> expm1(Dual<V> x) {
  return {expm1(x.value), exp(x).derivative};
}

// At 0 too, an argument that does not change leaves the logarithm unchanged.
template <class V>
PS_INLINE Dual<V> log(Dual<V> x) {
  return {log(x.value), times(x.derivative, 1 / (x.value + 0))};
}

template <class V>
PS_INLINE Dual<V> log_of_product(Dual<V> x, Dual<V> factor) {
  return {log_of_product(x.value, factor.value), log(x).derivative + log(factor).derivative};
}

template <class V>
PS_INLINE Dual<V> log1p_of_product(Dual<V> u, Dual<V> x, Dual<V> factor) {
  return {log1p_of_product(u.value, x.value, factor.value), log_of_product(x, factor).derivative};
}

template <class V>
PS_INLINE Log1p<Dual<V>> log1p(Dual<V> u, Dual<V> one_plus_u) {
  const Log1p<V> plain = log1p(u.value, one_plus_u.value);
  const V change = select(u.value < -0.5, one_plus_u.derivative, u.derivative);
  const V inverse = 1 / one_plus_u.value;
  const V series = polynomial(u.value, -1.0 / 3, 0.5, -0.6, 2.0 / 3, -5.0 / 7, 0.75, -7.0 / 9);
  const V by_u = select(abs(u.value) < 0.01, series, (inverse - 2 * plain.curvature) / u.value);
  return {{plain.log, change * inverse},
          {plain.shortfall, change * (u.value * inverse)},
          {plain.curvature, change * by_u}};
}

template <class V>
PS_INLINE Dual<V> stirling_error(Dual<V> t) {
  return {stirling_error(t.value), digamma_gap(t.value).tail * t.derivative};
}

template <class V>
PS_INLINE Dual<V> stirling_error_from_one(Dual<V> t) {
  return {stirling_error_from_one(t.value), digamma_tail_from_one(t.value) * t.derivative};
}

// Not inlined, as in log.h.
PS_OUTLINE Log1p<Dual<Wide>> log1p(Dual<Wide> u, Dual<Wide> one_plus_u) {
  return log1p<Wide>(u, one_plus_u);
}
PS_OUTLINE Dual<Wide> digamma_tail_from_one(Dual<Wide> t) {
  return digamma_tail_from_one<Dual<Wide>>(t);
}
PS_OUTLINE DigammaGap<Dual<Wide>> digamma_gap(Dual<Wide> t) { return digamma_gap<Dual<Wide>>(t); }

template <class V>
PS_INLINE V trigamma(V z) {
  const Dual<V> t = 1 / Dual<V>(z, 1);
  return t.value - log_less_digamma(t).derivative;
}

// ln(1 + u) / u, which is 1 at 0. For u below 2 or so.
template <class V>
PS_INLINE V log1p_ratio(V u) {
  return mul_add(-u, log1p(u, 1 + u).curvature, 1);
}

template <class V>
PS_INLINE Dual<V> log1p_ratio(Dual<V> u) {
  const V curvature = log1p(u.value, 1 + u.value).curvature;
  return {mul_add(-u.value, curvature, 1), (curvature - 1 / (1 + u.value)) * u.derivative};
}

}  // namespace probserve::PS_ISA
