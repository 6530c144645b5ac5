// The kernel that converts an input that is already on the card. CuPy's would flush subnormals.
#pragma once

#include "cuda/check.h"

namespace probserve::PS_ISA {

// Calls `visit` with a value of the operand's type.
template <class Visit>
PS_INLINE bool with_type(const Operand& operand, Visit visit) {
  if (operand.kind == 'f') return with_float_type(operand, visit);
  const bool is_signed = operand.kind == 'i';
  if (operand.itemsize == 1) return is_signed ? visit(Int8{}) : visit(UInt8{});
  if (operand.itemsize == 2) return is_signed ? visit(short{}) : visit(UInt16{});
  if (operand.itemsize == 4) return is_signed ? visit(Int32{}) : visit(UInt32{});
  return is_signed ? visit(Int64{}) : visit(UInt64{});
}

// Floats round to the nearest. False if an integer type cannot hold the number exactly.
template <class To, class From>
PS_INLINE bool convert(From from, To* to) {
  if constexpr (Element<Computed<To>>::is_float) {
    // An integer that a double rounds is infinite as a half anyway.
    *to = sizeof(To) == 2 ? To(double(from)) : To(Computed<To>(from));
    return true;
  } else if constexpr (From(0.5) != 0) {
    const bool is_in_range = from >= From(-0x1p63) && from < From(0x1p63);
    return is_in_range && From(Int64(from)) == from && convert(Int64(from), to);
  } else {
    *to = To(from);
    return Int64(*to) == Int64(from) && (Int64(from) >= 0 || From(-1) < From(1));
  }
}

template <class To>
PS_INLINE void run_convert(const Launch& launch) {
  count_bad_elements(launch, [&](const Task& task, Int64 column) {
    return with_type(launch.operands[first_input], [&](auto type) {
      return convert(load<decltype(type)>(task.address(first_input, column)),
                     reinterpret_cast<To*>(task.address(value_slot, column)));
    });
  });
}

}  // namespace probserve::PS_ISA
