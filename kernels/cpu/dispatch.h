// The instruction sets that this build has and this processor runs.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "cpu/box.h"

namespace probserve {

// Widest first. The last is always "baseline".
const std::vector<std::pair<std::string, const InstructionSet*>>& usable_instruction_sets();

}  // namespace probserve
