// Facts about each element type.
#pragma once

#include "math/portability.h"

namespace probserve::PS_ISA {

template <class T>
struct Element;

template <class Unsigned>
struct IntegerElement {
  using Bits = Unsigned;
  using Arithmetic = Unsigned;  // wraps where the signed type would overflow
  static constexpr bool is_float = false;
};

template <>
struct Element<Int8> : IntegerElement<UInt8> {};
template <>
struct Element<UInt8> : IntegerElement<UInt8> {};
template <>
struct Element<Int32> : IntegerElement<UInt32> {};
template <>
struct Element<UInt32> : IntegerElement<UInt32> {};
template <>
struct Element<Int64> : IntegerElement<UInt64> {};
template <>
struct Element<UInt64> : IntegerElement<UInt64> {};

template <>
struct Element<float> {
  using Bits = UInt32;
  using Arithmetic = float;
  static constexpr bool is_float = true;
  static constexpr int fraction_bits = 23;
  static constexpr int max_exponent = 127;
  static constexpr float smallest_normal = 0x1p-126f;
  static constexpr float whole_from = 0x1p23f;  // no fraction bits are left from here up
  static constexpr float moderate = 0x1p40f;    // three such factors neither overflow nor underflow
  static constexpr float huge = 0x1p102f;       // adding less than this never overflows
};

template <>
struct Element<double> {
  using Bits = UInt64;
  using Arithmetic = double;
  static constexpr bool is_float = true;
  static constexpr int fraction_bits = 52;
  static constexpr int max_exponent = 1023;
  static constexpr double smallest_normal = 0x1p-1022;
  static constexpr double whole_from = 0x1p52;
  static constexpr double moderate = 0x1p320;
  static constexpr double huge = 0x1p969;
};

PS_INLINE double infinity() { return bit_cast<double>(0x7ff0000000000000ull); }
PS_INLINE double not_a_number() { return bit_cast<double>(0x7ff8000000000000ull); }

}  // namespace probserve::PS_ISA
