// The stages for an operand that has one entry a group.
#pragma once

#include "cpu/stages.h"

namespace probserve::PS_ISA {

// One line of a tile.
struct GroupedLine {
  const Operand& operand;
  Window entries, groups;
  Int64 line;

  // The engine has checked the index. The bound only keeps a mistake from becoming a wild pointer.
  PS_INLINE char* entry(Int64 lane) const {
    const UInt64 group = smaller(read<UInt64>(groups.at({line, lane})), operand.group_count - 1);
    return entries.at({line, lane}) + Int64(group) * operand.group_stride;
  }

  template <class S>
  void gather(char* to, Int64 count) const {
    for (Int64 lane = 0; lane < count; ++lane) write(to + lane * sizeof(S), read<S>(entry(lane)));
  }

  template <class T>
  void accumulate(const char* terms, Int64 count) const {
    for (Int64 lane = 0; lane < count; ++lane) {
      add_to_total(entry(lane), operand.lost_offset, Double(read<T>(terms + lane * sizeof(T))));
    }
  }
};

}  // namespace probserve::PS_ISA
