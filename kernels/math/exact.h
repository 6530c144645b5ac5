// Sums and products together with the error of rounding them.
#pragma once

#include "math/lanes.h"

namespace probserve::PS_ISA {

// The number high + low, with about twice the digits of V.
template <class V>
struct Exact {
  V high, low;
};

template <class V>
PS_INLINE Exact<V> exact_sum(V a, V b) {
  const V sum = a + b, from_b = sum - a;
  return {sum, (a - (sum - from_b)) + (b - from_b)};
}

// Cheaper, for `large` no smaller in size than `small`, or zero.
template <class V>
PS_INLINE Exact<V> exact_ordered_sum(V large, V small) {
  const V sum = large + small;
  return {sum, small - (sum - large)};
}

template <class V>
PS_INLINE Exact<V> exact_product(V a, Like<V> b) {
  const V product = a * b;
  if constexpr (instructions::has_fma) {
    return {product, mul_add(a, b, -product)};
  } else {  // Dekker's: halves whose products are exact
    const V splitter = is_single<V> ? 0x1p12 + 1 : 0x1p27 + 1;
    const V a_high = a * splitter - (a * splitter - a), a_low = a - a_high;
    const V b_high = b * splitter - (b * splitter - b), b_low = b - b_high;
    return {product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low};
  }
}

// A running sum whose error does not grow with the number of terms.
template <class V>
struct CompensatedSum {
  V sum = 0, lost = 0;

  PS_INLINE void add(V term) {
    const Exact<V> next = exact_sum(sum, term);
    sum = next.high;
    lost = lost + next.low;
  }

  PS_INLINE V total() const { return select(is_finite(lost), sum + lost, sum); }
};

}  // namespace probserve::PS_ISA
