#include "cpu/layout.h"

#include <algorithm>

namespace probserve {
namespace {

constexpr Int64 smallest_block = 1 << 14;
constexpr Int64 most_blocks = 256;
constexpr Int64 enough_blocks = 32;
constexpr Int64 most_private_totals = 1 << 21;

Int64 divide_up(Int64 a, Int64 b) { return (a + b - 1) / b; }

void swap_axes(Box& box, int a, int b) {
  std::swap(box.shape[a], box.shape[b]);
  for (Operand& operand : box.operands) std::swap(operand.strides[a], operand.strides[b]);
}

void remove_axis(Box& box, int axis) {
  for (--box.rank; axis < box.rank; ++axis) swap_axes(box, axis, axis + 1);
}

void prepend_unit_axis(Box& box) {
  box.shape[box.rank] = 1;
  for (Operand& operand : box.operands) operand.strides[box.rank] = 0;
  for (int axis = box.rank++; axis > 0; --axis) swap_axes(box, axis, axis - 1);
}

bool merges_with_next(const Box& box, int axis) {
  return std::all_of(box.operands, box.operands + slot_count, [&](const Operand& operand) {
    return operand.strides[axis] == operand.strides[axis + 1] * box.shape[axis + 1];
  });
}

// Blocks that differ along an axis that a sum runs over each need their own copy of its totals.
Int64 private_totals(const Box& box, int axis) {
  Int64 totals = 0;
  for (const Operand& operand : box.operands) {
    if (operand.is_sum && operand.strides[axis] == 0) totals += distinct_count(box, operand);
  }
  return totals;
}

}  // namespace

Int64 element_count(const Box& box) {
  Int64 count = 1;
  for (int axis = 0; axis < box.rank; ++axis) count *= box.shape[axis];
  return count;
}

Int64 distinct_count(const Box& box, const Operand& operand) {
  Int64 count = std::max<Int64>(operand.group_count, 1);
  for (int axis = 0; axis < box.rank; ++axis) count *= operand.strides[axis] ? box.shape[axis] : 1;
  return count;
}

Box arrange(Box box, bool has_components) {
  for (int axis = box.rank - 2 - has_components; axis >= 0; --axis) {
    if (!merges_with_next(box, axis)) continue;
    box.shape[axis + 1] *= box.shape[axis];
    remove_axis(box, axis);
  }
  while (box.rank < 2) prepend_unit_axis(box);

  const int lanes = box.rank - 1, lines = box.rank - 2;
  if (box.shape[lines] * box.shape[lanes] < shortest_lanes) {
    swap_axes(box, lines, std::max_element(box.shape, box.shape + lanes) - box.shape);
  }
  box.lines_are_short =
      box.shape[lanes] < shortest_lanes && (has_components || box.shape[lanes] < box.shape[lines]);
  if (box.lines_are_short) swap_axes(box, lines, lanes);
  box.components = !has_components       ? Components::none
                   : box.lines_are_short ? Components::along_lines
                                         : Components::along_lanes;
  return box;
}

Blocks cut_into_blocks(const Box& box) {
  const int lanes = box.rank - 1, lines = box.rank - 2;
  const Int64 elements = element_count(box);
  const Int64 wanted = std::clamp<Int64>(elements / smallest_block, 1, most_blocks);
  Blocks best = {0, box.shape[0], 1};
  for (int axis = 0; axis < box.rank && best.count < std::min(wanted, enough_blocks); ++axis) {
    if (axis == lines && box.lines_are_short) continue;
    if (axis == lanes && box.components == Components::along_lanes) continue;
    const Int64 affordable =
        std::min(elements / 8, most_private_totals) / std::max<Int64>(private_totals(box, axis), 1);
    const Int64 grain = axis == lanes ? shortest_lanes : 1;
    const Int64 extent =
        divide_up(box.shape[axis], std::clamp<Int64>(affordable, 1, wanted) * grain) * grain;
    const Int64 count = divide_up(box.shape[axis], extent);
    if (count > best.count) best = {axis, extent, count};
  }
  return best;
}

Int64 buffer_bytes(const Box& box, Int64 item_size) {
  if (box.components == Components::none) return tile_bytes;
  // A tile holds whole samples, and several if it can, so that they share one setup.
  if (box.components == Components::along_lines) return 4 * tile_bytes;
  const Int64 components = box.shape[box.rank - 1];
  const Int64 samples = components <= smallest_block ? 8 : 1;
  const Int64 line = divide_up(components * item_size, 2 * widest_register) * 2 * widest_register;
  return std::max(tile_bytes, samples * line);
}

}  // namespace probserve
