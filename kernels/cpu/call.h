// The kernels' way in, free of Python. backends/protocol.py describes a call.
#pragma once

#include <string>
#include <vector>

#include "cpu/box.h"

namespace probserve {

struct Array {
  char* data = nullptr;  // null if absent
  Int64 item_size = 0;
  std::vector<Int64> shape, strides;
};

struct Call {
  std::string kernel, dtype, isa;
  std::vector<Int64> shape;
  bool has_components, has_counts;
  std::vector<Array> inputs, gradients;
  std::vector<bool> is_grouped;  // for each input; or empty
  Array weight, groups, value;
  Options options;
  int threads;
  const UInt8* cancelled;
};

// Throws std::invalid_argument for a call that the engine should not have made.
Counts run_call(const Call& call);

}  // namespace probserve
