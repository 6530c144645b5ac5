// The kernel that adds up float64 terms, or other kernels' partial sums, along the columns.
//
// With a second input the rows are ragged: a row holds the columns from that input's element up to
// the one after it. Gathered through a sort's order, those are one group's observations.
#pragma once

#include "cuda/storage.h"
#include "cuda/teams.h"
#include "math/exact.h"

namespace probserve::PS_ISA {

PS_INLINE void run_sum(const Launch& launch) {
  constexpr int bounds_slot = first_input + 1;
  for_each_task(launch, [&](const Task& task) {
    Int64 begin = task.begin, end = task.end;
    if (launch.has(bounds_slot)) {
      const Int64* bounds = reinterpret_cast<const Int64*>(task.rows[bounds_slot]);
      begin += bounds[0];
      end = end + bounds[0] < bounds[1] ? end + bounds[0] : bounds[1];
    }
    CompensatedSum<Lanes<double, 1>> sum;
    for (Int64 column = begin + task.member; column < end; column += task.team) {
      sum.add(load<double>(task.address(first_input, column)));
    }
    const double total = team_sum(sum.total().raw, task.team);
    if (!task.is_leader()) return;
    with_float_type(launch.operands[value_slot], [&](auto type) {
      using T = decltype(type);
      *reinterpret_cast<T*>(task.address_of_total(value_slot)) = T(total);
    });
  });
}

}  // namespace probserve::PS_ISA
