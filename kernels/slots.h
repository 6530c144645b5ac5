// Where each array of a call stands in a kernel's list of them, on every device.
#pragma once

namespace probserve {

constexpr int max_inputs = 5;  // a sample, three parameters and an exposure

constexpr int first_input = 0;
constexpr int weight_slot = max_inputs;
constexpr int value_slot = weight_slot + 1;
constexpr int first_gradient = value_slot + 1;
constexpr int gradients_end = first_gradient + max_inputs;

}  // namespace probserve
