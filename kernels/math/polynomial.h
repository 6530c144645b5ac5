// Polynomials, lowest power first. tools/fit_coefficients.py makes the ones in this folder.
#pragma once

#include "math/wide.h"

namespace probserve::PS_ISA {

// Takes the terms in pairs, which halves the chain of dependent operations.
template <class V, class... Higher>
PS_INLINE V paired_horner(V x, [[maybe_unused]] V square, double c0, double c1, Higher... higher) {
  const V pair = mul_add(x, c1, c0);
  if constexpr (sizeof...(higher) == 0) {
    return pair;
  } else if constexpr (sizeof...(higher) == 1) {
    return mul_add(square, higher..., pair);
  } else {
    return mul_add(square, paired_horner(x, square, higher...), pair);
  }
}

// For a small x, where a double's range is enough.
template <class V, class... Coefficients>
PS_INLINE V polynomial(V x, Coefficients... coefficients) {
  if constexpr (V::is_wide) {
    return polynomial(Double(x.to_double()), coefficients...).raw;
  } else {
    return paired_horner(x, x * x, coefficients...);
  }
}

}  // namespace probserve::PS_ISA
