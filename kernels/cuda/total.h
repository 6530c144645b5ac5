// One thread's share of a sum, which ends in float64.
#pragma once

#include "math/exact.h"

namespace probserve::PS_ISA {

// No run of terms that pass can overflow a float. Doubles need only be finite.
PS_INLINE bool is_modest(float term) { return instructions::abs(term) < 0x1p100f; }
PS_INLINE bool is_modest(double term) { return instructions::abs(term) < infinity(); }

// Most cards run float64 at 1/32 or 1/64 of float32's rate. So modest float32 terms go into a pair
// of floats that keeps every rounding error.
class Total {
 public:
  PS_INLINE void add_modest(float term) { pair_.add(term); }
  PS_INLINE void add_modest(double term) { wide_ += term; }

  PS_INLINE void add(float term) { is_modest(term) ? add_modest(term) : add(double(term)); }
  PS_INLINE void add(double term) { wide_ += term; }

  PS_INLINE double value() const { return wide_ + (double(pair_.sum.raw) + pair_.lost.raw); }

 private:
  CompensatedSum<Lanes<float, 1>> pair_;
  double wide_ = 0;
};

}  // namespace probserve::PS_ISA
