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
  PS_INLINE Wide(double value) : mantissa_(value), exponent_(0) {}

  // value 2^exponent. A moderate number is kept as a plain double, on which arithmetic is quick.
  PS_OUTLINE static Wide scaled(double value, int exponent) {
    const Wide exact = Wide(value, exponent).normalised();
    if (exact.exponent_ < -plain_exponents || exact.exponent_ > plain_exponents) return exact;
    return exact.mantissa_ * power_of_two(Double(exact.exponent_)).raw;
  }

  PS_OUTLINE double to_double() const {
    if (exponent_ == 0) return mantissa_;
    return factors(Scaled<Double>{mantissa_, exponent_}).product().raw;
  }

  PS_OUTLINE friend Wide operator+(Wide a, Wide b) {
    const double plain = a.mantissa_ + b.mantissa_;
    if (are_plain(a, b) && any(is_finite(Double(plain)))) return plain;
    a = a.normalised(), b = b.normalised();
    if (!a.is_regular() || !b.is_regular()) {
      return scaled(a.mantissa_ + b.mantissa_, a.exponent_ + b.exponent_);
    }
    const Wide large = a.exponent_ < b.exponent_ ? b : a, small = a.exponent_ < b.exponent_ ? a : b;
    const int gap = large.exponent_ - small.exponent_;
    const double aligned = gap > 64 ? 0 : small.mantissa_ * power_of_two(Double(-gap)).raw;
    return scaled(large.mantissa_ + aligned, large.exponent_);
  }
  PS_INLINE friend Wide operator-(Wide a) { return {-a.mantissa_, a.exponent_}; }
  PS_INLINE friend Wide operator-(Wide a, Wide b) { return a + -b; }
  PS_OUTLINE friend Wide operator*(Wide a, Wide b) {
    const double plain = a.mantissa_ * b.mantissa_;
    if (are_plain(a, b) && any(is_positive_normal(abs(Double(plain))))) return plain;
    a = a.normalised(), b = b.normalised();
    return scaled(a.mantissa_ * b.mantissa_, a.exponent_ + b.exponent_);
  }
  PS_OUTLINE friend Wide operator/(Wide a, Wide b) {
    const double plain = a.mantissa_ / b.mantissa_;
    if (are_plain(a, b) && any(is_positive_normal(abs(Double(plain))))) return plain;
    a = a.normalised(), b = b.normalised();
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
  PS_INLINE friend Wide floor(Wide x) {
    return any(is_whole(x)) ? x : floor(Double(x.to_double())).raw;
  }

  PS_OUTLINE friend Wide sqrt(Wide x) {
    x = x.normalised();
    const int odd = x.exponent_ & 1;
    return scaled(instructions::sqrt(x.mantissa_ * (1 + odd)), (x.exponent_ - odd) / 2);
  }

  // The mantissa is in its range whatever x is, as it is on the other lanes.
  PS_OUTLINE friend Scaled<Wide> split(Wide x) {
    x = x.normalised();
    const Scaled<Double> parts = split(Double(x.mantissa_));
    return {parts.mantissa.raw, parts.exponent.raw + x.exponent_};
  }

 private:
  static constexpr int plain_exponents = 1000;
  double mantissa_;  // any double if the exponent is 0, and otherwise in [1, 2) by size
  int exponent_;

  PS_INLINE Wide(double mantissa, int exponent) : mantissa_(mantissa), exponent_(exponent) {}

  PS_INLINE static bool are_plain(Wide a, Wide b) { return (a.exponent_ | b.exponent_) == 0; }
  PS_INLINE bool is_regular() const { return mantissa_ != 0 && any(is_finite(Double(mantissa_))); }

  // With the mantissa in [1, 2) by size, unless it is 0, infinite or NaN.
  PS_INLINE Wide normalised() const {
    if (!is_regular()) return mantissa_;
    const bool is_subnormal = any(abs(Double(mantissa_)) < Limits<Double>::smallest_normal);
    const UInt64 bits = bit_cast<UInt64>(is_subnormal ? mantissa_ * 0x1p64 : mantissa_);
    const UInt64 field = 0x7ffull << 52;
    return {bit_cast<double>((bits & ~field) | (1023ull << 52)),
            exponent_ + int((bits & field) >> 52) - 1023 - (is_subnormal ? 64 : 0)};
  }

  // Has the sign of a - b, and is NaN if either is.
  PS_OUTLINE static double order(Wide a, Wide b) {
    if (are_plain(a, b)) return a.mantissa_ == b.mantissa_ ? 0 : a.mantissa_ - b.mantissa_;
    return (a - b).mantissa_;
  }
};

}  // namespace probserve::PS_ISA
