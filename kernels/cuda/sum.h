// The kernel that adds up float64 terms, or other kernels' partial sums, along the columns.
// Input k goes into output k, so that one launch serves a value and its gradients.
//
// With bounds, the rows are ragged: a row holds the columns from its bound up to the next one.
// Gathered through a sort's order, those are one group's observations.
#pragma once

#include "cuda/storage.h"
#include "cuda/teams.h"
#include "math/exact.h"

namespace probserve::PS_ISA {

PS_INLINE void run_sum(const Launch& launch) {
  constexpr int bounds_slot = weight_slot;
  for_each_task(launch, [&](const Task& task) {
    Int64 begin = task.begin, end = task.end;
    if (launch.has(bounds_slot)) {
      const Int64* bounds = reinterpret_cast<const Int64*>(task.rows[bounds_slot]);
      begin += bounds[0];
      end = end + bounds[0] < bounds[1] ? end + bounds[0] : bounds[1];
    }
    PS_UNROLL
    for (int k = 0; k < max_inputs; ++k) {
      if (!launch.has(first_input + k)) break;
      CompensatedSum<Lanes<double, 1>> sum;
      for (Int64 column = begin + task.member; column < end; column += task.team) {
        sum.add(load<double>(task.address(first_input + k, column)));
      }
      const double total = team_sum(sum.total().raw, task.team);
      if (!task.is_leader()) continue;
      with_float_type(launch.operands[value_slot + k], [&](auto type) {
        using T = decltype(type);
        *reinterpret_cast<T*>(task.address_of_total(value_slot + k)) = T(total);
      });
    }
  });
}

}  // namespace probserve::PS_ISA
