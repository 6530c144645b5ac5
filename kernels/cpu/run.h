// Runs a kernel over a whole index space, on several threads.
#pragma once

#include <cfenv>

#include "cpu/box.h"

namespace probserve {

// Other libraries in the process may have told this thread to flush subnormals.
class DefaultFloatingPoint {
 public:
  DefaultFloatingPoint() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatingPoint() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
};

// No axis of `box` is shorter than 2. Sums are contiguous and start at zero.
Counts run(const InstructionSet& instruction_set, Task task, const Box& box, bool has_components,
           int threads, Watch watch);

}  // namespace probserve
