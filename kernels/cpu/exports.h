// The entry points that each instruction set's translation units define.
#pragma once

#include "cpu/box.h"

namespace probserve::PS_ISA {

TileFunction find_density(const char* name, Dtype dtype, bool with_gradients);

}  // namespace probserve::PS_ISA
