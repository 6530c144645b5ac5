// Wide: a slow scalar with a double's digits and no practical limit on its exponent.
//
// It is a lane type like any other, so any formula runs on it unchanged, free of overflow and
// underflow. The kernels use it for the rare elements that the vector path cannot vouch for.
#pragma once

#include "math/exponent.h"

namespace probserve::PS_ISA {

using Double = Lanes<double, 1>;

class Wide {
 public:
  using Scalar = double;
  using Raw = double;
  static constexpr int width = 1;
  static constexpr bool is_wide = true;

  Wide() = default;
  PS_INLINE Wide(double value) : Wide(scaled(value, 0)) {}

  // value 2^exponent
  PS_OUTLINE static Wide scaled(double value, int exponent) {
    Wide result;
    result.mantissa_ = value;
    result.exponent_ = 0;
    if (!result.is_regular()) return result;
    if (any(abs(Double(value)) < Limits<Double>::smallest_normal)) {
      value *= 0x1p64;
      exponent -= 64;
    }
    const UInt64 bits = bit_cast<UInt64>(value), field = 0x7ffull << 52;
    result.mantissa_ = bit_cast<double>((bits & ~field) | (1023ull << 52));
    result.exponent_ = exponent + int((bits & field) >> 52) - 1023;
    return result;
  }

  PS_OUTLINE double to_double() const {
    return factors(Scaled<Double>{mantissa_, exponent_}).product().raw;
  }

  PS_OUTLINE friend Wide operator+(Wide a, Wide b) {
    if (!a.is_regular() || !b.is_regular()) {
      return scaled(a.mantissa_ + b.mantissa_, a.exponent_ + b.exponent_);
    }
    const Wide large = a.exponent_ < b.exponent_ ? b : a, small = a.exponent_ < b.exponent_ ? a : b;
    const int gap = large.exponent_ - small.exponent_;
    if (gap > 64) return large;
    const double aligned = small.mantissa_ * power_of_two(Double(-gap)).raw;
    return scaled(large.mantissa_ + aligned, large.exponent_);
  }
  PS_INLINE friend Wide operator-(Wide a) {
    a.mantissa_ = -a.mantissa_;
    return a;
  }
  PS_INLINE friend Wide operator-(Wide a, Wide b) { return a + -b; }
  PS_INLINE friend Wide operator*(Wide a, Wide b) {
    return scaled(a.mantissa_ * b.mantissa_, a.exponent_ + b.exponent_);
  }
  PS_INLINE friend Wide operator/(Wide a, Wide b) {
    return scaled(a.mantissa_ / b.mantissa_, a.exponent_ - b.exponent_);
  }

  PS_INLINE friend Mask<Wide> operator==(Wide a, Wide b) { return {order(a, b) == 0}; }
  PS_INLINE friend Mask<Wide> operator!=(Wide a, Wide b) { return {order(a, b) != 0}; }
  PS_INLINE friend Mask<Wide> operator<(Wide a, Wide b) { return {order(a, b) < 0}; }
  PS_INLINE friend Mask<Wide> operator<=(Wide a, Wide b) { return {order(a, b) <= 0}; }
  PS_INLINE friend Mask<Wide> operator>(Wide a, Wide b) { return {order(a, b) > 0}; }
  PS_INLINE friend Mask<Wide> operator>=(Wide a, Wide b) { return {order(a, b) >= 0}; }

  PS_INLINE friend Wide abs(Wide x) { return x.mantissa_ < 0 ? -x : x; }
  PS_INLINE friend Mask<Wide> is_whole(Wide x) { return {is_whole(Double(x.to_double())).raw}; }

  // Anything but a positive, finite x gives a nonzero exponent, as it does on the other lanes.
  PS_OUTLINE friend Scaled<Wide> split(Wide x) {
    const Scaled<Double> parts = split(Double(x.mantissa_));
    return {parts.mantissa.raw, parts.exponent.raw + x.exponent_};
  }

 private:
  double mantissa_;  // in [1, 2) by size; or 0, infinite or NaN, and then the exponent is 0
  int exponent_;

  PS_INLINE bool is_regular() const { return mantissa_ != 0 && any(is_finite(Double(mantissa_))); }

  // Has the sign of a - b, and is NaN if either is.
  PS_OUTLINE static double order(Wide a, Wide b) {
    return a.mantissa_ == b.mantissa_ && a.exponent_ == b.exponent_ ? 0 : (a - b).mantissa_;
  }
};

}  // namespace probserve::PS_ISA
