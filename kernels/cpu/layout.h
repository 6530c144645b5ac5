// How an index space is arranged for the vector loops, and cut into blocks for the threads.
#pragma once

#include "cpu/box.h"

namespace probserve {

Int64 element_count(const Box& box);

// How many distinct elements of `operand` the box can touch.
Int64 distinct_count(const Box& box, const Operand& operand);

// Merges the axes that every operand crosses in one stride, and moves the two that tiles will
// cover to the end. With `has_components`, the last axis holds each sample's components.
Box arrange(Box box, bool has_components);

// Blocks are slices along one axis. They depend on the shapes alone, never on the thread count,
// so sums are always added in the same order.
struct Blocks {
  int axis;
  Int64 extent;  // of each block but the last, along the axis
  Int64 count;
};

Blocks cut_into_blocks(const Box& arranged);

// The room that each of a thread's buffers needs. backends/native.py counts it in the budget.
Int64 buffer_bytes(const Box& arranged, Int64 computed_item_size);

}  // namespace probserve
