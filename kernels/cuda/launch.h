// The one argument of every kernel. backends/gpu/launch.py mirrors it, so each field is 8 bytes.
//
// A launch covers rows of columns. The rows may span several axes, and the columns are one axis:
// the one that is summed over, if any is. A long row is cut into parts. One part of one row is a
// task, and a team of neighbouring threads does it.
#pragma once

#include "math/portability.h"
#include "options.h"
#include "slots.h"

#define PS_ROLLED _Pragma("unroll 1")

namespace probserve::PS_ISA {

constexpr int warp_threads = 32;  // AMD's wavefronts of 64 work as two warps
constexpr int block_threads = 256;
constexpr int max_row_axes = 31;
constexpr int slot_count = gradients_end;

// Strides are in bytes.
struct Operand {
  char* data;            // null if absent
  Int64 kind, itemsize;  // NumPy's; an output is in the kernel's dtype or in float64
  Int64 is_sum;          // takes one total from each task, and `column_stride` is between parts
  Int64 is_gathered;     // column c is at Launch::index[c]
  Int64 column_stride, component_stride;
  Int64 row_strides[max_row_axes];
};

// What a kernel counts.
struct Counts {
  UInt64 outside, missing;
  UInt64 unsure;  // elements that need the retry on Wide, from a kernel that lacks it
  UInt64 faults;  // elements outside their domain, or that a dtype cannot hold
};

struct Launch {
  Counts* counts;  // null if they are not wanted
  const Int64* index;
  Int64 rows, row_axes;
  Int64 columns, part_length, parts;
  Int64 team_log2;       // a team is at most a block
  Int64 components;      // of each sample, for a distribution over vectors
  Int64 component_log2;  // of how many of a team's threads share a sample; at most a warp
  Int64 setup_varies;    // along the columns
  Int64 may_pack;        // the strides and dtypes allow 16-byte accesses
  Int64 is_log, check_support, is_likelihood, is_upper, is_inclusive, along, is_whole;
  Int64 seed, first, draw_bits;
  double simplex_tolerance, lowest, highest;
  Int64 row_shape[max_row_axes];  // the fastest axis first
  Operand operands[slot_count];

  PS_INLINE bool has(int slot) const { return operands[slot].data != nullptr; }
};
static_assert(sizeof(Launch) <= 4096, "the most that every card takes as a kernel's argument");

}  // namespace probserve::PS_ISA
