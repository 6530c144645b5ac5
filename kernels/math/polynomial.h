// Polynomials, lowest power first. tools/fit_coefficients.py makes the ones in this folder.
#pragma once

#include "math/wide.h"

namespace probserve::PS_ISA {

// Horner's rule over every `Step`th coefficient, from the first.
template <int Step, int Skipped = 0, class V, class... Higher>
PS_INLINE V horner([[maybe_unused]] V x, [[maybe_unused]] double lowest,
                   [[maybe_unused]] Higher... higher) {
  if constexpr (Skipped > 0) {
    return horner<Step, Skipped - 1>(x, higher...);
  } else if constexpr (sizeof...(higher) < Step) {
    return lowest;
  } else {
    return mul_add(horner<Step, Step - 1>(x, higher...), x, lowest);
  }
}

// A long one takes its even and odd powers apart, which halves the chain of dependent operations.
template <class V, class... Coefficients>
PS_INLINE V power_sum(V x, Coefficients... all) {
  if constexpr (sizeof...(all) < 10) {
    return horner<1>(x, all...);
  } else {
    return mul_add(horner<2, 1>(x * x, all...), x, horner<2>(x * x, all...));
  }
}

// For a small x, where a double's range is enough.
template <class V, class... Coefficients>
PS_INLINE V polynomial(V x, Coefficients... coefficients) {
  if constexpr (V::is_wide) {
    return polynomial(Double(x.to_double()), coefficients...).raw;
  } else {
    return power_sum(x, coefficients...);
  }
}

}  // namespace probserve::PS_ISA
