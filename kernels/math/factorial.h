// What a count's factorial adds to its saddle-point form. Everyday counts look it up.
#pragma once

#include "math/dual.h"

namespace probserve::PS_ISA {

template <class T>
struct FactorialRests {
  static constexpr int size = 1024;
  T of[size] = {0, 1};

  // From x to x + 1 it grows by 1 - x ln(1 + 1/x), which is a series in s = 1/(2x + 1).
  PS_INLINE constexpr FactorialRests() {
    double sum = 1, lost = 0;
    for (int x = 1; x + 1 < size; ++x) {
      const double s = 1.0 / (2 * x + 1);
      double series = 0, power = s * s;
      for (int n = 3; power > 0x1p-64; n += 2, power *= s * s) series += power / n;
      const double step = s - (1 - s) * series + lost, next = sum + step;
      lost = step - (next - sum);
      of[x + 1] = sum = next;
    }
  }
};

template <class T>
PS_CONSTANT FactorialRests<T> factorial_rests;

template <class V>
PS_INLINE V computed_factorial_rest(V x) {
  return mul_add(log(two_pi * x), 0.5, stirling_error(1 / x));
}

// ln x! - x ln x + x, for x of 0 or more.
template <class V>
PS_INLINE V factorial_rest(V x) {
  if constexpr (V::is_wide) {
    return any(x == 0) ? 0 : computed_factorial_rest(x);
  } else {
    using T = typename V::Scalar;
    const V shift = Limits<V>::whole_from;
    const typename V::Bits index = to_bits(x + shift) & (FactorialRests<T>::size - 1);
    const Mask<V> is_listed = from_bits<V>(index | to_bits(shift)) - shift == x;
    const V listed = look_up<V>(factorial_rests<T>.of, index);
    if (PS_LIKELY(all(is_listed))) return listed;
    // A missing count would otherwise cost its neighbours the long form.
    if (all(is_listed | is_nan(x))) return listed;
    return select(is_listed, listed, computed_factorial_rest(x));
  }
}

// No distribution has a derivative in a count.
template <class V>
PS_INLINE Dual<V> factorial_rest(Dual<V> x) {
  return factorial_rest(x.value);
}

}  // namespace probserve::PS_ISA
