// Runs a kernel over a whole index space, on several threads.
#pragma once

#include "cpu/box.h"

namespace probserve {

// No axis of `box` is shorter than 2. Sums are contiguous and start at zero.
Counts run(const InstructionSet& instruction_set, Task task, const Box& box, bool has_components,
           int threads, Watch watch);

}  // namespace probserve
