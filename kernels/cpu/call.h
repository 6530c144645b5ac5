// The kernels' way in, free of Python. backends/protocol.py describes a call.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "cpu/box.h"

namespace probserve {

// Owns nothing.
struct Array {
  char* data = nullptr;  // null if absent
  Int64 item_size = 0;
  size_t rank = 0;
  const std::ptrdiff_t *shape = nullptr, *strides = nullptr;
};

struct Arrays {
  size_t input_count;
  Array inputs[max_inputs], gradients[max_inputs];
  Array weight, groups, value;
};

// All of a call but its arrays.
struct Settings {
  std::string loop, kernel, isa;
  Dtype dtype;
  std::vector<Int64> shape;
  bool has_counts, has_components, is_heavy;
  std::vector<bool> is_grouped;  // for each input; or empty
  std::vector<Bounds> bounds;    // the weight's slot is given as the number of inputs
  Options options;
  int threads;
  std::vector<Int64> position_strides;  // for draws, whose first input is then absent
  Int64 first_position;
};

// Those that this build has and this processor runs, widest first. The last is always "baseline".
std::vector<std::string> instruction_sets();

// Null unless this build has it and this processor runs it.
const InstructionSet* find_instruction_set(const std::string& name);

// Throws std::invalid_argument.
void require(bool condition, const char* message);

// Throws std::invalid_argument for a call that the engine should not have made.
class Kernel {
 public:
  explicit Kernel(Settings settings);
  Counts run(const Arrays& arrays, Watch watch) const;

 private:
  Settings settings_;
  const InstructionSet* instruction_set_;
  TileFunction compute_[2];  // without and with gradients
  TileFunction reach_ = nullptr;
};

}  // namespace probserve
