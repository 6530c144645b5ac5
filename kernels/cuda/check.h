// The kernel that checks an input that is already on the card. It only counts the faults; the host
// then says what is wrong.
#pragma once

#include "cuda/storage.h"
#include "cuda/teams.h"

namespace probserve::PS_ISA {

template <class IsGood>
PS_INLINE void count_bad_elements(const Launch& launch, IsGood is_good) {
  Tally tally;
  for_each_task(launch, [&](const Task& task) {
    PS_ROLLED
    for (Int64 column = task.begin + task.member; column < task.end; column += task.team) {
      tally.faults += !is_good(task, column);
    }
  });
  tally.report(launch);
}

// An element must lie from `lowest` to `highest`, above the second input if there is one, and with
// `is_whole` be whole. NaN means missing, and passes.
template <class T>
PS_INLINE void run_check(const Launch& launch) {
  constexpr int floor_slot = first_input + 1;
  const Computed<T> lowest = launch.lowest, highest = launch.highest;
  count_bad_elements(launch, [&](const Task& task, Int64 column) {
    const Computed<T> x = load<T>(task.address(first_input, column));
    if (launch.has(floor_slot) && x <= load<T>(task.address(floor_slot, column))) return false;
    if (launch.is_whole && any(floor(Lanes<Computed<T>, 1>(x)) < x)) return false;
    return !(x < lowest || x > highest);
  });
}

}  // namespace probserve::PS_ISA
